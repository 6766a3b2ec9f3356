"""A short way to many centres where the rows form one smooth cloud, as pieces of embeddings do.

Such rows have no separate clusters to trap a centre, so moving centres across the table gains
little. What they need is many steps of Lloyd, and steps on small batches serve almost as well as
full ones. At a good optimum all clusters have about the same inertia (Gersho, 1979). A cluster
with much more shows that the cloud is not smooth, and the table is then left to the other searches.
"""

import numpy as np

from ..data.rows import Rows
from ..distance.nearest import find_labels, row_costs
from .seeding import random_rows
from .starts import in_type_of
from .sums import means_by_label
from .training_set import TrainingSet

# Outside these limits the other searches end clearly lower, or are about as fast.
_FEATURES, _MIN_CLUSTERS, _MIN_ROWS_PER_CENTER = range(4, 17), 64, 128
# These trade time for inertia. A step of length 1 goes to the batch's means. A longer one speeds up
# the slow drift of the centres, and the short ones at the end average the batches' noise away.
_BATCH_ROWS = 16  # for each centre
_PASSES, _MIN_STEPS, _MAX_STEPS = 2, 32, 400
_FIRST_LENGTH, _LAST_LENGTH, _FULL_LENGTH = 1.3, 0.05, 1.8
# Limits on a cluster's inertia, over the mean of all. The early one, on a sample, saves time.
_EARLY_STEP, _EARLY_ROWS, _MAX_EARLY_INERTIA = 8, 48, 3
_MAX_INERTIA = 2
_MAX_ROW_COST = 0.1  # likewise: a costlier row may deserve a centre of its own
_TOL_SCALE = 6  # stops Lloyd early: its later iterations on all rows gain little for their time


def may_be_smooth(table: TrainingSet, k: int) -> bool:
    """Say whether `descend` is worth a try."""
    rows = table.rows
    is_plain = rows.in_memory and not (rows.is_cosine or rows.is_sparse or rows.has_missing)
    is_large = _MIN_CLUSTERS <= k <= rows.n_rows / _MIN_ROWS_PER_CENTER
    return is_plain and is_large and table.weights is None and rows.n_features in _FEATURES


def descend(
    table: TrainingSet, k: int, rng: np.random.Generator, n_threads: int
) -> tuple[np.ndarray, float] | None:
    """Return centres and the gain that `tol` is a share of, or None if the rows are not smooth."""
    rows, size = table.rows, _BATCH_ROWS * k
    centers = random_rows(rows, None, k, table.mean, rng)

    def moved(batch: Rows, labels: np.ndarray, length: float) -> np.ndarray:
        means = means_by_label(batch, labels, None, centers, n_threads).astype(float)
        return in_type_of(rows, centers + length * (means - centers))

    def measure(batch: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        labels = find_labels(batch, centers, n_threads)
        costs = row_costs(batch, centers, labels, None, n_threads)
        return labels, costs, np.bincount(labels, costs, k)

    n_steps = int(np.clip(_PASSES * rows.n_rows / size, _MIN_STEPS, _MAX_STEPS))
    room = rows.bound_bytes // (rows.n_features * rows.dtype.itemsize)
    # Batches that take each row once in a pass end lower than independent draws.
    order = rng.choice(rows.n_rows, min(rows.n_rows, n_steps * size, room), False)
    shuffled = rows.take(order, n_threads)
    batches = [Rows(part) for part in np.array_split(shuffled, max(1, len(shuffled) // size))]
    for step, length in enumerate(np.linspace(_FIRST_LENGTH, _LAST_LENGTH, n_steps)):
        if step == _EARLY_STEP:
            inertias = measure(Rows(shuffled[-_EARLY_ROWS * k :]))[2]
            if not inertias.max() / _MAX_EARLY_INERTIA < (inertias / k).sum():
                return None
        batch = batches[step % len(batches)]
        centers = moved(batch, find_labels(batch, centers, n_threads), length)
    labels, costs, inertias = measure(rows)
    mean = float((inertias / k).sum())
    if not (inertias.max() / _MAX_INERTIA < mean and costs.max() < _MAX_ROW_COST * mean):
        return None
    return moved(rows, labels, _FULL_LENGTH), _TOL_SCALE * k * mean
