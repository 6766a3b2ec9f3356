"""The public calls, each with its nearest equivalent in another library."""

import pkgutil
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..workloads.commands import python, scratch
from .forms import FORMS, K, Table, image, polars_frame, table

Prepare = Callable[[Table], Callable[[], Any]]  # does the untimed work, and returns the call


def without(forms: Iterable[str], *dropped: str) -> tuple[str, ...]:
    return tuple(form for form in forms if form not in dropped)


SIZES = ("usual", "tiny", "tenfold")
UNWEIGHTED = without(FORMS, "weights")
WHOLE = without(UNWEIGHTED, "missing")
NARROW = without(FORMS, "wide", "wide-pandas")  # for work that grows as the width squared
NARROW_ARRAYS = without(NARROW, "weights", "pandas", "polars")
LAYOUTS = (*SIZES, "float64", "fortran", "strided")
TAKE_WEIGHTS = ("fit", "partial_fit", "score", "quantization_error", "topographic_error")


class Call(NamedTuple):
    name: str
    ours: Prepare
    peer: Prepare | None = None
    forms: tuple[str, ...] = UNWEIGHTED
    n_rows: int = 40_000
    source: Callable[..., Table] = table


def find(path: str) -> Any:
    """Import only when asked, in the timed process."""
    return pkgutil.resolve_name(path)


def new(path: str, *args: Any, **options: Any) -> Callable[[], Any]:
    def make() -> Any:
        model = find(path)(*args, **options)
        return model.set_params(random_state=0) if "random_state" in model.get_params() else model

    return make


def method(make: Callable[[], Any], name: str, data: Table) -> Callable[[], Any]:
    model = make()
    takes_y = name in ("fit", "partial_fit", "score", "label_map")
    weights = {} if data.weights is None else {"sample_weight": data.weights}
    if name != "fit":
        model.fit(data.X[:2000], data.y[:2000])
    return partial(getattr(model, name), *data[: 1 + takes_y], **weights)


def methods(
    label: str, names: str, ours: Callable, peer: Callable | None = None,
    forms: tuple[str, ...] = tuple(FORMS), n_rows: int = 40_000,
) -> Iterator[Call]:  # fmt: skip
    """A name that ends in * is a method that the peer lacks."""
    for word in names.split():
        name = word.rstrip("*")
        yield Call(
            f"{label}.{name}",
            partial(method, ours, name),
            partial(method, peer, name) if peer and name == word else None,
            tuple(form for form in forms if form != "weights" or name in TAKE_WEIGHTS),
            n_rows,
        )


def function(path: str, arguments: Callable[[Table], tuple], **options: Any) -> Prepare:
    return lambda data: partial(find(path), *arguments(data), **options)


def labelled(data: Table) -> tuple:
    return data.X, data.y


def centred(data: Table) -> tuple:
    return data.X, np.nan_to_num(np.asarray(data.X[:K], np.float32), nan=128)


def one_column(data: Table) -> tuple:
    return data.X[:, 0], K


def soft(data: Table) -> tuple:
    model = new("fastclust.FuzzyCMeans", K, m=2, max_iter=1)().fit(data.X[:2000])
    return data.X, model.predict_proba(data.X), model.cluster_centers_


def metric(name: str, arguments: Callable = labelled, has_peer: bool = False, **rest: Any) -> Call:
    peer = function(f"sklearn.metrics.{name}", arguments) if has_peer else None
    return Call(name, function(f"fastclust.metrics.{name}", arguments), peer, **rest)


def search_k(data: Table) -> Callable[[], Any]:
    make, score = find("sklearn.cluster.KMeans"), find("sklearn.metrics.calinski_harabasz_score")
    return lambda: [score(data.X, make(k).fit_predict(data.X)) for k in range(2, 16)]


def fitted(make: Callable[[], Any]) -> Callable[[Table], tuple]:
    return lambda data: (make().fit(data.X),)


def of_map(name: str, **options: Any) -> Call:
    call = function(f"fastclust.SelfOrganizingMap.{name}", fitted(MAP), **options)
    return Call(f"SelfOrganizingMap.{name}", call, None, ("usual", "wide"))


def file(name: str) -> Path:
    return Path(scratch().name, name)


def saved(data: Table) -> tuple:
    model = KMEANS().fit(data.X)
    find("fastclust.save")(model, file("model.fcl"))
    return model, file("model.fcl")


def quality_index() -> Any:
    features = {"features": dict.fromkeys(range(1, 16), 1)}
    return find("fastclust.QualityIndex")({"all": features}, price=0)


def two_scores(data: Table) -> tuple:
    return (data.X[:, :2] / 255,)


