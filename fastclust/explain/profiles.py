"""Describe clusters in the terms of the table that they came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core.data.labels import total_by_label
from .._core.tabular.columns import Columns, as_categories, split_columns
from .._core.tabular.encoding import Encoding
from .._core.tabular.profiles import Profiles, describing_rows, profile
from .._core.validity.outliers import OutlierScale
from . import page


@dataclass(repr=False)
class ClusterProfile(Profiles):
    """The result of `profile_clusters`. It prints as tables, and a notebook shows it as a page.

    Attributes
    ----------
    labels : list
        The clusters' labels, sorted. All values by cluster come in this order.
    sizes, shares : ndarray
        Each cluster's number of rows, and its share of all the rows that have a cluster.
    names : list of str
        A few words on what sets each cluster apart.
    traits, other_traits : list
        For each column or level that took part, and that did not: its `column`, `level`, `overall`
        median or share, the clusters' `values`, and their `effects` in standard deviations.
    typical_rows : list of list of int
        The positions of the three rows nearest to each centre.
    examples : dict
        The telling cells of each typical row, by its position.
    stability : ndarray or None
        As given to `profile_clusters`.
    distances, outlier_scores : ndarray of shape (n_rows,)
        A row's distance from its cluster's mean, after `TableEncoder`; and that over the median
        distance in the cluster. A row of a tiny cluster is scored from the nearest larger one.
    """

    distances: np.ndarray = field(default_factory=lambda: np.empty(0))
    outlier_scores: np.ndarray = field(default_factory=lambda: np.empty(0))

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Return a page that needs no other file, and write it to `path` if that is given."""
        html = page.render("page.html", title="Cluster profiles", profile=self)
        if path is not None:
            page.write(Path(path), html)
        return html

    def _repr_html_(self) -> str:
        return page.render("body.html", profile=self)

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def profile_clusters(
    X: Any,
    labels: ArrayLike,
    *,
    columns: Sequence[str] | None = None,
    stability: ArrayLike | None = None,
) -> ClusterProfile:
    """Say what sets each cluster apart from the whole table, and score each row as an outlier.

    Over 50,000 rows, the medians and shares come from a sample of each cluster.

    Parameters
    ----------
    X : frame or array-like of shape (n_rows, n_columns)
        In its own units, with numbers and categories. An array's columns are x0, x1 and so on.
    labels : array-like of shape (n_rows,)
        Numbers or names. Rows with -1 or a missing label are left out.
    columns : list of str, optional
        Those that the clusters were made from; by default all. The others, such as an outcome, are
        described apart, and count in neither the names nor the distances.
    stability : array-like of shape (n_clusters,), optional
        From `cluster_stability`, to be shown with the rest.

    Returns
    -------
    profile : ClusterProfile
        The clusters' sizes, names, traits and typical rows. Print it, or call its `to_html`.

    Examples
    --------
    >>> from fastclust import profile_clusters
    >>> profile_clusters([[1, "a"], [2, "a"], [8, "b"], [9, "b"]], [0, 0, 1, 1]).names
    ['x1: a, low x0', 'x1: b, high x0']
    """
    table = split_columns(X, skip_dates=True)
    names = [*table.numeric, *table.categories]
    owners = [name if name in (columns or ()) else name.partition("[")[0] for name in names]
    if unknown := set(columns or ()) - set(owners):
        raise ValueError(f"X has no column {min(unknown)!r} of numbers or categories.")
    used = [n for n, owner in zip(names, owners, strict=True) if not columns or owner in columns]
    found, codes = _read_labels(labels, len(table.numbers))
    sizes = total_by_label(codes, None, len(found))
    ids = describing_rows(codes, sizes, len(names))
    taking_part = table.select(set(used))
    encoding = Encoding.of(taking_part)
    sample, own = encoding.encode(taking_part.take(ids)), codes[ids]
    sums = [total_by_label(own, np.nan_to_num(column), len(found)) for column in sample.T]
    counts = [total_by_label(own, column == column, len(found)) for column in sample.T]
    scale = OutlierScale.of((sums / np.maximum(counts, 1)).T, sizes, sample, own)
    distances, scores = np.empty((2, len(codes)))
    for start in range(0, len(codes), len(ids)):
        span = slice(start, start + len(ids))
        part = encoding.encode(taking_part.take(span))
        distances[span], scores[span] = scale.measure(part, codes[span])
    result = profile(table.take(ids), own, sizes, used, distances[ids], ids)
    result.labels = found
    if stability is not None:
        result.stability = np.asarray(stability, float)
        if result.stability.shape != sizes.shape:
            raise ValueError(f"Give one stability for each of the {len(sizes)} clusters.")
    shown = result.columns_to_show(names)
    result.examples = {i: _row(table, i, shown) for rows in result.typical_rows for i in rows}
    return ClusterProfile(**vars(result), distances=distances, outlier_scores=scores)


def _read_labels(labels: Any, n_rows: int) -> tuple[list[Any], np.ndarray]:
    """Return the sorted labels, and each row's place among them."""
    if (cells := np.asarray(labels)).shape != (n_rows,):
        raise ValueError(f"Give one label for each of the {n_rows} rows, not shape {cells.shape}.")
    if cells.dtype.kind in "OU":
        codes, levels = as_categories(cells)
        cells, is_given = np.array([*levels, None], object)[codes], codes >= 0
    else:
        is_given = cells == cells
    is_given &= cells != -1
    if not is_given.any():
        raise ValueError("No row has a cluster. Give labels other than -1.")
    codes = np.full(n_rows, -1)
    found, codes[is_given] = np.unique(cells[is_given], return_inverse=True)
    return [int(x) if isinstance(x, float) and x.is_integer() else x for x in found.tolist()], codes


def _row(table: Columns, row: int, names: list[str]) -> dict[str, Any]:
    cells = {name: f"{x:.6g}" for name, x in zip(table.numeric, table.numbers[row], strict=True)}
    for name, (codes, levels) in table.categories.items():
        cells[name] = levels[codes[row]] if codes[row] >= 0 else ""
    return {"row": row} | {name: cells[name] for name in names}
