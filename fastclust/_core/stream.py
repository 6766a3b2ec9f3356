"""Filling and clustering a stream, without scikit-learn."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _kernels
from .checks import as_generator, check_choice, check_integer, check_number
from .filling import AUTO, Filler, check_forgetting
from .neighbourhoods import neighbourhood_number
from .progress import steps
from .rows import Rows, as_centers

if TYPE_CHECKING:
    from .checks import RandomState

RULES = ("winner", "neighbours", "cosine")
FILLING_METHODS = {"auto": "auto", "published": "adaptive"}  # by algorithm


class Layer(NamedTuple):
    """A Kohonen layer as the kernel takes it. It changes `state` in place."""

    n_units: int
    rule: int
    kernel: int
    radius: float
    forgetting: float
    is_published: bool
    state: np.ndarray


def open_layer(
    n_clusters: int,
    n_features: int,
    rule: str,
    neighborhood: str,
    radius: Any,
    forgetting: Any,
    algorithm: str,
    state: np.ndarray | None,
) -> Layer:
    """Check the options. Return a layer over `state`, or a fresh one for `start_layer`."""
    is_published = check_choice("algorithm", algorithm, FILLING_METHODS) == "published"
    n_units = check_integer("n_clusters", n_clusters)
    size = _kernels.stream.state_size(n_units, n_features, is_published)
    if state is not None and len(state) != size:
        raise ValueError(
            "The model was learnt with another n_clusters or algorithm. Set it back, or call fit."
        )
    return Layer(
        n_units,
        RULES.index(check_choice("rule", rule, RULES)),
        neighbourhood_number(neighborhood),
        _check_radius(radius),
        check_forgetting(forgetting),
        is_published,
        np.zeros(size) if state is None else state,
    )


def _check_radius(radius: Any) -> float:
    if isinstance(radius, str):
        check_choice("radius", radius, ("auto",))
        return AUTO
    if check_number("radius", radius) == 0:
        raise ValueError('radius must be positive. For no neighbours, use rule="winner".')
    return radius


def start_layer(layer: Layer, rows: Rows, init: Any, random_state: RandomState) -> None:
    """Seed a fresh layer's generator, and place its units if `init` is given."""
    if init is not None:
        init = as_centers(init, rows.n_features, "init").astype(np.float64)
        if len(init) != layer.n_units:
            raise ValueError(
                f"init has {len(init)} centres, but n_clusters={layer.n_units}. Make them agree."
            )
    seed = as_generator(random_state).integers(2**48)
    _kernels.stream.start(layer, rows.n_features, rows.is_unit, seed, init)


def learn_rows(
    filler: Filler,
    layer: Layer,
    rows: Rows,
    weights: np.ndarray | None,
    centers: np.ndarray,
    out: tuple[np.ndarray, np.ndarray] | tuple[None, None],
    verbose: int,
) -> None:
    """Fill, label and learn from each row in turn. `out` takes the filled rows and the labels."""
    count = partial(steps, description="stream", verbose=verbose) if verbose else range
    if not _kernels.stream.learn(filler, layer, rows, weights, *out, centers, count):
        rows.refuse()
