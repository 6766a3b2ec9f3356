"""K9: Hartigan's method from one start, against R's Hartigan-Wong."""

import shutil
import subprocess
from collections.abc import Callable
from functools import partial

import numpy as np

from ...datasets import Unavailable, blobs, start
from ..cases import OURS, Race
from .kmeans import OUR_KMEANS, Fit, assess, check, fitter

REQUIREMENTS: list[str] = []
SHAPES = {"100kx16 k32": (100_000, 16, 50, 1.0, 32), "10kx128 k100": (10_000, 128, 300, 0.7, 100)}
LUCK = 5e-3  # the order of the transfers decides which local optimum is reached

# R reads the data once, then fits for each byte that it is sent, so that only the fit is timed.
SERVER = """
input <- file("stdin", "rb"); size <- readBin(input, "double", 3)
read <- function(n) matrix(readBin(input, "double", n * size[3]), n, byrow = TRUE)
X <- read(size[1]); start <- read(size[2]); cat("ready\\n"); flush(stdout())
while (length(readBin(input, "raw"))) {
  fit <- kmeans(X, start, iter.max = 300); cat(fit$iter, t(fit$centers), "\\n"); flush(stdout())
}
"""


def load(name: str) -> tuple[np.ndarray, np.ndarray]:
    *shape, k = SHAPES[name]
    X = blobs(*shape, np.float64)
    return X, start(X, k)


def ours(X: np.ndarray, centers: np.ndarray) -> Callable:
    return fitter(OUR_KMEANS, X, centers, init=centers, algorithm="hartigan")


def r(X: np.ndarray, centers: np.ndarray) -> Callable:
    if not shutil.which("Rscript"):
        raise Unavailable("R needs: apt-get install r-base-core")
    pipe = subprocess.PIPE
    server = subprocess.Popen(["Rscript", "-e", SERVER], stdin=pipe, stdout=pipe)

    def ask(message: bytes) -> bytes:
        server.stdin.write(message)
        server.stdin.flush()
        return server.stdout.readline()

    def fit() -> Fit:
        n_iter, *values = map(float, ask(b"?").split())
        return Fit(np.reshape(values, centers.shape), int(n_iter))

    ask(np.concatenate([[len(X), *centers.shape], X.ravel(), centers.ravel()]).tobytes())
    return fit


JUDGES = assess, partial(check, slack=LUCK)
CASES = [Race("K9", name, 2, partial(load, name), {OURS: ours, "R": r}, *JUDGES) for name in SHAPES]
