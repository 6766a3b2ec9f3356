"""Smooth shading, such as a vignette or an MRI bias field, estimated together with the classes.

The model is brightness = field * class mean + noise, with the field's logarithm a polynomial of
the place. Expectation-maximisation alternates between the classes, a Gaussian mixture, and the
field, a weighted least-squares fit (Wells et al., 1996; Van Leemput et al., 1999).
"""

import itertools
from typing import NamedTuple

import numpy as np

from ... import _kernels
from ..._core.data.rows import Rows
from ..._core.mixture.gaussians import (
    Gaussians,
    describe_rows,
    mean_log_likelihood,
    moments_by_share,
)
from .pixels import Pixels
from .sampling import Sample, sample_pixels
from .source import ImageSource
from .tiles import Box

SAMPLE_SIZE = 2048
_DEGREES = {2: 4, 3: 3}  # by the number of axes. Higher degrees begin to follow the objects
_N_STEPS = 20
_MAX_CLASSES = 4
_FEWEST_PIXELS = 512  # on fewer, the polynomial would follow the noise
_GAIN_STEP, _GAIN_SLACK = 0.01, 0.1  # in the logarithm, and as a share of its range
_OUTLIERS = 0.01  # the density of pixels that belong to no class
# A field is kept only if it passes all of these, since a wrong one makes unlike things look alike.
_LEAST_EXPLAINED = 0.1  # of the variance of the log brightness, by the place alone
_LEAST_GAIN = 0.3  # in log-likelihood a pixel, over a mixture with two more classes and no field
_LEAST_MINGLING = 0.6  # the field's spread within each class, over its spread in the whole image
_MOST_FALLOFF = 7  # from its brightest to its darkest; more is the scene itself, such as a sunset
_MOST_WIDENING = 1.5  # of any class. Light falls on all alike, so more is a gradient within one
_LEAST_TIGHTENING = 0.5  # the share of the marked classes' variance that it must remove


class Field(NamedTuple):
    """`coefficients[i, j, ...]` belongs to y^i x^j ..., with each axis of `shape` from -1 to 1.

    The logarithm is kept within `bounds`, since a polynomial runs wild where the image has no data.
    """

    shape: tuple[int, ...]
    coefficients: np.ndarray
    bounds: np.ndarray

    def at(self, indices: np.ndarray) -> np.ndarray:
        """Return the field at the pixels `indices[axis, i]`."""
        return np.exp(np.clip(self._evaluate(list(indices)), *self.bounds))

    def correct(self, pixels: Pixels, box: Box, n_threads: int) -> Pixels:
        values = pixels.values.astype(np.result_type(pixels.dtype, np.float32), order="C")
        by_row = self._evaluate(np.ix_(*(np.arange(span.start, span.stop) for span in box[:-1])))
        places = _centred(np.arange(box[-1].start, box[-1].stop + 16), self.shape[-1])
        _kernels.shading.divide(
            values.reshape(-1, *values.shape[-2:]), places.astype(np.float32),
            by_row.reshape(len(by_row), -1).T.astype(np.float32, order="C"), *self.bounds,
            n_threads,
        )  # fmt: skip
        return pixels._replace(values=values)

    def _evaluate(self, indices: list | tuple) -> np.ndarray:
        """Put in the places along the first axes. The other axes' powers stay first."""
        logs = self.coefficients.reshape(self.coefficients.shape + (1,) * indices[0].ndim)
        for index, length in zip(indices, self.shape, strict=False):
            logs = np.polynomial.polynomial.polyval(_centred(index, length), logs, tensor=False)
        return logs


class Light(NamedTuple):
    """The classes' means, deviations and shares without the field, and that field's `bounds`."""

    classes: np.ndarray
    bounds: np.ndarray


