"""A table of numbers and categories as numbers on one scale."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from .._concurrency import reads, trains
from .._core.data.inputs import as_table, column_names, is_frame
from .._core.data.rows import Rows
from .._core.tabular.columns import Columns, split_columns
from .._core.tabular.encoding import Encoding, Levels
from .._core.tabular.scaling import SCALES, Scales, Summary
from .._core.validation import check_choice
from .._estimator import Estimator
from .._fields import Array, Choice, Fields, Instance, Items, Number

_SAVED_QUANTILES = slice(8, None, 16)  # all of them would give a small table's values away


class TableEncoder(TransformerMixin, Estimator):
    """Turn a table into numbers in which each of its columns weighs the same.

    The numeric columns come first, and keep their NaN. Each category then gets an indicator for up
    to 40 common levels, and "(other)" for any that are rare. A new level counts as "(other)" if
    there is one, and otherwise like a missing one: as the column's mean. Levels that differ only
    in case or in spaces around them are one.

    Parameters
    ----------
    scale : {"auto", "standard", "robust", "none"}, default="auto"
        "standard" gives each numeric column a mean of 0 and a deviation of 1. "auto" first
        compresses those with heavy tails, by an arcsinh. "robust" leaves wild values out of the
        mean and the deviation.
    categorical : "auto" or list of str or int, default="auto"
        Columns of text, truth values or a categorical type are always categories. List, by name or
        position, any numbers that are codes.
    n_threads, verbose
        Unused; encoding is one quick pass on one thread.

    Attributes
    ----------
    compressed_ : list of str
        The columns whose tails are compressed.
    categories_ : dict
        The levels that have an indicator, for each categorical column.
    n_features_in_ : int
        The number of features seen in the fit.
    feature_names_in_ : ndarray of str
        Set if X has column names.

    Examples
    --------
    >>> from fastclust import TableEncoder
    >>> encoder = TableEncoder().fit([[1.0, "north"], [3.0, "south"]])
    >>> encoder.transform([[3.0, "north"]]).round(2)
    array([[1.  , 1.41, 0.  ]])
    """

    _saved = Fields(
        n_features_in_=Number(int, 1, dimension="features"),
        feature_names_in_=Array(None, "features", optional=True),
        library=Choice("numpy", "pandas", "polars", attribute="_library"),
        columns=Items(Instance(str), "features", attribute="_columns"),
        numeric=Items(Instance(str), "numbers"),
        scaling=Array(np.float64, 4, "numbers", empty=True),
        moments=Array(np.float64, 3, "numbers", empty=True, finite=False),
        quantiles=Array(np.float64, "numbers", "quantiles", empty=True),
        categorical_columns=Items(Instance(str), "categories"),
        levels=Items(Items(Instance(str | int | float)), "categories"),
        counts=Items(Items(Number(int, 0)), "categories"),
        totals=Array(np.int64, "categories", 2, low=0, empty=True),
    )

    def __init__(
        self,
        *,
        scale: str = "auto",
        categorical: Literal["auto"] | Sequence[str | int] = "auto",
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.scale = scale
        self.categorical = categorical
        self.n_threads = n_threads
        self.verbose = verbose

    @trains
    def fit(self, X: Any, y: None = None) -> Self:
        """Learn the scales and the levels of a pandas or Polars frame, or of an array."""
        self._start(X)
        return self

    @trains
    def fit_transform(self, X: Any, y: None = None) -> np.ndarray:
        """Fit, and return X encoded."""
        table = self._start(X)
        return self._encoding.encode(table)

    @trains
    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Learn from one more batch. New levels add indicators, so transform after the last."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        self._encoding: Encoding = self._encoding.add(self._read(X))
        return self

    @reads
    def transform(self, X: Any) -> np.ndarray:
        """Return X as numbers, whose columns `get_feature_names_out` names."""
        table = self._read(X)
        if np.isinf(table.numbers).any():
            Rows(table.numbers, columns=table.numeric).refuse()
        return self._encoding.encode(table)

    @reads
    def inverse_transform(self, X: ArrayLike) -> Any:
        """Return centres or rows as a table like the fitted one, with the commonest levels."""
        check_is_fitted(self)
        encoded, width = as_table(X, "X"), len(self._encoding.feature_names)
        if encoded.shape[1] != width:
            raise ValueError(f"X has {encoded.shape[1]} columns, but the encoder makes {width}.")
        columns = self._encoding.decode(encoded)
        columns = {name: columns[name] for name in self._columns if name in columns} | columns
        if self._library == "numpy":
            return np.column_stack(list(columns.values()))
        options = {"strict": False} if self._library == "polars" else {}
        cells = {name: c.tolist() if c.dtype == object else c for name, c in columns.items()}
        return import_module(self._library).DataFrame(cells, **options)

    @reads
    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return the names of the encoded columns, such as "age" and "plan=basic"."""
        check_is_fitted(self)
        given = _check_feature_names_in(self, input_features)
        new, old = dict(zip(self._columns, given, strict=True)), self._encoding
        names = [new.get(name, name) for name in old.numeric]
        levels = {new[name]: each for name, each in old.levels.items()}
        return np.array(Encoding(old.kind, names, old.summary, levels).feature_names, object)

    @property
    def compressed_(self) -> list[str]:
        return self._encoding.compressed

    @property
    def categories_(self) -> dict[str, list[Any]]:
        return {name: levels.names for name, levels in self._encoding.levels.items()}

    @classmethod
    def _of(cls, encoding: Encoding, names: list[str] | None) -> "TableEncoder":
        """Wrap what the command line has learnt without scikit-learn."""
        encoder = cls(scale=encoding.kind, categorical=list(encoding.levels) or "auto")
        encoder._encoding, encoder._library = encoding, "polars"
        encoder._columns = names = names or [*encoding.numeric, *encoding.levels]
        encoder.n_features_in_, encoder.feature_names_in_ = len(names), np.array(names, object)
        return encoder

    def _start(self, X: Any) -> Columns:
        check_choice("scale", self.scale, SCALES)
        named: Any = self.categorical
        if isinstance(named, str) and named != "auto":
            raise ValueError(f"categorical must be 'auto' or a list of columns, not {named!r}.")
        named = [] if isinstance(named, str) else list(named)
        names = [str(name) for name in column_names(X)] if is_frame(X) else []
        by_position = dict(enumerate(names))
        named = [c if isinstance(c, str) else by_position.get(c, f"x{c}") for c in named]
        table = split_columns(X, named)
        validate_data(self, X, skip_check_array=True)
        self._columns = names or [f"x{j}" for j in range(self.n_features_in_)]
        self._library = "numpy" if not names else "polars" if hasattr(X, "lazy") else "pandas"
        self._encoding = Encoding.of(table, self.scale)
        return table

    def _read(self, X: Any) -> Columns:
        """Give each column the name and the kind that it had at the fit."""
        check_is_fitted(self)
        if not is_frame(X) and getattr(X, "ndim", 2) != 2:
            split_columns(X)  # its error says more than scikit-learn's
        validate_data(self, X, reset=False, skip_check_array=True)
        given = column_names(X) if is_frame(X) else [f"x{j}" for j in range(len(self._columns))]
        names = dict(zip(self._columns, map(str, given), strict=True))
        table = split_columns(X, [names[name] for name in self._encoding.levels], detect=False)
        if len(table.numeric) != len(self._encoding.numeric):
            raise ValueError("The vectors in X have another length than at the fit.")
        categories = {name: table.categories[names[name]] for name in self._encoding.levels}
        return table._replace(categories=categories)

    def _get_state(self, checkpoint: bool) -> dict[str, Any]:
        """Only a checkpoint has the rare levels, which may be people's names."""
        encoding = self._encoding
        levels, quantiles = encoding.levels.values(), encoding.summary.quantiles
        kept = [slice(None if checkpoint else each.n_common) for each in levels]
        is_whole = checkpoint or quantiles.shape[1] <= 32
        return super()._get_state(checkpoint) | {
            "numeric": encoding.numeric,
            "scaling": np.array(encoding.scaling),
            "moments": np.array(encoding.summary[:3]),
            "quantiles": quantiles if is_whole else quantiles[:, _SAVED_QUANTILES],
            "categorical_columns": list(encoding.levels),
            "levels": [each.values[s] for each, s in zip(levels, kept, strict=True)],
            "counts": [each.counts[s].tolist() for each, s in zip(levels, kept, strict=True)],
            "totals": np.array([each[2:] for each in levels], np.int64).reshape(-1, 2),
        }

    def _set_state(self, state: dict[str, Any]) -> None:
        levels, parts = {}, map(state.pop, ("categorical_columns", "levels", "counts", "totals"))
        for name, values, counts, (total, n_common) in zip(*parts, strict=True):
            if name not in state["columns"] or not n_common <= len(values) == len(counts):
                raise ValueError(f"the levels of {name!r} do not agree")
            levels[name] = Levels(list(values), np.array(counts, np.int64), total, n_common)
        summary = Summary._make([*state.pop("moments"), state.pop("quantiles")])
        self._encoding = Encoding(self.scale, list(state.pop("numeric")), summary, levels)
        self._encoding.scaling = Scales(*state.pop("scaling"))
        if not (self._encoding.scaling.scale > 0).all():
            raise ValueError("a scale is not positive")
        super()._set_state(state)

    def __sklearn_is_fitted__(self) -> bool:
        return "_encoding" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
