"""N5, N8 and N10: the search for nearest centres, Lloyd's iterations, and a stream's batch."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...workloads.datasets import blobs, start, workload
from ..cases import OURS, Race
from . import kmeans, nearest

REQUIREMENTS = ["scikit-learn scikit-image faiss-cpu", "scikit-learn-intelex", "superkmeans"]
WIDE = ["200kx128 k256", "fashion k256", "glosses k256"]


def generated(n_rows: int, n_features: int, k: int, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    X = blobs(n_rows, n_features, 50, 1.0, dtype)
    return X, start(X, k)


def next_batch(name: str, X: np.ndarray, centers: np.ndarray) -> Callable:
    model = kmeans.estimator(name)(len(centers), random_state=0).fit(X[:2000])
    return lambda: kmeans.Fit(model.partial_fit(X).cluster_centers_, None, comparable=False)


def only(contenders: dict[str, Callable], *peers: str) -> dict[str, Callable]:
    return {name: contenders[name] for name in (OURS, *peers)}


def search(row: str, name: str, target: float, *peers: str) -> Race:
    return Race(
        row, f"nearest {name}", target, partial(workload, name), only(nearest.BATCH, *peers),
        nearest.assess, nearest.check,
    )  # fmt: skip


def fit(row: str, name: str, target: float, load: Callable, contenders: dict) -> Race:
    return Race(row, name, target, load, contenders, kmeans.assess, kmeans.check)


SKLEARN = only(kmeans.FROM_START, "sklearn")
STREAMS = {
    OURS: partial(next_batch, "fastclust.AdaptiveKohonen"),
    "sklearn": partial(next_batch, "sklearn.cluster.MiniBatchKMeans"),
}
CASES = [
    *[search("N5", name, 2.5, "faiss", "superkmeans") for name in WIDE],
    *kmeans.races("N5", WIDE, 2.5, only(kmeans.WIDE, "faiss", "superkmeans"), prefix="Lloyd "),
    *kmeans.races("N8", ["1Mx16 k32"], 4, SKLEARN),
    fit("N8", "400kx24 float64 k32", 4, partial(generated, 400_000, 24, 32, np.float64), SKLEARN),
    *[search("N10", name, 5, "intelex") for name in ["retina k8", "retina k64"]],
    fit("N10", "partial_fit 40kx16 k8", 1, partial(generated, 40_000, 16, 8, np.float32), STREAMS),
]
