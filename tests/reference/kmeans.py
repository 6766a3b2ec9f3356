import numpy as np

from .distances import at_center_length, cosine_distances, squared_distances


def lloyd(X, start, n_iter, weights=None, metric="euclidean"):
    """Return centres, labels and inertia. Centres are rounded to the start's type at each step."""
    X = np.asarray(X, np.float64)
    weights = np.ones(len(X)) if weights is None else weights
    seen, centers = ~np.isnan(X), start.copy()
    measure = cosine_distances if metric == "cosine" else squared_distances
    values = np.nan_to_num(X)
    for _ in range(n_iter):
        labels = measure(X, centers).argmin(axis=1)
        if metric == "cosine":
            values = at_center_length(X, centers[labels])
        for c in range(len(centers)):
            share = weights * (labels == c)
            assert share.any(), "the reference does not handle empty clusters"
            mass = share @ seen
            mean = np.divide(share @ values, mass, out=centers[c].astype(float), where=mass > 0)
            centers[c] = mean / np.linalg.norm(mean) if metric == "cosine" else mean
    costs = measure(X, centers)
    return centers, costs.argmin(axis=1), weights @ costs.min(axis=1)
