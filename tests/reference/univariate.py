"""K-means in one dimension: by trying every partition, and by the plain dynamic program."""

from fractions import Fraction
from itertools import combinations, pairwise

import numpy as np


def exact_inertia(values, labels, weights=None):
    """About each cluster's own mean, in rational numbers."""
    weights = np.ones(len(values)) if weights is None else weights
    total = Fraction(0)
    for label in np.unique(labels[weights > 0]):
        x, w = ([Fraction(float(v)) for v in each[labels == label]] for each in (values, weights))
        mean = sum(a * b for a, b in zip(x, w, strict=True)) / sum(w)
        total += sum(b * (a - mean) ** 2 for a, b in zip(x, w, strict=True))
    return total


def brute_force(values, k, weights=None):
    """The least inertia over all ways to cut the distinct values into k runs."""
    distinct = np.unique(values if weights is None else values[weights > 0])
    choices = combinations(distinct[:-1], min(k, len(distinct)) - 1)
    return min(exact_inertia(values, np.searchsorted(tops, values), weights) for tops in choices)


def least_inertia(values, k, weights=None):
    """Bellman's recurrence over every pair of points, with each run summed from its own end."""
    x, inverse = np.unique(np.asarray(values, float), return_inverse=True)
    w = np.bincount(inverse, weights)
    x, w = x[w > 0], w[w > 0]
    best = np.full((k + 1, len(x) + 1), np.inf)
    best[:, 0] = 0
    for stop in range(1, len(x) + 1):
        below, own = x[stop - 1] - x[:stop][::-1], w[:stop][::-1]
        costs = (own * below**2).cumsum() - (own * below).cumsum() ** 2 / own.cumsum()
        best[1:, stop] = (best[:-1, :stop] + costs[::-1]).min(axis=1)
    return best[k, -1]


def inertia(values, breaks, weights=None):
    """Of the classes that these limits give."""
    order = np.argsort(values)
    x = np.asarray(values, float)[order]
    w = np.ones(len(x)) if weights is None else weights[order]
    x, w = x[w > 0], w[w > 0]
    total = 0.0
    for start, stop in pairwise([0, *np.searchsorted(x, breaks[1:], "right")]):
        above, own = x[start:stop] - x[start], w[start:stop]
        total += own @ (above - np.average(above, weights=own)) ** 2
    return total
