"""The saved form of a stream's state: named parts, where the kernels have one array.

By default no input row is saved. The imputer takes its pending rows in first, and the layer goes on
as if its buffer had just been emptied. A checkpoint keeps both, and so resumes to the bit.
"""

from typing import Any

import numpy as np

from .. import _kernels
from .._core.stream.clustering import Layer
from .._core.stream.imputation import Imputer
from .._fields import Array, Fields, Number


def _numbers(names: str) -> dict[str, Number]:
    return {name: Number(float, 0, optional=True) for name in names.split()}


def _arrays(names: str, *shape: int | str, **options: Any) -> dict[str, Array]:
    return {name: Array(np.float64, *shape, optional=True, **options) for name in names.split()}


# Which of these a model needs depends on its options, so `restore_parts` checks that.
IMPUTER_FIELDS = Fields(
    **_numbers("n_rows_learnt n_known_columns has_rare_columns n_wild_rows"),
    **_numbers("weight is_inverted n_pending"),
    **_arrays("is_known mean observed intercepts energies scale inverse_scale", "features"),
    **_arrays("explained pending_observed pending_sum", "features"),
    **_arrays("low high score_limit", "features", finite=False),
    **_arrays("coefficients covariance precision pending_products", "features", "features"),
    **_arrays("pending_rows", "pending rows", "features", holds_rows=True),
    **_arrays("n_first_values", "features", holds_rows=True),
    **_arrays("first_values first_counts", "features", "first values", holds_rows=True),
)
LAYER_FIELDS = Fields(
    **_numbers(
        "generator has_init n_rows_clustered n_units_placed shared_mass spread n_wild_costs"
    ),
    **_numbers("mean_observed n_buffered n_refined is_seeded new_cost usual_cost n_buffers"),
    **_arrays("units summaries", "clusters", "features"),
    **_arrays("masses usual_wins peak_wins summary_masses", "clusters"),
    **_arrays("buffer_weights buffer_labels", "buffer", empty=True, holds_rows=True),
    **_arrays("buffer", "buffer", "features", finite=False, empty=True, holds_rows=True),
)
_FIELDS = IMPUTER_FIELDS | LAYER_FIELDS


def imputer_state(imputer: Imputer, checkpoint: bool) -> dict[str, Any]:
    imputer = imputer if checkpoint else _kernels.impute.up_to_date(imputer)
    return _copied(imputer.parts(), checkpoint)


def layer_state(layer: Layer, n_features: int, checkpoint: bool) -> dict[str, Any]:
    parts = layer.parts(n_features)
    state, capacity = _copied(parts, checkpoint), len(parts["buffer"])
    if checkpoint or not state["n_buffered"]:
        return state
    if state["n_units_placed"] == layer.n_units:
        state.update(summaries=state["units"], summary_masses=state["masses"])
        if not state["is_seeded"]:  # the rows so far have to stand for a full buffer
            share = state["n_rows_clustered"] / capacity
            wins = state["masses"] / max(share, 1)
            state.update(is_seeded=float(share >= 1), usual_wins=wins, peak_wins=wins)
    return state | {"n_buffered": 0.0, "n_refined": 0.0, "new_cost": 0.0}


def _copied(parts: dict[str, np.ndarray], checkpoint: bool) -> dict[str, Any]:
    return {
        name: part.copy() if part.ndim else float(part)
        for name, part in parts.items()
        if checkpoint or not _FIELDS[name].holds_rows
    }


def restore_parts(parts: dict[str, np.ndarray], state: dict[str, Any]) -> dict[str, Any]:
    """Copy saved values into the views of a fresh state. Return the values of other fields."""
    for name, part in parts.items():
        if state.get(name) is not None and np.shape(state[name]) == part.shape:
            part[...] = state[name]
        elif state.get(name) is not None or not _FIELDS[name].holds_rows:
            raise ValueError(f"{name} is missing, or does not fit the model's options")
    return {name: value for name, value in state.items() if name not in _FIELDS}