class Estimate(NamedTuple):
    """A field whose geometric mean is 1, and the brightness of some pixels without it."""

    field: Field
    light: Light
    brightness: np.ndarray

    def under(self, light: Light) -> Field:
        """Return the field times the gain that best gives the pixels the classes of `light`.

        A crop of a dark corner is dark all over, which its own field cannot show. The gain keeps
        the field about within the bounds of `light`, so an image that spans them has a gain of 1.
        """
        low, high = light.bounds - self.field.bounds
        slack = _GAIN_SLACK * max(high - low, 0)
        ends = min(low - slack, 0) / _GAIN_STEP, max(high + slack, 0) / _GAIN_STEP
        logs = np.arange(int(ends[0]), int(ends[1]) + 1) * _GAIN_STEP
        means, deviations, shares = light.classes[..., None, None]
        scores = (self.brightness[:512] / np.exp(logs)[:, None] - means) / deviations
        density = (shares / deviations * np.exp(-(scores**2) / 2)).sum(axis=0)
        best = logs[np.argmax(np.log(density + _OUTLIERS / means.max()).mean(axis=1) - logs)]
        coefficients = self.field.coefficients.copy()
        coefficients.flat[0] += best
        return Field(self.field.shape, coefficients, self.field.bounds + best)


def estimate(image: ImageSource, n_classes: int) -> Estimate | None:
    """Return None if the image has no light. One with very few pixels gets a level field."""
    sample = sample_pixels(image, SAMPLE_SIZE, np.random.default_rng(0))
    if (lit := _brightness(sample, image.shape)) is None:
        return None
    unit, (terms, powers) = lit[0].mean(), _terms(lit[1], image.shape)
    count, is_enough = min(n_classes, _MAX_CLASSES), len(lit[0]) >= _FEWEST_PIXELS
    mixture = _fit_mixture(lit[0] / unit, count, terms if is_enough else None)
    coefficients = np.zeros((powers.max() + 1,) * len(image.shape))
    coefficients[*powers.T] = mixture.coefficients
    bounds = np.array([mixture.logs.min(), mixture.logs.max()])
    light = Light(mixture.moments * [[unit], [unit], [1]], bounds)
    return Estimate(Field(image.shape, coefficients, bounds), light, lit[0] / np.exp(mixture.logs))


def is_shaded(
    shape: tuple[int, ...], anywhere: Sample, marked: Sample | None, n_classes: int
) -> bool:
    """Tell from samples of an image whether a field would clearly tighten its classes."""
    if n_classes < 2 or (lit := _brightness(anywhere.first(SAMPLE_SIZE), shape)) is None:
        return False
    if len(lit[0]) < _FEWEST_PIXELS:
        return False
    brightness, terms = lit[0] / lit[0].mean(), _terms(lit[1], shape)[0]
    logs = np.log(brightness)
    trend = _least_squares(terms, logs, np.ones(len(logs)))
    if not np.einsum("t,tn", trend, terms).var() > _LEAST_EXPLAINED * logs.var():
        return False
    if marked is not None and not _tightens(marked, shape, trend, _LEAST_TIGHTENING / 2):
        return False  # which spares most images the mixtures
    count = min(n_classes, _MAX_CLASSES)
    shaded, even = _fit_mixture(brightness, count, terms), _fit_mixture(brightness, count + 2, None)
    members = [m for c in range(count) if len(m := np.flatnonzero(shaded.classes == c)) >= 10]
    return (
        shaded.likelihood > even.likelihood + _LEAST_GAIN
        and np.ptp(np.quantile(shaded.logs, (0.01, 0.99))) < np.log(_MOST_FALLOFF)
        and shaded.likelihood > _fit_mixture(brightness, 1, terms).likelihood + _LEAST_GAIN / 2
        and all(shaded.logs[m].std() > _LEAST_MINGLING * shaded.logs.std() for m in members)
        and all((logs - shaded.logs)[m].std() < _MOST_WIDENING * logs[m].std() for m in members)
        and (marked is None or _tightens(marked, shape, shaded.coefficients, _LEAST_TIGHTENING))
    )


