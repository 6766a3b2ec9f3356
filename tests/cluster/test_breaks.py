"""The exact optimum in one dimension, through `natural_breaks`, `KMeans` and `segment`."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from reference.univariate import brute_force, exact_inertia, inertia, least_inertia
from sklearn.exceptions import ConvergenceWarning

from fastclust import KMeans, natural_breaks, segment
from fastclust._core.univariate import optimum

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "groups": lambda rng, n: rng.normal(size=n) + 6 * rng.integers(12, size=n),
    "evenly spaced": lambda rng, n: rng.permutation(n) * 1.0,  # many partitions tie
    "long tails": lambda rng, n: rng.standard_cauchy(n),
    "many magnitudes": lambda rng, n: rng.lognormal(0, 8, n),
    "spike": lambda rng, n: rng.normal(size=n) * rng.choice([1e-12, 1], n, p=[0.7, 0.3]),
    "far from 0": lambda rng, n: 1e15 + rng.integers(n, size=n),
    "far apart": lambda rng, n: rng.normal(size=n) + 1e13 * rng.integers(3, size=n),
    "outliers": lambda rng, n: np.append(rng.random(n - 2), [-3e38, 1e100]),
    "tiny": lambda rng, n: rng.normal(size=n) * 1e-100,
}


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("kind", COLUMNS)
def test_no_partition_is_better(kind, rng):
    for k in range(1, 6):
        values = COLUMNS[kind](rng, 8)
        for weights in (None, 10.0 ** rng.integers(-20, 20, 8)):
            k = min(k, len(np.unique(values)))
            labels = np.searchsorted(natural_breaks(values, k, sample_weight=weights)[1:-1], values)
            least = float(brute_force(values, k, weights))
            assert float(exact_inertia(values, labels, weights)) <= least * (1 + 1e-12)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize(("n", "k"), [(60, 29), (300, 41), (700, 2), (1000, 7), (1200, 13)])
def test_matches_the_plain_dynamic_program(kind, n, k, rng):
    """The last three shapes are narrowed by a coarse problem first."""
    values = COLUMNS[kind](rng, n)
    for weights in (None, rng.lognormal(0, 2, n) * (rng.random(n) < 0.95)):
        breaks = natural_breaks(values, k, sample_weight=weights)
        assert len(np.unique(breaks[1:])) == k
        least = least_inertia(values, k, weights)
        assert inertia(values, breaks, weights) == pytest.approx(least, rel=1e-9, abs=0)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize(("n", "k"), [(256, 100), (256, 255), (100_003, 7), (100_003, 3000)])
def test_a_ramp_is_cut_into_equal_parts(n, k):
    sizes = np.diff(natural_breaks(np.arange(n), k)[1:], prepend=-1)
    assert len(sizes) == k
    assert set(sizes) == {n // k, n // k + 1}


@pytest.mark.parametrize("seed", range(4))
def test_order_mirroring_and_scale_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    values, k = rng.lognormal(size=50_000), int(rng.integers(2, 200))
    breaks = natural_breaks(values, k)
    assert (natural_breaks(rng.permutation(values) * 2.0**400, k) == breaks * 2.0**400).all()
    mirrored = inertia(-values, natural_breaks(-values, k))
    assert mirrored == pytest.approx(inertia(values, breaks), rel=1e-12)


def test_weights_act_as_repeats_and_nan_as_absent(rng):
    values, counts = rng.normal(size=3000), rng.integers(4, size=3000)
    counts[[values.argmin(), values.argmax()]] = 0
    expected = natural_breaks(values.repeat(counts), 6)
    assert (natural_breaks(values, 6, sample_weight=counts) == expected).all()
    assert (natural_breaks(np.append(np.nan, values.repeat(counts)), 6) == expected).all()


def test_takes_columns_and_rasters_of_any_type():
    values = np.array([4, 1, 2, 12, 10, 40, 11, 99])
    hidden = np.ma.masked_equal(values.astype(">u2").reshape(2, 4), 99)
    column = pd.Series(values, dtype="Int64").mask(values == 99)
    for given in (hidden, column, column.to_frame(), values[:7].astype(np.float16)):
        assert natural_breaks(given, 3).tolist() == [1, 4, 12, 40]
    assert natural_breaks([5, 5], 1).tolist() == [5, 5]
    assert natural_breaks([1, 50, 51], 2).tolist() == [1, 1, 51]


@pytest.mark.parametrize(
    ("values", "n_classes", "weights", "message"),
    [
        ([1, 1, 2, np.nan], 3, None, "distinct values, 2"),
        ([1, 2], 10**12, None, "distinct values, 2"),
        ([1, 2], 0, None, "at least 1"),
        ([], 1, None, "empty"),
        ([np.nan], 1, None, "only NaN"),
        ([1, np.inf], 1, None, "infinity in row 1"),
        ([-1e308, 0, 1e308], 2, None, "too large"),
        ([1, 2], 1, [1], "shape of values"),
        ([1, 2], 1, [1, -1], "not negative"),
        (pd.DataFrame({"a": [1, 2], "b": [3, 4]}), 2, None, "2 columns"),
    ],
)
def test_bad_input_is_explained(values, n_classes, weights, message):
    with pytest.raises(ValueError, match=message):
        natural_breaks(values, n_classes, sample_weight=weights)


@pytest.mark.parametrize("kind", ["groups", "long tails", "far apart", "outliers"])
def test_default_kmeans_on_one_column_is_optimal(kind, rng):
    values, weights = COLUMNS[kind](rng, 600), rng.random(600)
    X = np.append(values, np.nan)[:, None]
    model = KMeans(17).fit(X, sample_weight=np.append(weights, 1))
    least = least_inertia(values, 17, weights)
    assert model.inertia_ == pytest.approx(least, rel=1e-4 if kind == "far apart" else 1e-9)
    assert (np.diff(model.cluster_centers_[:, 0]) > 0).all()
    assert (model.labels_ == model.predict(X)).all()
    assert model.labels_[-1] == -1


def test_kmeans_finds_it_in_chunks_too(rng):
    X = rng.lognormal(size=(2000, 1))
    whole, chunked = (KMeans(9).fit(each) for each in (X, da.from_array(X, chunks=300)))
    assert (chunked.cluster_centers_ == whole.cluster_centers_).all()
    assert (np.asarray(chunked.labels_) == whole.labels_).all()


def test_kmeans_says_when_distinct_values_are_too_few():
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        model = KMeans(3).fit([[0.1], [0.7], [0.1], [0.1]])
    assert model.inertia_ == 0
    assert model.labels_.tolist() == [0, 1, 0, 0]


def test_kmeans_keeps_a_given_start_even_in_a_poor_optimum():
    X = np.array([[0], [1], [10], [11], [20], [21]])
    assert KMeans(3, init=[[0], [1], [15]]).fit(X).cluster_centers_.ravel().tolist() == [0, 1, 15.5]


def test_kmeans_iterates_on_a_column_too_long_for_the_optimum(monkeypatch, rng):
    monkeypatch.setattr(optimum, "_MAX_FITTED_ROWS", 10)
    monkeypatch.setattr(optimum, "find_optima", None)
    values = rng.normal(size=500)
    assert KMeans(4, random_state=0).fit(values[:, None]).inertia_ < 1.01 * least_inertia(values, 4)


def test_a_grey_image_gets_the_best_thresholds(rng):
    image = (255 * rng.beta(2, 5, (90, 90))).astype(np.uint8)
    labels = segment(image, 11, method="kmeans")
    assert (labels == 1 + np.searchsorted(natural_breaks(image, 11)[1:-1], image)).all()
