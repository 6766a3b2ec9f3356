"""Write a small saved model of each estimator, with the answers that it must always give.

Run `python tests/model_files/make.py`. It writes the files of the current format version anew or,
once that is released, only those that it lacks. A new estimator needs one line in RECIPES.
"""

from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastclust
from fastclust.io.models.archive import FORMAT_VERSION

RELEASED_VERSIONS = (1, 2)  # their files never change
FOLDER = Path(__file__).parent
CLASSES = np.arange(60) % 3
ROWS = 2 + 4 * np.eye(3)[CLASSES] + np.sin(np.arange(180) ** 1.5).reshape(60, 3)
NEW_ROWS = ROWS[:12] + 0.25

INCOMPLETE = np.where(np.arange(180).reshape(60, 3) % 11 == 0, np.nan, ROWS)
IMAGE = (
    (20 * ROWS[np.argsort(CLASSES, kind="stable")]).reshape(6, 10, 3).repeat(2, 0).astype(np.uint8)
)
MARKS = np.repeat([1, 0, 2, 0, 3, 0], 20).reshape(12, 10)
GROUPS = {"all": {"features": {0: 2, 1: {"kind": "cost"}}}}


def on_rows(name, *arguments, **options):
    return lambda: getattr(fastclust, name)(*arguments, **options).fit(ROWS, CLASSES)


def half_way(name, *arguments, **options):
    """A stream that stops in the middle of its schedule."""
    return lambda: getattr(fastclust, name)(*arguments, **options).partial_fit(ROWS, CLASSES)


RECIPES = {
    "PrototypeClassifier": on_rows("PrototypeClassifier", random_state=0),
    "FusionClassifier": on_rows("FusionClassifier", random_state=0),
    "GaussianBayes": on_rows("GaussianBayes"),
    "GaussianMixture": half_way("GaussianMixture", 3, random_state=0),
    "ImageSegmenter": lambda: fastclust.ImageSegmenter(features="texture").fit(IMAGE, MARKS),
    "ImageSegmenter-kmeans": lambda: fastclust.ImageSegmenter(3, method="kmeans").fit(IMAGE),
    "MultilevelFCM": lambda: fastclust.MultilevelFCM(3, block_size=4, random_state=0).fit(IMAGE),
    "ParzenClassifier": on_rows("ParzenClassifier"),
    "AdaptiveKohonen": lambda: fastclust.AdaptiveKohonen(3).partial_fit(INCOMPLETE),
    "CompetitiveLayer": half_way("CompetitiveLayer", 3, random_state=0),
    "FuzzyCMeans": on_rows("FuzzyCMeans", 3, norm="gustafson-kessel", noise=True, random_state=0),
    "LVQ": on_rows("LVQ", 2, rule="gmlvq", random_state=0),
    "MiniBatchKMeans": half_way("MiniBatchKMeans", 3, random_state=0),
    "OnlineImputer": lambda: fastclust.OnlineImputer().partial_fit(INCOMPLETE),
    "Perceptron": on_rows("Perceptron"),
    "QualityIndex": on_rows("QualityIndex", GROUPS, price=2),
    "SelfOrganizingMap": half_way(
        "SelfOrganizingMap", (3, 4), topology="hexagonal", random_state=0
    ),
    "KMeans": on_rows("KMeans", 3, random_state=0),
    "BalancedKMeans": on_rows("BalancedKMeans", 4, size_min=12, random_state=0),
    "TableEncoder": lambda: fastclust.TableEncoder(categorical=[2]).fit(np.exp(ROWS).round()),
    "Pipeline": lambda: make_pipeline(StandardScaler(), fastclust.KMeans(3, random_state=0)).fit(
        ROWS
    ),
}
INPUTS = {"ImageSegmenter": IMAGE[::-1], "MultilevelFCM": IMAGE[::-1], "OnlineImputer": INCOMPLETE}


def answers(model):
    """What a model says of new rows and, if it learns online, what it says after more of them."""
    found = {}
    new_rows = INPUTS.get(type(model).__name__, NEW_ROWS)
    for stage in ("before", "after") if hasattr(model, "partial_fit") else ("before",):
        if stage == "after":
            model.partial_fit(NEW_ROWS, CLASSES[:12])
        for method in ("predict", "predict_proba", "transform"):
            if hasattr(model, method):
                # A fuzzed scaler may have copy=False, and write into its input.
                found[f"{method} {stage}"] = getattr(model, method)(new_rows.copy())
    return found


def main():
    folder = FOLDER / f"v{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    if FORMAT_VERSION not in RELEASED_VERSIONS:
        for file in folder.iterdir():
            file.unlink()
    for name, recipe in RECIPES.items():
        file, checkpoint = folder / f"{name}.fcl", folder / f"{name}-checkpoint.fcl"
        if file.exists():
            continue
        model = recipe()
        fastclust.save(model, file)
        fastclust.save(model, checkpoint, checkpoint=True)
        if checkpoint.read_bytes() == file.read_bytes():
            checkpoint.unlink()
        for written in filter(Path.exists, (file, checkpoint)):
            np.savez_compressed(written.with_suffix(".npz"), **answers(fastclust.load(written)))
            print(f"Wrote {written.name}")


if __name__ == "__main__":
    main()
