"""Close the gaps in a narrow class, such as a river, along the ridges of its probability.

As in Canny's (1986) hysteresis, a weak pixel counts if a ridge leads to it from the end of a line
that the class has won. Thinning from each side in turn (Rosenfeld, 1975) then takes back all such
pixels but those that join two pieces. So lines get neither wider nor longer, and spots, or lines
that run side by side, stay apart.
"""

from functools import cache

import numpy as np
from scipy import ndimage

_LEAST_PROBABILITY = 0.03  # less would close more gaps, and also join specks of noise
_SHORTEST_LINE = 7  # in pixels
_WIDEST_LINE = 3  # more would take two spots that touch for a line
_LEAST_OFFSET = 2  # of a line's end from the centre of what lies behind it. More would miss bends
_N_STEPS = 12  # along a ridge from either end of a gap
_N_THINNINGS = 20  # which take back a dead end of that length
REACH = 1 + _SHORTEST_LINE + _N_STEPS + _N_THINNINGS
# A pixel's neighbours in rows and columns, in order around it. The even ones share a side with it.
_RING = np.array([[-1, -1, 0, 1, 1, 1, 0, -1], [0, 1, 1, 1, 0, -1, -1, -1]])


def bridges(probabilities: np.ndarray, is_won: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and the columns of the pixels that close gaps between those that are won."""
    margin = _SHORTEST_LINE
    heights, is_line = np.pad(probabilities, margin).ravel(), np.pad(is_won, margin).ravel()
    width = is_won.shape[1] + 2 * margin
    moves = _RING[0] * width + _RING[1]
    ids = np.flatnonzero((heights > _LEAST_PROBABILITY) & ~is_line)
    own = heights[ids]
    ids = ids[(own > heights[ids + moves[:, None]].reshape(2, 4, -1).max(axis=0)).any(axis=0)]
    short = _in_short_pieces(is_line.reshape(-1, width))
    is_reached = np.zeros_like(is_line)
    is_reached[ids + moves[:, None]], is_reached[short] = True, False
    is_reached &= is_line
    starts = np.flatnonzero(is_reached)
    is_reached[starts] = _are_ends(is_line.reshape(-1, width), starts)
    path = np.append(ids, short)
    around = path + moves[:, None]
    for _ in range(_N_STEPS):
        is_reached[path] = is_reached[around].any(axis=0)
    is_line |= is_reached
    for turn in range(_N_THINNINGS):
        ids = ids[is_line[ids]]
        around = is_line[ids + moves[:, None]]
        patterns = np.packbits(around, axis=0, bitorder="little")[0]
        is_line[ids] = around[2 * turn % 8] | _joins_pieces()[patterns]
    rows, columns = np.divmod(ids[is_line[ids]], width)
    return rows - margin, columns - margin


def _are_ends(is_won: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Tell for some flat positions whether what they connect to nearby is thin and to one side."""
    steps = np.arange(-_SHORTEST_LINE, _SHORTEST_LINE + 1)
    squares = np.lib.stride_tricks.sliding_window_view(is_won, (len(steps),) * 2)
    rows, columns = np.divmod(ids, is_won.shape[1])
    near = np.moveaxis(squares[rows - _SHORTEST_LINE, columns - _SHORTEST_LINE], 0, -1).copy()
    piece = np.zeros_like(near)
    piece[_SHORTEST_LINE, _SHORTEST_LINE] = True
    for _ in range(_SHORTEST_LINE):
        for side in piece, piece.swapaxes(0, 1):
            side[1:] |= side[:-1]
            side[:-1] |= side[1:]
        piece &= near
    by_row, by_column = (piece.sum(axis=axis, dtype=np.uint8) for axis in (1, 0))
    sizes, offsets = by_row.sum(axis=0), np.hypot(steps @ by_row, steps @ by_column)
    return (sizes <= _WIDEST_LINE * (_SHORTEST_LINE + 1)) & (offsets >= _LEAST_OFFSET * sizes)


def _in_short_pieces(is_won: np.ndarray) -> np.ndarray:
    """Return the flat positions of specks' pixels, which a bridge may cross but not start from."""
    pieces, count = ndimage.label(is_won, np.ones((3, 3)))
    ids = np.flatnonzero(is_won)
    owners, is_short = pieces.take(ids), np.ones(count + 1, bool)
    for index in np.divmod(ids, is_won.shape[1]):
        lowest = np.full(count + 1, is_won.size)
        np.minimum.at(lowest, owners, index)
        is_short[owners[index - lowest[owners] >= _SHORTEST_LINE]] = False
    return ids[is_short[owners]]


@cache
def _joins_pieces() -> np.ndarray:
    """Tell for each pattern of neighbours, as bits, whether they fall apart without the centre."""
    squares = np.zeros((256, 3, 3), bool)
    squares[:, *(_RING + 1)] = np.arange(256)[:, None] >> np.arange(8) & 1
    return np.array([ndimage.label(square, np.ones((3, 3)))[1] > 1 for square in squares])
