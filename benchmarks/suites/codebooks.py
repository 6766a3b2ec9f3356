"""The optimum in one dimension, and many tables at once."""

import numpy as np

from benchmarks.workloads.datasets import blobs
from benchmarks.workloads.public import public


class OneColumn:
    params = (5, 256)
    param_names = ("k",)

    def setup(self, k: int) -> None:
        self.values = np.random.default_rng(0).lognormal(size=1_000_000)
        self.natural_breaks = public("natural_breaks")
        self.model = public("KMeans")(k)

    def time_natural_breaks(self, k: int) -> None:
        self.natural_breaks(self.values, k)

    def peakmem_natural_breaks(self, k: int) -> None:
        self.natural_breaks(self.values, k)

    def time_default_fit(self, k: int) -> None:
        self.model.fit(self.values[:, None])


class Batch:
    def setup(self) -> None:
        self.matrix = blobs(512, 4096, 1, 0.0)
        self.pieces = blobs(20_000, 32, 1000, 1.0).reshape(-1, 4, 8).swapaxes(0, 1)
        self.batch_kmeans = public("batch_kmeans")

    def time_rows_of_a_matrix(self) -> None:
        self.batch_kmeans(self.matrix, 16)

    def time_groups_of_a_matrix(self) -> None:
        self.batch_kmeans(self.matrix.reshape(-1, 64), 8)

    def time_product_quantisation(self) -> None:
        self.batch_kmeans(self.pieces, 256, random_state=0)
