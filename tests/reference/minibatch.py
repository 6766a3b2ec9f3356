import numpy as np

from .distances import distances


def stream(batches, start, metric="euclidean"):
    """Return the running means, for batches of (rows, weights)."""
    centers, sums, masses = start.copy(), np.zeros_like(start), np.zeros_like(start)
    for X, weights in batches:
        shares = np.eye(len(start))[distances(X, centers, metric).argmin(axis=1)].T * weights
        seen, values = ~np.isnan(X), np.nan_to_num(X)
        if metric == "cosine":
            values *= (np.sqrt(seen.mean(axis=1)) / np.linalg.norm(values, axis=1))[:, None]
        sums, masses = sums + shares @ values, masses + shares @ seen
        centers = sums / masses
        if metric == "cosine":
            centers /= np.linalg.norm(centers, axis=1, keepdims=True)
    return centers
