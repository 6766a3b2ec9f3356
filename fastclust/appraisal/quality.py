"""From objects' features to their quality and inverse price (Tolstykh, Chernikov and Melnik).

quality = sum of weight * score,  score = value / base for a benefit and base / value for a cost
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .._concurrency import reads, trains
from .._core.data.inputs import is_frame, is_sparse
from .._core.validation import check_number
from .._estimator import Estimator
from .._fields import Array, Fields, Instance, Number
from .features import Feature, read_groups


class QualityIndex(TransformerMixin, Estimator):
    """Score objects by a weighted quality and an inverse price, each 1 for the best on all counts.

    A benefit is divided by its base, the largest value; a cost divides its base, the smallest. A
    presence is 1 or 0, and graded text has the scores that you give it. A feature that an object
    lacks a value for is left out of its quality, and the other weights grow in proportion.

    X is a pandas or Polars frame, a mapping of columns, a list of mappings, or rows whose columns
    go by number. `transform` uses the bases of `fit`, so a better newcomer scores above 1;
    `partial_fit` extends the bases.

    Parameters
    ----------
    groups : mapping
        ``{name: {"weight": 1, "kind": "benefit", "features": {column: entry}}}``. An entry is a
        weight, or ``{"weight": 1, "kind": ..., "grades": {text: score}}``. The kinds are "benefit",
        "cost", "presence" and "graded". Weights are scaled to sum to 1.
    price : column, optional
        Without it, the result has the quality alone.
    bases : mapping, optional
        Base values by column, such as an earlier appraisal's, for `fit` to take as they are.
    n_threads, verbose
        Unused; scoring is one pass of NumPy.

    Attributes
    ----------
    bases_ : dict
        The base of each benefit and cost, and of the price.
    n_features_in_ : int
        The number of features seen in the fit.
    feature_names_in_ : ndarray of str
        Set if X has column names.

    Examples
    --------
    >>> from fastclust import QualityIndex
    >>> groups = {"all": {"features": {"range": 3, "card": {"weight": 1, "kind": "presence"}}}}
    >>> X = {"range": [80, 40], "card": ["no", "yes"], "price": [200, 100]}
    >>> QualityIndex(groups, price="price").fit_transform(X)
    array([[0.75 , 0.5  ],
           [0.625, 1.   ]])
    """

    _saved = Fields(
        n_features_in_=Number(int, 1, dimension="features"),
        feature_names_in_=Array(None, "features", optional=True),
        bases_=Instance(dict),
    )

    def __init__(
        self,
        groups: Mapping[Any, Mapping[str, Any]],
        *,
        price: Any = None,
        bases: Mapping[Any, float] | None = None,
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.groups = groups
        self.price = price
        self.bases = bases
        self.n_threads = n_threads
        self.verbose = verbose

    @trains
    def fit(self, X: Any, y: None = None) -> Self:
        """Take the base values from X, except those given in `bases`."""
        given = self._given_bases()
        self.bases_ = self._best_values(self._read(X, reset=True), given, extend=False)
        return self

    fit_transform = trains(TransformerMixin.fit_transform)

    @trains
    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Extend the bases to cover X as well. Then `transform` old and new objects again."""
        is_new = "bases_" not in self.__dict__
        earlier = self._given_bases() if is_new else self.bases_
        self.bases_ = self._best_values(self._read(X, reset=is_new), earlier, extend=True)
        return self

    @reads
    def transform(self, X: Any) -> np.ndarray:
        """Return a row for each object: its quality, then its inverse price."""
        scored = self._scores(X)
        if self.price is None:
            return _weighted_mean(scored)[:, None]
        return np.column_stack([_weighted_mean(scored[:-1]), scored[-1][1]])

    @reads
    def group_scores(self, X: Any) -> dict[Any, np.ndarray]:
        """Return each group's weighted score of the objects; NaN for a group of weight 0."""
        scored = self._scores(X)[: None if self.price is None else -1]
        return {
            name: _weighted_mean([pair for pair in scored if pair[0].group == name])
            for name in self.groups
        }

    @reads
    def feature_scores(self, X: Any) -> dict[Any, np.ndarray]:
        """Return each column's score of the objects, before weighting."""
        return {feature.column: scores for feature, scores in self._scores(X)}

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns of `transform`."""
        check_is_fitted(self, "bases_")
        return np.array(["quality", "inverse_price"][: 1 + (self.price is not None)], object)

    def _features(self) -> list[Feature]:
        """List the features, with the price last."""
        price = [] if self.price is None else [Feature(self.price, "cost", {})]
        features = read_groups(self.groups) + price
        kinds: dict[Any, str] = {}
        for feature in features:
            if kinds.setdefault(feature.column, feature.kind) != feature.kind:
                raise ValueError(f"Column {feature.column!r} is given two kinds. Choose one.")
        return features

    def _given_bases(self) -> dict[Any, float]:
        bases = {} if self.bases is None else self.bases
        if not isinstance(bases, Mapping):
            raise TypeError(f"bases must map columns to numbers, but got {bases!r}.")
        known = [feature.column for feature in self._features() if feature.has_base]
        if unknown := [column for column in bases if column not in known]:
            raise ValueError(f"bases names {unknown}, but only {known} have a base.")
        return {name: check_number(f"The base of {name!r}", base) for name, base in bases.items()}

    def _best_values(
        self, read: list[tuple[Feature, np.ndarray]], earlier: dict[Any, float], extend: bool
    ) -> dict[Any, float]:
        bases = dict(earlier)
        for feature, values in read:
            if feature.has_base and (extend or feature.column not in earlier):
                best = feature.best(np.append(values, earlier.get(feature.column, np.nan)))
                if np.isnan(best):
                    raise ValueError(f"Column {feature.column!r} is empty. Drop it, or fill it.")
                bases[feature.column] = best
        return bases

    def _scores(self, X: Any) -> list[tuple[Feature, np.ndarray]]:
        check_is_fitted(self, "bases_")
        return [
            (f, f.score(values, self.bases_[f.column]) if f.has_base else values)
            for f, values in self._read(X, reset=False)
        ]

    def _read(self, X: Any, reset: bool) -> list[tuple[Feature, np.ndarray]]:
        features, table = self._features(), self._columns(X, reset)
        if missing := [feature.column for feature in features if feature.column not in table]:
            raise ValueError(f"X lacks the columns {missing}. It has {list(table)[:30]}.")
        cells = [_cells(table[feature.column]) for feature in features]
        if {column.shape for column in cells} != {(cells[0].size,)} or not cells[0].size:
            raise ValueError("The columns of X must be equally long, flat and not empty.")
        read = [(f, f.read(column)) for f, column in zip(features, cells, strict=True)]
        if self.price is not None and (is_free := read[-1][1] == 0).any():
            raise ValueError(
                f"The price in row {is_free.argmax()} is 0, which makes every other inverse price "
                "0. Leave an unknown price empty."
            )
        return read

    def _columns(self, X: Any, reset: bool) -> Mapping[Any, Any]:
        """Return the columns by name. Named ones may come in any order, and among any others."""
        if isinstance(X, list) and X and all(isinstance(row, Mapping) for row in X):
            names = dict.fromkeys(name for row in X for name in row)
            X = {name: [row.get(name) for row in X] for name in names}
        elif is_frame(X):
            X = {name: X[name] for name in X.columns}
        if not isinstance(X, Mapping) or is_sparse(X):  # a DOK matrix is a dict
            X = np.array(X, object) if isinstance(X, list | tuple) else X
            X = check_array(X, dtype=None, ensure_all_finite=False)
            validate_data(self, X, reset=reset, skip_check_array=True)
            return dict(enumerate(X.T))
        if reset:
            self.n_features_in_ = len(X)
            self.__dict__.pop("feature_names_in_", None)
            if all(isinstance(name, str) for name in X):
                self.feature_names_in_ = np.array(list(X), object)
        return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.positive_only = True
        return tags


def _cells(column: Any) -> np.ndarray:
    if hasattr(column, "isna") and not (
        isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub"
    ):  # pandas has several marks for a missing value
        return column.astype(object).to_numpy(na_value=None)
    return np.array(column, object) if isinstance(column, list | tuple) else np.asarray(column)


def _weighted_mean(scored: list[tuple[Feature, np.ndarray]]) -> np.ndarray:
    total = sum(feature.weight * np.nan_to_num(scores) for feature, scores in scored)
    weight = sum(feature.weight * ~np.isnan(scores) for feature, scores in scored)
    with np.errstate(invalid="ignore"):
        return np.divide(total, weight)
