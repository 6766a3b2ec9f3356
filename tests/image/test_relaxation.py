import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import images as reference
from scipy.ndimage import gaussian_filter

from fastclust import relax
from fastclust.image import relaxation

SHAPES = [(23, 37), (1, 19), (19, 1), (1, 1), (5, 6, 7)]
RULES = ["auto", "probabilistic", "cognitive_map"]


def noisy_proba(truth, rng, noise=0.7):
    scores = np.exp(2 * np.eye(truth.max() + 1)[truth])
    scores *= np.exp(2 * noise * rng.normal(size=scores.shape))
    return scores / scores.sum(axis=-1, keepdims=True)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("share", [1, 0.8])
def test_published_rules(isa, rng, shape, share):
    p, q = rng.dirichlet(np.ones(3), (2, *shape))
    mask = rng.random(shape) < share
    expected = reference.published(p, q, mask)
    assert_allclose(relax(p, q, rule="probabilistic", mask=mask), expected, atol=1e-7)
    assert_allclose(relax(q, p, rule="cognitive_map", mask=mask)[mask], expected[mask], atol=1e-7)
    once = relax(p.astype(np.float32), rule="probabilistic", mask=mask, max_iter=1)
    assert once.dtype == np.float32
    assert_allclose(once, reference.published(p, p, mask, 1), atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_guided_rule(isa, rng, shape):
    p, colours = rng.dirichlet(np.ones(3), shape), rng.normal(size=(*shape, 2)) ** 3
    mask = rng.random(shape) < 0.9
    planes = relaxation.smooth(np.moveaxis(p, -1, 0), colours, mask, 3, 2)
    expected = reference.guided(p, colours, mask, (3, 2, 1))
    assert_allclose(np.moveaxis(planes, 0, -1)[mask], expected[mask], atol=1e-5)


@pytest.mark.parametrize("rule", RULES)
def test_noise_is_removed(rng, rule):
    truth = np.kron(rng.integers(3, size=(4, 4)), np.ones((32, 32), int))
    p, q = noisy_proba(truth, rng), noisy_proba(truth, rng)
    assert np.mean(p.argmax(-1) != truth) > 0.2
    assert np.mean(relax(p, q, rule=rule).argmax(-1) != truth) < 0.03


@pytest.mark.parametrize("channels", [(), (3,), (200,)])
@pytest.mark.parametrize("noise", [0, 8])
def test_lines_two_pixels_wide_survive(rng, channels, noise):
    y, x = np.mgrid[:96, :96]
    lines = (y // 2 == 10) | (x // 2 == 35) | ((y - x) // 2 == 15)
    guide = np.multiply.outer(100 + 60 * lines, np.ones(channels))
    guide += noise * rng.normal(size=guide.shape)
    proba = noisy_proba(lines * 1, rng, 0.5)
    kept = relax(proba, guide=guide).argmax(-1)
    assert kept[lines].mean() > 0.95
    assert kept[~lines].mean() < 0.003
    assert gaussian_filter(proba, (3, 3, 0)).argmax(-1)[lines].mean() < 0.1


def test_tiles_threads_and_the_guides_units_change_nothing(rng, monkeypatch):
    proba, guide = rng.dirichlet(np.ones(40), (70, 90)), rng.normal(size=(70, 90, 3))
    expected = relax(proba, guide=guide, n_threads=1)
    assert_allclose(relax(proba, guide=(guide * 1e30).astype(np.float32)), expected, atol=1e-5)
    assert_allclose(relax(proba, guide=guide + 1e9), expected, atol=1e-5)
    monkeypatch.setattr(relaxation, "_TILE_VALUES", 1)
    assert_array_equal(relax(proba, guide=guide, n_threads=7), expected)


@pytest.mark.parametrize("rule", RULES)
def test_zeros_and_no_data(rule):
    proba = np.eye(3)[np.repeat([[0, 2]], 20, axis=1).repeat(9, axis=0)]
    proba[:, 19:22], proba[0, 0] = np.nan, 0
    proba.flags.writeable = False
    result, known = relax(proba, rule=rule), np.r_[:19, 22:40]
    assert np.isnan(result[:, 19:22]).all()
    assert_allclose(result[:, known].sum(axis=-1), 1, rtol=1e-6)
    assert_array_equal(result[:, known].argmax(-1), proba[:, known].argmax(-1))
    assert_array_equal(relax(np.ones((3, 4, 1), bool), rule=rule), 1)
    assert_array_equal(relax(proba, rule=rule, mask=np.zeros((9, 40), bool)), proba)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"proba": np.ones((4, 5))}, "np.stack"),
        ({"proba": np.full((4, 5, 2), -3.0)}, "softmax"),
        ({"proba": np.full((4, 5, 2), np.inf)}, "infinite"),
        ({"reference": np.ones((4, 5, 3))}, "shape of proba"),
        ({"guide": np.ones((3, 4, 5))}, "channels last"),
        ({"guide": np.ones((4, 5)), "rule": "probabilistic"}, "takes no guide"),
        ({"mask": np.ones((5, 4), bool)}, "one value per pixel"),
        ({"rule": "crf"}, "must be one of"),
        ({"max_iter": 0}, "at least 1"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        relax(**{"proba": np.full((4, 5, 2), 0.5), **options})


@pytest.mark.parametrize("noisy_from", [0, 120, 150])
def test_sweeps_in_bands_stop_as_whole_ones_do(rng, monkeypatch, noisy_from):
    monkeypatch.setattr(relaxation, "_BAND_VALUES", 1)
    proba = np.full((150, 140, 2), [0.9, 0.1])
    proba[noisy_from:] = rng.dirichlet([1, 1], (150 - noisy_from, 140))
    expected = reference.published(proba, proba, np.ones((150, 140), bool))
    assert_allclose(relax(proba, rule="probabilistic"), expected, atol=1e-7)


def test_classes_first_are_refused():
    proba = np.random.default_rng(0).dirichlet([1, 1, 1], (20, 30))
    for axis, wrong in enumerate([np.moveaxis(proba, -1, 0), np.moveaxis(proba[None], -1, 1)]):
        with pytest.raises(ValueError, match=rf"moveaxis\(proba, {axis}, -1\)"):
            relax(wrong)
    np.testing.assert_allclose(relax(proba / 2), relax(proba), atol=1e-6)
