"""The limits on the clusters' sizes."""

from typing import Any, NamedTuple

import numpy as np

from ..validation import check_integer


class Limits(NamedTuple):
    """The fewest and the most of `n_rows` rows that a cluster may have."""

    size_min: Any  # one number, or one for each cluster
    size_max: Any
    n_rows: int

    def scaled_to(self, n_rows: int) -> "Limits":
        """Return the limits for another number of rows, rounded outward so that they can be met."""
        if n_rows == self.n_rows:
            return self
        low, high = self.size_min * n_rows, self.size_max * n_rows
        return Limits(low // self.n_rows, -(-high // self.n_rows), n_rows)

    def for_sample(self, sizes: np.ndarray, sample_sizes: np.ndarray) -> "Limits":
        """Let each cluster grow and shrink in a sample in proportion to what it may in all rows."""
        room = Limits(self.size_min - sizes, self.size_max - sizes, self.n_rows)
        low, high, n_rows = room.scaled_to(int(sample_sizes.sum()))
        low, high = (sample_sizes + low).clip(0), (sample_sizes + high).clip(0)
        return Limits(low, high, n_rows) if low.sum() <= n_rows else self.scaled_to(n_rows)

    def count_beyond(self, sizes: np.ndarray) -> int:
        """Return the fewest rows that have to move for these sizes to be allowed."""
        over, under = (sizes - self.size_max).clip(0).sum(), (self.size_min - sizes).clip(0).sum()
        return int(max(over, under))


def check_limits(
    size_min: Any, size_max: Any, n_rows: int, n_clusters: int,
    names: tuple[str, str] = ("size_min", "size_max"),
) -> Limits:  # fmt: skip
    """Two limits of "auto" make the sizes equal. Otherwise "auto" and None set no limit."""
    is_auto = [isinstance(size, str) and size == "auto" for size in (size_min, size_max)]
    lowest_max, highest_min = -(-n_rows // n_clusters), n_rows // n_clusters
    if all(is_auto):
        return Limits(highest_min, lowest_max, n_rows)
    low = 0 if is_auto[0] or size_min is None else check_integer(names[0], size_min, 0)
    high = n_rows if is_auto[1] or size_max is None else check_integer(names[1], size_max)
    if low > high and not (is_auto[1] or size_max is None):
        raise ValueError(f"{names[0]} ({low:,}) exceeds {names[1]} ({high:,}). Change one of them.")
    fewest, most = -(-n_rows // high), n_rows // max(low, 1)  # clusters that the limits allow
    if low > highest_min:
        fewer = f", or ask for at most {most:,} clusters" if most >= max(2, fewest) else ""
        raise ValueError(
            f"{n_clusters:,} clusters of at least {low:,} rows need {n_clusters * low:,} rows, but "
            f"there are {n_rows:,}. Lower {names[0]} to {highest_min:,} or less{fewer}."
        )
    if high < lowest_max:
        more = f", or ask for at least {fewest:,} clusters" if fewest <= most else ""
        raise ValueError(
            f"{n_clusters:,} clusters of at most {high:,} rows hold {n_clusters * high:,} rows, "
            f"but there are {n_rows:,}. Raise {names[1]} to {lowest_max:,} or more{more}."
        )
    return Limits(low, min(high, n_rows), n_rows)
