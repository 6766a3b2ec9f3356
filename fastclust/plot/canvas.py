"""What the plots share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._extras import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
else:
    Axes = Any

MAX_LEGEND_ENTRIES = 20


def axes_or_new(ax: Axes | None) -> Axes:
    return new_figure().subplots() if ax is None else ax


def new_figure(**settings: Any) -> Any:
    return require("matplotlib.pyplot", "plot", "Plotting").figure(layout="compressed", **settings)


def literal(text: object) -> str:
    """Keep a user's text from being read as a formula."""
    return str(text).replace("$", r"\$")


def add_legend(ax: Axes, title: str, names: Sequence[object], colours: np.ndarray) -> None:
    """Put a key beside the axes, unless it would be too long to read."""
    from matplotlib.patches import Patch

    if 0 < len(names) <= MAX_LEGEND_ENTRIES:
        patches = [Patch(color=tuple(colour)) for colour in colours]
        labels = [literal(name) for name in names]
        ax.legend(
            patches, labels, title=title, loc="upper left", bbox_to_anchor=(1, 1), frameon=False
        )
