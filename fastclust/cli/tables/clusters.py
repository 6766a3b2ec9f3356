"""Turn labels and centres into columns of the output and lines of the summary."""

from typing import Any

import numpy as np
import polars as pl

from ..._core.data.scratch import scratch_array
from ...io.tables.table import spans
from ..report import Report, count
from .results import DECIMALS

_CLUSTERS_SHOWN = 30
_COLUMNS_SHOWN = 8


class ClusterMeans:
    """The size and the mean row of each cluster, over batches. `sizes` is as `cluster_sizes`."""

    def __init__(self, n_clusters: int, n_features: int) -> None:
        self.sizes = np.zeros(n_clusters + 1, np.int64)
        self._sums, self._counts = np.zeros((2, n_clusters + 1, n_features))

    def add(self, labels: np.ndarray, values: np.ndarray) -> None:
        places, n = labels.astype(np.intp) + 1, len(self.sizes)
        self.sizes += (sizes := np.bincount(places, minlength=n))
        for j, column in enumerate(values.T):
            if (is_missing := np.isnan(column)).any():
                column = np.where(is_missing, 0, column)
                self._counts[:, j] -= np.bincount(places[is_missing], minlength=n)
            self._sums[:, j] += np.bincount(places, column, n)
            self._counts[:, j] += sizes

    @property
    def means(self) -> np.ndarray:
        return (self._sums / np.where(self._counts > 0, self._counts, np.nan))[1:]


def cluster_sizes(labels: np.ndarray, n_clusters: int) -> np.ndarray:
    """Count the rows with no cluster, then those of each cluster."""
    counts = (np.bincount(labels[span] + 1, minlength=n_clusters + 1) for span in spans(labels))
    return np.asarray(sum(counts))


def describe_centers(
    sizes: np.ndarray, centers: dict[str, np.ndarray], report: Report, in_text: bool = True,
    spreads: np.ndarray | float = 1,
) -> None:  # fmt: skip
    """The text shows the numeric columns whose centres differ most, in units of `spreads`."""
    cells = {
        name: [None if x in (np.inf, -np.inf) or x != x else x for x in column.tolist()]
        for name, column in centers.items()
    }
    report.add(
        clusters=[
            {"cluster": i, "size": size, "center": {name: cells[name][i] for name in cells}}
            for i, size in enumerate(sizes[1:].tolist())
        ]
    )
    if not in_text:
        return
    numeric = [name for name, column in centers.items() if column.dtype != object]
    ranges = np.array([np.fmax.reduce(centers[n]) - np.fmin.reduce(centers[n]) for n in numeric])
    names = [
        numeric[j] for j in sorted((-ranges / spreads).argsort(kind="stable")[:_COLUMNS_SHOWN])
    ]
    columns = [[f"{size:,}" for size in sizes[1 : _CLUSTERS_SHOWN + 1]]]
    columns += [_formatted(centers[name][:_CLUSTERS_SHOWN]) for name in names]
    rows = [[str(label), *row] for label, row in enumerate(zip(*columns, strict=True))]
    report.add_table(["cluster", "size", *names], rows)
    if len(rows) < len(sizes) - 1 or len(names) < len(centers):
        report.add(f"--json gives all {len(sizes) - 1:,} centres in full.")


def describe_unassigned(sizes: np.ndarray, report: Report) -> None:
    report.add(unassigned=int(sizes[0]))
    if n_empty := int(sizes[0]) - report.facts.get("bad_lines", 0):
        report.add(f"No cluster for {count(n_empty, 'row')} with no values in these columns.")


def grouped(estimator: Any, units: np.ndarray) -> np.ndarray:
    """Return the clusters of an estimator's labels, which differ if a map's units are grouped."""
    groups = getattr(estimator, "unit_groups_", None)
    return units if groups is None else np.append(groups, [-1]).astype(np.int32)[units]


def group_units(
    estimator: Any, units: np.ndarray, centers: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return labels and centres, by group if a map's units are grouped."""
    if getattr(estimator, "unit_groups_", None) is None:
        return units, centers
    labels, found = (
        scratch_array(units.shape, np.int32),
        ClusterMeans(count_clusters(estimator), values.shape[1]),
    )
    for span in spans(values):
        labels[span] = grouped(estimator, units[span])
        found.add(labels[span], values[span])
    return labels, found.means


def count_clusters(estimator: Any) -> int:
    return int(grouped(estimator, np.arange(len(estimator.cluster_centers_))).max()) + 1


def cluster_columns(
    estimator: Any, units: np.ndarray, memberships: np.ndarray | None = None
) -> dict[str, Any]:
    """Return the columns to add for an estimator's labels. Those of a row with none are empty."""
    labels = grouped(estimator, units)
    columns: dict[str, Any] = {"cluster": pl.Series(labels).replace(-1, None)}
    for label, shares in enumerate(() if memberships is None else memberships.T):
        columns[f"membership_{label}"] = np.where(labels < 0, np.nan, shares.round(DECIMALS))
    if labels is not units:
        columns["unit"] = pl.Series(units).replace(-1, None)
    return columns


def _formatted(values: np.ndarray) -> list[str]:
    """Show four digits of the largest value, and more where it takes more to tell them apart."""
    finite = values[np.isfinite(values)].astype(np.float64)
    largest = np.abs(finite).max(initial=0)
    if not 1e-4 < largest < 1e12:
        return [f"{value:.4g}".replace("nan", "") for value in values]
    decimals = 3 - np.floor(np.log10(min(largest, 10 * np.ptp(finite)) or largest))
    return [f"{value:z.{int(np.clip(decimals, 0, 8))}f}".replace("nan", "") for value in values]
