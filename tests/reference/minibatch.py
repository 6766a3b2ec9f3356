import numpy as np

from .distances import at_center_length, distances


def stream(batches, start, metric="euclidean"):
    """Return the running means, for batches of (rows, weights)."""
    centers, sums, masses = start.copy(), np.zeros_like(start), np.zeros_like(start)
    for X, weights in batches:
        labels = distances(X, centers, metric).argmin(axis=1)
        shares = np.eye(len(start))[labels].T * weights
        seen, values = ~np.isnan(X), np.nan_to_num(X)
        if metric == "cosine":
            values = at_center_length(X, centers[labels])
        sums, masses = sums + shares @ values, masses + shares @ seen
        centers = sums / masses
        if metric == "cosine":
            centers /= np.linalg.norm(centers, axis=1, keepdims=True)
    return centers
