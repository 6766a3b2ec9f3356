"""The three-stage appraisal of Tolstykh, Chernikov and Melnik. See docs/tables/appraisal.md."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from .._core.data.inputs import as_array
from .._core.data.rows import as_rows
from .._core.validation import as_generator, check_number
from .._core.warning import muted
from ..classify.perceptron import Perceptron
from ..kohonen.competitive import CompetitiveLayer
from ..kohonen.lvq import LVQ
from .quality import QualityIndex

if TYPE_CHECKING:
    from .._core.validation import RandomState

PROMISING, INTERMEDIATE, UNSATISFACTORY = 1, 2, 3


@dataclass(frozen=True)
class Appraisal:
    """One value for each object. Grades are 1 promising, 2 intermediate and 3 unsatisfactory.

    Attributes
    ----------
    quality, inverse_price : ndarray
        The two scores, as given in X or computed by the index. Higher is better.
    merit : ndarray
        Their weighted mean.
    promising_target, grade_target : ndarray
        What the perceptron and LVQ were taught.
    perceptron : bool ndarray
        True for promising.
    competitive, lvq : ndarray
        The grades from the competitive layer and from LVQ.
    disagreement : bool ndarray
        The two grades differ, or the perceptron differs from them on whether it is promising.
    grade : ndarray
        The final grade: that of the stages where they agree, and otherwise `grade_target`.
    off_target : bool ndarray
        The perceptron or LVQ gives something else than it was taught.
    models : dict
        The fitted estimators, under "perceptron", "competitive", "lvq" and, if given, "index".
    """

    quality: np.ndarray
    inverse_price: np.ndarray
    merit: np.ndarray
    promising_target: np.ndarray
    grade_target: np.ndarray
    perceptron: np.ndarray
    competitive: np.ndarray
    lvq: np.ndarray
    disagreement: np.ndarray
    off_target: np.ndarray
    models: dict[str, Any] = field(repr=False)

    @property
    def grade(self) -> np.ndarray:
        return np.where(self.disagreement, self.grade_target, self.lvq)

    def to_dict(self) -> dict[str, np.ndarray]:
        """Return the columns by name, as ``pandas.DataFrame`` takes them."""
        names = [f.name for f in fields(self) if f.name != "models"]
        return {name: getattr(self, name) for name in (*names, "grade")}


def three_stage(
    X: Any,
    index: QualityIndex | None = None,
    *,
    promising: ArrayLike | None = None,
    grades: ArrayLike | None = None,
    quality_weight: float = 0.5,
    shares: ArrayLike = (0.3, 0.5, 0.2),
    n_prototypes: int = 4,
    random_state: RandomState = 0,
) -> Appraisal:
    """Sort objects by a perceptron, a competitive layer and LVQ, and mark where these disagree.

    Parameters
    ----------
    X : array-like of shape (n_objects, 2), or a table for `index`
        Each object's quality and inverse price, both of about 0 to 1, or its features.
    index : QualityIndex, optional
        If it is fitted, X is scored on its bases. Otherwise a copy is fitted to X.
    promising : array-like of bool, optional
        The perceptron's targets. By default, the objects of grade 1.
    grades : array-like of 1, 2 and 3, optional
        LVQ's targets. By default they follow the rank by merit, and `promising` if that is given.
    quality_weight : float, default=0.5
        The share of quality in the merit; the rest is the inverse price. The merit also numbers
        the competitive layer's clusters.
    shares : three floats, default=(0.3, 0.5, 0.2)
        The grades' shares of LVQ's prototypes, and of the objects where grades are derived.
    n_prototypes : int, default=4
        The number of LVQ's prototypes, at least one for each grade.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the order in which the competitive layer and LVQ take the objects.

    Returns
    -------
    result : Appraisal
        Each object's final `grade`, what each stage said, and the fitted models.

    Examples
    --------
    >>> from fastclust import three_stage
    >>> scores = [[0.9, 0.9], [0.9, 0.8], [0.6, 0.5], [0.5, 0.6], [0.5, 0.5], [0.1, 0.2]]
    >>> three_stage(scores).lvq
    array([1, 1, 2, 2, 2, 3])
    """
    models: dict[str, Any] = {}
    if index is not None:
        if not isinstance(index, QualityIndex) or index.price is None:
            raise ValueError("index must be a QualityIndex that names a price column.")
        models["index"] = index if hasattr(index, "bases_") else clone(index).fit(X)
        X = models["index"].transform(X)
    scores = _check_scores(X)
    weight = check_number("quality_weight", quality_weight, 0, 1)
    merit = _merit(scores, weight)
    shares = as_array(shares, "shares").astype(np.float64)
    if shares.shape != (3,) or not ((shares > 0) & (shares < np.inf)).all():
        raise ValueError(f"shares must be three positive numbers, but got {shares}.")

    is_derived = promising is None and grades is None
    if promising is not None:
        promising = _check_targets("promising", promising, len(merit), (0, 1)) == 1
    if grades is None:
        grades = _derive_grades(merit, shares, promising)
    grades = _check_targets("grades", grades, len(merit), (PROMISING, INTERMEDIATE, UNSATISFACTORY))
    promising = grades == PROMISING if promising is None else promising
    if promising.all() or not promising.any():
        raise ValueError("Some objects, but not all, must be promising. Check the targets and X.")

    rng = as_generator(random_state)
    with muted() if is_derived else nullcontext():  # a line separates derived targets, if narrowly
        models["perceptron"] = Perceptron().fit(scores, promising)
    # The published rate suits some twenty objects. With many more, units would only jitter.
    layer = models["competitive"] = CompetitiveLayer(
        3, learning_rate=min(0.1, 2 / len(scores)), scale=1, random_state=rng
    ).fit(scores)
    models["lvq"] = LVQ(
        dict(enumerate(shares.tolist(), PROMISING)), n_prototypes=n_prototypes, rule="lvq1",
        init="midpoint", learning_rate=0.01, schedule="constant", n_epochs=200, random_state=rng,
    ).fit(scores, grades)  # fmt: skip

    first, third = models["perceptron"].predict(scores), models["lvq"].predict(scores)
    places = np.argsort(-_merit(layer.cluster_centers_, weight), kind="stable").argsort()
    second = PROMISING + places[layer.labels_]
    return Appraisal(
        scores[:, 0], scores[:, 1], merit, promising, grades, first, second, third,
        disagreement=(second != third) | (first != (third == PROMISING)),
        off_target=(first != promising) | (third != grades),
        models=models,
    )  # fmt: skip


def _merit(scores: np.ndarray, weight: float) -> np.ndarray:
    return weight * scores[:, 0] + (1 - weight) * scores[:, 1]


def _check_scores(X: Any) -> np.ndarray:
    rows = as_rows(X)
    if rows.n_features != 2:
        raise ValueError(
            f"X has {rows.n_features} columns. Give quality and inverse price, or pass an index."
        )
    if rows.n_rows < 3:
        raise ValueError(f"Three grades need at least 3 objects, but X has {rows.n_rows}.")
    scores = rows.take(np.arange(rows.n_rows)).astype(np.float64)
    if not np.isfinite(scores).all():
        row, column = np.argwhere(~np.isfinite(scores))[0]
        what = "price" if column else "quality"
        raise ValueError(f"The object in row {row} has no finite {what}. Fill it in, or drop it.")
    return scores


def _check_targets(name: str, given: Any, count: int, allowed: tuple[int, ...]) -> np.ndarray:
    targets = as_array(given, name)
    if targets.shape != (count,) or not np.isin(targets, allowed).all():
        raise ValueError(f"{name} must hold one of {allowed} for each of the {count} objects.")
    return targets.astype(np.intp)


def _derive_grades(merit: np.ndarray, shares: np.ndarray, promising: Any) -> np.ndarray:
    """Cut the ranking by merit into `shares`. Equal merits get one grade."""
    if promising is None:
        promising = _is_among_best(merit, shares[0] / shares.sum())
    grades = np.full(len(merit), PROMISING)
    if not promising.all():
        is_better = _is_among_best(merit[~promising], shares[1] / shares[1:].sum())
        grades[~promising] = np.where(is_better, INTERMEDIATE, UNSATISFACTORY)
    return grades


def _is_among_best(merit: np.ndarray, share: float) -> np.ndarray:
    """Take in about `share` of the objects: always the best, and if possible not the worst."""
    merit = merit.round(12)  # sums that differ by rounding alone are ties
    least = np.sort(merit)[-max(1, round(share * len(merit)))]
    return merit > least if merit.max() > least == merit.min() else merit >= least
