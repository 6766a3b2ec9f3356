"""Cut-outs from a few strokes, by graph cuts on superpixels.

A superpixel's cost for a class says how rare its colour is in that class, and how far it is from
that class's strokes along paths that avoid edges (Bai and Sapiro, 2007). Borders cost less where
there is contrast (Boykov and Jolly, 2001), above all where `regions` would keep them long.
As in GrabCut (Rother, Kolmogorov and Blake, 2004), the colours are learnt again from each result.
At the end, pixels near a border vote on it.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csgraph, csr_array

from ... import _kernels
from ..._core.data.scratch import scratch_array
from ..data.axes import ChannelAxis
from ..data.sampling import read_marks
from ..data.source import as_layer
from .merging import Adjacency, RegionHierarchy, border_costs, merge_superpixels
from .planes import SPREAD, Planes, as_planes, slabs
from .slic import grow
from .words import fit_words

_SEGMENTS, _FEWEST_PIXELS = 3000, 12  # more follow thinner parts, and take longer
_SIDE = 7  # pixels across a superpixel, at the resolution at which texture is measured
_MAX_CLASSES = 255
_N_WORDS = 64
# These gave the best IoU on 10 photographs with people's strokes, and 36 with simulated ones.
# Colours are in standard deviations, and contrasts in the image's mean contrast.
_HEIGHT_SHARE = 0.8  # of a contrast is the border's height in the hierarchy, and the rest is colour
_COLOUR_WEIGHTS = (0.55, 2.5)  # in each round. Strokes show fewer colours than a result does
_WORD_WIDTH = 0.09  # how far a colour counts for the words around it
_RARE = 0.01  # the share of each class that may be of any colour
_GEODESIC, _NEAR = 2.0, 0.4  # the cost of distance is the first times log(second + distance)
_STEP, _ODDS = 0.15, 1.0  # a path's cost for each step, and for a change in probability
_SMOOTHNESS = 7.0  # the cost of a border as long as a superpixel's side, without contrast
_CONTRAST = 1.6  # at which a border's cost halves
_VOTE_WIDTH = 0.15  # the difference in colour at which a vote halves
_VOTE_REACH = 0.5  # in a superpixel's sides
_UNIT = 64  # the flow's capacities are integers


class _Graph(NamedTuple):
    """Superpixels, from 0. `words` has their shares in each, and `seeds` their marked pixels."""

    sizes: np.ndarray
    words: np.ndarray
    seeds: np.ndarray
    pairs: np.ndarray
    lengths: np.ndarray
    contrasts: np.ndarray

    def matrix(self, weights: np.ndarray) -> csr_array:
        return csr_array((weights, tuple(self.pairs)), shape=(len(self.sizes),) * 2)


def cutout(
    image: Any,
    strokes: ArrayLike,
    *,
    box: ArrayLike | None = None,
    channel_axis: ChannelAxis = "auto",
    spacing: ArrayLike | None = None,
    n_threads: int | None = None,
) -> np.ndarray:
    """Spread a few strokes to the edges of the things that they were drawn on.

    Marked pixels keep their class, and each piece of the result touches a stroke of its class.

    Parameters
    ----------
    image : array-like or PIL.Image.Image
        An image or a volume with any number of channels, as in `segment`.
    strokes : array-like of int
        One number per pixel: its class from 1, or 0 for unmarked. Two classes or more.
    box : sequence of int, optional
        (left, top, right, bottom) around the object, as in Pillow; for a volume, (left, top,
        front, right, bottom, back). What is unmarked outside it is background, class 1. If the
        strokes are all of class 1, they mark the object, which becomes class 2.
    channel_axis, spacing, n_threads
        As in `superpixels`.

    Returns
    -------
    labels : ndarray
        Each pixel's class, in the smallest unsigned dtype, and 0 for no data.

    Examples
    --------
    >>> from fastclust import cutout
    >>> cutout([[0, 0, 0, 0, 9, 9]], [[1, 0, 0, 0, 0, 2]])
    array([[1, 1, 1, 1, 2, 2]], dtype=uint8)
    """
    planes = as_planes(image, None, channel_axis, spacing, n_threads, strokes)
    marks, classes = _read_strokes(planes, strokes, box)
    count = max(min(_SEGMENTS, planes.n_valid // _FEWEST_PIXELS), min(planes.n_valid, 256))
    hierarchy, adjacency = merge_superpixels(planes, count, _SIDE)
    segments = hierarchy.superpixels.reshape(planes.shape)
    graph = _build_graph(hierarchy, adjacency, marks, classes)
    table = np.append([0], classes[_label(graph)]).astype(np.int32)
    for part in slabs(planes.shape):
        segments[part] = table.take(segments[part])
    labels = scratch_array(planes.shape, marks.dtype)
    labels[...] = _refine(planes, segments, marks, planes.sides(hierarchy.sizes.mean()))
    return labels.reshape(planes.source.shape)


def _read_strokes(planes: Planes, strokes: Any, box: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the marks on the pixels that hold data, as a volume, and their classes."""
    shape = planes.source.shape
    if np.shape(strokes) not in (shape, (*shape, 1)) and not planes.source.dims:
        raise ValueError(
            f"strokes needs one class number per pixel, shape {shape}, but its shape is "
            f"{np.shape(strokes)}. Draw on the image at its own size with classes numbered from 1."
        )
    layer, has_data = as_layer(strokes, planes.source, "labels"), planes.values[0].reshape(shape)
    found = set()
    for part in slabs(shape):
        own = read_marks(layer, part, None)
        found.update(np.unique(own[(own != 0) & (has_data[part] != 0)]).tolist())
    shift = box is not None and found == {1}
    classes = np.array(sorted({1, 2} if shift else found if box is None else found | {1}))
    if not 2 <= len(classes) <= _MAX_CLASSES:
        raise ValueError(
            f"strokes must mark 2 to {_MAX_CLASSES} classes on pixels with data, but marks "
            f"{len(found)}. Draw on the object, and on the background or give a box."
        )
    marks = scratch_array(shape, np.min_scalar_type(classes[-1]))
    if box is not None:
        marks[...] = 1
        marks[_as_slices(box, shape)] = 0
    for part in slabs(shape):
        own = read_marks(layer, part, None)
        np.copyto(marks[part], own + shift, "unsafe", own != 0)
        marks[part] *= has_data[part] != 0
    if box is not None and not (marks == 1).any():
        raise ValueError("The box leaves no background. Make it smaller, or mark some with 1.")
    return marks.reshape(planes.shape), classes


