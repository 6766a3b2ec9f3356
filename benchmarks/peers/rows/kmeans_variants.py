"""K9 and E2: Hartigan's method against R's, and equal sizes against k-means-constrained."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...workloads.datasets import blobs, data_file, start
from ...workloads.small_tables import bundled
from ..cases import OURS, Race
from ..r import r_call
from .kmeans import OUR_KMEANS, Fit, assess, check, estimator, fitter

REQUIREMENTS = ["k-means-constrained"]
SHAPES = {"100kx16 k32": (100_000, 16, 50, 1.0, 32), "10kx128 k100": (10_000, 128, 300, 0.7, 100)}
LUCK = 5e-3  # the order of the transfers decides which local optimum is reached


def load(name: str) -> tuple[np.ndarray, np.ndarray]:
    *shape, k = SHAPES[name]
    X = blobs(*shape, np.float64)
    return X, start(X, k)


def ours(X: np.ndarray, centers: np.ndarray) -> Callable:
    return fitter(OUR_KMEANS, X, centers, init=centers, algorithm="hartigan")


def r(X: np.ndarray, centers: np.ndarray) -> Callable:
    expression = "with(kmeans(X, start, iter.max = 300), c(iter, t(centers)))"
    call = r_call("stats", expression, X=X, start=centers)

    def fit() -> Fit:
        values = call()
        return Fit(values[1:].reshape(centers.shape), int(values[0]))

    return fit


def default_fit(name: str, X: np.ndarray, k: int) -> Callable:
    limits = {"size_min": len(X) // k, "size_max": -(-len(X) // k)}
    model = estimator(name)(k, random_state=0, **({} if name == OUR_KMEANS else limits))
    return partial(model.fit, X)


def sizes_and_inertia(model, X: np.ndarray, k: int) -> tuple[tuple, str]:
    offsets = X - model.cluster_centers_[model.labels_]
    inertia = np.einsum("ij,ij->", offsets, offsets, dtype=float)
    return (np.ptp(np.bincount(model.labels_, minlength=k)), inertia), f"{inertia:.6g}"


def as_good(ours: tuple, theirs: tuple, X: np.ndarray, k: int) -> str | None:
    """A peer with unequal sizes is the plain fit, whose inertia sets no target."""
    if ours[0] > 1:
        return "unequal sizes"
    excess = ours[1] / theirs[1] - 1
    return f"inertia {excess:.2%} higher" if theirs[0] <= 1 and excess > 2e-3 else None


def equal_sizes(name: str, rows: Callable, k: int, peer: str, target: float) -> Race:
    fits = {OURS: "fastclust.BalancedKMeans", peer: EQUAL_PEERS[peer]}
    contenders = {label: partial(default_fit, path) for label, path in fits.items()}
    judges = sizes_and_inertia, as_good
    return Race("E2", f"{name} k{k}", target, lambda: (rows(), k), contenders, *judges)


def table(name: str) -> np.ndarray:
    return np.load(data_file(f"tables/{name}.npz"))["X"].astype(float)


EQUAL_PEERS = {"k-means-constrained": "k_means_constrained.KMeansConstrained", "plain": OUR_KMEANS}
CASES = [
    *[
        Race("K9", name, 2, partial(load, name), {OURS: ours, "R": r}, assess,
             partial(check, slack=LUCK))
        for name in SHAPES
    ],
    equal_sizes("letter", partial(table, "letter"), 10, "k-means-constrained", 100),
    equal_sizes("landsat", partial(table, "landsat"), 25, "k-means-constrained", 100),
    equal_sizes("digits", partial(bundled, "digits"), 10, "k-means-constrained", 2),
    equal_sizes("2000x2", partial(blobs, 2000, 2, 30, 4.0, float), 100, "k-means-constrained", 2),
    *[
        equal_sizes(f"1Mx32 {n} blobs", partial(blobs, 10**6, 32, n, 3.0), 100, "plain", 0.1)
        for n in (100, 37)
    ],
]  # fmt: skip
