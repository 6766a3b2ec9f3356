"""Put columns of mixed units on one scale."""

from typing import Any, NamedTuple

import numpy as np


class Scaling(NamedTuple):
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def standard(cls, values: np.ndarray) -> "Scaling":
        """Give each column a mean of 0 and, unless it is constant, a deviation of 1."""
        return cls(*np.array([_mean_and_scale(column) for column in values.T], values.dtype).T)

    @classmethod
    def none(cls, values: np.ndarray) -> "Scaling":
        return cls(np.zeros_like(values[0]), np.ones_like(values[0]))

    def apply(self, values: np.ndarray) -> np.ndarray:
        scaled = np.subtract(values, self.mean, order="C")  # the engine is fastest on whole rows
        scaled /= self.scale
        return scaled

    def undo(self, values: np.ndarray) -> np.ndarray:
        return values * self.scale + self.mean

    def before(self, estimator: Any, names: list[str]) -> Any:
        """Return a fitted pipeline that takes the columns `names` in the user's units."""
        from sklearn.pipeline import Pipeline
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler()
        scaler.mean_, scaler.scale_ = self
        scaler.n_features_in_, scaler.feature_names_in_ = len(names), np.array(names, dtype=object)
        return Pipeline([("scale", scaler), ("cluster", estimator)])


def _mean_and_scale(column: np.ndarray) -> tuple[float, float]:
    seen = column[~np.isnan(column)].astype(np.float64, copy=False)
    low, high = (seen.min(), seen.max()) if len(seen) else (0.0, 0.0)
    if low == high:
        return low, 1.0
    unit = max(-low, high)  # keeps the squares from overflowing or vanishing
    seen /= unit
    return seen.mean() * unit, seen.std() * unit