def _as_slices(box: Any, shape: tuple[int, ...]) -> tuple[slice, ...]:
    if np.shape(box) == (2 * len(shape),) and np.asarray(box).dtype.kind in "iuf":
        starts, stops = np.clip(np.rint(np.reshape(box, (2, -1))[:, ::-1]), 0, shape)
        if (starts < stops).all():
            return tuple(map(slice, starts.astype(int), stops.astype(int)))
    raise ValueError(
        f"box needs {2 * len(shape)} numbers, such as (left, top, right, bottom), that enclose "
        f"some of the {' x '.join(map(str, shape[::-1]))} pixels, but got {box!r}."
    )


def _build_graph(
    hierarchy: RegionHierarchy, adjacency: Adjacency, marks: np.ndarray, classes: np.ndarray
) -> _Graph:
    colours, n = adjacency.colours.astype(np.float32), len(hierarchy.sizes)
    segments = hierarchy.superpixels.reshape(marks.shape)
    centers = fit_words(colours, _N_WORDS)
    squares: Any = sum((a[:, None] - b) ** 2 for a, b in zip(colours.T, centers.T, strict=True))
    words = np.exp(np.maximum((squares.min(axis=1)[:, None] - squares) / (2 * _WORD_WIDTH**2), -30))
    seeds = np.zeros(n * len(classes))
    for part in slabs(marks.shape):
        places = np.flatnonzero(marks[part] != 0)
        ranks = classes.searchsorted(marks[part].take(places))
        seeds += np.bincount(ranks * n + segments[part].take(places) - 1, minlength=len(seeds))
    pairs = np.ascontiguousarray(adjacency.pairs.T - 1)
    contrasts = np.linalg.norm(colours[pairs[0]] - colours[pairs[1]], axis=1)
    heights = border_costs(hierarchy, adjacency.pairs)
    contrasts, heights = (a * len(a) / (a.sum() + 1e-9) for a in (contrasts, heights))
    words /= words.sum(axis=1)[:, None]
    return _Graph(
        hierarchy.sizes / hierarchy.sizes.mean(), words, seeds.reshape(-1, n), pairs,
        adjacency.lengths, contrasts + _HEIGHT_SHARE * (heights - contrasts),
    )  # fmt: skip


