"""Gaussian mixtures."""

import warnings

import numpy as np

from benchmarks.workloads.datasets import workload
from benchmarks.workloads.public import public


class Mixture:
    params = (("retina-uint8 k8", "50kx16 k32", "1000x8 k5"), ("full", "tied", "diag"))
    param_names = ("workload", "covariance_type")

    def setup(self, name: str, kind: str) -> None:
        warnings.filterwarnings("ignore", ".*did not converge")
        self.X, start = workload(name)
        mixture = public("GaussianMixture")
        self.default = mixture(len(start), covariance_type=kind, random_state=0)
        self.fixed = mixture(len(start), covariance_type=kind, means_init=start, max_iter=10, tol=0)
        self.fixed.fit(self.X)
        rows = self.X[:: len(self.X) // 10_000 + 1]
        self.incomplete = np.where(np.random.default_rng(0).random(rows.shape) < 0.1, np.nan, rows)

    def time_default_fit(self, name: str, kind: str) -> None:
        self.default.fit(self.X)

    def time_ten_iterations(self, name: str, kind: str) -> None:
        self.fixed.fit(self.X)

    def time_ten_iterations_with_missing_values(self, name: str, kind: str) -> None:
        self.fixed.fit(self.incomplete)

    def time_predict_proba(self, name: str, kind: str) -> None:
        self.fixed.predict_proba(self.X)

    def peakmem_default_fit(self, name: str, kind: str) -> None:
        self.default.fit(self.X)
