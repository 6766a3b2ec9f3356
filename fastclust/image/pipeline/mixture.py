"""Classes of a grey image, each with its own spread and size: a mixture with a spatial prior.

A pixel's posterior under the Gaussian mixture is multiplied by the mean posterior of its
neighbours, as in the mean-field EM of hidden Markov random fields (Celeux et al., 2003).
"""

import numpy as np

from ..._core.data.rows import as_rows
from ..._core.kmeans.fit import fit_kmeans
from ..._core.mixture.gaussians import Gaussians, describe_rows
from .settings import Settings

# EM starts from k-means and stops early: run to the end, a broad class swallows its neighbours.
_N_STEPS = 7
_POOLING = 0.3  # how far each variance is drawn, in logarithms, to that of all classes
_LEAST_AGREEMENT = 0.6


def is_smooth(values: np.ndarray, neighbours: np.ndarray) -> bool:
    """Tell whether brightness, rather than noise or texture, is what varies over the image."""
    return bool(np.var(values - neighbours.mean(axis=1)) < (1 - _LEAST_AGREEMENT) * np.var(values))


def fit_mixture(
    values: np.ndarray, neighbours: np.ndarray, count: int, settings: Settings
) -> np.ndarray:
    """Return the class of each of `values`, whose neighbours' values are neighbours[pixel]."""
    options: dict = {"random_state": settings.rng, "n_threads": settings.n_threads}
    classes = fit_kmeans(as_rows(values[:, None]), count, **options).labels
    shares = (classes == np.arange(count)[:, None]).astype(np.float32)
    pixels = as_rows(np.vstack([values, neighbours.T]).reshape(-1, 1))
    for _ in range(_N_STEPS):
        sizes = shares.sum(axis=1) + np.float32(1e-6)
        means = (shares * values).sum(axis=1) / sizes
        variances = (shares * (values - means[:, None]) ** 2).sum(axis=1) / sizes + 1e-6
        variances *= (np.average(variances, weights=sizes) / variances) ** _POOLING
        model = Gaussians(sizes, means[:, None], variances[:, None] ** -0.5)
        posteriors = describe_rows(pixels, model, "by class", settings.n_threads)
        posteriors = posteriors.reshape(count, -1, len(values))
        shares = posteriors[:, 0] * (posteriors[:, 1:].mean(axis=1) + np.float32(1e-3))
        shares /= shares.sum(axis=0)
        if len(np.unique(revised := shares.argmax(axis=0))) < count:
            break
        classes = revised
    return classes