def _label(graph: _Graph) -> np.ndarray:
    """Return each superpixel's class, from 0."""
    is_seed, owners = graph.seeds.sum(axis=0) > 0, graph.seeds.argmax(axis=0)
    shares = _colour_shares(graph, graph.seeds > 0)
    first, second = graph.pairs
    changes = np.abs(shares[:, first] - shares[:, second]).sum(axis=0)
    paths = graph.matrix(_STEP + graph.contrasts + _ODDS * changes)
    distances = [
        csgraph.dijkstra(paths, False, np.flatnonzero(own), min_only=True) for own in graph.seeds
    ]
    remoteness = _GEODESIC * np.log(np.minimum(distances, 1e6) + _NEAR)
    weights = _SMOOTHNESS * graph.lengths / (1 + (graph.contrasts / _CONTRAST) ** 2)
    for weight in _COLOUR_WEIGHTS:
        costs = graph.sizes * (remoteness - weight * np.log(shares))
        labels = np.where(is_seed, owners, costs.argmin(axis=0))
        met = np.sort(labels[graph.pairs[:, labels[first] != labels[second]]], axis=0)
        for a, b in sorted(set(zip(*met.tolist(), strict=True))):
            _swap(graph, labels, ~is_seed, a, b, costs[a] - costs[b], weights)
        # A piece that no stroke touches teaches nothing.
        links = graph.matrix((labels[first] == labels[second]).astype(float))
        links.eliminate_zeros()
        pieces = csgraph.connected_components(links, False)[1]
        is_member = (labels == np.arange(len(costs))[:, None]) & np.isin(pieces, pieces[is_seed])
        shares = _colour_shares(graph, is_member | (graph.seeds > 0))
    return labels


def _colour_shares(graph: _Graph, is_member: np.ndarray) -> np.ndarray:
    """Return each class's probability at each superpixel, by colour and with equal priors."""
    counts = np.einsum("cn,nw->cw", is_member.astype(np.float32), graph.words)
    counts = counts / counts.sum(axis=1)[:, None] + _RARE / counts.shape[1]
    return np.einsum("cw,nw->cn", counts / counts.sum(axis=0), graph.words)


def _swap(
    graph: _Graph, labels: np.ndarray, is_free: np.ndarray, a: int, b: int, excess: np.ndarray,
    weights: np.ndarray,
) -> None:  # fmt: skip
    """Share the free members of two classes between them at the least cost: a minimum cut.

    `excess` is the cost of `a` less that of `b`. Boykov, Veksler and Zabih, 2001.
    """
    n, sides = len(labels), (labels == b).astype(int) - (labels == a)
    ends, others = np.append(*graph.pairs), np.append(*graph.pairs[::-1])
    weights, is_free = np.tile(weights, 2), is_free & (sides != 0)
    # One that prefers a class by more than its borders could cost keeps that class.
    is_free = is_free & (np.abs(excess) <= np.bincount(ends, weights, n))
    excess = excess + np.bincount(ends, weights * (sides * ~is_free)[others], n)
    free, inner = np.flatnonzero(is_free), is_free[ends] & is_free[others]
    rows = np.append(ends[inner], np.where(excess[free] > 0, n, free))
    columns = np.append(others[inner], np.where(excess[free] > 0, free, n + 1))
    amounts = (_UNIT * np.append(weights[inner], np.abs(excess[free]))).astype(np.int32)
    network = csr_array(
        (amounts, (rows.astype(np.int32), columns.astype(np.int32))), (n + 2, n + 2)
    )
    spare = network - csgraph.maximum_flow(network, n, n + 1).flow
    spare.eliminate_zeros()
    labels[free] = a
    labels[csgraph.breadth_first_order(spare, n, return_predecessors=False)[1:]] = b


def _refine(planes: Planes, labels: np.ndarray, marks: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Move borders to the pixels' edges, restore the strokes, and absorb pieces without one."""
    spare, half = scratch_array(planes.shape, np.int32), 2  # voters on each side, along an axis
    ticks = [np.linspace(-1, 1, 2 * half + 1) if n > 1 else [0] for n in planes.shape]
    grid, reach = np.array(list(itertools.product(*ticks))), np.ceil(_VOTE_REACH * sides)
    for radii in (reach, np.minimum(np.ceil(reach / half), half)):
        moves = np.unique(np.rint(grid * radii).astype(np.intp), axis=0)
        _kernels.filters.vote(
            labels, planes.values, spare, moves, radii.astype(int), _VOTE_WIDTH * SPREAD,
            planes.n_threads,
        )  # fmt: skip
        labels, spare = spare, labels
    for part in slabs(planes.shape):
        np.copyto(labels[part], marks[part], "unsafe", marks[part] != 0)
    pieces = _kernels.pieces.Pieces(labels, planes.values, scratch_array, planes.n_threads)
    is_marked = np.maximum.reduceat(marks.reshape(-1), pieces.starts[:-1]) > 0
    pieces.paint(pieces.labels[grow(pieces, pieces.pieces[is_marked])])
    return labels
