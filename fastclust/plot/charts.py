"""The results of `choose_k` and `three_stage`."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from .canvas import Axes, axes_or_new, literal

MAX_NAMED = 40

_GRADES = {
    1: ("promising", "#59a14f", "^"),
    2: ("intermediate", "#4e79a7", "o"),
    3: ("unsatisfactory", "#e15759", "v"),
}


def k_curve(choice: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the score of each number of clusters that `choose_k` tried, and ring the one chosen.

    Parameters
    ----------
    choice : Choice
        The result of `choose_k`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    ax = axes_or_new(ax)
    ax.plot(list(choice.scores), list(choice.scores.values()), marker="o", color="#4e79a7")
    ring: dict[str, Any] = {"markersize": 15, "markerfacecolor": "none", "markeredgewidth": 2}
    ax.plot(choice.k, choice.scores[choice.k], marker="o", color="#e15759", **ring)
    ax.locator_params(axis="x", integer=True, nbins=15, min_n_ticks=1)
    ax.margins(0.06)
    ax.set(xlabel="number of clusters", ylabel="score", title=f"Best: k = {choice.k}")
    return ax


def quality_price(
    appraisal: Any,
    *,
    names: Sequence[object] | None = None,
    grades: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the objects of `three_stage` by quality and inverse price. The best lie top right.

    A ring shows that the stages disagree, and the dashed line is the perceptron's boundary.

    Parameters
    ----------
    appraisal : Appraisal
        The result of `three_stage`.
    names : sequence, optional
        A tag for each object, by default 1, 2 and so on. Over 40 objects get no tags.
    grades : array-like of 1, 2 and 3, optional
        The grades that the markers show, such as ``appraisal.grade``. By default, LVQ's.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    x, y = appraisal.quality, appraisal.inverse_price
    if names is not None and len(names) != len(x):
        raise ValueError(f"Give one name for each of the {len(x)} objects, not {len(names)}.")
    ax = axes_or_new(ax)
    size = float(np.clip(8000 / len(x), 3, 50))
    for grade, (title, colour, marker) in _GRADES.items():
        shown = np.equal(appraisal.lvq if grades is None else grades, grade)
        ax.scatter(x[shown], y[shown], s=size, c=colour, marker=marker, linewidths=0, label=title)
    if (ringed := appraisal.disagreement).any():
        ring: dict[str, Any] = {
            "facecolors": "none",
            "edgecolors": "black",
            "linewidths": size / 70,
        }
        ax.scatter(x[ringed], y[ringed], s=3.5 * size, label="stages disagree", **ring)
    ax.margins(0.08 if names is None or len(x) > MAX_NAMED else 0.22, 0.08)
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim(), xlabel="quality", ylabel="inverse price")

    perceptron = appraisal.models["perceptron"]
    normal, offset = np.ravel(perceptron.coef_), np.ravel(perceptron.intercept_)[0]
    if normal.any():
        start = -offset * normal / (normal @ normal)
        end = start + np.array([-normal[1], normal[0]])
        ax.axline(tuple(start), tuple(end), color="grey", linestyle="--", label="perceptron")
    ax.legend(
        loc="upper left", bbox_to_anchor=(1, 1), frameon=False, markerscale=(50 / size) ** 0.5
    )
    if len(x) <= MAX_NAMED:
        _tag(ax, np.c_[x, y], range(1, len(x) + 1) if names is None else names)
    return ax


def _tag(ax: Axes, points: np.ndarray, names: Sequence[object]) -> None:
    """Put each name in the nearest free place around its point, with a line if that is far."""
    from matplotlib.text import Text
    from matplotlib.transforms import Bbox

    figure: Any = ax.figure
    figure.draw_without_rendering()  # settles the layout
    pixels, places = figure.dpi / 72, ax.transData.transform(points)
    taken = [Bbox([place - 6 * pixels, place + 6 * pixels]) for place in places]
    turns = np.pi / 6 * np.array([3, 9, 0, 6, 2, 4, 8, 10, 1, 5, 7, 11])
    for point, place, name in zip(points, places, names, strict=True):
        tag = ax.annotate(
            literal(name), point, (0, 0), textcoords="offset points", size=7, ha="center",
            va="center", arrowprops={"arrowstyle": "-", "color": "0.6", "lw": 0.5, "shrinkA": 0},
            bbox={"pad": 0, "facecolor": "white", "alpha": 0.7, "linewidth": 0},
        )  # fmt: skip
        half = np.divide(Text.get_window_extent(tag).size, 2) + pixels
        for reach, turn in product(range(7, 130, 7), turns):
            direction = np.array([np.cos(turn), np.sin(turn)])
            shift = direction * reach * pixels + np.clip(2 * direction, -1, 1) * half
            box = Bbox([place + shift - half, place + shift + half])
            if not box.count_overlaps(taken) and ax.bbox.count_contains(box.corners()) == 4:
                break
        tag.set_position(shift / pixels)
        tag.set_in_layout(False)
        taken.append(box)
