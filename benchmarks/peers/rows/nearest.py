"""A1 to A5, aside: the nearest centre. Every raced call returns labels."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...workloads.datasets import blobs, workload
from ...workloads.public import public
from ..cases import OURS, Limit, Race
from ..measure import best_time

REQUIREMENTS = ["scikit-learn scikit-image faiss-cpu", "scikit-learn-intelex", "superkmeans"]
BEYOND_SCREENING = np.float32(2.0**50)  # its bounds are in float32, so it is not even tried


def ours(X: np.ndarray, centers: np.ndarray) -> Callable:
    nearest = public("nearest")
    return lambda: nearest(X, centers)[0]


def predictor(KMeans: type, X: np.ndarray, centers: np.ndarray) -> Callable:
    model = KMeans(len(centers), init=centers, max_iter=1).fit(np.repeat(centers, 2, axis=0))
    model.cluster_centers_ = centers  # undo the rounding of the fit
    return partial(model.predict, X)


def ours_predict(X: np.ndarray, centers: np.ndarray) -> Callable:
    return predictor(public("KMeans"), X, centers)


def sklearn_predict(X: np.ndarray, centers: np.ndarray) -> Callable:
    from sklearn.cluster import KMeans

    return predictor(KMeans, X, centers)


def sklearn_argmin(X: np.ndarray, centers: np.ndarray) -> Callable:
    from sklearn.metrics import pairwise_distances_argmin_min

    return lambda: pairwise_distances_argmin_min(X, centers)[0]


def intelex(X: np.ndarray, centers: np.ndarray) -> Callable:
    from sklearnex.cluster import KMeans

    return predictor(KMeans, X, centers)


def faiss(X: np.ndarray, centers: np.ndarray) -> Callable:
    from faiss import knn

    return lambda: knn(X, centers, 1)[1]


def superkmeans(X: np.ndarray, centers: np.ndarray) -> Callable:
    from superkmeans import SuperKMeans

    return partial(SuperKMeans(*centers.shape).assign, X, centers)


def assess(labels: np.ndarray, X: np.ndarray, centers: np.ndarray) -> tuple[np.ndarray, str]:
    return np.ravel(labels), ""


def check(
    our_labels: np.ndarray, their_labels: np.ndarray, X: np.ndarray, centers: np.ndarray
) -> str | None:
    """Where labels differ, ours must be no farther in float64, and theirs a near-tie."""
    differ = our_labels != their_labels
    rows = X[differ].astype(np.float64)
    our_squares = ((rows - centers[our_labels[differ]]) ** 2).sum(axis=1)
    their_squares = ((rows - centers[their_labels[differ]]) ** 2).sum(axis=1)
    if wrong := np.sum(our_squares > their_squares * (1 + 1e-12)):
        return f"{wrong} of our labels are farther"
    if wrong := np.sum(their_squares - our_squares > 1e-4 * (rows**2).sum(axis=1)):
        return f"{wrong} labels differ by more than a near-tie"
    return None


def one_row() -> tuple[np.ndarray, np.ndarray]:
    X, centers = workload("50kx16 k32")
    return X[:1], centers


def stepping_aside(n_rows: int, n_features: int, k: int) -> tuple[float, float]:
    """Two far groups: bytes tell the groups apart, but no centres within one."""
    X = blobs(n_rows + k, n_features, 2, 3.0)
    X[:, 0] += np.float32(400) * (np.arange(len(X)) % 2)
    calls = [partial(public("nearest"), Y[k:], Y[:k]) for Y in (X, X * BEYOND_SCREENING)]
    tried, untried = np.min([[best_time(call, 0.2)[0] for call in calls] for _ in range(3)], 0)
    return tried / untried, 1.1


def batch(name: str, size: int) -> tuple[np.ndarray, np.ndarray]:
    X, centers = workload(name)
    return X[:size], centers


PEERS = {"sklearn": sklearn_predict, "intelex": intelex, "faiss": faiss}
BATCH = {OURS: ours, **PEERS, "sklearn-argmin": sklearn_argmin, "superkmeans": superkmeans}
PREDICT = {OURS: ours_predict, **PEERS}

CASES = [
    Race(row, name, target, partial(workload, name), BATCH, assess, check)
    for row, name, target in [
        ("A1", "retina k8", 5),
        ("A1", "retina k64", 5),
        ("A2", "1Mx16 k32", 2),
        ("A3", "200kx128 k256", 2),
        ("A3", "fashion k256", 2),
        ("A3", "glosses k256", 2),
    ]
]
# The fastest peers return no distances, so this is the like-for-like race.
CASES += [
    Race("A1", f"predict {name}", 5, partial(workload, name), PREDICT, assess, check)
    for name in ["retina k8", "retina k64"]
]
CASES.append(Race("A4", "predict 1x16 k32", 10, one_row, PREDICT, assess, check, "sklearn"))
CASES += [
    *[
        Limit("aside", "{}x{} k{}".format(*shape), "x", partial(stepping_aside, *shape))
        for shape in [(300, 128, 256), (3000, 384, 1024), (50_000, 128, 256)]
    ],
    *[
        Race("A5", f"predict {size} of {name}", 2, partial(batch, name, size),
             {**PREDICT, f"{OURS} nearest": ours}, assess, check)
        for name in ["glosses k2048", "glosses k16384"]
        for size in [1, 32, 1000]
    ],
]  # fmt: skip
