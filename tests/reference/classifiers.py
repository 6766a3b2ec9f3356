"""The classifiers and the fusion rules in plain NumPy."""

import numpy as np
from scipy.special import softmax
from scipy.stats import multivariate_normal


def bayes(X, priors, means, covariances):
    logs = np.tile(np.log(priors), (len(X), 1))
    for log, row in zip(logs, X.astype(float), strict=True):
        seen = ~np.isnan(row)
        for c in range(len(priors) if seen.any() else 0):
            log[c] += multivariate_normal.logpdf(
                row[seen], means[c][seen], covariances[c][np.ix_(seen, seen)]
            )
    return softmax(logs, axis=1)


def squared_distances(X, prototypes, units):
    squares = ((X.astype(float)[:, None] - prototypes) / units) ** 2
    return np.nanmean(squares, axis=2) * X.shape[1]


def parzen(X, prototypes, classes, weights, bandwidth):
    terms = softmax(np.log(weights) - squared_distances(X, prototypes, bandwidth) / 2, axis=1)
    return terms @ (classes[:, None] == np.unique(classes))


def held_out_shares(table, codes, groups):
    logs = -np.log(2) * squared_distances(table, table, 1)
    logs[groups[:, None] == groups] = -np.inf
    return (softmax(logs, axis=1) * (codes[:, None] == codes)).sum(axis=1)


def sugeno(supports, g):
    """supports[classifier, row, class], as are those below."""
    polynomial = np.poly1d([1.0])
    for density in g:
        polynomial *= np.poly1d([density, 1])
    roots = np.roots((polynomial - np.poly1d([1, 1])).coeffs[:-1])
    interaction = roots[np.isreal(roots)].real.max()
    order = np.argsort(-supports, axis=0)
    measure = score = 0
    for h, density in zip(np.take_along_axis(supports, order, axis=0), g[order], strict=True):
        measure = density + measure + interaction * density * measure
        score = np.maximum(score, np.minimum(h, measure))
    return score


def topsis(supports, g, n_benefits):
    near = far = 0
    for part, is_cost in (slice(n_benefits), False), (slice(n_benefits, None), True):
        if len(g[part]):
            triangle = np.quantile(supports[part], [0, 0.5, 1], axis=0)
            if is_cost:
                triangle = np.maximum(triangle, 1e-30)  # a row may lie on a prototype
                triangle = triangle[0].min(axis=1, keepdims=True) / triangle
            else:
                triangle = triangle / triangle[2].max(axis=1, keepdims=True)
            triangle *= g[part].mean() / g.max()
            far = far + np.sqrt((triangle**2).mean(axis=0))
            near = near + np.sqrt(((1 - triangle) ** 2).mean(axis=0))
    return far / (near + far)


def fuse(rule, supports, g, n_benefits):
    if rule == "sugeno":
        scores = sugeno(supports, g)
    elif rule == "topsis":
        scores = topsis(supports, g, n_benefits)
    elif rule == "product":
        scores = np.exp(np.average(np.log(np.maximum(supports, 1e-6)), axis=0, weights=g))
    else:
        votes = np.eye(supports.shape[2])[supports.argmax(axis=2)]
        scores = np.average(votes if rule == "vote" else supports, axis=0, weights=g)
    return scores / scores.sum(axis=1, keepdims=True)
