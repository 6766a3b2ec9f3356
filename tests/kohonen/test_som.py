import tracemalloc

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import kohonen as reference
from samples import blobs, with_missing
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, pairwise_distances

from fastclust import SelfOrganizingMap
from fastclust._core.online.schedules import decay

LATTICES = [
    (shape, topology, toroidal)
    for shape in [(11, 7), (7, 11), (1, 5), (5, 1), (4, 19), (2, 2), (1, 1), (15, 18)]
    for topology in ["rectangular", "hexagonal"]
    for toroidal in [False, True]
]
TOLERANCE = {np.float32: 1e-4, np.float64: 1e-10}


def on_lattice(lattice, **options):
    shape, topology, toroidal = lattice
    return SelfOrganizingMap(shape, topology=topology, toroidal=toroidal, **options)


def compare_online(rng, lattice, kernel, X, metric="euclidean"):
    start = rng.standard_normal((np.prod(lattice[0]), X.shape[1])).astype(X.dtype)
    som = on_lattice(
        lattice, algorithm="online", neighborhood=kernel, init=start, metric=metric, n_epochs=2,
        radius=(3.1, 0.4), learning_rate=(0.4, 0.05), shuffle=False,
    ).fit(X)  # fmt: skip
    rates = reference.staged(lambda t: 0.4 * (0.05 / 0.4) ** t, 2 * len(X))
    radii = reference.staged(lambda t: 3.1 * (0.4 / 3.1) ** t, 2 * len(X))
    expected = reference.online_map(
        np.tile(X, (2, 1)), start, reference.grid_distances(*lattice), kernel, rates, radii,
        metric == "cosine",
    )  # fmt: skip
    assert_allclose(som.cluster_centers_, expected, atol=TOLERANCE[X.dtype.type])
    assert_array_equal(som.labels_, som.predict(X))


def compare_batch(rng, lattice, kernel, X, metric="euclidean"):
    start = rng.standard_normal((np.prod(lattice[0]), X.shape[1])).astype(X.dtype)
    weights = rng.random(len(X))
    # The other kernels make some units equal but for rounding, which would decide a second epoch.
    radii = [1.2, 1.6] if kernel == "gaussian" else [1.6]
    som = on_lattice(
        lattice,
        neighborhood=kernel,
        init=start,
        metric=metric,
        n_epochs=len(radii),
        radius=(1.2, 1.6),
    ).fit(X, sample_weight=weights)
    distances = reference.grid_distances(*lattice)
    expected = reference.batch_map(X, weights, start, distances, kernel, radii, metric == "cosine")
    assert_allclose(som.cluster_centers_, expected, atol=TOLERANCE[X.dtype.type])
    assert_array_equal(som.labels_, som.predict(X))


@pytest.mark.parametrize("compare", [compare_online, compare_batch])
@pytest.mark.parametrize("kernel", ["gaussian", "cone"])
def test_every_lattice_matches_the_reference(isa, rng, compare, kernel):
    for lattice in LATTICES:
        compare(rng, lattice, kernel, rng.standard_normal((60, 3)))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_kernel_matches_the_reference(isa, rng, dtype, missing, metric):
    for kernel, n_features in zip(reference.KERNELS, [7, 16, 33, 8, 9], strict=True):
        X = with_missing(rng, rng.standard_normal((130, n_features)).astype(dtype), missing)
        compare_online(rng, ((6, 13), "hexagonal", False), kernel, X, metric)
        if kernel != "mexican_hat":
            compare_batch(rng, ((4, 5), "hexagonal", False), kernel, X, metric)


