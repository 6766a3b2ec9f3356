"""The Parzen window classifier (Parzen, 1962).

P(c | x) is proportional to the sum over the class's prototypes p of
weight[p] * exp(-|(x - p) / bandwidth|^2 / 2)
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._concurrency import trains
from .._core.data.inputs import check_labels
from .._core.data.rows import Rows, as_rows
from .._core.data.scaling import Scaling, fit_scaling
from .._core.kmeans.fit import fit_kmeans
from .._core.runtime.threads import resolve_threads
from .._core.validation import as_generator, check_choice, check_integer, check_number
from .._fields import Array, Fields
from .bandwidths import MAX_ROWS, SCALE_TIMES_BANDWIDTH, learn_bandwidths, scott_bandwidth
from .base import SupportClassifier, class_bounds, compare_by_class
from .standard_scores import standard_scores

# K-means on a sample condenses a large class. More rows or steps place the prototypes a little
# better, and the fit's time grows in proportion.
_ROWS_PER_PROTOTYPE = 32
_KMEANS_STEPS = 3


class ParzenClassifier(SupportClassifier):
    """Bayes' rule with a sum of Gaussian windows for each class.

    Windows under a millionth of a row's nearest count as 0. Distances skip NaN, training rows have
    it filled by their class's mean, and a row with nothing observed gets the priors.

    Parameters
    ----------
    bandwidth : "auto", "scott" or float, default="auto"
        "auto" learns a width for each feature, by how well up to 2048 rows are classified when
        each is held out, so that useless features fade. "scott" is Scott's rule of thumb. A number
        is the windows' standard deviation in the units of X.
    max_prototypes : int, default=2048
        With more rows than this, k-means on a sample of each class gives weighted prototypes that
        stand for them, which bounds the cost of a prediction. Each class keeps at least one.
    random_state : int, Generator or RandomState, default=0
        Seeds the search for bandwidths, and the k-means that gives prototypes.
    n_threads : int, optional
        By default, all the cores that the process may use. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels in y, sorted.
    class_prior_ : array of shape (n_classes,)
        Each class's share of the training rows.
    bandwidth_ : array of shape (n_features,)
        The windows' standard deviations, in the units of X.
    prototypes_ : array of shape (n_prototypes, n_features)
        The windows' centres, sorted by class.
    prototype_counts_ : array of shape (n_classes,)
        The number of each class's prototypes.
    weights_ : array of shape (n_prototypes,)
        The number of training rows that each prototype stands for.
    n_features_in_ : int
        The number of features seen in the fit.
    feature_names_in_ : ndarray of str
        Set if X has column names.

    Examples
    --------
    >>> from fastclust import ParzenClassifier
    >>> ParzenClassifier().fit([[0], [1], [5], [6], [9], [10]], [1, 1, 2, 2, 1, 1]).predict([[5.4]])
    array([2])
    """

    _saved = Fields(
        prototypes_=Array(np.float64, "prototypes", "features"),
        prototype_counts_=Array(int, "classes"),
        weights_=Array(np.float64, "prototypes", low=0),
        bandwidth_=Array(np.float64, "features", low=0),
        origin=Array(np.float64, "features", attribute="_origin"),
    )

    def __init__(
        self,
        *,
        bandwidth: float | str = "auto",
        max_prototypes: int = 2048,
        random_state: Any = 0,
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.bandwidth = bandwidth
        self.max_prototypes = max_prototypes
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @trains
    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Choose the bandwidths and the prototypes.

        Rows with the same value in `groups` are held out together. Give near copies, such as
        neighbouring pixels, one group, or they will vouch for windows that are too narrow.
        """
        rows, codes = self._read_labelled(X, y)
        groups = check_groups(groups, rows.n_rows)
        rng, n_threads = as_generator(self.random_state), resolve_threads(self.n_threads)
        scaling = fit_scaling(rows, codes)
        self._origin, unit = scaling.mean, scaling.deviation
        if not isinstance(self.bandwidth, str):
            self.bandwidth_ = np.full(len(unit), check_number("bandwidth", self.bandwidth, 1e-150))
        elif check_choice("bandwidth", self.bandwidth, ("auto", "scott")) == "scott":
            self.bandwidth_ = unit * scott_bandwidth(rows.n_rows, rows.n_features)
        else:
            ids = rng.choice(rows.n_rows, min(rows.n_rows, MAX_ROWS), replace=False)
            table = standard_scores(rows, ids, codes, scaling)
            tags = np.unique(groups[ids], return_inverse=True)[1]
            widths = learn_bandwidths(table, codes[ids], tags, rng, n_threads, self.verbose)
            self.bandwidth_ = unit * widths

        quotas = _share_out(
            np.bincount(codes), check_integer("max_prototypes", self.max_prototypes)
        )
        windows = scaling._replace(deviation=self.bandwidth_)
        parts = [
            _class_prototypes(rows, codes, code, quota, windows, rng, n_threads)
            for code, quota in enumerate(quotas)
        ]
        prototypes, weights = zip(*parts, strict=True)
        self.prototypes_ = self._origin + np.concatenate(prototypes) * self.bandwidth_
        self.prototype_counts_ = np.array([len(part) for part in weights])
        self.weights_ = np.concatenate(weights)
        return self

    def _set_state(self, state: dict[str, Any]) -> None:
        class_bounds(state["prototype_counts_"], state["prototypes_"])
        super()._set_state(state)

    def _supports(self, rows: Rows) -> np.ndarray:
        supports = compare_by_class(
            rows, self._origin, SCALE_TIMES_BANDWIDTH / self.bandwidth_, self.prototypes_,
            self.prototype_counts_, self.weights_, resolve_threads(self.n_threads),
        )  # fmt: skip
        if rows.has_missing:
            supports[:, np.isnan(supports[0])] = self.class_prior_[:, None]
        return supports


def _class_prototypes(
    rows: Rows,
    codes: np.ndarray,
    code: int,
    quota: int,
    windows: Scaling,
    rng: np.random.Generator,
    n_threads: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return at most `quota` prototypes of a class, in bandwidths, and their weights."""
    members = np.flatnonzero(codes == code)
    if len(members) <= quota:
        return standard_scores(rows, members, codes, windows), np.ones(len(members))
    ids = rng.choice(members, min(len(members), _ROWS_PER_PROTOTYPE * quota), replace=False)
    table = as_rows(standard_scores(rows, ids, codes, windows))
    fit = fit_kmeans(
        table, quota, max_iter=_KMEANS_STEPS, refine=False, random_state=rng, n_threads=n_threads
    )
    weights = np.bincount(fit.labels, minlength=quota) * (len(members) / len(ids))
    return fit.centers[weights > 0], weights[weights > 0]


def check_groups(groups: ArrayLike | None, n_rows: int) -> np.ndarray:
    """Return a group for each row. By default each row is alone."""
    check_labels(groups, "groups")
    tags = np.arange(n_rows) if groups is None else np.asarray(groups)
    if tags.shape != (n_rows,):
        raise ValueError(f"groups needs one value a row, shape ({n_rows},), not {tags.shape}.")
    return tags


def _share_out(counts: np.ndarray, total: int) -> np.ndarray:
    """Split `total` among the classes by the roots of their sizes, giving none more than it has."""
    quotas, roots = counts.copy(), np.sqrt(counts)
    order = np.argsort(counts, kind="stable")
    for place, code in enumerate(order if counts.sum() > total else []):
        quotas[code] = np.clip(total * roots[code] // roots[order[place:]].sum(), 1, counts[code])
        total -= quotas[code]
    return quotas
