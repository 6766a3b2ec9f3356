"""Describe a model as JSON and arrays, and build it again. See docs/reference/model-format.md."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .estimators import estimator_class, put_together, take_apart

_PARTS = ("parameters", "state", "settings", "extras")
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
ARRAY_KINDS = "biufSUMm"
_MAX_RANGE = 2**20  # a few bytes must not stand for gigabytes


@dataclass
class Writer:
    """Collects the arrays of a file, by their ids, as its JSON is made."""

    checkpoint: bool
    arrays: dict[int, tuple[str, np.ndarray]] = field(default_factory=dict)

    def store(self, array: np.ndarray) -> str:
        """Keep an array, and return its name in the archive."""
        return self.arrays.setdefault(id(array), (f"arrays/{len(self.arrays)}.npy", array))[0]


@dataclass
class Reader:
    """A file's arrays by name, its format version, and its metadata, which migrations add to."""

    fetch: Callable[[str], np.ndarray]
    version: int
    metadata: dict[str, Any] = field(default_factory=dict)


def to_node(value: Any, writer: Writer, where: str) -> Any:
    """Return JSON for `value`. `where` names it in errors."""

    def child(item: Any, step: str = "") -> Any:
        return to_node(item, writer, where + step)

    if isinstance(value, np.generic) and value.dtype.kind in ARRAY_KINDS:
        return {"type": "scalar", "file": writer.store(np.asarray(value))}
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "value": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if type(value) is list:
        return [child(item) for item in value]
    if type(value) is tuple:
        return {"type": "tuple", "items": child(list(value))}
    if type(value) is range and not value[_MAX_RANGE:]:
        return {"type": "range", "items": [value.start, value.stop, value.step]}
    if type(value) is dict:
        return {
            "type": "dict",
            "items": [[child(k), child(v, f"[{k!r}]")] for k, v in value.items()],
        }
    if isinstance(value, np.random.RandomState):
        return {"type": "random_state", "state": child(value.get_state(legacy=False))}
    if isinstance(value, np.random.Generator):
        return {"type": "generator", "state": child(value.bit_generator.state)}
    if type(value) is estimator_class(type(value).__name__):
        parts = {
            part: {name: child(item, f".{name}") for name, item in items.items()}
            for part, items in take_apart(value, writer.checkpoint).items()
        }
        return {"type": "estimator", "class": type(value).__name__, **parts}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind in ARRAY_KINDS:
            return {"type": "array", "file": writer.store(array)}
        if array.dtype.kind == "O":
            return {"type": "objects", "shape": list(array.shape), "items": child(list(array.flat))}
        if array.dtype.kind == "T":  # StringDType, which the .npy format can only pickle
            return {"type": "strings", "shape": list(array.shape), "items": list(array.flat)}
    raise TypeError(
        f"Cannot save {where}, which is a {type(value).__name__}. A model file holds fastclust's "
        "estimators, Pipeline, StandardScaler and plain data. Replace it, or use pickle."
    )


def from_node(node: Any, reader: Reader) -> Any:
    """Invert `to_node`."""
    if isinstance(node, list):
        return [from_node(item, reader) for item in node]
    if not isinstance(node, dict):
        return node
    items, state = (node.get(key) for key in ("items", "state"))
    if not isinstance(items, list | None):
        raise ValueError("'items' is not a list")
    match node["type"]:
        case "array":
            return reader.fetch(node["file"])
        case "scalar":
            return reader.fetch(node["file"]).reshape(())[()]
        case "float":
            return float(node["value"])
        case "tuple":
            return tuple(from_node(items, reader))
        case "range":
            if len(span := range(*node["items"])) > _MAX_RANGE:
                raise ValueError(f"{span} is too long")
            return span
        case "dict":
            return dict(from_node(items, reader))
        case "objects":
            return np.fromiter(from_node(items, reader), dtype=object).reshape(node["shape"])
        case "strings":
            return np.array(items, "T").reshape(node["shape"])
        case "generator":
            return np.random.Generator(_bit_generator(from_node(state, reader)))
        case "random_state":
            state = from_node(state, reader)
            random_state = np.random.RandomState(_bit_generator(state))
            random_state.set_state(state)
            return random_state
        case "estimator":
            parts = {
                part: {name: from_node(item, reader) for name, item in node.get(part, {}).items()}
                for part in _PARTS
            }
            return put_together(node["class"], parts, reader.version, reader.metadata)
    raise ValueError(f"unknown type {node['type']!r}")


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise ValueError(f"unknown generator {state['bit_generator']!r}")
    # NumPy takes these positions on trust, and would read outside its buffers.
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("a generator's position is out of range")
    generator = getattr(np.random, state["bit_generator"])(0)
    generator.state = state
    return generator
