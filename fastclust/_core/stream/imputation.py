"""Filling missing values from the other columns, without scikit-learn."""

from typing import Any, NamedTuple

import numpy as np

from ... import _kernels
from ..data.rows import Rows
from ..runtime.progress import steps
from ..validation import check_choice, check_number
from ..warning import warn

GAUSSIAN, LEAST_SQUARES, ADAPTIVE = range(3)
METHODS = {"auto": GAUSSIAN, "least_squares": LEAST_SQUARES, "adaptive": ADAPTIVE}
AUTO = -1.0  # as a forgetting factor
MAX_FEATURES = 4096  # the state then takes 400 MB
_COPY_ROWS = 512  # beside learning from so many rows, a copy of the state costs little


class Imputer(NamedTuple):
    """An imputer as the kernels take it. They change `state` in place."""

    method: int
    forgetting: float
    n_features: int
    state: np.ndarray

    def parts(self) -> dict[str, np.ndarray]:
        """Return named views of the state."""
        return view_parts(self.state, _kernels.impute.layout(self), self.n_features)


def view_parts(state: np.ndarray, layout: dict[str, tuple], d: int) -> dict[str, np.ndarray]:
    """Follow a kernel's layout. Rows are padded to 8 columns, unless it gives another width."""

    def view(offset: int, shape: tuple[int, ...], width: int = d + -d % 8) -> np.ndarray:
        return np.ndarray(shape, float, state, 8 * offset, (8 * width, 8)[2 - len(shape) :])

    return {name: view(*place) for name, place in layout.items()}


def check_forgetting(forgetting: Any) -> float:
    if isinstance(forgetting, str):
        check_choice("forgetting", forgetting, ("auto",))
        return AUTO
    return check_number("forgetting", forgetting, 0, 1)


def new_imputer(method: str, forgetting: Any, n_features: int) -> Imputer:
    """Return an imputer that has seen no rows."""
    code = METHODS[check_choice("method", method, METHODS)]
    if n_features > MAX_FEATURES:
        raise ValueError(
            f"X has {n_features} features, but filling relates every pair and takes at most "
            f"{MAX_FEATURES}. Select fewer columns."
        )
    state = np.zeros(_kernels.impute.state_size(code, n_features))
    return Imputer(code, check_forgetting(forgetting), n_features, state)


def resume_imputer(method: str, forgetting: Any, n_features: int, state: np.ndarray) -> Imputer:
    """Return an imputer over the state of an earlier one."""
    code = METHODS[check_choice("method", method, METHODS)]
    if len(state) != _kernels.impute.state_size(code, n_features):
        raise ValueError("The model was learnt with another method. Set it back, or call fit.")
    return Imputer(code, check_forgetting(forgetting), n_features, state)


def writable(state: np.ndarray, rows: Rows) -> np.ndarray:
    """Return the state for a kernel to update by these rows.

    A large batch gets a copy, so that Ctrl-C leaves the model as it was. So does a state that is
    read-only, as in a model that joblib has mapped.
    """
    return state if state.flags.writeable and rows.n_rows < _COPY_ROWS else np.array(state)


def fit_table(
    imputer: Imputer, rows: Rows, max_iter: int, tol: float, n_threads: int, verbose: int = 0
) -> int:
    """Fit a fresh imputer to a whole table, and return the number of passes.

    Where the order of the rows matters, that is one pass along them.
    """
    if imputer.method == ADAPTIVE or 0 <= imputer.forgetting < 1:
        learn_stream(imputer, rows, None)
        require_known_columns(imputer, rows)
        return 1
    if not _kernels.impute.start(imputer, rows):
        rows.refuse()
    require_known_columns(imputer, rows)
    if imputer.method == GAUSSIAN and _kernels.impute.has_wild_values(imputer):
        tamed = imputer._replace(state=np.zeros_like(imputer.state))
        _kernels.impute.start(tamed, rows, imputer)
        if not _kernels.impute.unknown_columns(tamed):
            imputer.state[:] = tamed.state
    n_iter = 0
    for _ in steps(1 if imputer.method == LEAST_SQUARES else max_iter, "filling", verbose):
        n_iter += 1
        if _kernels.impute.improve(imputer, rows, n_threads) <= tol:
            break
    return n_iter


def learn_stream(imputer: Imputer, rows: Rows, out: np.ndarray | None) -> None:
    """Fill each row from those before it, into `out` if given, and then learn from it."""
    if not _kernels.impute.learn(imputer, rows, out):
        rows.refuse()


def fill_rows(imputer: Imputer, rows: Rows, n_threads: int) -> np.ndarray:
    """Return a copy of the rows with their missing values filled."""
    out = np.empty((rows.n_rows, rows.n_features), rows.dtype)
    if not _kernels.impute.fill(imputer, rows, out, n_threads):
        rows.refuse()
    return out


def expected_sums(
    rows: Rows, mean: np.ndarray, covariance: np.ndarray | None, n_threads: int
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the count, sum and lower triangle of products of checked rows about `mean`.

    Missing values are filled under `covariance`, which is None if there are none.
    """
    d = rows.n_features
    imputer = Imputer(GAUSSIAN, 1, d, np.zeros(_kernels.impute.state_size(GAUSSIAN, d)))
    parts = imputer.parts()
    parts["mean"][:], parts["covariance"][:] = mean, 0 if covariance is None else covariance
    _kernels.impute.add_rows(imputer, rows, covariance is not None, n_threads)
    return float(parts["n_pending"]), parts["pending_sum"].copy(), parts["pending_products"].copy()


def regressions(imputer: Imputer) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients, a row for each column, and the intercepts that fill a lone NaN."""
    parts = _kernels.impute.up_to_date(imputer).parts()
    if imputer.method == ADAPTIVE:
        return parts["coefficients"].copy(), parts["intercepts"].copy()
    factors = parts["scale"] / parts["precision"].diagonal()
    coefficients = -factors[:, None] * parts["precision"] * parts["inverse_scale"]
    np.fill_diagonal(coefficients, 0)
    return coefficients, parts["mean"] - coefficients @ parts["mean"]


def require_known_columns(imputer: Imputer, rows: Rows) -> None:
    """Refuse a whole table that left a column with nothing to learn from."""
    if fault := _unknown_columns(imputer, rows):
        advice = 'Use method="auto".' if imputer.method == LEAST_SQUARES else "Drop it, or fill it."
        raise ValueError(f"X has {fault}. {advice}")


def warn_of_unknown_columns(imputer: Imputer, rows: Rows) -> None:
    """A stream may yet bring the values, so it goes on."""
    if fault := _unknown_columns(imputer, rows):
        outcome = "get 0" if imputer.method == ADAPTIVE else "stay NaN"
        warn(f"So far the stream has {fault}, so those cells {outcome}.")


def _unknown_columns(imputer: Imputer, rows: Rows) -> str:
    columns = _kernels.impute.unknown_columns(imputer)
    if not columns:
        return ""
    if imputer.method == LEAST_SQUARES:
        return "no complete row for least squares"
    return "only NaN in column " + ", ".join(map(rows.column_name, columns[:10]))
