"""A whole fit of a Gaussian mixture, and the choice of its size, without scikit-learn."""

from __future__ import annotations

from copy import deepcopy
from math import log
from typing import Any, NamedTuple

import numpy as np

from ..kmeans.sums import mean_variance
from ..kmeans.training_set import TrainingSet
from ..runtime.progress import steps
from .em import Em, Estimate
from .gaussians import mean_log_likelihood
from .options import Given, Options
from .start import find_start

DEFAULT_REG_COVAR = 1e-6
_SMALL_VARIANCE = 1e-4  # of a table, below which that default would blur its clusters
_NO_REG_COVAR = 1e-20  # of a table's variance: what keeps a single row's density finite
_MAX_VALUES = 1 << 26  # in all the covariances

_PATIENCE = 4  # sizes in a row that do not lower the BIC end the search
_SEARCHED_ROWS = 20_000


class Run(NamedTuple):
    estimate: Estimate
    lower_bounds: list[float]  # the mean log-likelihood before each step
    converged: bool


def open_em(table: TrainingSet, options: Options) -> Em:
    reg_covar, n_threads = options.reg_covar, options.n_threads
    variance = mean_variance(table.rows, table.weights, table.mean, n_threads) or 1.0
    if reg_covar == DEFAULT_REG_COVAR and variance < _SMALL_VARIANCE:
        reg_covar *= variance
    reg_covar = max(reg_covar or _NO_REG_COVAR * variance, 1e-295)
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

    A component with no more rows than it needs for a covariance has a likelihood without bound, so
    such fits do not count. Each size gets the same random numbers, so that the result is that of a
    fit of the chosen size. `n_rows` is the number of observations that the table stands for.
    """
    sample = table.systematic_sample(_SEARCHED_ROWS)
    is_whole, d = sample.rows.n_rows == table.rows.n_rows, em.rows.n_features
    n = n_rows if is_whole else min(n_rows, _SEARCHED_ROWS)
    trial = em._replace(rows=sample.rows, weights=sample.weights)
    least_rows = {"full": d + 0.5, "tied": 0.5}.get(em.covariance_type, 1.5)
    bics: dict[int, float] = {}
    for k in range(1, min(options.max_components, sample.rows.n_rows) + 1):
        run = best_run(trial, sample, k, Given(), options._replace(verbose=0), deepcopy(rng))
        model = run.estimate.model
        if k == 1 or n * model.weights.min() > least_rows:
            score, _ = mean_log_likelihood(trial.rows, trial.weights, model, em.n_threads)
            bics[k] = count_parameters(em.covariance_type, k, d) * log(n) - 2 * n * score
        if k == (chosen := min(bics, key=bics.__getitem__)):
            best = run
        elif k - chosen >= _PATIENCE:
            break
    return best if is_whole else best_run(em, table, chosen, Given(), options, rng), bics
