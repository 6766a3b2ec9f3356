"""How far default fits of the standard instances end above the lowest inertia of any long run.

The long runs are HG-means, a genetic search (Gribel and Vidal, 2019), and fifty of our own fits.
"""

import argparse
import os
from collections.abc import Callable
from functools import partial

import numpy as np

from ..workloads.small_tables import INSTANCES, standard_instance
from .cases import OURS
from .measure import best_time, format_time, in_child
from .rows.default_fit import N_SEEDS, SMALL, default_fits, mean_inertia
from .rows.kmeans import OUR_KMEANS


def hgmeans(X: np.ndarray, k: int) -> Callable:
    from hgmeans import PyHGMeans

    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # it reports from C++
    classes = [1] * len(X)  # it crashes without them, and uses them only in that report

    def fit():
        labels = np.array(PyHGMeans().run(X.tolist(), classes, list_clusters=[k])[0])
        return [np.array([X[labels == label].mean(axis=0) for label in np.unique(labels)])]

    return fit


CONTENDERS = {
    **SMALL,
    "hgmeans": hgmeans,
    f"{OURS}, 50 starts": partial(default_fits, OUR_KMEANS, range(N_SEEDS, N_SEEDS + 1), n_init=50),
}


def measure(prepare: Callable, X: np.ndarray, k: int) -> tuple[float, float]:
    """Return one fit's mean inertia and seconds."""
    seconds, runs = best_time(prepare(X, k), 0.15)
    return mean_inertia(runs, X, k)[0], seconds / len(runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, nargs="+", default=[6, 15, 50, 200])
    counts = parser.parse_args().clusters
    print("| Instance | Clusters | Lowest inertia |", " | ".join(CONTENDERS), "|")
    print("|---" * (3 + len(CONTENDERS)) + "|", flush=True)
    for name in INSTANCES:
        X = standard_instance(name).astype(float)
        for k in counts:
            found = [in_child(partial(measure, each, X, k)) for each in CONTENDERS.values()]
            lowest = min(found)[0]
            cells = [f"+{own / lowest - 1:.2%}, {format_time(seconds)}" for own, seconds in found]
            print(f"| {name} | {k} | {lowest:.7g} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
