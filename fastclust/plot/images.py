"""A segmentation over its image."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from .._core.validation import check_number
from ..image.data.pixels import ChannelAxis, as_pixels
from ..io.images.overlay import blend
from ..io.images.palette import distinct_palette
from .canvas import Axes, add_legend, axes_or_new


def overlay(
    image: ArrayLike | Image.Image,
    labels: ArrayLike,
    *,
    colors: ArrayLike | None = None,
    names: Sequence[object] | None = None,
    alpha: float = 0.5,
    channel_axis: ChannelAxis = "auto",
    ax: Axes | None = None,
) -> Axes:
    """Draw an image, tinted by class.

    Parameters
    ----------
    image : array-like or PIL.Image.Image
        An image of other than three bands is drawn in grey.
    labels : array-like of shape (height, width)
        Classes from 1 to 255. Pixels labelled 0 are not tinted.
    colors : array-like of shape (n_classes, 3), optional
        RGB from 0 to 255 for the classes 1, 2 and so on.
    names : sequence, optional
        What the legend calls the classes 1, 2 and so on.
    alpha : float, default=0.5
        The strength of the tint, from 0 to 1.
    channel_axis : int, None or "auto", default="auto"
        As in `segment`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    """
    pixels, labels = as_pixels(image, None, channel_axis), np.asarray(labels)
    if labels.ndim != 2 or labels.shape != pixels.values.shape[:-1]:
        raise ValueError(
            f"Give a flat image and one label for each pixel. The image's shape is "
            f"{pixels.values.shape[:-1]} and that of the labels is {labels.shape}."
        )
    if labels.dtype.kind not in "bui" or labels.min() < 0 or labels.max() > 255:
        raise ValueError("Give labels that are whole numbers from 0 to 255.")
    labels = labels.astype(np.uint8, copy=False)
    n_classes = int(labels.max())
    palette = distinct_palette(n_classes) if colors is None else np.asarray(colors, dtype=np.uint8)
    if palette[:n_classes].shape != (n_classes, 3):
        raise ValueError(f"Give colors of shape ({n_classes}, 3), not {palette.shape}.")
    names = range(1, n_classes + 1) if names is None else names
    if len(names) < n_classes:
        raise ValueError(f"Give {n_classes} names, one for each class, not {len(names)}.")
    ax = axes_or_new(ax)
    ax.imshow(blend(pixels, labels, palette, check_number("alpha", alpha, 0, 1)))
    ax.set_axis_off()
    present = np.flatnonzero(Image.fromarray(labels).histogram()[1:])
    add_legend(ax, "class", [names[i] for i in present.tolist()], palette[present] / 255)
    return ax
