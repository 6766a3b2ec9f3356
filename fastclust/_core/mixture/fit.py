"""A whole fit of a Gaussian mixture, and the choice of its size, without scikit-learn."""

from __future__ import annotations

from copy import deepcopy
from math import log
from typing import Any, NamedTuple

import numpy as np

from ..kmeans.sums import mean_variance
from ..kmeans.training_set import TrainingSet
from ..runtime.progress import steps
from .em import Em, Estimate, invert
from .gaussians import Gaussians, mean_log_likelihood
from .options import Given, Options
from .start import find_start

DEFAULT_REG_COVAR = 1e-6
_SMALL_VARIANCE = 1e-4  # of a table, below which that default would blur its clusters
_NO_REG_COVAR = 1e-20  # stands in for 0, to keep a single row's density finite
_MAX_VALUES = 1 << 26  # in all the covariances

_PATIENCE = 4  # sizes in a row that do not lower the BIC end the search
_SEARCHED_ROWS = 20_000
_STRAY_SHARE = 0.05  # of the rows, that components too small for a covariance may hold in all


class Run(NamedTuple):
    estimate: Estimate
    lower_bounds: list[float]  # the mean log-likelihood before each step
    converged: bool


def open_em(table: TrainingSet, options: Options) -> Em:
    reg_covar, n_threads = options.reg_covar, options.n_threads
    variance = mean_variance(table.rows, table.weights, table.mean, n_threads) or 1.0
    if reg_covar == DEFAULT_REG_COVAR and variance < _SMALL_VARIANCE:
        reg_covar *= variance
    # A large variance may be that of one column or one wild row, so it must not raise the floor.
    reg_covar = max(reg_covar or _NO_REG_COVAR * min(variance, 1), 1e-295)
    return Em(table.rows, table.weights, options.covariance_type, reg_covar, n_threads)


def iterate(em: Em, estimate: Estimate, options: Options, bound: float = -np.inf) -> Run:
    """Take steps until the mean log-likelihood, which was `bound`, changes by less than `tol`."""
    bounds = []
    for _ in steps(options.max_iter, "Gaussian mixture", options.verbose):
        estimate, before = em.step(estimate.model), bound
        bounds.append(bound := float(estimate.log_likelihood))
        if abs(bound - before) < options.tol:
            return Run(estimate, bounds, True)
    return Run(estimate, bounds, False)


def best_run(em: Em, table: TrainingSet, k: int, given: Given, options: Options, rng: Any) -> Run:
    """Return the likeliest of `n_init` runs."""
    if not em.is_diagonal and k * em.rows.n_features**2 > _MAX_VALUES:
        raise ValueError(
            f"{k} components of {em.rows.n_features} features would need over {_MAX_VALUES} "
            "covariances. Reduce the features first, as with PCA, or use covariance_type='diag'."
        )
    runs = (
        iterate(em, find_start(em, table, k, given, options, i, rng), options)
        for i in range(options.n_init if given.means is None and k > 1 else 1)
    )
    return max(runs, key=lambda run: run.estimate.log_likelihood)


def count_parameters(covariance_type: str, k: int, d: int) -> int:
    triangle = d * (d + 1) // 2
    shapes = {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}
    return shapes[covariance_type] + k * d + k - 1


def choose_size(
    em: Em, table: TrainingSet, n_rows: float, options: Options, rng: Any
) -> tuple[Run, dict[int, float]]:
    """Return the run of the lowest BIC (Schwarz, 1978), and that of each size that counts.

    Each size gets the same random numbers, so that the result is that of a fit of the chosen size.
    `n_rows` is the number of observations that the table stands for, blank rows included.
    """
    sample = table.systematic_sample(_SEARCHED_ROWS)
    is_whole, d = sample.rows.n_rows == table.rows.n_rows, em.rows.n_features
    n = n_rows if is_whole else min(n_rows, _SEARCHED_ROWS)
    trial = em._replace(rows=sample.rows, weights=sample.weights)
    total = sample.rows.n_rows if sample.weights is None else sample.weights.sum()
    bics: dict[int, float] = {}
    for k in range(1, min(options.max_components, sample.rows.n_rows) + 1):
        run = best_run(trial, sample, k, Given(), options._replace(verbose=0), deepcopy(rng))
        is_small = _too_small(em, run, n)
        if k == 1 or run.estimate.model.weights[is_small].sum() <= _STRAY_SHARE:
            model = _with_pooled_covariance(em, run.estimate, is_small)
            score, observed = mean_log_likelihood(trial.rows, trial.weights, model, em.n_threads)
            n_observed = n * observed / total
            n_parameters = count_parameters(em.covariance_type, k, d)
            bics[k] = n_parameters * log(n_observed) - 2 * n_observed * score
        if k == (chosen := min(bics, key=bics.__getitem__)):
            best = run
        elif k - chosen >= _PATIENCE:
            break
    if is_whole:
        return best, bics
    run = best_run(em, table, chosen, Given(), options, deepcopy(rng))
    # Wild rows that the sample lacked have taken components, which the groups need.
    n_taken = _too_small(em, run, n_rows).sum() - _too_small(em, best, n).sum()
    if (size := min(chosen + int(n_taken), options.max_components)) > chosen:
        run = best_run(em, table, size, Given(), options, rng)
    return run, bics


def _too_small(em: Em, run: Run, n_rows: float) -> np.ndarray:
    """Mark the components whose rows are too few for a covariance."""
    needed = em.rows.n_features + 1 if em.covariance_type == "full" else 2
    return n_rows * run.estimate.model.weights < needed - 0.5


def _with_pooled_covariance(em: Em, estimate: Estimate, is_small: np.ndarray) -> Gaussians:
    """Give small components the mean covariance of the others.

    With its own, such a component has a likelihood without bound, and would always seem to pay.
    Yet the fit must count, since a wild row takes a component at every size.
    """
    model, covariances = estimate.model, estimate.covariances.copy()
    if em.covariance_type == "tied" or is_small.all() or not is_small.any():
        return model
    covariances[is_small] = np.average(covariances, 0, model.weights * ~is_small)
    return Gaussians(model.weights, model.means, invert(covariances, em.n_threads), True)
