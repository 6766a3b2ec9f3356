"""A mixture's options, and the shapes in which users give and get its arrays."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..data.rows import as_centers

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")
INITS = ("kmeans", "k-means++", "random", "random_from_data")


class Options(NamedTuple):
    """Checked options of `fastclust.GaussianMixture`."""

    covariance_type: str
    tol: float
    reg_covar: float
    max_iter: int
    n_init: int
    max_components: int
    init_params: str
    n_threads: int
    verbose: int


class Given(NamedTuple):
    """The parts of a start that the user gave, as in `Gaussians`."""

    weights: np.ndarray | None = None
    means: np.ndarray | None = None
    factors: np.ndarray | None = None


def check_given(
    weights: Any, means: Any, precisions: Any, covariance_type: str, k: int, d: int
) -> Given:
    """Check `weights_init`, `means_init` and `precisions_init`."""
    if weights is not None:
        weights = checked_array("weights_init", weights, (k,))
        if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
            raise ValueError(
                f"weights_init must not be negative and must sum to 1, but its least is "
                f"{weights.min():g} and its sum {weights.sum():g}."
            )
    if means is not None:
        means = checked_array("means_init", as_centers(means, d, "means_init"), (k, d))
    if precisions is None:
        return Given(weights, means)
    precisions = checked_array("precisions_init", precisions, public_shape(covariance_type, k, d))
    precisions = from_public(precisions, covariance_type, d)
    try:
        if precisions.ndim == 2 and precisions.min() > 0:
            return Given(weights, means, np.sqrt(precisions))
        if precisions.ndim == 3 and _is_symmetric(precisions):
            return Given(weights, means, _lower_factors(precisions))
    except np.linalg.LinAlgError:
        pass
    wanted = "positive" if precisions.ndim == 2 else "symmetric and positive definite"
    raise ValueError(f"precisions_init must be {wanted}.")


def factors_from_roots(roots: np.ndarray) -> np.ndarray:
    """Return the factors of `Gaussians`, given matrices R for which RR' is each precision matrix.

    A fit gives upper triangular ones, but users also set the lower ones of np.linalg.cholesky.
    """
    factors = roots.transpose(0, 2, 1)
    is_upper = not np.count_nonzero(roots * _below_diagonal(roots.shape[1]))
    return factors if is_upper else _lower_factors(roots @ factors)


@lru_cache(maxsize=1)
def _below_diagonal(d: int) -> np.ndarray:
    return np.tri(d, k=-1, dtype=bool)


def _lower_factors(precisions: np.ndarray) -> np.ndarray:
    """Return the lower triangular W for which W'W is each precision matrix."""
    flipped = np.linalg.cholesky(precisions[:, ::-1, ::-1])
    return flipped[:, ::-1, ::-1].transpose(0, 2, 1).copy()


def _is_symmetric(matrices: np.ndarray) -> bool:
    roots = np.sqrt(abs(matrices.diagonal(0, 1, 2)))
    slack = 1e-4 * roots[:, :, None] * roots[:, None, :]
    return bool((abs(matrices - matrices.transpose(0, 2, 1)) <= slack).all())


def public_shape(covariance_type: str, k: int, d: int) -> tuple[int, ...]:
    """Return the shape in which scikit-learn keeps covariances and precisions."""
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[covariance_type]


def from_public(array: np.ndarray, covariance_type: str, d: int) -> np.ndarray:
    if covariance_type == "spherical":
        return array[:, None].repeat(d, axis=1)
    return array[None] if covariance_type == "tied" else array


def to_public(array: np.ndarray, covariance_type: str) -> np.ndarray:
    if covariance_type == "spherical":
        return array[:, 0]
    return array[0] if covariance_type == "tied" else array


def checked_array(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return a float64 copy."""
    array = np.array(values, np.float64, order="C")
    if array.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, but has {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but contains NaN or infinity.")
    return array
