"""Where a mixture's fit starts: the clusters around some centres, and what the user gives."""

from typing import Any

import numpy as np

from ..data.moments import column_moments
from ..data.rows import as_rows
from ..fuzzy.alternation import separations
from ..fuzzy.norms import Norm
from ..kmeans.fit import fit_kmeans, initial_centers
from ..kmeans.training_set import TrainingSet
from .em import Em, Estimate, count_distinct, diagonals, invert, with_precision
from .gaussians import Gaussians, describe_rows
from .options import Given, Options

_LOADED_ROWS = 1 << 18  # of a chunked table, for k-means
_WHITENED_ROWS = 8192
_COUNTED_ROWS = 8192  # in which each cluster's share of missing values is found
_SHARPNESS = 1e4  # centres so many deviations apart share out no row but one on their border


def find_start(
    em: Em, table: TrainingSet, k: int, given: Given, options: Options, number: int, rng: Any
) -> Estimate:
    """Return the given start, with whatever it lacks taken from the rows."""
    weights, means, factors = given
    if weights is None or means is None or factors is None:
        if means is None:
            drawn = _draw_start(em, table, k, options.init_params, number, rng)
        else:
            drawn = clusters_around(em, means)
            if options.max_iter and count_distinct(drawn.model) < k <= em.rows.n_rows:
                # Means that coincide, or that no row is near, would stay so. K-means moves them.
                centers = _kmeans(em, k, init=means, refine=True, random_state=rng)
                drawn, means = clusters_around(em, centers), None
        weights = drawn.model.weights if weights is None else weights
        means = drawn.model.means if means is None else means
        if factors is None:
            return drawn._replace(model=drawn.model._replace(weights=weights, means=means))
    if em.is_diagonal:
        covariances = factors**-2
    else:
        roots = np.linalg.inv(factors)
        covariances = roots @ roots.transpose(0, 2, 1)
    model = with_precision(Gaussians(weights, means, factors), diagonals(covariances))
    return Estimate(model, covariances)


def _draw_start(em: Em, table: TrainingSet, k: int, init: str, number: int, rng: Any) -> Estimate:
    """Return the start of this `number`. Refined k-means would make them all alike."""
    if k == 1:
        return clusters_around(em, table.mean[None])
    if init == "random":
        # Random responsibilities give each component the table's own mean, but for sampling error.
        whole, covariances, total, _ = clusters_around(em, table.mean[None])
        errors = np.sqrt(diagonals(covariances) / (3 * em.rows.n_rows))
        means = whole.means + errors * rng.normal(size=(k, em.rows.n_features))
        copies = 1 if em.covariance_type == "tied" else k
        factors = whole.factors.repeat(copies, 0)
        model = Gaussians(np.full(k, 1 / k), means, factors, whole.needs_float64)
        return Estimate(model, covariances.repeat(copies, 0), total)
    if init == "kmeans" and k <= em.rows.n_rows:  # repeated rows may have been merged
        if number % 2 and em.covariance_type != "spherical":
            return _whitened_start(em, table, k, refine=number == 1, random_state=rng)
        return clusters_around(em, _kmeans(em, k, refine=number == 0, random_state=rng))
    seeding = "random" if init == "random_from_data" else "k-means++"
    return clusters_around(em, initial_centers(seeding, table, k, rng, em.n_threads))


def _kmeans(em: Em, k: int, **options: Any) -> np.ndarray:
    rows, weights = em.rows.load(em.weights, em.rows.sample_size(_LOADED_ROWS))
    return fit_kmeans(rows, k, sample_weight=weights, n_threads=em.n_threads, **options).centers


def _whitened_start(em: Em, table: TrainingSet, k: int, **options: Any) -> Estimate:
    """Cluster under the table's Mahalanobis norm. Plain k-means cuts long clusters across."""
    whole = clusters_around(em, table.mean[None]).model
    factors, ones = whole.factors, np.ones(em.rows.n_features)
    norm = Norm(factors[0]) if em.is_diagonal else Norm(ones, factors)
    rows, weights = table.systematic_sample(_WHITENED_ROWS + 16 * k)[:2]
    points = as_rows(norm.map(rows.take(np.arange(rows.n_rows)) - whole.means))
    centers = _kmeans(em._replace(rows=points, weights=weights), min(k, points.n_rows), **options)
    centers = np.resize(centers, (k, len(ones)))
    return clusters_around(em, norm.unmap(centers) + whole.means, factors, separations(centers))


def clusters_around(
    em: Em, centers: np.ndarray, factors: np.ndarray | None = None, gaps: np.ndarray | None = None
) -> Estimate:
    """Return the weights, means and covariances of the rows that lie nearest to each centre.

    `factors` give a norm other than the Euclidean, under which `gaps` are the centres' separations.
    """
    (k, d), centers = centers.shape, centers.astype(np.float64)
    if factors is None or gaps is None:
        factors, gaps = np.ones((1, d)) if em.is_diagonal else np.eye(d)[None], separations(centers)
    factors = factors * (_SHARPNESS / gaps[gaps > 0][0] if gaps.any() else em.reg_covar**-0.5)
    factors = factors.repeat(k, 0) if em.is_diagonal else factors
    nearest = Gaussians(np.full(k, 1 / k), centers, factors)
    clusters = em.step(nearest)
    return _allow_for_missing(em, nearest, clusters) if em.rows.has_missing else clusters


def _allow_for_missing(em: Em, nearest: Gaussians, clusters: Estimate) -> Estimate:
    """Widen the variances to those of the observed values, as missing ones counted as centres.

    EM would take long to do so, and never would where a whole cluster lacks a feature. There the
    variance becomes that of the table.
    """
    if em.covariance_type == "spherical":  # whose one variance rests on all the features
        return clusters
    rows, weights = em.rows.systematic_sample(em.weights, em.rows.sample_size(_COUNTED_ROWS))
    labels = describe_rows(rows, nearest, "labels", em.n_threads)
    counted = np.flatnonzero(labels >= 0 if weights is None else (labels >= 0) & (weights > 0))
    owners = labels[counted] % len(clusters.covariances)  # all 0 if the covariance is tied
    is_seen = ~np.isnan(rows.take(counted))
    masses = np.ones(len(counted)) if weights is None else weights[counted]
    covariances = clusters.covariances.copy()
    table_variances = column_moments(rows, weights, em.n_threads).variance
    for c in np.unique(owners):
        own = owners == c
        shares = np.average(is_seen[own], 0, masses[own])
        growth = 1 / np.where(shares > 0, shares, 1)
        covariances[c] *= growth if em.is_diagonal else np.sqrt(np.outer(growth, growth))
        diagonals(covariances)[c] += np.where(shares > 0, 0, table_variances)
    model = clusters.model._replace(factors=invert(covariances, em.n_threads))
    return clusters._replace(model=model, covariances=covariances)
