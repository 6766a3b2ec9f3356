"""On the image that they were drawn on, marks vote for their class among similar pixels near them.

Pixels are similar if they have about the same colour and the classifier takes them alike. So a
stroke in an error spreads over that error, and not across its border. The votes are added to the
classifier's probabilities; `_kernels/image/votes.pyx` has their formula.
"""

import numpy as np

from ... import _kernels
from ..data.tiles import Box

# These were chosen on half of the aerial images and photographs.
RADII = {2: 64, 3: 16}  # in pixels, by the number of axes. Time grows with the area in reach
_STEEPNESS = 600.0  # more lets the nearest mark decide, and shortens a correction's reach
_WEIGHT = 600.0  # of one mark at its own pixel, against 1 for the classifier
_NARROW_WEIGHT = 12.0  # with more, the marks on a thin line would win its flanks
_COLOUR_WIDTH, _CLASS_WIDTH = 0.4, 0.5  # differences that halve a vote
_THINNING = 8  # within a stroke, only every so many pixels along each axis vote
_BAND = 8  # rows in one task


def voters(marks: np.ndarray, box: Box) -> np.ndarray:
    """Return the flat positions of the marks that vote, in a window at `box` of the image."""
    flat = marks.ravel()
    ids, step = np.flatnonzero(flat != 0), 1
    for length, span in zip(marks.shape[::-1], box[::-1], strict=True):
        index = ids // step % length
        is_first = (index == 0) | (flat[ids] != flat.take(ids - step, mode="clip"))
        ids, step = ids[is_first | ((index + span.start) % _THINNING == 0)], step * length
    return ids


def add_votes(
    supports: np.ndarray,
    colours: np.ndarray,
    positions: np.ndarray,
    codes: np.ndarray,
    is_narrow: np.ndarray,
    shape: tuple[int, ...],
    aspect: tuple[int, ...],
    n_threads: int,
) -> np.ndarray:
    """Return the revised supports[class, point]. The last points are the marks, of class `codes`.

    `positions` are flat in a window of `shape`, and the others are in order.
    """
    n, volume = len(positions) - len(codes), (1, *shape)[-3:]
    looks = colours[:, :4].T / np.float32(_COLOUR_WIDTH)
    descriptors = np.vstack([looks, np.sqrt(supports) / np.float32(_CLASS_WIDTH)])
    at = np.unravel_index(positions[n:], volume)
    weights = np.where(is_narrow[codes], _NARROW_WEIGHT, _WEIGHT)
    marks = np.vstack([*at, weights, descriptors[:, n:]], dtype=np.float32)
    order = np.argsort(at[2], kind="stable")
    rows = np.add.outer(np.arange(volume[0]) * volume[1], np.arange(0, volume[1], _BAND))
    bounds = np.unique(np.append(np.searchsorted(positions[:n], rows * volume[2]), n))
    votes = np.zeros((len(supports), n), np.float32)
    _kernels.votes.count(
        positions[:n], bounds, np.ascontiguousarray(descriptors[:, :n]), marks.T[order],
        codes[order].astype(np.int32), volume, np.divide((1, *aspect)[-3:], RADII[len(shape)]),
        _STEEPNESS, votes, n_threads,
    )  # fmt: skip
    votes += supports[:, :n]
    votes /= votes.sum(axis=0)
    return votes
