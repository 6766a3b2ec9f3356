"""Fuzzy c-means by the textbook, with whole matrices."""

import numpy as np


def squared_distances(X, centers, covariances=None):
    """Use each row's observed features, under their own covariance, rescaled to the full count."""
    X, (k, d) = X.astype(float), centers.shape
    covariances = np.broadcast_to(np.eye(d) if covariances is None else covariances, (k, d, d))
    scores = np.full((len(X), k), np.nan)
    patterns, groups = np.unique(~np.isnan(X), axis=0, return_inverse=True)
    for group, seen in enumerate(patterns):
        if seen.any():
            ids = groups.ravel() == group
            offsets = X[ids][:, None, seen] - centers[:, seen]
            inverses = np.linalg.inv(covariances[:, seen][:, :, seen])
            scores[ids] = np.einsum("ncj,cjl,ncl->nc", offsets, inverses, offsets) * d / seen.sum()
    return scores


def memberships(scores, m, noise=None):
    """Return the memberships in the real clusters."""
    k = scores.shape[1]
    if noise:
        scores = np.column_stack([scores, np.full(len(scores), noise**2)])
    with np.errstate(all="ignore"):
        u = 1 / ((scores[:, :, None] / scores[:, None, :]) ** (1 / (m - 1))).sum(axis=2)
        on_center = scores == 0
        shared = on_center / on_center.sum(axis=1, keepdims=True)
    return np.where(on_center.any(axis=1, keepdims=True), shared, u)[:, :k]


def fuzzy_c_means(X, centers, m, n_iter, weights=None, norm="euclidean", noise=None):
    """Return the centres, the memberships and the objective."""
    X, centers = X.astype(float), centers.astype(float)
    weights = np.ones(len(X)) if weights is None else weights
    seen, shapes = ~np.isnan(X), None
    if norm == "diagonal":
        mean = weights @ np.nan_to_num(X) / (weights @ seen)
        shapes = np.diag(weights @ np.nan_to_num(X - mean) ** 2 / (weights @ seen))
    elif norm != "euclidean":
        shapes = whole = np.atleast_2d(np.cov(X.T, aweights=weights, bias=True))
    for _ in range(n_iter):
        u = memberships(squared_distances(X, centers, shapes), m, noise)
        pulls = np.nan_to_num(u**m) * weights[:, None]
        centers = pulls.T @ np.nan_to_num(X) / (pulls.T @ seen)
        if norm == "gustafson-kessel":
            offsets = X[:, None] - centers
            shapes = np.einsum("nc,ncj,ncl->cjl", pulls, offsets, offsets)
            volumes = (np.linalg.det(shapes) / np.linalg.det(whole)) ** (1 / X.shape[1])
            shapes /= volumes[:, None, None]
    scores = squared_distances(X, centers, shapes)
    u = memberships(scores, m, noise)
    costs = (u**m * scores).sum(axis=1)
    if noise:
        costs += np.maximum(1 - u.sum(axis=1), 0) ** m * noise**2
    return centers, u, np.nansum(costs * weights)
