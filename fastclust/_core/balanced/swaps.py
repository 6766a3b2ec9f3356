"""Move centres from where the limits leave room to where they bind.

A group that is one centre short sends its last rows to some distant group, and no iteration brings
it that centre. The prices show such places: a cluster's price, above that of room, is what one more
place in it would save.
"""

import numpy as np

from ..data.labels import members_by_label, total_by_label
from ..data.rows import Sample
from .assignment import find_margins
from .limits import Limits
from .lloyd import BalancedFit, cluster_costs, iterate
from .starts import bisect

_MOST_ROUNDS = 16
_LEAST_PROMISE = 0.01  # of the inertia, for a round to be tried
_LEAST_GAIN = 0.002  # of the inertia, for a round to count as a success
_SPLIT_GAIN = 0.3  # about the share of a cluster's cost that a second centre saves
_SPLIT_ROWS = 128  # enough to place the two halves


def swap_centers(
    sample: Sample, fit: BalancedFit, limits: Limits, max_iter: int, tol: float,
    rng: np.random.Generator, n_threads: int,
) -> BalancedFit:  # fmt: skip
    """Move one centre, then twice as many after each success, until moving one fails."""
    count = 1
    for _ in range(_MOST_ROUNDS):
        if not (pairs := _promising_pairs(sample, fit, count, n_threads)):
            break
        centers, prices = fit.centers.copy(), fit.prices.copy()
        members = members_by_label(fit.labels, None, len(centers))
        for spare, crowded in pairs:
            rows = sample.rows.subset(np.sort(rng.permutation(members[crowded])[:_SPLIT_ROWS]))
            centers[[spare, crowded]] = bisect(rows, centers[crowded], 2, rng, n_threads)
            prices[spare] = prices[crowded]
        start = BalancedFit(centers, prices)
        trial = iterate(sample, start, limits, range(max_iter), tol, n_threads)
        is_success = trial.inertia < (1 - _LEAST_GAIN) * fit.inertia
        fit = trial if trial.inertia < fit.inertia else fit
        if not is_success and len(pairs) == 1:
            break
        count = 2 * count if is_success else 1
    return fit


def _promising_pairs(
    sample: Sample, fit: BalancedFit, count: int, n_threads: int
) -> list[tuple[int, int]]:
    """Pair up to `count` centres that are least missed with the clusters that most need one."""
    k, premiums = len(fit.centers), fit.prices[:-1] - fit.prices[-1]
    if not premiums.any():
        return []
    sizes = total_by_label(fit.labels, None, k)
    margins = find_margins(sample, fit.centers, fit.prices, n_threads)
    losses = premiums * sizes + total_by_label(fit.labels, margins, k)
    costs = cluster_costs(sample, fit.centers, fit.labels, n_threads)
    gains = np.where(sizes > 1, premiums * sizes + _SPLIT_GAIN * costs, -np.inf)
    crowded = (-gains).argsort(kind="stable")[: min(count, k // 2)]
    losses[crowded] = np.inf
    spare = losses.argsort(kind="stable")[: len(crowded)]
    is_promising = gains[crowded] - losses[spare] > _LEAST_PROMISE * fit.inertia
    return list(zip(spare[is_promising], crowded[is_promising], strict=True))