@pytest.mark.parametrize("lattice", LATTICES, ids=str)
def test_training_u_matrix_and_errors_agree_on_neighbours(rng, lattice):
    n_units = np.prod(lattice[0])
    units, distances = np.eye(n_units), reference.grid_distances(*lattice)
    is_adjacent = (distances > 0) & (distances < 1.5)
    options = {"init": units, "neighborhood": "bubble", "radius": 1.5, "schedule": "constant"}
    for unit in rng.permutation(n_units)[:8]:
        for algorithm in "batch", "online":
            som = on_lattice(lattice, algorithm=algorithm, n_epochs=1, **options)
            moved = (som.fit(2 * units[[unit]]).cluster_centers_ != units).any(axis=1)
            assert_array_equal(moved, is_adjacent[unit] | (units[unit] == 1))
        som.cluster_centers_ = units
        between = units[unit] + 0.5 * units
        for is_torn in False, True:
            if (chosen := (is_adjacent[unit] != is_torn) & (units[unit] == 0)).any():
                assert som.topographic_error(between[chosen]) == is_torn
    assert_array_equal(som.adjacency().toarray(), is_adjacent)
    som.cluster_centers_ = rng.standard_normal(units.shape)
    totals = (pairwise_distances(som.cluster_centers_) * is_adjacent).sum(axis=1)
    assert_allclose(som.u_matrix().ravel(), totals / np.maximum(is_adjacent.sum(axis=1), 1))
    if lattice[2] and min(lattice[0]) > 2:
        assert set(is_adjacent.sum(axis=1)) == {6 if lattice[1] == "hexagonal" else 8}


@pytest.mark.parametrize("algorithm", ["batch", "online"])
@pytest.mark.parametrize("kernel", ["gaussian", "bubble", "cone", "epanechnikov"])
def test_defaults_unfold_a_sheet(rng, algorithm, kernel):
    X = rng.random((3000, 2)) * [1.5, 1]
    som = SelfOrganizingMap((8, 12), algorithm=algorithm, neighborhood=kernel, random_state=0)
    assert som.fit(X).topographic_error(X) < 0.05
    assert som.quantization_error(X) < 1.1 * 0.3826 / 8  # a perfect lattice of squares


@pytest.mark.parametrize("shape", [(10, 10), 30])
def test_mexican_hat_stays_with_the_data(rng, shape):
    X = rng.random((2000, 2))
    som = SelfOrganizingMap(shape, algorithm="online", neighborhood="mexican_hat", random_state=0)
    assert abs(som.fit(X).cluster_centers_ - 0.5).max() < 1
    assert som.quantization_error(X) < 1.3 * 0.3826 / np.sqrt(np.prod(shape))


def test_the_start_spans_the_principal_plane_with_its_long_side_first(rng):
    X = rng.standard_normal((5000, 4)) * [0.1, 2, 0.1, 5] + 100
    options = {"algorithm": "online", "learning_rate": 1e-30, "n_epochs": 1}
    sheet = SelfOrganizingMap((9, 3), **options).fit(X).cluster_centers_.reshape(9, 3, 4)
    assert_allclose(abs(sheet[-1, 1] - sheet[0, 1]), [0, 0, 0, 15], atol=0.6)
    assert_allclose(abs(sheet[4, -1] - sheet[4, 0]), [0, 6, 0, 0], atol=0.6)


@pytest.mark.parametrize("topology", ["rectangular", "hexagonal"])
def test_the_coarse_search_gives_as_good_a_map(rng, topology):
    X = rng.random((4000, 3)) * [3, 2, 0.3]
    coarse, fine = (
        SelfOrganizingMap((17, 24), topology=topology, coarse=c).fit(X) for c in ("auto", False)
    )
    assert not np.array_equal(coarse.cluster_centers_, fine.cluster_centers_)
    assert coarse.quantization_error(X) < 1.02 * fine.quantization_error(X)
    assert coarse.topographic_error(X) < fine.topographic_error(X) + 0.02
    assert_array_equal(coarse.labels_, coarse.predict(X))


def test_a_small_map_reuses_its_pulls_within_a_stage(isa, rng):
    compare_online(rng, ((3, 4), "hexagonal", True), "gaussian", rng.standard_normal((1000, 2)))


def test_a_given_start_is_searched_in_full(rng):
    X, start = rng.random((200, 2)), rng.random((40, 2))
    som = SelfOrganizingMap(40, init=start, radius=5, schedule="constant", n_epochs=4).fit(X)
    distances = reference.grid_distances((1, 40))
    assert_allclose(
        som.cluster_centers_, reference.batch_map(X, 1, start, distances, "gaussian", [5] * 4)
    )


def test_schedules():
    assert_allclose(decay("exponential", (4, 1), 3), [4, 2, 1])
    assert_allclose(decay("linear", (4, 1), 3), [4, 2.5, 1])
    assert_allclose(decay("inverse", (4, 1), 4), [4, 2, 4 / 3, 1])
    assert_allclose(decay("constant", (4, 1), 2), [4, 4])


