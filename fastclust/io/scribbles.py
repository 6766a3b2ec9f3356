"""Read the user's examples of each class, from a label image or from painted colours."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..image.pixels import Pixels
from .errors import MAX_CLASSES, UnreadableError
from .images import read_indices, read_layer
from .palette import distinct_palette

_BLACK, _WHITE = 0, 0xFFFFFF
_DECODER_TOLERANCE = 12  # two programs decode one JPEG to slightly different levels
_FEW_COLOURS = 16  # a brush with smooth edges leaves more than this
_DARKEST_PAINT = 32  # nobody paints in darker greys, so those are class numbers
_EDGE_WIDTH = 2
_EDGE_SHARE = 0.9


class Scribbles(NamedTuple):
    """Uint8 `labels`, with 0 where nothing is marked. `palette[i]` shows label `i + 1`."""

    labels: np.ndarray
    palette: np.ndarray


def read_scribbles(path: Path, image: Pixels) -> Scribbles:
    """A label image keeps its numbers. Painted colours are numbered in the order of their codes."""
    drawing = read_layer(path, image)
    scribbles = _numbered(path, drawing) or _painted(path, drawing, image)
    if np.count_nonzero(np.bincount(scribbles.labels[scribbles.labels > 0])) < 2:
        raise UnreadableError(
            path,
            "it marks fewer than two classes. Paint each class in a colour of its own, "
            "or number them from 1 and leave the rest 0.",
        )
    return scribbles


def _numbered(path: Path, drawing: Pixels) -> Scribbles | None:
    """Return the labels of a file that holds class numbers, or None if it holds paint."""
    values, mask = drawing
    if indexed := read_indices(path):
        indices, colours = indexed
        # An optimiser gives a painting a palette too, with any entry for the background.
        blank = _background(_codes(values), mask)
        is_label_image = np.array_equal(blank, indices == 0) and not _is_smooth(indices)
        return Scribbles(indices, colours[1 : int(indices.max()) + 1]) if is_label_image else None
    if values.shape[-1] != 1 and (values.max() >= _DARKEST_PAINT or np.ptp(values, axis=-1).any()):
        return None
    numbers = values[..., 0] if mask is None else np.where(mask, values[..., 0], 0)
    if values.dtype == np.uint8 and _is_on_white(numbers == 255):
        return None
    if numbers.min() < 0 or numbers.max() > MAX_CLASSES or (numbers % 1).any():
        raise UnreadableError(
            path, f"its labels must be whole numbers from 0 to {MAX_CLASSES}. Renumber them."
        )
    return Scribbles(numbers.astype(np.uint8), distinct_palette(int(numbers.max())))


def _is_smooth(indices: np.ndarray) -> bool:
    """Tell whether a palette holds the blends of a smooth brush."""
    marked = indices > 0
    return len(_paints(indices, marked)) < len(np.unique(indices[marked]))


def _painted(path: Path, drawing: Pixels, image: Pixels) -> Scribbles:
    values = drawing.values
    if values.shape[-1] not in (1, 3) or values.dtype not in (np.uint8, np.uint16):
        raise UnreadableError(path, "it has neither one band nor RGB. Export the scribbles as PNG.")
    codes = _codes(values)
    blank = _unchanged(values, codes, image.values) if drawing.mask is None else None
    if blank is None:
        blank = _background(codes, drawing.mask)
    is_photograph = (~blank).mean() * _grain(codes[~blank]) > 0.5
    if is_photograph or len(paints := _paints(codes, ~blank)) > MAX_CLASSES:
        raise UnreadableError(
            path,
            "it has too many colours. Paint in solid colours on an empty layer, "
            "and export that layer alone.",
        )
    labels = np.zeros(codes.shape, np.uint8)
    for label, paint in enumerate(paints, 1):
        labels[(codes == paint) & ~blank] = label
    palette = np.array(paints, ">u4").view(np.uint8).reshape(-1, 4)[:, 1:]
    return Scribbles(labels, palette)


def _codes(values: np.ndarray) -> np.ndarray:
    """Return each pixel's colour as 0xRRGGBB."""
    levels = values >> 8 * (values.itemsize - 1)
    red, green, blue = np.moveaxis(np.broadcast_to(levels, (*values.shape[:2], 3)), -1, 0)
    return red.astype(np.uint32) << 16 | green.astype(np.uint32) << 8 | blue


def _background(codes: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    if mask is not None:
        return ~mask
    return codes == (_WHITE if _is_on_white(codes == _WHITE) else _BLACK)


def _is_on_white(white: np.ndarray) -> bool:
    border = np.concatenate([white[0], white[-1], white[:, 0], white[:, -1]])
    return bool(max(white.mean(), border.mean()) > 0.5)


def _unchanged(values: np.ndarray, codes: np.ndarray, image: np.ndarray) -> np.ndarray | None:
    """Return the unpainted pixels, if the paint is on a copy of the image itself."""
    if not (values.dtype == image.dtype == np.uint8 and image.shape[-1] in (1, 3)):
        return None
    red, green, blue = np.moveaxis(
        np.broadcast_to(
            np.maximum(values, image) - np.minimum(values, image), (*image.shape[:2], 3)
        ),
        -1,
        0,
    )
    same = np.maximum(np.maximum(red, green), blue) <= _DECODER_TOLERANCE
    # Flat paint or a plain background may match the image too, but has no grain.
    return same if same.mean() > 0.1 and _grain(codes[same]) > 0.1 else None


def _grain(codes: np.ndarray) -> float:
    """Return the share of the pixels that differ from the one before."""
    return np.count_nonzero(codes[1:] != codes[:-1]) / max(len(codes), 1)


def _paints(codes: np.ndarray, marked: np.ndarray) -> list[int]:
    """Return the colours that were chosen, without the blends along their edges."""
    colours, which, counts = np.unique(codes[marked], return_inverse=True, return_counts=True)
    if len(colours) <= _FEW_COLOURS:
        return colours.tolist()
    paints: list[int] = []
    is_open = np.ones(len(colours), bool)
    settled = np.zeros(codes.shape, bool)
    while is_open.any() and len(paints) <= MAX_CLASSES:
        near = np.bincount(which, _widened(settled)[marked], len(colours))
        blends = is_open & (near >= _EDGE_SHARE * counts)
        if blends.any():
            is_open &= ~blends
        else:
            commonest = (counts * is_open).argmax()
            paints.append(int(colours[commonest]))
            is_open[commonest] = False
        settled[marked] = ~is_open[which]
    return sorted(paints)


def _widened(area: np.ndarray) -> np.ndarray:
    area = area.copy()
    for view in (area, area.T) * _EDGE_WIDTH:
        view[1:] |= view[:-1]
        view[:-1] |= view[1:]
    return area