def scribbles(data: Table) -> np.ndarray:
    return (data.y + 1) * (np.random.default_rng(0).random(data.y.shape) < 2000 / data.y.size)


def probabilities(data: Table) -> tuple:
    X = np.asarray(data.X)
    return (np.divide(X + 1, (X + 1).sum(-1, keepdims=True), out=np.empty_like(X)),)


def image_method(make: Callable[[], Any], name: str, data: Table) -> Callable[[], Any]:
    model = make() if name == "fit" else make().fit(data.X)
    return partial(getattr(model, name), data.X)


def segment_from_labels(data: Table) -> Callable[[], Any]:
    return partial(find("fastclust.segment"), data.X, labels=scribbles(data), channel_axis=-1)


def plot(name: str, arguments: Callable, forms: tuple = SIZES, **rest: Any) -> Call:
    def prepare(data: Table) -> Callable[[], Any]:
        draw, values = find(f"fastclust.plot.{name}"), arguments(data)

        def render() -> None:
            figure = find("matplotlib.figure.Figure")()
            draw(*values, ax=figure.add_subplot())
            figure.savefig(file("plot.rgba"))

        return render

    return Call(f"plot.{name}", prepare, None, forms, **rest)


def command(line: str, forms: tuple = (*SIZES, "missing", "wide"), **rest: Any) -> Call:
    def prepare(data: Table) -> Callable[[], Any]:
        if data.X.ndim == 3:
            find("PIL.Image.fromarray")(data.X.astype(np.uint8)).save(file("in.png"))
        else:
            polars_frame(data.X).fill_nan(None).write_csv(file("in.csv"))
        if line.startswith("predict"):
            saved(Table(data.X[:2000], data.y))
        file("spec.toml").write_text('price = "x0"\n[groups.all.features]\nx1 = 1\nx2 = 2\n')
        words = [file(word) if "." in word else word for word in line.split()]
        return partial(python, "-m", "fastclust", *words)

    return Call(f"fastclust {line.partition(' -o')[0]}", prepare, None, forms, **rest)


KMEANS, MAP = new("fastclust.KMeans", K), new("fastclust.SelfOrganizingMap")
THEIR_KMEANS = new("sklearn.cluster.KMeans", K)
THEIR_MINI_BATCH = new("sklearn.cluster.MiniBatchKMeans", K)
CLUSTERER, CLASSIFIER = "fit predict transform score", "fit predict predict_proba score"
PICTURE: dict[str, Any] = {"n_rows": 100_000, "source": image}
SEGMENTER = new("fastclust.ImageSegmenter", K, channel_axis=-1)
MULTILEVEL = new("fastclust.MultilevelFCM", K, channel_axis=-1)

