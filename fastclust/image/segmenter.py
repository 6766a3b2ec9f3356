"""Segmentation of an image in one call."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from .colours import cluster_colours
from .pixels import ChannelAxis, as_pixels


def segment(
    image: ArrayLike | Image.Image,
    n_classes: int,
    *,
    mask: ArrayLike | None = None,
    channel_axis: ChannelAxis = "auto",
    **options: Any,
) -> np.ndarray:
    """Split an image into classes of similar colour, by k-means.

    Parameters
    ----------
    image : array-like or PIL.Image.Image
        An image or a volume with any number of channels. A pixel has no data if any of its
        channels is NaN or masked, or if it is fully transparent in a Pillow image.
    n_classes : int
        The number of classes. An image with fewer distinct colours gets one class for each,
        with a ``ConvergenceWarning``.
    mask : array-like of bool, optional
        One value per pixel: True to segment it, False to leave it out.
    channel_axis : int, None or "auto", default="auto"
        The axis of an array that holds the channels, or None for a grey image or volume.
        "auto" takes two axes as grey. With more it takes the last axis, or the first when only
        that is at most 4 long, and refuses a shape that looks like a stack of slices.
    **options
        Passed to `KMeans`. ``random_state`` is 0 unless given.

    Returns
    -------
    labels : ndarray
        The image's shape without its channel axis, in the smallest unsigned dtype that holds
        `n_classes`. Classes count from 1, dark to light, and 0 is no data.

    Examples
    --------
    >>> from fastclust import segment
    >>> segment([[250, 240, 10], [245, float("nan"), 0]], 2)
    array([[2, 2, 1],
           [2, 0, 1]], dtype=uint8)
    """
    labels, colours = cluster_colours(as_pixels(image, mask, channel_axis), n_classes, **options)
    if len(colours) < n_classes:
        from sklearn.exceptions import ConvergenceWarning

        warnings.warn(
            f"The image has too few distinct colours ({len(colours)}) for {n_classes} classes. "
            "Ask for fewer classes.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return labels
