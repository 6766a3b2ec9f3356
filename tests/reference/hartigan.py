import numpy as np

from .distances import squared_distances


def best_transfer(X, labels, weights=None):
    """Return the share of the sum of squares that the best single transfer would save."""
    X = np.asarray(X, np.float64)
    weights = np.ones(len(X)) if weights is None else weights
    X, labels, weights = X[weights > 0], labels[weights > 0], weights[weights > 0]
    is_own = labels[:, None] == np.unique(labels)
    masses = weights @ is_own
    squared = squared_distances(X, (is_own.T * weights) @ X / masses[:, None])
    costs = np.where(is_own, np.inf, squared * masses / (masses + weights[:, None])).min(axis=1)
    rest = is_own @ masses - weights
    savings = squared[is_own] * (rest + weights) / np.where(rest > 0, rest, np.inf)
    return (weights * (savings - costs)).max() / (weights @ squared[is_own])