class _Mixture(NamedTuple):
    likelihood: float
    classes: np.ndarray
    coefficients: np.ndarray
    logs: np.ndarray  # of the field, at each pixel
    moments: np.ndarray  # the classes' means, deviations and shares


def _fit_mixture(brightness: np.ndarray, count: int, terms: np.ndarray | None) -> _Mixture:
    means = np.quantile(brightness, (np.arange(count) + 0.5) / count)
    shares = np.abs(brightness - means[:, None]).argmin(axis=0) == np.arange(count)[:, None]
    logs, coefficients = np.zeros(len(brightness)), np.zeros(1)
    for _ in range(_N_STEPS if count > 1 else 4):
        corrected = brightness * np.exp(-logs)
        sizes, means, variances = moments_by_share(corrected, shares)
        variances += 1e-4  # brightness is about 1
        rows = Rows(corrected[:, None])
        model = Gaussians(sizes, means[:, None], variances[:, None] ** -0.5)
        shares = describe_rows(rows, model, "by class", 1)
        if terms is not None:
            weights = np.einsum("c,cn", means**2 / variances, shares) + 1e-9
            excess = np.einsum("c,cn", means / variances, shares) * corrected / weights - 1
            coefficients = _least_squares(terms, logs + excess.clip(-1, 1), weights)
            logs = np.einsum("t,tn", coefficients, terms)
            coefficients[0] -= logs.mean()
            logs = np.clip(logs - logs.mean(), -5, 5)
    moments = np.array([means, np.sqrt(variances), sizes / sizes.sum()])
    likelihood = mean_log_likelihood(rows, None, model, 1)[0]
    return _Mixture(likelihood, shares.argmax(axis=0), coefficients, logs, moments)


def _tightens(
    marked: Sample, shape: tuple[int, ...], coefficients: np.ndarray, share: float
) -> bool:
    marked = marked.take(slice(None, None, len(marked.classes) // SAMPLE_SIZE + 1))
    brightness = marked.values.mean(axis=1, dtype=np.float64)
    terms = _terms(np.array(np.unravel_index(marked.positions, shape)), shape)[0]
    codes = np.unique(marked.classes, return_inverse=True)[1]

    def scatter(values: np.ndarray) -> float:
        means = np.bincount(codes, values) / np.bincount(codes)
        return float(np.mean((values / np.maximum(means[codes], 1e-300) - 1) ** 2))

    field = np.exp(np.einsum("t,tn", coefficients, terms).clip(-50, 50))
    return scatter(brightness / field) < (1 - share) * scatter(brightness)


def _brightness(sample: Sample, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the lit pixels' mean over their channels, and their indices."""
    means = sample.values.mean(axis=1, dtype=np.float64)
    is_lit = means > 0
    if len(shape) not in _DEGREES or not is_lit.any() or (means < 0).mean() > 0.01:
        return None
    means = np.minimum(means[is_lit], np.quantile(means[is_lit], 0.998))  # hot pixels
    return means, np.array(np.unravel_index(sample.positions[is_lit], shape))


def _terms(indices: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the monomials at some pixels, the constant first, and their powers."""
    degree = _DEGREES[len(shape)]
    choices = itertools.product(range(degree + 1), repeat=len(shape))
    powers = np.array([each for each in choices if sum(each) <= degree])
    terms = np.ones((len(powers), indices.shape[1]))
    for index, length, power in zip(indices, shape, powers.T, strict=True):
        terms *= np.vander(_centred(index, length), degree + 1, increasing=True).T[power]
    return terms, powers


def _centred(index: np.ndarray, length: int) -> np.ndarray:
    return (2 * index + 1) / length - 1


def _least_squares(terms: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    # Through einsum, since BLAS would leave its threads spinning beside the kernels'.
    weighted = terms * (weights / weights.sum())
    gram = np.einsum("sn,tn->st", weighted, terms) + 1e-8 * np.eye(len(terms))
    return np.linalg.solve(gram, np.einsum("tn,n", weighted, targets))
