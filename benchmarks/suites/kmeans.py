"""K-means: from a given start, with default settings, in mini-batches, and on one row."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.workloads.datasets import LABELLED_SETS, LARGE, Unavailable, labelled_set, workload
from benchmarks.workloads.public import public
from benchmarks.workloads.quality import finds_every_cluster


class Fit(ABC):
    param_names = ("workload",)
    timeout = 300

    @abstractmethod
    def make(self, start: np.ndarray) -> Any:
        """The estimator to fit."""

    def setup(self, name: str) -> None:
        self.X, start = workload(name)
        self.model = self.make(start)
        if sparse.issparse(self.X) and not self.model.__sklearn_tags__().input_tags.sparse:
            raise Unavailable("this version of fastclust takes no sparse input")

    def time_fit(self, name: str) -> None:
        self.model.fit(self.X)

    def peakmem_fit(self, name: str) -> None:
        self.model.fit(self.X)


class FromStart(Fit):
    params = (
        *LARGE,
        *("retina-uint8 k8", "retina-uint8 k64", "fashion k2048", "1000x8 k5"),
        *("tfidf k20", "tfidf k100"),
    )

    def make(self, start: np.ndarray) -> Any:
        return public("KMeans")(len(start), init=start, max_iter=20, tol=0)


class Default(Fit):
    params = tuple(LARGE)

    def make(self, start: np.ndarray) -> Any:
        return public("KMeans")(len(start), random_state=0)

    def track_inertia(self, name: str) -> float:
        return float(self.model.fit(self.X).inertia_)

    track_inertia.unit = "inertia"


class MiniBatch(Default):
    params = ("1Mx16 k32", "200kx128 k256")

    def make(self, start: np.ndarray) -> Any:
        return public("MiniBatchKMeans")(len(start), random_state=0)


class Balanced(Default):
    params = ("1000x8 k5", "1Mx16 k32")

    def make(self, start: np.ndarray) -> Any:
        return public("BalancedKMeans")(len(start), random_state=0)


class TrueClusters:
    params = tuple(LABELLED_SETS)
    param_names = ("set",)

    def setup(self, name: str) -> None:
        self.KMeans = public("KMeans")
        self.X, self.truth = labelled_set(name)

    def fit(self, seed: int) -> np.ndarray:
        return self.KMeans(len(self.truth), random_state=seed).fit(self.X).cluster_centers_

    def time_fit(self, name: str) -> None:
        self.fit(0)

    def track_misses(self, name: str) -> int:
        return sum(not finds_every_cluster(self.fit(seed), self.truth) for seed in range(20))

    track_misses.unit = "seeds of 20"


class Predict:
    def setup(self) -> None:
        X, start = workload("50kx16 k32")
        self.model = public("KMeans")(len(start), init=start, max_iter=1).fit(X)
        self.row = X[:1]

    def time_one_row(self) -> None:
        self.model.predict(self.row)
