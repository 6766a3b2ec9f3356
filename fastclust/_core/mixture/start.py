"""Where a mixture's fit starts: the clusters around some centres, and what the user gives."""

from typing import Any, NamedTuple

import numpy as np

from ..data.rows import as_centers
from ..fuzzy.alternation import separations
from ..kmeans.fit import fit_kmeans, initial_centers
from ..kmeans.training_set import TrainingSet
from .em import Em, Estimate, count_distinct, with_precision
from .gaussians import Gaussians

INITS = ("kmeans", "k-means++", "random", "random_from_data")
_LOADED_ROWS = 1 << 18  # of a chunked table, for k-means
_SHARPNESS = 1e4  # centres so many deviations apart share out no row but one on their border


class Given(NamedTuple):
    """The parts of a start that the user gave, as in `Gaussians`."""

    weights: np.ndarray | None = None
    means: np.ndarray | None = None
    factors: np.ndarray | None = None


def find_start(
    em: Em, table: TrainingSet, k: int, init: str, given: Given, is_first: bool, rng: Any
) -> Estimate:
    """Refined k-means would find the same centres each time, so only the first start is refined."""
    if all(part is not None for part in given):
        weights, means, factors = given
    else:
        drawn = _draw_start(em, table, k, init, given.means, is_first, rng)
        if given.means is not None and count_distinct(drawn.model) < k <= em.rows.n_rows:
            # Means that coincide, or that no row is near, would stay so. K-means moves them.
            drawn = clusters_around(
                em, _kmeans(em, k, init=given.means, refine=True, random_state=rng)
            )
            given = given._replace(means=None)
        if all(part is None for part in given):
            return drawn
        parts: Any = zip(given, drawn.model, strict=False)
        weights, means, factors = (found if part is None else part for part, found in parts)
    assert weights is not None and means is not None and factors is not None  # noqa: PT018
    if given.factors is None:
        covariances = drawn.covariances
    elif em.is_diagonal:
        covariances = factors**-2
    else:
        covariances = np.linalg.inv(factors)
        covariances = covariances @ covariances.transpose(0, 2, 1)
    variances = covariances if em.is_diagonal else covariances.diagonal(0, 1, 2)
    return Estimate(with_precision(Gaussians(weights, means, factors), variances), covariances)


def _draw_start(
    em: Em, table: TrainingSet, k: int, init: str, centers: np.ndarray | None, is_first: bool,
    rng: Any,
) -> Estimate:  # fmt: skip
    if centers is None and (k == 1 or init == "random"):
        whole = clusters_around(em, table.mean[None])
        if k == 1:
            return whole
        # Random responsibilities give each component the table's own mean, but for sampling error.
        (_, mean, factors, needs_float64), covariances = whole[:2]
        variances = covariances if em.is_diagonal else covariances.diagonal(0, 1, 2)
        errors = np.sqrt(variances / (3 * em.rows.n_rows)) * rng.normal(size=(k, mean.size))
        copies = 1 if em.covariance_type == "tied" else k
        model = Gaussians(
            np.full(k, 1 / k), mean + errors, factors.repeat(copies, 0), needs_float64
        )
        return Estimate(model, covariances.repeat(copies, 0), whole.total)
    if centers is None and init == "kmeans" and k <= em.rows.n_rows:  # repeats may have merged
        centers = _kmeans(em, k, refine=is_first, random_state=rng)
    elif centers is None:
        seeding = "random" if init == "random_from_data" else "k-means++"
        centers = initial_centers(seeding, table, k, rng, em.n_threads)
    return clusters_around(em, centers)


def _kmeans(em: Em, k: int, **options: Any) -> np.ndarray:
    rows, weights = em.rows.load(em.weights, em.rows.sample_size(_LOADED_ROWS))
    return fit_kmeans(rows, k, sample_weight=weights, n_threads=em.n_threads, **options).centers


def clusters_around(em: Em, centers: np.ndarray) -> Estimate:
    """Return the weights, means and covariances of the rows that lie nearest to each centre."""
    (k, d), gaps = centers.shape, separations(centers.astype(np.float64))
    root = _SHARPNESS / gaps[gaps > 0][0] if gaps.any() else em.reg_covar**-0.5
    factors = np.full((k, d), root) if em.is_diagonal else root * np.eye(d)[None]
    return em.step(Gaussians(np.full(k, 1 / k), centers.astype(np.float64), factors))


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
            flipped = np.linalg.cholesky(precisions[:, ::-1, ::-1])
            return Given(weights, means, flipped[:, ::-1, ::-1].transpose(0, 2, 1).copy())
    except np.linalg.LinAlgError:
        pass
    wanted = "positive" if precisions.ndim == 2 else "symmetric and positive definite"
    raise ValueError(f"precisions_init must be {wanted}.")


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