def test_batch_weights_equal_repeats(rng):
    X, weights = blobs(rng, 300, 3, 5), rng.integers(4, size=300)
    weighted = SelfOrganizingMap((4, 5)).fit(X, sample_weight=weights)
    repeated = SelfOrganizingMap((4, 5)).fit(X.repeat(weights, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=1e-9)
    assert_array_equal(weighted.hits_, repeated.hits_)


def test_merged_pixels_give_the_map_of_all_pixels(rng):
    X = rng.integers(0, 256, (200, 3), np.uint8)[rng.integers(200, size=20_000)]
    start = 255 * rng.random((12, 3))
    merged = SelfOrganizingMap((3, 4), init=start).fit(X)
    apart = SelfOrganizingMap((3, 4), init=start).fit(X + 1e-9 * rng.random(X.shape))
    assert_allclose(merged.cluster_centers_, apart.cluster_centers_, atol=1e-3)
    assert_array_equal(merged.labels_, apart.labels_)


def test_summaries():
    som = SelfOrganizingMap((2, 3)).fit(np.eye(2))
    som.cluster_centers_ = np.array([[0, 0], [0, 1], [0, 2], [1, 0], [1, 1], [0, -0.5]])
    X = [[0, 1.9], [0, 2.1], [0, 2.3], [1.3, 0.4], [0, -0.2], [np.nan, np.nan]]
    assert som.grid_coordinates(X).tolist() == [[0, 2]] * 3 + [[1, 0], [0, 0], [-1, -1]]
    assert som.hit_counts(X).tolist() == [[1, 0, 3], [1, 0, 0]]
    assert som.hit_counts(X, [1, 1, 2, 0.5, 0, 9]).tolist() == [[0, 0, 4], [0.5, 0, 0]]
    assert som.label_map(X, list("abbcad")).tolist() == [["a", None, "b"], ["c", None, None]]
    assert som.quantization_error(X) == pytest.approx(1.2 / 5)
    assert som.topographic_error(X) == pytest.approx(1 / 5)
    assert som.topographic_error(X, [1, 0, 0, 0, 1, 5]) == 0.5
    assert som.set_params(shape=(6, 1)).u_matrix().shape == (2, 3)


def test_cosine_u_matrix():
    som = SelfOrganizingMap(3, metric="cosine").fit(np.eye(2))
    som.cluster_centers_ = np.array([[2.0, 0], [0, 3], [0, -1]])
    assert_allclose(som.u_matrix(), [[1, 1.5, 2]])


@pytest.mark.parametrize("method", ["average", "kmeans", "ward"])
def test_groups_of_units_find_the_clusters(rng, method):
    truth = rng.integers(4, size=1000)
    X = 12 * np.eye(4)[truth] + rng.standard_normal((1000, 4))
    som = SelfOrganizingMap((8, 8), topology="hexagonal").fit(X)
    groups = som.cluster_units(4, method)
    assert adjusted_rand_score(truth, groups[som.labels_]) == 1
    if method == "ward":
        assert connected_components(som.adjacency().toarray() & (groups == groups[:, None]))[0] == 4


@pytest.mark.parametrize("algorithm", ["batch", "online"])
def test_a_large_map_needs_no_matrix_of_unit_pairs(rng, algorithm):
    X = rng.random((300, 3), np.float32)
    tracemalloc.start()
    som = SelfOrganizingMap((200, 200), topology="hexagonal", algorithm=algorithm, n_epochs=2)
    som.fit(X).topographic_error(X)
    assert som.u_matrix().shape == (200, 200)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": (2, 3, 4)}, "shape must be"),
        ({"shape": (0, 3)}, "at least 1"),
        ({"shape": (10**5, 10**5)}, "at most"),
        ({"topology": "square"}, "topology"),
        ({"neighborhood": "mexican_hat"}, 'algorithm="online"'),
        ({"radius": (1, 2, 3)}, "radius"),
        ({"radius": 0}, "radius"),
        ({"learning_rate": 2}, "learning_rate"),
        ({"schedule": "cosine"}, "schedule"),
        ({"init": np.zeros((3, 2))}, "the model has 100"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        SelfOrganizingMap(**options).fit(np.eye(2))


@pytest.mark.parametrize("algorithm", ["batch", "online"])
@pytest.mark.parametrize(
    ("shape", "d", "spread"), [((1, 6), 420, 1), ((3, 3), 10, 3), ((5, 5), 30, 1)]
)
def test_a_small_map_gives_each_clear_cluster_a_unit(algorithm, shape, d, spread):
    k = shape[0] * shape[1]
    for seed in range(10):
        rng, y = np.random.default_rng(seed), np.arange(8 * k) % k
        X = rng.normal(0, spread, (k, d))[y] + rng.normal(0, 0.3, (8 * k, d))
        som = SelfOrganizingMap(shape, algorithm=algorithm, random_state=0).fit(X)
        assert adjusted_rand_score(y, som.labels_) == 1
        assert_array_equal(som.hits_, 8)


def test_a_small_map_stays_in_order(rng):
    places = np.array([0.0, 10, 20, 30, 200, 400])
    X = rng.normal(places.repeat(30), 0.5)[:, None]
    assert_allclose(
        abs(np.diff(SelfOrganizingMap(6).fit(X).cluster_centers_[:, 0])).sum(), 400, atol=1
    )
    cloud = rng.standard_normal((2000, 5))
    plain = SelfOrganizingMap((4, 4), radius=(1, 1 / 8)).fit(cloud)
    assert_array_equal(
        SelfOrganizingMap((4, 4)).fit(cloud).cluster_centers_, plain.cluster_centers_
    )


@pytest.mark.parametrize("method", ["average", "kmeans", "ward"])
@pytest.mark.parametrize(
    ("sizes", "k"), [([3000, 2000, 500, 200, 100], 5), ([250] * 4, 10), ([9], 1)]
)
def test_every_group_of_units_has_rows(method, sizes, k):
    som = SelfOrganizingMap().fit(make_blobs(sizes, 10, random_state=1)[0])
    assert np.bincount(som.cluster_units(k, method)[som.labels_], minlength=k).all()


def test_groups_are_average_linkage_of_the_rows_units(rng):
    som = SelfOrganizingMap((6, 7), n_groups=5).fit(rng.random((900, 3)))
    expected = fcluster(linkage(som.cluster_centers_[som.labels_], "average"), 5, "maxclust")
    assert adjusted_rand_score(expected, som.unit_groups_[som.labels_]) == 1


def test_groups_keep_a_large_population_whole(rng):
    y = np.repeat(range(4), [14000, 1000, 500, 400])
    X = rng.normal(size=(len(y), 6)) * np.where(y, 0.6, 1)[:, None] * [1.6, 1.3, 1, 1, 1, 1]
    X[y > 0, y[y > 0] + 2] += 7
    som = SelfOrganizingMap().fit(X)
    assert adjusted_rand_score(y, som.cluster_units(4)[som.labels_]) > 0.95


def test_a_few_rows_take_a_group_if_remote_but_not_between_populations():
    units = np.array([[3.0, 0], [0, 0], [0, 4], [0, 10], [0, 99]])
    som = SelfOrganizingMap(5).fit(units)
    som.cluster_centers_, som.hits_ = units, np.array([1000, 1000, 4, 200, 4])
    assert som.cluster_units(4).tolist() == [0, 1, 1, 2, 3]


def test_groups_of_a_large_map(rng):
    y = rng.integers(3, size=8000)
    som = SelfOrganizingMap((70, 70)).fit(12 * np.eye(3)[y] + rng.standard_normal((8000, 3)))
    assert adjusted_rand_score(y, som.cluster_units(3)[som.labels_]) > 0.99


@pytest.mark.parametrize("value", [1e6, 1e9, 1e20, -3.4e38])
@pytest.mark.parametrize("form", [np.asarray, lambda X: da.from_array(X, (200, -1))])
@pytest.mark.parametrize("weights", [None, np.arange(600) % 3 + 1.0])
def test_a_fill_value_does_not_drag_a_batch_map_along(rng, value, form, weights):
    X = blobs(rng, 600, 6, 5, dtype=np.float32)
    wild = X.copy()
    wild[7, 2] = value
    clean = SelfOrganizingMap((8, 8), n_epochs=6).fit(X, sample_weight=weights)
    model = SelfOrganizingMap((8, 8), n_epochs=6).fit(form(wild), sample_weight=weights)
    assert model.quantization_error(X) < 1.15 * clean.quantization_error(X)
    assert_array_equal(model.labels_, model.predict(wild))
