"""Write a small saved model of each estimator, with the answers that it must always give.

Run `python tests/model_files/make.py`. It adds the files that the current format version lacks.
Files of a released version are a promise to users: never delete or rewrite them.
"""

from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastclust
from fastclust.io.models import FORMAT_VERSION

FOLDER = Path(__file__).parent
CLASSES = np.arange(60) % 3
ROWS = 4 * np.eye(3)[CLASSES] + np.sin(np.arange(180) ** 1.5).reshape(60, 3)
NEW_ROWS = ROWS[:12] + 0.25

RECIPES = {
    "KMeans": lambda: fastclust.KMeans(3, random_state=0).fit(ROWS),
    "Pipeline": lambda: make_pipeline(StandardScaler(), fastclust.KMeans(3, random_state=0)).fit(
        ROWS
    ),
}


def answers(model):
    """What a model says of new rows and, if it learns online, what it says after more of them."""
    found = {}
    for stage in ("before", "after") if hasattr(model, "partial_fit") else ("before",):
        if stage == "after":
            model.partial_fit(NEW_ROWS, CLASSES[:12])
        for method in ("predict", "predict_proba", "transform"):
            if hasattr(model, method):
                found[f"{method} {stage}"] = getattr(model, method)(NEW_ROWS)
    return found


def main():
    folder = FOLDER / f"v{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    for name, recipe in RECIPES.items():
        if not (folder / f"{name}.fcl").exists():
            model = recipe()
            fastclust.save(model, folder / f"{name}.fcl")
            np.savez_compressed(folder / f"{name}.npz", **answers(model))
            print(f"Wrote {name}")


if __name__ == "__main__":
    main()
