"""Row numbers drawn by weight, at random or evenly.

A *position* is a number in [0, 1): a share of the total weight, counted from the first row. Random
positions give a sample with replacement, and even ones a systematic sample (Madow, 1949).
"""

from __future__ import annotations

import numpy as np

GOLDEN_RATIO = 0.6180339887498949  # its multiples modulo 1 spread more evenly than any other's


def rows_at(positions: np.ndarray, cumulative: np.ndarray) -> np.ndarray:
    """Return the rows at these positions, given the running sum of the weights."""
    points = np.minimum(positions * cumulative[-1], np.nextafter(cumulative[-1], 0))
    return np.minimum(cumulative.searchsorted(points, "right"), len(cumulative) - 1)


def draw(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw row numbers with replacement, in proportion to `weights`."""
    return rows_at(rng.random(count), weights.cumsum())


def stratified_positions(count: int) -> np.ndarray:
    """Return a position in each of `count` equal strata, in step with no period of the rows."""
    strata = np.arange(count, dtype=np.float64)
    turns = strata * strata * GOLDEN_RATIO
    return (strata + (turns - np.floor(turns))) / count


def golden_positions(numbers: np.ndarray) -> np.ndarray:
    """Map whole numbers to positions, so that any run of them covers [0, 1) evenly."""
    return (0.5 + numbers * GOLDEN_RATIO) % 1


def even_ids(n_rows: int, size: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the rising numbers of up to `size` rows, spread evenly over their total weight."""
    if weights is None and n_rows <= size:
        return np.arange(n_rows)
    positions = stratified_positions(min(size, n_rows))
    if weights is None:
        return (positions * n_rows).astype(np.intp)
    return rows_at(positions, weights.cumsum())
