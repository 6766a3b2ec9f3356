"""Scores of single row-centre pairs, for the few that a bound cannot rule out.

They are sums of squared differences, so their error is relative and needs no origin.
"""

from libc.stdint cimport int32_t

from ..base.vec cimport VECTOR_BYTES, Vec, load, muladd, real, splat, total
from .block cimport Block, exact_score, lanes
from .score cimport usable_scale

cdef struct Survivor:  # a centre, or a group of them, that some rows of a vector cannot rule out
    int32_t center
    unsigned lanes


cdef inline double pair_cost(const real* _type, double d) noexcept nogil:
    """Estimate the time of measuring a pair, in float32 multiply-adds at the peak rate."""
    return 0.75 * sizeof(real) * d + 12 * VECTOR_BYTES


cdef inline real direct_score(Block[real]* block, Py_ssize_t i, Py_ssize_t c) noexcept nogil:
    """Score one pair by differences in the rows' own precision."""
    cdef Py_ssize_t j, v, n = lanes(block), d = block.source.n_features, at = d - d % (4 * n)
    cdef const real* row = block.rows[i]
    cdef const real* center = block.centers.values + c * d
    cdef real difference, scale = <real>(usable_scale(block, i) if block.scales else 1)
    cdef real result = block.centers.bias[c] if block.scales else 0
    cdef Vec[real] sums[4]
    cdef Vec[real] delta, factor = splat(<real>-scale)
    for v in range(4):
        sums[v] = splat(<real>0)
    for j in range(d // (4 * n)):
        for v in range(4):
            delta = muladd(load(row + (4 * j + v) * n), factor, load(center + (4 * j + v) * n))
            sums[v] = muladd(delta, delta, sums[v])
    while at + n <= d:
        delta = muladd(load(row + at), factor, load(center + at))
        sums[0] = muladd(delta, delta, sums[0])
        at += n
    for j in range(at, d):
        difference = center[j] - row[j] * scale
        result += difference * difference
    return result + total((sums[0] + sums[1]) + (sums[2] + sums[3]))


cdef inline real direct_tie_limit(Block[real]* block, real score) noexcept nogil:
    """Return the direct score above which a centre is surely farther than one that has `score`."""
    return score * (1 + 3 * block.centers.relative_error) + 3 * block.centers.floor_error


cdef inline void challenge(Block[real]* block, Py_ssize_t i, int32_t c, real score) noexcept nogil:
    """Give row i to centre c if its direct score shows it nearer than the best so far."""
    cdef real scores[2]
    cdef int32_t label = block.labels[i], is_nearer = score < block.best[i]
    cdef double delta
    # The CPU would mispredict a branch on is_nearer.
    scores[0], scores[1] = block.best[i], score
    cdef real low = scores[is_nearer], high = scores[1 - is_nearer]
    block.labels[i] = label + is_nearer * (c - label)
    block.best[i], block.second[i] = low, min(block.second[i], high)
    if not high > direct_tie_limit(block, low):
        delta = exact_score(block, i, c) - exact_score(block, i, label)
        block.labels[i] = c if delta < 0 or (delta == 0 and c < label) else label
        block.second[i] = min(block.second[i], low)
