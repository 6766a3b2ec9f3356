"""E1: Gaussian mixtures. Every contender returns its fitted model, or its answers."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...workloads.datasets import blobs, start
from ...workloads.fuzzy import aerial_pixels, real_table
from ...workloads.public import public
from ..cases import OURS, Limit, Race
from .resources import fit_memory

REQUIREMENTS = ["scikit-learn"]


def our_class() -> type:
    return public("GaussianMixture")


def their_class() -> type:
    from sklearn.mixture import GaussianMixture

    return GaussianMixture


def from_start(cls: Callable, X: np.ndarray, k: int, kind: str) -> Callable:
    """Ten iterations from random rows, with equal weights and the table's variance."""
    d, precision = X.shape[1], 1 / X.var(axis=0, dtype=float).mean()
    unit = {"full": [np.eye(d)] * k, "tied": np.eye(d), "diag": np.ones((k, d))}
    model = cls()(
        k, covariance_type=kind, max_iter=10, tol=0, weights_init=np.full(k, 1 / k),
        means_init=start(X, k), precisions_init=precision * np.array(unit.get(kind, np.ones(k))),
    )  # fmt: skip
    warnings.filterwarnings("ignore", ".*did not converge")
    return lambda: model.fit(X)


def by_default(cls: Callable, X: np.ndarray, k: int, kind: str) -> Callable:
    model = cls()(k, covariance_type=kind, random_state=0)
    return lambda: model.fit(X)


def answering(
    method: str, n_rows: int, cls: Callable, X: np.ndarray, k: int, kind: str
) -> Callable:
    model = from_start(cls, X[:5000], k, kind)()
    answer, rows = getattr(model, method), X[:n_rows]
    return lambda: (answer(rows), model)[1]


def assess(model: Any, X: np.ndarray, *_: object) -> tuple[float, str]:
    score = model.score(X[:: len(X) // 50_000 + 1].astype(float))
    return score, f"log-likelihood {score:.4f}"


def check(our: float, their: float, *_: object) -> str | None:
    return None if our > their - 1e-3 * max(1, abs(their) / 10) else "the likelihood is lower"


def race(
    row: str, name: str, target: float, job: Callable, rows: Callable, k: int, kind: str = "full"
) -> Race:
    contenders = {OURS: partial(job, our_class), "scikit-learn": partial(job, their_class)}
    load = lambda: (rows(), k, kind)  # noqa: E731
    return Race(row, f"{name} k{k} {kind}", target, load, contenders, assess, check)


def table(name: str) -> np.ndarray:
    return real_table(name)[0].astype(float)


MEDIUM, WIDE = partial(blobs, 200_000, 16, 16, 3.0), partial(blobs, 50_000, 64, 16, 3.0)
OTHERS = [  # name, rows, components, covariance type
    ("150x4 float64", partial(blobs, 150, 4, 3, 2.0, float), 3, "full"),
    ("2000x2 float64", partial(blobs, 2000, 2, 5, 4.0, float), 5, "full"),
    ("100kx1 float64", partial(blobs, 100_000, 1, 3, 4.0, float), 3, "full"),
    ("50kx10 overlapping", partial(blobs, 50_000, 10, 12, 0.5), 12, "full"),
    ("50kx24 float64", partial(blobs, 50_000, 24, 10, 1.0, float), 10, "tied"),
    ("20kx128", partial(blobs, 20_000, 128, 64, 0.3), 64, "diag"),
    ("50kx7 float64", partial(blobs, 50_000, 7, 30, 2.0, float), 30, "spherical"),
    ("5000x256 float64", partial(blobs, 5000, 256, 4, 0.3, float), 4, "full"),
    ("letter", partial(table, "letter"), 26, "full"),
    ("landsat", partial(table, "landsat"), 6, "full"),
]
CASES = [
    race("E1", "aerial uint8", 100, from_start, partial(aerial_pixels, np.uint8), 8),
    race("E1", "aerial float32", 100, from_start, partial(aerial_pixels, np.float32), 8),
    race("E1", "200kx16", 15, from_start, MEDIUM, 16),
    race("E1", "200kx16", 15, from_start, MEDIUM, 16, "diag"),
    race("E1", "200kx16 float64", 15, from_start, partial(MEDIUM, float), 16, "diag"),
    race("E1", "50kx64", 5, from_start, WIDE, 16),
    *[race("gmm-steps", name, 2, from_start, *rest) for name, *rest in OTHERS],
    *[race("gmm-default", name, 2, by_default, *rest) for name, *rest in OTHERS],
    *[
        race("gmm-predict", f"{method} {n}x16", 2, partial(answering, method, n), MEDIUM, 16, kind)
        for method in ("predict", "predict_proba")
        for n in (1, 200_000)
        for kind in ("full", "diag")
    ],
    Limit(
        "memory", "default mixture 1Mx16 k32", " MB",
        partial(fit_memory, "1Mx16 k32", "GaussianMixture"),
    ),
]  # fmt: skip
