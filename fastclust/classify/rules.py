"""The rules that fuse several classifiers' supports, and the importances that they weigh.

The scheme is that of Guijarro and Pajares. docs/internals/classifiers.md has the formulas.
"""

import numpy as np
from scipy.optimize import brentq

from .. import _kernels

RULES = ("product", "mean", "sugeno", "topsis", "vote")
_TOP_IMPORTANCE = 0.7  # below 1, so that under Sugeno's rule the others can outweigh the best
_ERROR_FLOOR = 0.02  # added to each error, since smaller differences are the held-out rows' noise
_ERROR_POWER = 4  # a higher one trusts the best alone, and a lower one lets weak voters dilute it


def importances_from(accuracies: np.ndarray) -> np.ndarray:
    """Give the best classifier the top importance, and the others less by their errors."""
    errors = 1 + _ERROR_FLOOR - accuracies
    return _TOP_IMPORTANCE * (errors.min() / errors) ** _ERROR_POWER


def sugeno_lambda(importances: np.ndarray) -> float:
    """Solve 1 + l = prod(1 + l g) for l > -1 and not 0. It is 0 if the g sum to 1."""

    def excess(value: float) -> float:
        """The measure of all the classifiers, less 1. It rises with `value`."""
        measure = 0.0
        for g in importances.tolist():
            measure += g + value * g * measure
        return measure - 1

    if np.count_nonzero(importances) < 2 or abs(excess(0)) < 1e-12:
        return 0.0
    if excess(-1) >= 0:  # an importance of 1, to within rounding
        return -1.0
    high = 1.0
    while excess(high) < 0:
        high *= 16
    return float(brentq(excess, -1, high, xtol=1e-14, maxiter=1000))


def fuse(
    rule: str, supports: np.ndarray, importances: np.ndarray, n_benefits: int, n_threads: int
) -> np.ndarray:
    """Return scores[class, row], which sum to 1, from supports[classifier, class, row].

    For "topsis" the classifiers after the first `n_benefits` give distances instead.
    """
    interaction = 0.0
    if rule == "sugeno" and np.count_nonzero(importances) > 1:
        interaction = sugeno_lambda(importances)
    else:
        importances = importances / (importances.max() if rule == "topsis" else importances.sum())
    out = np.empty(supports.shape[1:], supports.dtype)
    _kernels.fusion.fuse(rule, supports, importances, interaction, n_benefits, out, n_threads)
    return out
