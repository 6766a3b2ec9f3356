"""N1 to N3, E3 and E4: `KMeans` and `batch_kmeans` with default settings, against the peers'."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...workloads.datasets import blobs, fashion_mnist, gloss_vectors
from ...workloads.public import public
from ...workloads.quality import assign
from ...workloads.small_tables import TABLES
from ..cases import OURS, Race
from .kmeans import OUR_KMEANS, SKLEARN, estimator

REQUIREMENTS = [
    "scikit-learn pandas faiss-cpu bkmeans ckmeans-1d-dp",
    "qkmeans",
    "cython setuptools wheel",
    "--no-build-isolation hgmeans",  # Cython must renew its C++, which is too old for Python
]
N_SEEDS = 3


def default_fits(name: str, seeds: range, X: np.ndarray, k: int, **options: int) -> Callable:
    make = estimator(name)
    return lambda: [
        make(n_clusters=k, random_state=seed, **options).fit(X).cluster_centers_ for seed in seeds
    ]


def faiss(X: np.ndarray, k: int) -> Callable:
    """25 iterations on up to 256 rows for each centre. Unlike ours, it returns no labels."""
    from faiss import Kmeans

    def fit():
        model = Kmeans(X.shape[1], k)
        model.train(X)
        return [model.centroids]

    return fit


def mean_inertia(runs: list[np.ndarray], X: np.ndarray, k: int) -> tuple[float, str]:
    inertia = float(np.mean([assign(X, centers)[1] for centers in runs]))
    return inertia, f"{inertia:.6g}"


def no_higher(ours: float, theirs: float, X: np.ndarray, k: int) -> str | None:
    return None if ours <= theirs * (1 + 1e-9) else f"inertia {ours / theirs - 1:.3%} higher"


LARGE = {
    OURS: partial(default_fits, OUR_KMEANS, range(1)),
    "faiss": faiss,
    "qkmeans": partial(default_fits, "qkmeans.QKMeansSeeding", range(1)),  # seeding alone
}
SMALL = {
    OURS: partial(default_fits, OUR_KMEANS, range(N_SEEDS)),
    "sklearn": partial(default_fits, SKLEARN, range(N_SEEDS), n_init=10),
    "bkmeans": partial(default_fits, "bkmeans.BKMeans", range(N_SEEDS)),
}


def race(row: str, name: str, load: Callable, k: int) -> Race:
    target, contenders, against = (3, SMALL, "sklearn") if row == "N3" else (5, LARGE, "faiss")
    judges = mean_inertia, no_higher
    return Race(row, f"{name} k{k}", target, lambda: (load(), k), contenders, *judges, against)


# Each call below returns every table's centres and labels. X is (tables, rows, features).


def our_codebooks(X: np.ndarray, k: int) -> Callable:
    if len(X) > 1:
        return partial(public("batch_kmeans"), X, k, random_state=0)
    model = public("KMeans")(k)
    return lambda: ([model.fit(X[0]).cluster_centers_], [model.labels_])


def ckmeans(method: str, X: np.ndarray, k: int) -> Callable:
    from ckmeans_1d_dp import ckmeans

    def fit():
        found = ckmeans(X[..., 0], k, method=method)
        return found.centers.reshape(len(X), k, 1), found.cluster.reshape(len(X), -1)

    return fit


def product_quantizer(X: np.ndarray, k: int) -> Callable:
    import faiss

    vectors = np.hstack(X)

    def fit():
        model = faiss.ProductQuantizer(vectors.shape[1], len(X), k.bit_length() - 1)
        model.train(vectors)
        centers = faiss.vector_to_array(model.centroids).reshape(len(X), k, -1)
        return centers, model.compute_codes(vectors).T

    return fit


def squared_error(found: tuple, X: np.ndarray, k: int) -> tuple[float, str]:
    tables = zip(*found, X, strict=True)
    error = sum(((own[codes] - rows).astype(float) ** 2).sum() for own, codes, rows in tables)
    return error, f"{error:.10g}"


def columns(law: str, n_tables: int, n_rows: int, k: int) -> tuple[np.ndarray, int]:
    return getattr(np.random.default_rng(0), law)(size=(n_tables, n_rows, 1)), k


def pieces(load: Callable, n_tables: int, n_features: int) -> tuple[np.ndarray, int]:
    """The middle columns of 100,000 vectors, cut into tables as a product quantiser does."""
    vectors, width = load()[:100_000], n_tables * n_features
    middle = np.ascontiguousarray(vectors[:, (vectors.shape[1] - width) // 2 :][:, :width])
    return middle.reshape(-1, n_tables, n_features).swapaxes(0, 1), 256


CKMEANS = {f"ckmeans {method}": partial(ckmeans, method) for method in ("linear", "loglinear")}
COLUMNS = [
    ("normal", 1, 1_000_000, 16),
    ("normal", 512, 4096, 16),
    ("lognormal", 1, 50_000, 200),
    ("laplace", 8192, 64, 4),
]
VECTORS = {
    "16x100kx8": (partial(blobs, 100_000, 128, 1000, 1.0), 16, 8),
    "8x20kx4": (partial(blobs, 20_000, 32, 50, 3.0), 8, 4),
    "fashion 8x60kx16": (fashion_mnist, 8, 16),
    "glosses 16x100kx8": (gloss_vectors, 16, 8),
}
CASES = [
    *[
        Race("E3", "{} {}x{} k{}".format(*shape), 4, partial(columns, *shape),
             {OURS: our_codebooks, **CKMEANS}, squared_error, no_higher)
        for shape in COLUMNS
    ],
    *[
        Race("E4", f"{name} k256", 4, partial(pieces, *shape),
             {OURS: our_codebooks, "faiss": product_quantizer}, squared_error, no_higher)
        for name, shape in VECTORS.items()
    ],
    *[race("N1", "fashion", fashion_mnist, k) for k in (256, 2048)],
    race("N1", "300kx96", partial(blobs, 300_000, 96, 1024, 1.0), 1024),
    *[race("N1", "glosses", gloss_vectors, k) for k in (2048, 16384)],
    *[race("N2", f"250kx{d}", partial(blobs, 250_000, d, 100, 3.0), 4000) for d in (2, 3, 8)],
    *[
        race("N3", name, load, k)
        for name, load in TABLES.items()
        for k in (6, 15, 50, 200)
        if k < 200 or name not in ("mall", "country", "iris", "wine", "breast_cancer")
    ],
    race("N3", "apart 20kx10", partial(blobs, 20_000, 10, 5, 10.0), 5),
    race("N3", "touching 20kx10", partial(blobs, 20_000, 10, 5, 1.5), 5),
    race("N3", "wide 50x20k", partial(blobs, 50, 20_000, 7, 0.1), 5),
]  # fmt: skip
