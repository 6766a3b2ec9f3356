"""Seeded damage to bytes, to JSON-like trees and to arrays."""

import copy

import numpy as np

NUMBERS = [
    0,
    1,
    -1,
    2,
    3,
    7,
    255,
    0.5,
    -0.5,
    10**5,
    2**31 - 1,
    2**31,
    -(2**31),
    2**40,
    2**63,
    10**400,
]
ODD_NUMBERS = [float("nan"), float("inf"), -float("inf"), 1e300, 1e-320]
OTHERS = [None, True, False, "", "auto", "é\0", [], [[]], [1, 2], ["a"], {}, {"a": 1}]
DTYPES = ["f2", "f4", "f8", ">f8", "i1", "i4", "i8", "u8", "?", "U2", "c8", "M8[s]", "V4"]


def pick(rng, choices):
    return copy.deepcopy(choices[rng.integers(len(choices))])


def mutate_bytes(rng, content):
    start = rng.integers(len(content))
    stop = start + pick(rng, [0, 1, 1, 2, 8, 100, len(content)])
    size = min(stop - start, 100)
    patches = [b"", rng.bytes(size + 1), rng.bytes(size), b"\xff" * size, content[start:stop] * 2]
    return content[:start] + pick(rng, patches) + content[stop:]


def mutate_tree(rng, tree, extras=()):
    """Drop, nudge or replace one value, in place."""
    places = list(_places(tree))
    parent, key = places[rng.integers(len(places))]
    kind = rng.integers(7)
    if kind == 0:
        del parent[key]
    elif kind == 1:
        other, other_key = places[rng.integers(len(places))]
        parent[key] = copy.deepcopy(other[other_key])
    elif kind < 4 and type(parent[key]) is int:
        parent[key] += pick(rng, [-1, 1, 8, 1000])
    else:
        parent[key] = pick(rng, pick(rng, [NUMBERS, NUMBERS + ODD_NUMBERS, [*OTHERS, *extras]]))


def _places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key])


def mutate_array(rng, array):
    """Return the array with another shape, another type or other values."""
    array, kind = np.atleast_1d(array).copy(), rng.integers(5)
    if kind == 0 or not array.size:
        shapes = [array[:-1], array[:0], array[..., 1:], array.T, array[None], array.ravel()]
        return pick(rng, [*shapes, array.repeat(9, 0), array.repeat(2, -1)])
    if kind == 1 or array.dtype.kind not in "fiu":
        return np.ones(array.shape, pick(rng, DTYPES))
    # Packed states keep their counters at the start.
    places = [rng.integers(array.size), rng.integers(min(array.size, 16)), slice(None)]
    with np.errstate(all="ignore"):
        value = np.float64(pick(rng, NUMBERS[:-1] + ODD_NUMBERS)).astype(array.dtype)
    array.flat[pick(rng, places)] = value
    return array
