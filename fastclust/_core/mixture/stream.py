"""The rows that a mixture holds of a stream: at first all of them, and later a weighted sample.

A step of EM cannot give a component to a group that arrives late. A new fit of these rows can.
"""

from math import floor, log

import numpy as np

from ..data.draws import rows_at
from ..data.rows import Rows

HELD_ROWS = 4096  # the size of the sample, which grows to twice that before it is thinned again
DRIFT = 0.1  # in the sample's mean log-likelihood, after which a new fit may do better
_GROWTH = 1.03  # of the stream's weight between two looks at that likelihood


def is_fit_due(n_held: int, n_new: int) -> bool:
    """Tell whether the whole stream is still held, and passes a power of two with this batch."""
    return n_held < HELD_ROWS and (n_held + n_new).bit_length() > n_held.bit_length()


def is_look_due(total_before: float, total: float) -> bool:
    return floor(log(total, _GROWTH)) > floor(log(total_before, _GROWTH))


def thin(rows: Rows, weights: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return copies of the rows and weights or, of too many, a sample of the same total weight."""
    if rows.n_rows < 2 * HELD_ROWS:
        return rows.take(np.arange(rows.n_rows)), weights.copy()
    # Equal strides draw no light row twice, so that thinning again and again loses no variety.
    # The shuffle keeps them out of step with any period of the rows.
    order = np.random.default_rng(seed).permutation(rows.n_rows)
    ids = order[rows_at((np.arange(HELD_ROWS) + 0.5) / HELD_ROWS, weights[order].cumsum())]
    return rows.take(ids), np.full(HELD_ROWS, weights.sum() / HELD_ROWS)
