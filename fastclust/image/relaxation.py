"""Relaxation: each pixel's class probabilities are revised by those of its neighbours.

The guided rule is a separable, edge-stopping mean with holes (Dammertz et al., 2010). The other two
are those of Guijarro and Pajares (2009); docs/internals/segmentation.md has their update.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _kernels
from .._core.data.inputs import as_array
from .._core.runtime.threads import resolve_threads
from .._core.validation import check_choice, check_integer
from .data.axes import MAX_COLOUR_CHANNELS
from .data.components import fit_components
from .data.pixels import Pixels, as_pixels, drop_nan
from .data.planes import Layout, normalise
from .data.sampling import sample_pixels
from .data.tiles import even_sides, side_for
from .data.tiles import tile as cut

PUBLISHED_RULES = ("probabilistic", "cognitive_map")
PUBLISHED_SWEEPS = 20
_PUBLISHED_TOLERANCE = 0.01
_DISTANCES = (1, 2, 3, 4, 9, 14, 35, 50)  # of the neighbours in each pass, from the last
_CONTRAST_STEPS = (1, 3)  # the local contrast is a mean over 9 pixels along each axis
_EDGE_RATIO = 1.8  # a difference of this many times the local contrast halves a neighbour's weight
_FAINTEST_EDGE = 0.04  # in deviations of the whole guide
_TILE_VALUES = 1 << 21
_BAND_VALUES = 1 << 19


def relax(
    proba: ArrayLike,
    reference: ArrayLike | None = None,
    *,
    rule: str = "auto",
    guide: Any = None,
    mask: ArrayLike | None = None,
    max_iter: int | str = "auto",
    n_threads: int | None = None,
) -> np.ndarray:
    """Clean up a map of class probabilities, from any classifier, by its neighbourhoods.

    Parameters
    ----------
    proba : array-like of shape (height, width, n_classes) or (depth, height, width, n_classes)
        Values from 0 to 1. A pixel with NaN has no data.
    reference : array-like of the same shape, optional
        A second opinion. "auto" starts from the mean of the two. The published rules judge
        neighbours by it, and by `proba` itself without it.
    rule : {"auto", "probabilistic", "cognitive_map"}, default="auto"
        "auto" averages over a neighbourhood, but not across the edges that stand out in `guide`.
        The others are the rules of Guijarro and Pajares, partly reconstructed: "probabilistic"
        starts from `proba`, and "cognitive_map" swaps `proba` and `reference`.
    guide : array-like or PIL.Image.Image, optional
        The image itself, grey or with channels last, for "auto". It keeps thin lines and sharp
        borders, which are blurred without it. A pixel with NaN has no data.
    mask : array-like of bool, optional
        One value per pixel. Where it is False there is no data.
    max_iter : int or "auto", default="auto"
        For "auto", the number of passes, up to 8, each of which about doubles the radius: 4 (16
        pixels) in images and 2 in volumes. The published rules stop when no state moves by 0.01,
        or after this many sweeps: 20.
    n_threads : int, optional
        By default, all the cores that the process may use.

    Returns
    -------
    proba : ndarray
        Of the same shape; float64 if `proba` is, else float32. Each pixel's values sum to 1, and
        its label is ``argmax(-1)``. Pixels without data affect no other and come back unchanged.
        "auto" computes in float32.

    Examples
    --------
    >>> import numpy as np
    >>> from fastclust import relax
    >>> proba = np.full((5, 5, 2), [0.8, 0.2])
    >>> proba[2, 2] = 0.3, 0.7
    >>> int(relax(proba).argmax(axis=-1).max())
    0
    """
    check_choice("rule", rule, ("auto", *PUBLISHED_RULES))
    n_threads = resolve_threads(n_threads)
    first = _check_probabilities(proba, "proba", mask)
    values, known = first
    second = None
    if reference is not None:
        if np.shape(reference) != values.shape:
            raise ValueError(
                f"reference must have the shape of proba, {values.shape}, "
                f"but has {np.shape(reference)}."
            )
        second, known = _check_probabilities(reference, "reference", known)
    if isinstance(max_iter, str):
        check_choice("max_iter", max_iter, ("auto",))
        max_iter = default_passes(values.shape[:-1]) if rule == "auto" else PUBLISHED_SWEEPS
    check_integer("max_iter", max_iter)

    out = np.empty_like(values, np.float64 if values.dtype.char == "d" else np.float32)
    if rule == "auto":
        image = (
            Pixels(values[..., :0], known) if guide is None else _check_guide(guide, first, known)
        )
        known = image.mask
        _smooth_in_tiles(values, second, image, max_iter, out, n_threads)
    elif guide is not None:
        raise ValueError(f"The rule {rule!r} takes no guide. Leave it out, or use rule='auto'.")
    else:
        start = np.moveaxis(values, -1, 0)
        fixed = start if second is None else np.moveaxis(second, -1, 0)
        states = sweep(rule, start, fixed, known, max_iter, _PUBLISHED_TOLERANCE, n_threads)
        normalise(states, out, n_threads)
    if known is not None:
        np.copyto(out, values, where=~known[..., None])
    return out


def default_passes(shape: tuple[int, ...]) -> int:
    """Return the passes of the "auto" rule. A volume has more neighbours within a radius."""
    return 4 if sum(length > 1 for length in shape) < 3 else 2


def smoothing_reach(n_passes: int) -> int:
    """Return how far away a pixel can affect another under the "auto" rule."""
    return sum(d * (2 - d % 2) for d in _DISTANCES[:n_passes]) + sum(_CONTRAST_STEPS) + 1


def smooth(
    proba: np.ndarray,
    colours: np.ndarray | None,
    mask: np.ndarray | None,
    n_passes: int,
    n_threads: int,
    places: np.ndarray | None = None,
    aspect: tuple[int, ...] = (1, 1, 1),
) -> np.ndarray:
    """Apply the "auto" rule to proba[class, ...], guided by the result of `components.project`.

    With `places`, it applies to proba[:, places]. `aspect` is a pixel's length along each axis.
    """
    shape = proba.shape[1:] if places is None else places.shape
    distances = _DISTANCES[:n_passes][::-1]
    layout = Layout(shape, max(*distances, *_CONTRAST_STEPS), mask, np.float32, n_threads)
    guide = contrast = None
    if colours is not None:
        guide = layout.lay_out(np.moveaxis(colours[..., :MAX_COLOUR_CHANNELS], -1, 0), n_threads)
        contrast = layout.new(1)
        sides = np.array([sign * step for step in layout.strides for sign in (-1, 1)], np.intp)
        _kernels.relaxation.contrast(layout, sides, guide, contrast, n_threads)
        layout.clear_margins(contrast)
        contrast = _blend(layout, contrast, _CONTRAST_STEPS, None, None, n_threads)
    planes = layout.lay_out(proba, n_threads, places)
    return layout.view(_blend(layout, planes, distances, guide, contrast, n_threads, aspect))


def sweep(
    rule: str,
    proba: np.ndarray,
    reference: np.ndarray,
    mask: np.ndarray | None,
    max_sweeps: int,
    tolerance: float,
    n_threads: int,
) -> np.ndarray:
    """Apply a published rule to proba[class, ...]. Return the states plus 1, as supports."""
    dtype = np.float64 if proba.dtype.char == "d" else np.float32
    if rule == "cognitive_map":
        proba, reference = reference, proba
    layout = Layout(proba.shape[1:], 1, mask, dtype, n_threads)
    states = layout.lay_out(proba, n_threads, spare=1)
    labels = np.empty(layout.length, np.int32)
    _kernels.fusion.decide(states[:-1], labels, n_threads)
    _as_states(states[:-1], layout)
    states[-1] = labels
    fixed = (
        states[:-1].copy()
        if reference is proba
        else _as_states(layout.lay_out(reference, n_threads), layout)
    )
    states = _sweep_in_waves(layout, states, fixed, max_sweeps, tolerance, n_threads)
    states += 1
    return layout.view(states[:-1])


def _sweep_in_waves(
    layout: Layout,
    states: np.ndarray,
    fixed: np.ndarray,
    max_sweeps: int,
    tolerance: float,
    n_threads: int,
) -> np.ndarray:
    """Sweep band by band, each sweep just behind the one before, so that bands stay in cache.

    A sweep starts only when the one before has moved a state, as if each ran to its end first.
    """
    buffers, neighbours = (states, np.zeros(states.shape, states.dtype)), layout.neighbours()
    end, band = layout.length - layout.margin, 4096 * max(_BAND_VALUES // (4096 * len(states)), 2)
    fronts = [layout.margin]  # how far each sweep has come
    while fronts[-1] < end:
        limit = end
        for i, start in enumerate(fronts):  # which grows meanwhile
            fronts[i] = max(start, min(start + band, limit))
            source, target = buffers[i % 2], buffers[1 - i % 2]
            moved = _kernels.relaxation.sweep(
                layout, neighbours, source, target, fixed, start, fronts[i], tolerance, n_threads
            )
            if moved and i + 1 == len(fronts) < max_sweeps:
                fronts.append(layout.margin)
            limit = end if fronts[i] == end else fronts[i] - layout.margin
    return buffers[len(fronts) % 2]


def _as_states(planes: np.ndarray, layout: Layout) -> np.ndarray:
    planes *= 2
    planes -= layout.valid
    return planes


def _blend(
    layout: Layout,
    planes: np.ndarray,
    distances: tuple[int, ...],
    guide: np.ndarray | None,
    contrast: np.ndarray | None,
    n_threads: int,
    aspect: tuple[int, ...] = (1, 1, 1),
) -> np.ndarray:
    spare, lengths = layout.new(len(planes)), [aspect[axis] for axis in layout.axes]
    edge = _EDGE_RATIO, _FAINTEST_EDGE
    for distance in distances:
        moves = [distance // n * step for n, step in zip(lengths, layout.strides, strict=True)]
        if len(moves) == 2 and distance % 2 == 0:  # so that slanting lines support themselves too
            moves = [moves[0] + moves[1], moves[0] - moves[1]]
        for move in filter(None, moves):
            offset = np.array([move], np.intp)
            _kernels.relaxation.blend(
                layout, offset, planes, spare, guide, contrast, edge, n_threads
            )
            layout.clear_margins(spare)
            planes, spare = spare, planes
    return planes


def _smooth_in_tiles(
    proba: np.ndarray,
    reference: np.ndarray | None,
    guide: Pixels,
    n_passes: int,
    out: np.ndarray,
    n_threads: int,
) -> None:
    if n_passes > len(_DISTANCES):
        raise ValueError(
            f"max_iter must be at most {len(_DISTANCES)} under rule='auto', where a pass doubles "
            f"the radius, but got {n_passes}."
        )
    shape, halo = proba.shape[:-1], smoothing_reach(n_passes)
    basis = None
    if guide.values.size and (guide.mask is None or guide.mask.any()):
        sample = sample_pixels(guide, 4096, np.random.default_rng(0))
        basis = fit_components(sample.values, MAX_COLOUR_CHANNELS)
    side = side_for(_TILE_VALUES / (proba.shape[-1] + 4), shape, halo)
    for tile in cut(shape, even_sides(shape, side), halo):
        start = proba[tile.window]
        if reference is not None:
            start = np.add(start, reference[tile.window], dtype=np.float32)
        colours = basis.project(guide.values[tile.window], n_threads) if basis else None
        mask = None if guide.mask is None else guide.mask[tile.window]
        smoothed = smooth(np.moveaxis(start, -1, 0), colours, mask, n_passes, n_threads)
        normalise(smoothed[:, *tile.inner], out[tile.core], n_threads)


def _check_probabilities(proba: ArrayLike, name: str, mask: ArrayLike | None) -> Pixels:
    values = as_array(proba, name)
    if values.ndim not in (3, 4) or not values.size:
        raise ValueError(
            f"{name} must have the shape (height, width, classes) or (depth, height, width, "
            f"classes), but has {values.shape}. For one map p of two classes, pass "
            "np.stack([1 - p, p], axis=-1)."
        )
    pixels = as_pixels(values[..., :1] != values[..., :1], mask, -1)._replace(values=values)
    low, high = values.min(), values.max()
    if not (low >= 0 and high <= 1.001):
        pixels = drop_nan(pixels)
        known = values if pixels.mask is None else values[pixels.mask]
        low, high = known.min(initial=0), known.max(initial=0)
    if low < 0 or high > 1.001:
        raise ValueError(
            f"{name} must lie between 0 and 1, but holds {low if low < 0 else high}. "
            "Apply a softmax to logits, and divide bytes by 255."
        )
    if not _sums_to_one(values, -1):
        for axis in range(values.ndim - 2):
            if values.shape[axis] > 1 and _sums_to_one(values, axis):
                raise ValueError(
                    f"{name} sums to 1 along axis {axis}, but the classes must be last. "
                    f"Pass np.moveaxis({name}, {axis}, -1)."
                )
    return pixels


def _sums_to_one(values: np.ndarray, axis: int) -> bool:
    """Judge by a sparse grid of pixels, without those that are empty."""
    values = np.moveaxis(values, axis, -1)
    grid = tuple(slice(None, None, length // 16 + 1) for length in values.shape[:-1])
    with np.errstate(over="ignore", invalid="ignore"):  # a masked pixel may hold anything
        sums = values[grid].sum(axis=-1, dtype=np.float64)
    is_one = np.abs(sums[sums > 0] - 1) < 0.02
    return bool(len(is_one) and is_one.all())


def _check_guide(guide: Any, proba: Pixels, mask: np.ndarray | None) -> Pixels:
    shape = proba.values.shape[:-1]
    image = as_pixels(guide, None, None if np.ndim(guide) == len(shape) else -1)
    if image.values.shape[:-1] != shape:
        raise ValueError(
            f"guide must have the shape {shape}, with any channels after that, but has "
            f"{np.shape(guide)}. Both it and proba need their channels last."
        )
    return image if mask is None else image.keep(mask)
