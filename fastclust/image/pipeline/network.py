"""The default classifier of pixels: small perceptrons with one hidden layer, averaged in log-odds.

Unlike Parzen windows, it costs the same however many pixels were marked, and it draws smooth
borders through the gaps between strokes. `_kernels/image/network.pyx` has the arithmetic.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ... import _kernels
from ..._core.runtime.threads import resolve_threads

# These were chosen on half of the aerial images. Twice the units or steps gain under half a point.
N_HIDDEN = 32  # of each member. The last stands for the bias
N_MEMBERS, N_STEPS = 2, 500
_LEAST_SHARE = 0.1  # of an equal share, so that even a click is drawn often enough to be learnt
_LEAST_SPREAD = 0.02  # in deviations of the image's colours
_POOL, _PADDING = 8192, 16


class Network:
    """probabilities = softmax(`output` max(`hidden` (x, 1), 0)) in powers of two.

    The last hidden unit is fixed at 1.
    """

    def __init__(self, classes: np.ndarray, hidden: np.ndarray, output: np.ndarray) -> None:
        self.classes_, self.hidden, self.output = classes, hidden, output
        self.n_features_in_ = hidden.shape[1] - 1
        self.n_threads: int | None = None
        self._weights = _pack(hidden[None], output[None])

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        rows = np.ascontiguousarray(X, np.float32)
        if rows.shape[1:] != (self.n_features_in_,):
            raise ValueError(f"X needs {self.n_features_in_} features, but has shape {rows.shape}.")
        out = np.empty((len(self.classes_), len(rows)), np.float32)
        _kernels.network.predict(rows, self._weights, out, resolve_threads(self.n_threads))
        return out.T

    def predict(self, X: ArrayLike) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class Recipe(NamedTuple):
    """How to train. `jitter` is the noise added to each feature, in its deviations.

    A `balance` of 0 takes the classes' shares of the rows as priors, and 1 makes them equal.
    `zoom` magnifies the features, against the noise and the starting weights. A feature that
    hardly varies among the marks may well vary elsewhere, so none counts as under `least_spread`.
    """

    rate: float
    decay: float
    jitter: float
    balance: float
    zoom: float = 1
    least_spread: float = _LEAST_SPREAD


class Trainer(NamedTuple):
    """Standardised `rows`, and `noise` to add to them. See `_standardised` for the next three."""

    rows: np.ndarray
    noise: np.ndarray
    baselines: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    classes: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    recipe: Recipe

    @property
    def size(self) -> int:
        """Many classes need more units and more steps, by this factor."""
        return min(1 + len(self.classes) // 12, 4)

    def with_rows(self, table: np.ndarray, codes: np.ndarray, weight: float) -> "Trainer":
        """Add rows of features that together have this `weight`, against 1 for the marks."""
        rows = _standardised(table, self.baselines, self.mean, self.spread)
        return self._replace(
            rows=np.vstack([self.rows, rows]),
            codes=np.append(self.codes, codes),
            weights=np.append(self.weights, np.full(len(table), weight / len(table))),
        )

    def fit(self, rng: np.random.Generator, n_threads: int) -> Network:
        everything = np.ones((N_MEMBERS, len(self.rows)), bool)
        members = self.fit_each(everything, N_STEPS * self.size, rng, n_threads)
        hidden = np.vstack([member.hidden for member in members])
        return Network(self.classes, hidden, np.hstack([m.output for m in members]) / N_MEMBERS)

    def fit_each(
        self, subsets: np.ndarray, n_steps: int, rng: np.random.Generator, n_threads: int
    ) -> list[Network]:
        """Train one network on each subset of the rows."""
        count, d, n_classes = len(subsets), len(self.mean), len(self.classes)
        n_hidden = N_HIDDEN * self.size
        totals = np.cumsum(self.weights * subsets, axis=1)
        steps = (np.arange(_POOL) + 0.5) / _POOL
        pools = np.array([np.searchsorted(total, steps * total[-1]) for total in totals])
        start = rng.standard_normal((count, n_hidden, d + 1), np.float32) / (d + 1) ** 0.5
        weights = _pack(start, 0.1 * rng.standard_normal((count, n_classes, n_hidden), np.float32))
        _kernels.network.train(
            self.rows, d, self.codes, n_classes, pools, self.noise, weights, n_steps,
            self.recipe.rate, self.recipe.decay, n_threads,
        )  # fmt: skip
        basis, networks = _differences(np.eye(d), self.baselines) / self.spread, []
        for packed in weights:
            first, second = np.split(packed, [n_hidden * self.rows.shape[1]])
            first = first.reshape(n_hidden, -1).astype(np.float64)
            biases = first[:, d] - np.einsum("hj,j", first[:, :d], self.mean / self.spread)
            hidden = np.column_stack([np.einsum("hj,ij", first[:, :d], basis), biases])
            hidden[-1] = np.arange(d + 1) == d
            output = second.reshape(-1, n_hidden)[:n_classes]
            networks.append(Network(self.classes, hidden.astype(np.float32), output))
            networks[-1].n_threads = n_threads
        return networks


def prepare(
    table: np.ndarray,
    classes: np.ndarray,
    baselines: np.ndarray,
    shifts: np.ndarray,
    recipe: Recipe,
    rng: np.random.Generator,
) -> Trainer:
    """Get rows ready for training. Each column is taken less the one in `baselines`, unless -1.

    Every draw adds noise to each column, and a random mix of the `shifts`.
    """
    d = table.shape[1]
    names, codes, counts = np.unique(classes, return_inverse=True, return_counts=True)
    shares = counts ** (1 - recipe.balance)
    weights = (np.maximum(shares / shares.sum(), _LEAST_SHARE / len(names)) / counts)[codes]
    columns = _differences(table, baselines)
    # Differences between scales are small by nature, and no chance tint changes them.
    floors = np.where(baselines < 0, recipe.least_spread, _LEAST_SPREAD).astype(np.float32)
    mean, spread = columns.mean(axis=0), np.maximum(columns.std(axis=0), floors)
    unit = spread
    if recipe.zoom > 1:
        mean, spread = np.median(columns, axis=0), spread / recipe.zoom
    rows = _standardised(table, baselines, mean, spread)
    noise = np.zeros((512, rows.shape[1]), np.float32)
    draws = rng.standard_normal((256, d + len(shifts)), np.float32)
    mixes = np.einsum("ns,sj->nj", draws[:, d:], _differences(shifts, baselines) / unit)
    noise[:256, :d] = recipe.jitter * draws[:, :d] + mixes
    noise[256:] = -noise[:256]
    return Trainer(
        rows, noise, baselines, mean, spread, names, codes.astype(np.int32), weights, recipe
    )


def _differences(table: np.ndarray, baselines: np.ndarray) -> np.ndarray:
    return table - table[:, baselines] * (baselines >= 0) if baselines.max() >= 0 else table


def _standardised(
    table: np.ndarray, baselines: np.ndarray, mean: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    """Return each column less its baseline, in deviations from its mean, then a 1 and padding."""
    d = len(mean)
    rows = np.zeros((len(table), d + 1 + -(d + 1) % _PADDING), np.float32)
    rows[:, :d], rows[:, d] = (_differences(table, baselines) - mean) / spread, 1
    return rows


def _pack(hidden: np.ndarray, output: np.ndarray) -> np.ndarray:
    """Lay out each of several networks as one row, padded as the kernel needs."""
    (count, n_hidden, n_inputs), n_classes = hidden.shape, output.shape[1]
    first = np.zeros((count, n_hidden, n_inputs + -n_inputs % _PADDING), np.float32)
    second = np.zeros((count, n_classes + -n_classes % 4, n_hidden), np.float32)
    first[..., :n_inputs], second[:, :n_classes] = hidden, output
    return np.hstack([first.reshape(count, -1), second.reshape(count, -1)])
