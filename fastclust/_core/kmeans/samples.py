"""Weighted samples that favour the rows which a uniform sample would miss.

Each drawn row weighs its own weight over its chance of being drawn, so that sums over the sample
estimate sums over the table (Horvitz and Thompson, 1952). The importance sample follows the
coresets of Bachem, Lucic and Krause (2017). Plain samples are methods of `Rows`.
"""

from functools import partial

import numpy as np

from ... import _kernels
from ..data.draws import rows_at
from ..data.labels import total_by_label
from ..data.rows import Rows, Sample
from ..distance.nearest import find_labels, row_costs, total_cost


def importance_sample(
    rows: Rows,
    weights: np.ndarray | None,
    centers: np.ndarray,
    size: int,
    rng: np.random.Generator,
    n_threads: int,
) -> Sample:
    """Draw about `size` rows, favouring those far from `centers` and those in small clusters.

    The weights undo the bias, so that a small, remote group is seen and counts for what it is.
    """

    def chunk_shares() -> np.ndarray:
        totals = rows.fold(_cost_and_masses, weights, centers, n_threads=n_threads)
        costs, masses = (np.array(column) for column in zip(*totals, strict=True))
        if not costs.sum() < np.inf:
            rows.refuse()
        masses = masses[:, masses.any(axis=0)]
        # The kernel's mixture: by cost, by weight, and equally among the clusters.
        shares = 2 * costs / (costs.sum() or 1) + masses.sum(axis=1) / masses.sum()
        return shares + (masses / masses.sum(axis=0)).mean(axis=1)

    pick = partial(_pick_by_importance, centers)
    return rows.sample_by(pick, chunk_shares, weights, size, rng, n_threads)


def defensive_sample(
    rows: Rows, weights: np.ndarray | None, size: int, rng: np.random.Generator, n_threads: int
) -> Sample:
    """Draw half by weight and half regardless, so that a few heavy rows cannot fill the sample."""
    if weights is None:
        return rows.random_sample(None, size, rng)
    totals = np.array(rows.fold(_weight_and_count, weights, n_threads=1))
    sums = totals.sum(axis=0)
    pick = partial(_pick_defensively, sums[0], sums[1], size)
    shares = (totals / sums).sum(axis=1)
    return rows.sample_by(pick, lambda: shares, weights, size, rng, n_threads)


def _labels(rows: Rows, centers: np.ndarray, n_threads: int) -> np.ndarray:
    if len(centers) == 1:
        return np.zeros(rows.n_rows, np.int32)
    return find_labels(rows, centers, n_threads)


def _cost_and_masses(
    rows: Rows, weights: np.ndarray | None, centers: np.ndarray, n_threads: int
) -> list[tuple[float, np.ndarray]]:
    labels = _labels(rows, centers, n_threads)
    cost = total_cost(rows, centers, labels, weights, n_threads)
    return [(cost, total_by_label(labels, weights, len(centers)))]


def _pick_by_importance(
    centers: np.ndarray, rows: Rows, weights: np.ndarray | None, uniforms: np.ndarray,
    n_threads: int,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    labels = _labels(rows, centers, n_threads)
    costs = row_costs(rows, centers, labels, weights, n_threads)
    if costs.max() == np.inf:
        rows.refuse()
    return _kernels.sample.draw(labels, costs, weights, len(centers), uniforms, n_threads)


def _weight_and_count(_rows: Rows, weights: np.ndarray, _n_threads: int) -> list[tuple]:
    return [(weights.sum(), np.count_nonzero(weights))]


def _pick_defensively(
    total: float, n_weighted: float, size: int, _rows: Rows, weights: np.ndarray,
    uniforms: np.ndarray, _n_threads: int,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    shares = weights / total
    chances = shares + (shares > 0) / n_weighted
    cumulative = chances.cumsum()
    ids, counts = np.unique(rows_at(uniforms, cumulative), return_counts=True)
    n_due = size * cumulative[-1] / 2  # a chunk's draws are rounded up from this
    return ids, counts * shares[ids] / chances[ids] * (n_due / len(uniforms))
