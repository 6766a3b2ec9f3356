"""K1 to K8 and Q1: k-means. Every fit returns its centres and the iterations that it ran."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from ...workloads.datasets import LABELLED_SETS, LARGE, labelled_set, workload
from ...workloads.public import public
from ...workloads.quality import assign, finds_every_cluster
from ..cases import OURS, Race

REQUIREMENTS = [
    "scikit-learn scikit-image matplotlib faiss-cpu opencv-python-headless bkmeans",
    "scikit-learn-intelex",
    "superkmeans",
]
ITERATIONS = 20
NO_SUBSAMPLING = 2**30  # rows per cluster
ROUNDING = 1e-3  # how far the inertia of two runs from one start may drift apart


class Fit(NamedTuple):
    centers: np.ndarray
    n_iter: int | None  # None where the library does not tell
    comparable: bool = True  # False where a start of its own makes the inertia a matter of luck


def estimator(name: str) -> type:
    """The class of a library that has scikit-learn's interface."""
    module, _, name = name.rpartition(".")
    return public(name) if module == OURS else getattr(import_module(module), name)


OUR_KMEANS = "fastclust.KMeans"
SKLEARN = "sklearn.cluster.KMeans"
INTELEX = "sklearnex.cluster.KMeans"


def as_float(X: np.ndarray) -> np.ndarray:
    """A peer gets integers as float32, its fastest type, and pays for the conversion."""
    return X if X.dtype.kind == "f" else X.astype(np.float32)


def fitter(name: str, X: np.ndarray, start: np.ndarray, **options: Any) -> Callable:
    make = estimator(name)

    def fit():
        model = make(n_clusters=len(start), **options)
        model.fit(X if name.startswith(OURS) else as_float(X))
        return Fit(model.cluster_centers_, model.n_iter_)

    return fit


def from_start(
    name: str, X: np.ndarray, start: np.ndarray, iterations: int = ITERATIONS, **options: Any
) -> Callable:
    return fitter(name, X, start, init=start, n_init=1, max_iter=iterations, tol=0, **options)


def by_default(name: str, X: np.ndarray, start: np.ndarray, **options: Any) -> Callable:
    return fitter(name, X, start, random_state=0, **options)


def faiss(
    X: np.ndarray, start: np.ndarray, iterations: int = ITERATIONS, **options: Any
) -> Callable:
    from faiss import Kmeans

    options |= {"min_points_per_centroid": 1, "max_points_per_centroid": NO_SUBSAMPLING}

    def fit():
        model = Kmeans(X.shape[1], len(start), niter=iterations, **options)
        model.train(as_float(X), init_centroids=start)
        return Fit(model.centroids, len(model.iteration_stats))

    return fit


def superkmeans(
    X: np.ndarray, start: np.ndarray, iterations: int = ITERATIONS, comparable: bool = False
) -> Callable:
    """It accepts no start, and draws random rows of its own."""
    from superkmeans import SuperKMeans

    def fit():
        model = SuperKMeans(
            *start.shape,
            hierarchical=False,
            iters=iterations,
            early_termination=False,
            sampling_fraction=1.0,
            max_points_per_cluster=len(X),
        )
        return Fit(model.train(as_float(X)), len(model.iteration_stats), comparable)

    return fit


def opencv(X: np.ndarray, start: np.ndarray) -> Callable:
    """It starts from labels, so its first assignment is made for it, outside the timing."""
    import cv2

    labels = assign(X, start)[0].astype(np.int32)[:, None]
    stop = (cv2.TERM_CRITERIA_MAX_ITER, ITERATIONS, 0)
    flags = cv2.KMEANS_USE_INITIAL_LABELS
    return lambda: Fit(cv2.kmeans(as_float(X), len(start), labels.copy(), stop, 1, flags)[2], None)


def assess(fit: Fit, X: np.ndarray, start: np.ndarray) -> tuple[float, str]:
    inertia = assign(X, fit.centers)[1]
    note = f"{fit.n_iter or '?'} it, {inertia:.5g}" + ("" if fit.comparable else ", own start")
    return (inertia if fit.comparable else np.inf), note


