"""Clusters of a sample of pixels, for the pipelines that have no labels."""

import numpy as np

from ..._core.data.rows import as_rows
from ..._core.fuzzy.fit import fit_fuzzy
from ..._core.kmeans.fit import fit_kmeans
from ..._core.mixture.gaussians import Gaussians, describe_rows, moments_by_share
from ...cluster._k_search import Search
from ...cluster.fuzzy import FuzzyCMeans
from ...kohonen.som import SelfOrganizingMap
from ..data.classes import dark_to_light, warn_of_few_classes
from .examples import count_distinct
from .settings import Settings

MAX_AUTO_CLASSES = 8
_CLEAR_SILHOUETTE = 0.8  # dark against light scores up to about this on any photograph
_SLIGHT_GAIN = 0.005  # what a class of border pixels adds to the silhouette
_ROWS_TO_CHOOSE_K = 4096
# EM starts from k-means and stops early: run to the end, a broad class swallows its neighbours.
_N_EM_STEPS = 7
_POOLING = 0.3  # how far each variance is drawn, in logarithms, to that of all classes
_LEAST_AGREEMENT = 0.6


def count_classes(table: np.ndarray, pixels: np.ndarray, settings: Settings) -> int:
    """Return the number asked for, or the best by the silhouette, up to the distinct `pixels`."""
    n_distinct = count_distinct(pixels, settings.n_classes or MAX_AUTO_CLASSES)
    if settings.n_classes or n_distinct < 3:
        return min(n_distinct, settings.n_classes or 2)
    rows = table[:: len(table) // _ROWS_TO_CHOOSE_K + 1]
    if count_distinct(rows, 3) < 3:
        return 2
    candidates = range(2, min(MAX_AUTO_CLASSES, n_distinct, len(rows) - 1) + 1)
    model = FuzzyCMeans(random_state=settings.rng, n_threads=settings.n_threads)
    scores = Search(rows, model, list(candidates), "silhouette").scores
    if len(scores) > 1 and scores[2] < _CLEAR_SILHOUETTE:
        del scores[2]
    return min(k for k, score in scores.items() if score >= max(scores.values()) - _SLIGHT_GAIN)


def cluster(table: np.ndarray, count: int, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """Return prototypes, and the cluster of each, by a map, k-means or else fuzzy c-means."""
    shared: dict = {"random_state": settings.rng, "n_threads": settings.n_threads}
    if settings.method == "multilevel":
        raise ValueError("method='multilevel' works on colour alone. Leave features at 'auto'.")
    if settings.method == "som":
        side = max(8, int(np.sqrt(4 * count)))
        grid = SelfOrganizingMap((side, side), **shared).fit(table)
        return grid.cluster_centers_, grid.cluster_units(count, "kmeans")
    if settings.method == "kmeans":
        return fit_kmeans(as_rows(table), count, **shared).centers, np.arange(count)
    return fit_fuzzy(as_rows(table), count, **shared).model.centers, np.arange(count)


def is_smooth(values: np.ndarray, neighbours: np.ndarray) -> bool:
    """Tell whether brightness, rather than noise or texture, is what varies over the image."""
    return bool(np.var(values - neighbours.mean(axis=1)) < (1 - _LEAST_AGREEMENT) * np.var(values))


def fit_mixture(
    values: np.ndarray, neighbours: np.ndarray, count: int, settings: Settings
) -> np.ndarray:
    """Return the class of each of `values`, whose neighbours' values are neighbours[pixel].

    Each class has its own spread and size. A pixel's posterior under the Gaussian mixture is
    multiplied by the mean posterior of its neighbours, as in the mean-field EM of hidden Markov
    random fields (Celeux et al., 2003).
    """
    options: dict = {"random_state": settings.rng, "n_threads": settings.n_threads}
    classes = fit_kmeans(as_rows(values[:, None]), count, **options).labels
    shares = (classes == np.arange(count)[:, None]).astype(np.float32)
    pixels = as_rows(np.vstack([values, neighbours.T]).reshape(-1, 1))
    for _ in range(_N_EM_STEPS):
        sizes, means, variances = moments_by_share(values, shares)
        variances += 1e-6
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


def number_classes(
    found: np.ndarray, colours: np.ndarray, n_clusters: int, settings: Settings
) -> np.ndarray:
    """Return each cluster's class: from 1, dark to light, and 0 for those not `found`."""
    warn_of_few_classes(len(found), settings.n_classes or 1)
    names = np.zeros(n_clusters, np.intp)
    names[found[dark_to_light(colours)]] = np.arange(1, len(found) + 1)
    return names
