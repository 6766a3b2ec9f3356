import numpy as np

from .distances import distances


def contrast(means, labels):
    """Silhouettes from means[row, cluster]."""
    is_own = labels[:, None] == np.arange(means.shape[1])
    own, other = means[is_own], np.where(is_own, np.inf, means).min(axis=1)
    values = (other - own) / np.maximum(np.maximum(own, other), 1e-300)
    return np.where(np.bincount(labels)[labels] > 1, values, 0)


def silhouettes(X, labels, metric="euclidean"):
    labels = np.unique(labels, return_inverse=True)[1]
    matrix = distances(X, X, metric)
    np.fill_diagonal(matrix, 0)
    members = np.eye(labels.max() + 1)[labels]
    return contrast(matrix @ members / np.maximum(members.sum(axis=0) - members, 1), labels)
