"""Training rows as the prototype methods take them: (x - mean) / deviation, with no NaN."""

import numpy as np

from .._core.data.rows import Rows, as_rows
from .._core.data.scaling import Scaling
from .._core.kmeans.sums import cluster_means, sum_by_label


def standard_scores(rows: Rows, ids: np.ndarray, codes: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Return some rows in float32, with wild cells clipped and NaN set to their class's mean."""
    table, at = np.empty((len(ids), rows.n_features), np.float32), 0
    for chunk, values in rows.chunks(ids):
        if scaling.wild:
            scaling.wild.clip(values, codes[chunk])
        table[at : at + len(values)] = (values - scaling.mean) / scaling.deviation
        at += len(values)
    if np.isnan(table).any():
        incomplete, classes = as_rows(table), codes[ids]
        incomplete.has_missing = True
        sums = sum_by_label(incomplete, classes, None, classes.max() + 1, 1)
        means = cluster_means(sums, np.zeros((len(sums), rows.n_features), np.float32), False)
        table = np.where(np.isnan(table), means[classes], table)
    return table
