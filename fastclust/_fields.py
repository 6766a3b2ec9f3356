"""The terms in which an estimator declares its saved state. See docs/reference/model-format.md.

Kernels trust the shapes and indices that they are given, so every value is checked against its
field when it is saved and when it is loaded. A shape or a bound may name a dimension, such as
"features". The first field that has the dimension sets its size, and all others must agree.
"""

from collections.abc import Mapping
from numbers import Integral, Real
from types import EllipsisType
from typing import Any

import numpy as np

Sizes = dict[str, int]
MAX_COUNT = 2**62  # leaves a kernel's int64 counter room to go on


class Field:
    """A saved value of any plain type. Its name in the file never changes.

    `attribute` is where the estimator keeps it, if not under that name. An `optional` value may be
    absent or None. One marked `holds_rows` has raw input, and is written only to a checkpoint.
    """

    def __init__(
        self, *, attribute: str | None = None, optional: bool = False, holds_rows: bool = False
    ) -> None:
        self.attribute, self.holds_rows = attribute, holds_rows
        self.optional = optional or holds_rows

    def check(self, value: Any, sizes: Sizes) -> Any:
        """Return the value in the declared type, or raise a ValueError that says what it is not."""
        return value

    def packed(self, value: Any) -> Any:
        """Return a checked value in the smallest form from which `check` restores it."""
        return value


class Number(Field):
    """An int or a float from `low` to `high`. An int that is the size of a `dimension` sets it."""

    def __init__(
        self,
        kind: type[int] | type[float],
        low: float = -np.inf,
        high: float = np.inf,
        *,
        dimension: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.kind, self.low, self.dimension = kind, low, dimension
        self.high = min(high, MAX_COUNT) if kind is int else high

    def check(self, value: Any, sizes: Sizes) -> Any:
        is_number = isinstance(value, Integral if self.kind is int else Real)
        if not (is_number and self.low <= value <= self.high):
            raise ValueError(f"is not of type {self.kind.__name__}, from {self.low} to {self.high}")
        if self.dimension and sizes.setdefault(self.dimension, int(value)) != value:
            raise ValueError(f"is {value}, but there are {sizes[self.dimension]} {self.dimension}")
        return self.kind(value)


class Choice(Field):
    """One of a few strings, numbers or booleans."""

    def __init__(self, *choices: Any, **options: Any) -> None:
        super().__init__(**options)
        self.choices = choices

    def check(self, value: Any, sizes: Sizes) -> Any:
        if not np.isscalar(value) or value not in self.choices:
            raise ValueError(f"is not one of {self.choices}")
        return self.choices[self.choices.index(value)]


class Array(Field):
    """An array in C order, whose shape is given by sizes and dimensions, or is any for `...`.

    `dtype` is a NumPy type, `float` for float32 or float64, `int` for any integer type, or None for
    labels of any type. Values lie from `low` to `high`, and `below` a dimension that they index.
    Floats are finite and no axis is empty, unless `finite` or `empty` say otherwise.
    """

    def __init__(
        self,
        dtype: Any,
        *shape: int | str | EllipsisType,
        low: float | None = None,
        high: float | None = None,
        below: str | None = None,
        finite: bool = True,
        empty: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.dtype, self.shape, self.low, self.high, self.below = dtype, shape, low, high, below
        self.finite, self.empty = finite, empty

    def check(self, value: Any, sizes: Sizes) -> np.ndarray:
        array = np.asarray(value, order="C")
        if self.shape != (...,):
            expected = tuple(
                sizes.setdefault(axis, size) if isinstance(axis, str) else axis
                for axis, size in zip(self.shape, array.shape, strict=False)
            )
            if array.ndim != len(self.shape) or array.shape != expected:
                wanted = tuple(sizes.get(str(axis), axis) for axis in self.shape)
                raise ValueError(f"has the shape {array.shape}, not {wanted}")
        if not (array.size or self.empty):
            raise ValueError("is empty")
        if self.dtype is None:
            return array
        array = self._converted(array)
        high = sizes[self.below] - 1 if self.below else self.high
        if self.finite and array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError("has values that are not finite")
        if self.low is not None and (array < self.low).any():
            raise ValueError(f"has values below {self.low}")
        if high is not None and (array > high).any():
            raise ValueError(f"has values above {high}")
        return array

    def packed(self, value: Any) -> Any:
        if self.dtype in (np.int32, np.int64) and value is not None and value.size:
            return value.astype(np.min_scalar_type(min(value.min(), -1 - value.max(), -1)))
        return value

    def _converted(self, array: np.ndarray) -> np.ndarray:
        dtype = np.dtype(self.dtype)
        if array.dtype == dtype or (self.dtype is float and array.dtype == np.float32):
            return array
        if array.dtype.kind not in {"f": "fiu", "i": "iu", "u": "iu"}.get(dtype.kind, ""):
            raise ValueError(f"has the type {array.dtype}, not {dtype}")
        if self.dtype is int:
            return array
        if (
            dtype.kind != "f"
            and not np.can_cast(array.dtype, dtype)
            and not np.array_equal(array.astype(dtype), array)
        ):
            raise ValueError(f"has values that do not fit {dtype}")
        return array.astype(dtype)


class Instance(Field):
    """An object of a class, such as an estimator within another."""

    def __init__(self, kind: Any, **options: Any) -> None:
        super().__init__(**options)
        self.kind = kind

    def check(self, value: Any, sizes: Sizes) -> Any:
        if not isinstance(value, self.kind):
            raise ValueError(f"has the wrong type, {type(value).__name__}")
        return value


class Items(Field):
    """A list or tuple whose items are all of one field. `length` is a size or a dimension."""

    def __init__(self, item: Field, length: int | str | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.item, self.length = item, length

    def check(self, value: Any, sizes: Sizes) -> Any:
        if type(value) not in (list, tuple):
            raise ValueError("is not a list")
        length = self.length
        length = sizes.setdefault(length, len(value)) if isinstance(length, str) else length
        if length not in (None, len(value)):
            raise ValueError(f"has {len(value)} items, not {length}")
        return type(value)(self.item.check(item, sizes) for item in value)


class Fields(dict[str, Field]):
    """The fields that one class adds to those of its bases, by their names in the file."""


def check_state(fields: Mapping[str, Field], state: Mapping[str, Any]) -> dict[str, Any]:
    """Return the state of a fitted model in the declared types and order, or raise ValueError."""
    if unknown := state.keys() - fields.keys():
        raise ValueError(f"{min(unknown)} is not part of this model's state")
    sizes: Sizes = {}
    checked = {}
    for name, field in fields.items():
        if state.get(name) is not None:
            try:
                checked[name] = field.check(state[name], sizes)
            except ValueError as error:
                raise ValueError(f"{name} {error}") from None
        elif not field.optional:
            raise ValueError(f"{name} is missing")
        elif name in state:
            checked[name] = None
    return checked