def check(
    our_inertia: float,
    their_inertia: float,
    X: np.ndarray,
    start: np.ndarray,
    slack: float = ROUNDING,
) -> str | None:
    if not our_inertia <= their_inertia * (1 + slack):
        return f"inertia {our_inertia / their_inertia - 1:.3%} higher"
    return None


ESTIMATORS = {OURS: OUR_KMEANS, "sklearn": SKLEARN, "intelex": INTELEX}
FROM_START = {name: partial(from_start, path) for name, path in ESTIMATORS.items()}
WIDE = {**FROM_START, "faiss": faiss, "superkmeans": superkmeans}
LLOYD = {**WIDE, "opencv": opencv}  # OpenCV uses no matrix product, and falls behind on wide rows
DEFAULT = {name: partial(by_default, path) for name, path in ESTIMATORS.items()}
MANY_CLUSTERS = {
    # The race is to equal inertia, and superkmeans may draw a luckier start.
    OURS: partial(from_start, OUR_KMEANS, iterations=14),
    "faiss": partial(faiss, iterations=10, use_super_kmeans=True),
    "superkmeans": partial(superkmeans, iterations=10, comparable=True),
}
MINI_BATCH = {
    OURS: partial(by_default, "fastclust.MiniBatchKMeans"),
    "sklearn": partial(by_default, "sklearn.cluster.MiniBatchKMeans"),
    # Drawing a batch costs it a pass over all rows, so it is faster with fewer, larger batches.
    "sklearn-8192": partial(by_default, "sklearn.cluster.MiniBatchKMeans", batch_size=8192),
}


def races(
    row: str,
    names: list[str],
    target: float,
    contenders: dict[str, Callable],
    slack: float = ROUNDING,
    against: str | None = None,
    prefix: str = "",
) -> list[Race]:
    judges = assess, partial(check, slack=slack)
    return [
        Race(row, prefix + name, target, partial(workload, name), contenders, *judges, against)
        for name in names
    ]


def over_seeds(name: str, X: np.ndarray, true_centers: np.ndarray) -> Callable:
    make, k = estimator(name), len(true_centers)
    seeds = range(10 if len(X) < 10_000 else 3)
    return lambda: [make(n_clusters=k, random_state=s).fit(X).cluster_centers_ for s in seeds]


def count_found(
    runs: list[np.ndarray], X: np.ndarray, true_centers: np.ndarray
) -> tuple[bool, str]:
    found = sum(finds_every_cluster(centers, true_centers) for centers in runs)
    return found == len(runs), f"{found}/{len(runs)} seeds"


def check_found(
    we_always_found: bool, they_always_found: bool, X: np.ndarray, true_centers: np.ndarray
) -> str | None:
    return None if we_always_found else "a true cluster was not found"


SEEDS = {
    name: partial(over_seeds, path)
    for name, path in {**ESTIMATORS, "bkmeans": "bkmeans.BKMeans"}.items()
}

CASES = [
    *races("K1", ["retina k8", "retina k64"], 10, LLOYD),
    *races("K2", ["retina-uint8 k8", "retina-uint8 k64"], 25, LLOYD),
    *races("K3", ["1Mx16 k32"], 4, LLOYD),
    *races("K4", ["200kx128 k256", "fashion k256", "glosses k256", "sift k256"], 3, WIDE),
    *races("K5", ["fashion k2048", "glosses k2048", "glosses k16384"], 2, MANY_CLUSTERS),
    *races("K6", LARGE, 4, DEFAULT, slack=1e-6),
    *races("K7", ["1000x8 k5"], 5, LLOYD, against="sklearn"),
    *races("K8", ["1Mx16 k32", "200kx128 k256"], 4, MINI_BATCH, prefix="mini-batch "),
    *races("K8", ["tfidf k20", "tfidf k100"], 2, FROM_START),
    *[  # The time allowed is a third of scikit-learn's ten starts, and it makes one here.
        Race("Q1", name, 0.3, partial(labelled_set, name), SEEDS, count_found, check_found,
             "sklearn")
        for name in LABELLED_SETS
    ],
]  # fmt: skip
