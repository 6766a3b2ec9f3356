"""Show an image as napari's layers, or make an image of layers that the user has opened."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image

from ..image.data.sampling import sample_pixels
from ..image.data.source import as_source
from ..io.images.grid import Grid
from ..io.images.scene import Band, Scene
from ..workflows.files import split_name
from . import work

_TRANSFORMS = ("scale", "translate", "rotate", "shear", "affine")
_MOST_BAND_LAYERS = 16
_CONTRAST_PERCENTILES, _CONTRAST_SAMPLE = (0.5, 99.9), 100_000
_TRUE_COLOUR = (("red", "green", "blue"), ("B4", "B3", "B2"), ("B04", "B03", "B02"))


def name_of(scene: Scene) -> str:
    first = scene.paths[0]
    return split_name(first)[0] if len(scene.paths) == 1 else first.absolute().parent.name


def show_scene(viewer: Any, scene: Scene) -> Image:
    """Add RGB as one layer, or else a layer for each band, with three visible. Return one."""
    values, name, n = scene.image.crop().values, name_of(scene), len(scene.bands)
    if n == 3 and values.dtype == np.uint8:
        return viewer.add_image(values, name=name, rgb=True, scale=scene.grid.spacing)
    shown = list(range(n)) if n <= 3 else [n - 1, n // 2, 0]
    for names in _TRUE_COLOUR:
        found = [i for own in names for i, band in enumerate(scene.bands) if band.is_called(own)]
        shown = found if len(found) == 3 else shown
    colours = [["gray"], ["magenta", "green"], ["red", "green", "blue"]][len(shown) - 1]
    sample = sample_pixels(scene.image, _CONTRAST_SAMPLE, np.random.default_rng(0)).values
    if not len(sample):
        raise ValueError(f"No pixel of {name} has data. Check the file and its no-data value.")
    for i in range(n) if n <= _MOST_BAND_LAYERS else shown:
        low, high = np.percentile(sample[:, i], _CONTRAST_PERCENTILES)
        layer = viewer.add_image(
            values[..., i], name=f"{name} {scene.bands[i]}" if n > 1 else name, rgb=False,
            colormap=colours[shown.index(i)] if i in shown else "gray", visible=i in shown,
            blending="additive", scale=scene.grid.spacing,
        )  # fmt: skip
        if low < high:
            layer.contrast_limits = low, high
    return layer


def file_of(layers: list[Image]) -> Path | None:
    """Return the file that napari itself read as this one layer. It drops a file's geometry."""
    source = layers[0].source
    is_plain = len(layers) == 1 and source.reader_plugin == "napari" and source.path
    return Path(source.path) if is_plain and Path(source.path).is_file() else None


def scene_of(layers: list[Image]) -> Scene:
    """Take the layers as the channels of one image, at their finest resolution."""
    arrays = [layer.data[0] if layer.multiscale else layer.data for layer in layers]
    shapes = {tuple(array.shape[: layer.ndim]) for array, layer in zip(arrays, layers, strict=True)}
    shape = shapes.pop()
    if shapes or len(shape) > 3:
        raise ValueError(
            "Select image layers of one shape, with two or three axes. "
            "To make a layer of each channel, right-click a stack and choose Split Stack."
        )
    work.check_size(shape, sum(int(np.prod(a.shape)) * a.dtype.itemsize for a in arrays))
    channels = [np.asarray(array).reshape(*shape, -1)[..., :3] for array in arrays]
    spacing = tuple(np.abs(layers[0].scale).tolist())
    image = as_source(np.concatenate(channels, axis=-1), channel_axis=-1)
    image = work.in_memory(replace(image, spacing=spacing))
    grid = Grid(shape, "imagej" if len(shape) == 3 else "picture", spacing=spacing)
    bands = [Band(i + 1) for i in range(image.n_channels)]
    return Scene((), grid, image, bands, len(bands), [])


def place_of(layer: Image) -> dict[str, Any]:
    """Return the arguments that put a new layer where this one lies."""
    return {name: getattr(layer, name) for name in _TRANSFORMS}
