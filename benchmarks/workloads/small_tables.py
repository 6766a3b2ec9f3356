"""Tables of up to 9000 rows, on which the lowest inertia counts more than the time."""

from functools import partial

import numpy as np

from .datasets import data_file


def standard_instance(name: str) -> np.ndarray:
    """An instance from the literature on the minimum sum of squares, as it is published."""
    with np.load(data_file(f"mssc/{name}.npz")) as arrays:
        return arrays["X"]


def customers(name: str) -> np.ndarray:
    """The standardised numeric columns of a business table, less its first and incomplete rows."""
    import pandas as pd

    frame = pd.read_csv(data_file(f"customers/{name}.csv"), comment="#", index_col=0)
    X = frame.select_dtypes("number").dropna().to_numpy(float)
    return (X - X.mean(axis=0)) / X.std(axis=0)


def bundled(name: str) -> np.ndarray:
    """One of scikit-learn's sets."""
    from sklearn import datasets

    return getattr(datasets, f"load_{name}")().data


INSTANCES = ("tsplib1060", "tsplib3038", "image", "page")
TABLES = {
    **{name: partial(standard_instance, name) for name in INSTANCES},
    **{name: partial(customers, name) for name in ("cc", "rfm", "mall", "country")},
    **{name: partial(bundled, name) for name in ("iris", "wine", "breast_cancer", "digits")},
}
