"""The cheapest labels under size limits, as a minimum-cost flow that SciPy solves exactly."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def costs(X, centers, weights=None, metric="euclidean"):
    X, centers = np.asarray(X, float), np.asarray(centers, float)
    if metric == "cosine":
        X, centers = (A / np.linalg.norm(A, axis=1, keepdims=True) for A in (X, centers))
    squares = np.nanmean((X[:, None] - centers) ** 2, axis=2) * X.shape[1]
    return squares / (1 + (metric == "cosine")) * (1 if weights is None else weights[:, None])


def least_cost(costs, size_min, size_max):
    """Each cluster has `size_max` seats, of which only those past `size_min` may stay empty."""
    n, k = costs.shape
    seats = np.zeros((k * size_max, k * size_max))
    seats[:n] = costs.repeat(size_max, axis=1)
    seats[n:, np.tile(np.arange(size_max) < size_min, k)] = np.inf
    return seats[linear_sum_assignment(seats)].sum()


def has_cheaper_cycle(costs, labels):
    """Tell whether rows could trade places at a gain, by Floyd and Warshall's shortest paths."""
    moves = costs - costs[np.arange(len(costs)), labels, None]
    paths = np.array([moves[labels == c].min(axis=0) for c in range(costs.shape[1])])
    for c in range(len(paths)):
        paths = np.minimum(paths, paths[:, c, None] + paths[c])
        if paths.diagonal().min() < -1e-12 * abs(moves).max():
            return True
    return False