# fmt: off
CALLS = [
    Call("nearest", function("fastclust.nearest", centred),
         function("sklearn.metrics.pairwise_distances_argmin_min", centred)),
    Call("nearest k=3", function("fastclust.nearest", centred, k=3)),
    *methods("KMeans", CLUSTERER, KMEANS, THEIR_KMEANS),
    *methods("KMeans cosine", "fit predict transform", new("fastclust.KMeans", K, metric="cosine")),
    *methods("MiniBatchKMeans", "fit partial_fit", new("fastclust.MiniBatchKMeans", K),
             THEIR_MINI_BATCH),
    *methods("GaussianMixture", "fit predict predict_proba", new("fastclust.GaussianMixture", K),
             new("sklearn.mixture.GaussianMixture", K), without(NARROW, "weights"), 10_000),
    *methods("BalancedKMeans", "fit assign", new("fastclust.BalancedKMeans", K)),
    Call("natural_breaks", function("fastclust.natural_breaks", one_column), None, LAYOUTS),
    Call("batch_kmeans", function("fastclust.batch_kmeans", lambda data: (data.X.T, K)),
         None, LAYOUTS),
    *methods("FuzzyCMeans", f"{CLUSTERER} predict_proba", new("fastclust.FuzzyCMeans", K)),
    *(call for norm in ("diagonal", "mahalanobis", "gustafson-kessel") for call in methods(
        f"FuzzyCMeans {norm}", "fit predict_proba",
        new("fastclust.FuzzyCMeans", K, norm=norm, m=1.1, max_iter=20, tol=0),
        None, NARROW, 10_000)),
    Call("choose_k", function("fastclust.choose_k", lambda data: data[:1]), search_k, n_rows=5000),
    *methods("SelfOrganizingMap", f"{CLUSTERER} partial_fit grid_coordinates quantization_error "
             "topographic_error hit_counts label_map", MAP),
    of_map("u_matrix"), of_map("adjacency"), of_map("cluster_units", n_clusters=K),
    *methods("CompetitiveLayer", "fit partial_fit", new("fastclust.CompetitiveLayer", K),
             n_rows=5000),
    *methods("AdaptiveKohonen", "fit partial_fit fill_and_cluster* fill*",
             new("fastclust.AdaptiveKohonen", K), THEIR_MINI_BATCH),
    *methods("OnlineImputer", "fit transform partial_fit* partial_fit_transform*",
             new("fastclust.OnlineImputer"), new("sklearn.impute.IterativeImputer", max_iter=1),
             without(NARROW, "weights"), 10_000),
    *methods("LVQ", f"{CLASSIFIER} partial_fit", new("fastclust.LVQ"), n_rows=10_000),
    *methods("Perceptron", "fit predict decision_function",
             new("fastclust.Perceptron", max_epochs=5),
             new("sklearn.linear_model.Perceptron", max_iter=5, tol=None, shuffle=False), WHOLE),
    *methods("GaussianBayes", CLASSIFIER, new("fastclust.GaussianBayes"),
             new("sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis", solver="eigen",
                 shrinkage=0.01), without(NARROW, "weights")),
    *methods("ParzenClassifier", "fit* predict predict_proba", new("fastclust.ParzenClassifier"),
             new("sklearn.neighbors.KNeighborsClassifier"), UNWEIGHTED, 10_000),
    *methods("PrototypeClassifier", "fit predict predict_proba class_distances",
             new("fastclust.PrototypeClassifier"), None, UNWEIGHTED, 10_000),
    *methods("FusionClassifier", "fit predict predict_proba", new("fastclust.FusionClassifier"),
             None, UNWEIGHTED, 4000),
    metric("calinski_harabasz_score", has_peer=True),
    metric("davies_bouldin_score", has_peer=True),
    *(metric(name, has_peer=True, n_rows=4000, forms=without(WHOLE, "tenfold"))
      for name in ("silhouette_score", "silhouette_samples")),  # quadratic by definition
    metric("simplified_silhouette_score"),
    metric("xie_beni_index", soft),
    metric("fukuyama_sugeno_index", soft),
    metric("partition_coefficient", probabilities, forms=LAYOUTS),
    metric("partition_entropy", probabilities, forms=LAYOUTS),
    metric("centroid_index", lambda data: (data.X[:50], data.X[50:100]), forms=("usual", "wide")),
    *methods("QualityIndex", "fit partial_fit transform group_scores feature_scores", quality_index,
             None, NARROW_ARRAYS),
    Call("three_stage", function("fastclust.three_stage", two_scores), None, SIZES, 1000),
    Call("save", function("fastclust.save", saved),
         function("joblib.dump", saved, compress=1), SIZES),
    Call("load", function("fastclust.load", lambda data: saved(data)[1:]), None, SIZES),
    *(Call(f"{label}.{name}", partial(image_method, make, name), None, NARROW_ARRAYS, **PICTURE)
      for label, make, names in [("MultilevelFCM", MULTILEVEL, "fit predict"),
                                 ("ImageSegmenter", SEGMENTER, "fit predict predict_proba")]
      for name in names.split()),
    Call("segment", segment_from_labels, None, NARROW_ARRAYS, **PICTURE),
    Call("relax", function("fastclust.relax", probabilities), None, LAYOUTS, **PICTURE),
    plot("clusters", labelled),
    plot("overlay", lambda data: (data.X.astype(np.uint8), data.y), **PICTURE),
    plot("k_curve", lambda data: (find("fastclust.choose_k")(data.X),), ("usual",), n_rows=1000),
    plot("quality_price", lambda data: (find("fastclust.three_stage")(*two_scores(data)),),
         n_rows=1000),
    *(plot(name, fitted(MAP), ("usual",)) for name in ("u_matrix", "hit_map", "component_planes")),
    plot("component_plane", lambda data: (*fitted(MAP)(data), 0), ("usual",)),
    command("info", ("usual",)),
    command("cluster in.csv -k 8 -o out.csv"),
    command("cluster in.csv -o out.csv", SIZES),
    *(command(f"cluster in.csv -k 8 --method {name} -o out.csv", SIZES)
      for name in ("fcm", "som", "adaptive")),
    command("predict model.fcl in.csv -o out.csv"),
    command("impute in.csv -o out.csv", (*SIZES, "missing")),
    command("appraise in.csv --spec spec.toml -o out.csv", SIZES, n_rows=1000),
    command("segment in.png -k 8 -o out.png", SIZES, **PICTURE),
]
# fmt: on
