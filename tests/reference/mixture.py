"""Gaussian mixtures in plain NumPy, one row and one component at a time. NaN means missing."""

import numpy as np


def as_full(model):
    """Return a fitted model's weights, means and full covariance matrices, in float64."""
    (k, d), kept = model.means_.shape, model.covariances_.astype(float)
    if model.covariance_type in ("diag", "spherical"):
        kept = kept.reshape(k, 1, -1) * np.eye(d)
    return (
        model.weights_.astype(float),
        model.means_.astype(float),
        np.broadcast_to(kept, (k, d, d)),
    )


def expect(x, mean, covariance):
    """Return a row's log-density, squared distance, and conditional mean and covariance."""
    seen = ~np.isnan(x)
    inverse, offset = np.linalg.inv(covariance[np.ix_(seen, seen)]), (x - mean)[seen]
    square, gain = offset @ inverse @ offset, covariance[:, seen] @ inverse
    log = (np.linalg.slogdet(inverse / (2 * np.pi))[1] - square) / 2
    return log, square, mean + gain @ offset, covariance - gain @ covariance[seen]


def describe(X, weights, means, covariances):
    """Return log-likelihoods and posteriors, then the rest of `expect` by row and component."""
    found = [[expect(x, *part) for part in zip(means, covariances, strict=True)] for x in X]
    logs, *rest = (np.array([[cell[i] for cell in row] for row in found]) for i in range(4))
    likelihoods = np.logaddexp.reduce(logs + np.log(weights), axis=1)
    return likelihoods, weights * np.exp(logs - likelihoods[:, None]), *rest


def step(X, sample_weight, weights, means, covariances, kind, reg_covar=1e-6):
    _, posteriors, _, filled, doubts = describe(X, weights, means, covariances)
    shares = posteriors * (sample_weight * ~np.isnan(X).all(axis=1))[:, None]
    totals, eye = shares.sum(axis=0), np.eye(X.shape[1])
    means = np.einsum("nc,ncj->cj", shares / totals, filled)
    squares = np.einsum("nci,ncj->ncij", filled - means, filled - means) + doubts
    full = np.einsum("nc,ncij->cij", shares / totals, squares)
    covariances = {
        "full": full,
        "tied": np.average(full, axis=0, weights=totals) + 0 * full,
        "diag": full * eye,
        "spherical": full.trace(0, 1, 2)[:, None, None] / len(eye) * eye,
    }
    return totals / totals.sum(), means, covariances[kind] + reg_covar * eye
