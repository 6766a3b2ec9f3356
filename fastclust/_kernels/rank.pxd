"""From scores to the exactly nearest centre."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from .block cimport Block, count_tiles, exact_score, lanes, score_of, tile_rows
from .score cimport score_rows, score_slack
from .vec cimport (
    Vec, lane_bits, less, less_positive, load, lowest_bit, maximum_positive,
    minimum_positive, muladd, real, splat, store, store_integers, where,
)


cdef inline Vec[real] doubt_limit(Block[real]* block, Py_ssize_t i, Vec[real] score) noexcept nogil:
    """Return the score above which a centre is surely farther than one that has `score`."""
    return muladd(
        score, splat(<real>(1 + 3 * block.centers.relative_error)),
        score_slack(block, i) * splat(<real>2.5),
    )


cdef inline int32_t settle(Block[real]* block, Py_ssize_t i, real limit) noexcept nogil:
    """Return the exactly nearest centre among those not scored above `limit`, or -1."""
    cdef const real* scores = score_of(block, i, 0)
    cdef bint check_all = not limit < INFINITY
    cdef double score, best = INFINITY
    cdef int32_t c, label = -1
    for c in range(block.centers.count):
        if check_all or not scores[c * tile_rows(block)] > limit:
            score = exact_score(block, i, c)
            if score < best:
                best, label = score, c
            elif score != score:
                break
    block.n_unusable += label < 0
    return label


cdef inline void rank_centers(Block[real]* block) noexcept nogil:
    """Set block.labels, block.best and block.second from the scores.

    Where the two lowest scores are too close to call, float64 decides and `second` is lowered to
    `best`. Either way `best` bounds the winner from above, and `second` all others from below.
    """
    cdef Py_ssize_t t, _c, v, i, n = lanes(block), k = block.centers.count
    cdef const real* scores
    cdef Vec[real] best[2]
    cdef Vec[real] second[2]
    cdef Vec[real] label[2]
    cdef Vec[real] score, number, limit
    cdef real limits[16]
    cdef unsigned doubtful
    for t in range(count_tiles(block)):
        scores = block.scores + t * block.tile_scores
        number = splat(<real>0)
        for v in range(2):
            best[v], second[v], label[v] = load(scores + v * n), splat(<real>INFINITY), number
        for _c in range(1, k):
            scores += 2 * n
            number = number + splat(<real>1)
            for v in range(2):
                score = load(scores + v * n)
                label[v] = where(less_positive(score, best[v]), number, label[v])
                second[v] = minimum_positive(second[v], maximum_positive(best[v], score))
                best[v] = minimum_positive(best[v], score)
        for v in range(2):
            i = (2 * t + v) * n
            store(block.best + i, best[v])
            store(block.second + i, second[v])
            store_integers(block.labels + i, label[v])
            limit = doubt_limit(block, i, best[v])
            doubtful = lane_bits(~less(limit, second[v]))
            if doubtful:
                store(limits, limit)
                settle_lanes(block, i, doubtful, limits)


cdef inline void settle_lanes(
    Block[real]* block, Py_ssize_t first, unsigned doubtful, const real* limits
) noexcept nogil:
    cdef Py_ssize_t lane
    while doubtful:
        lane = lowest_bit(doubtful)
        doubtful &= doubtful - 1
        if first + lane < block.count:
            block.labels[first + lane] = settle(block, first + lane, limits[lane])
            block.second[first + lane] = block.best[first + lane]


cdef inline void find_nearest(Block[real]* block) noexcept nogil:
    """Set block.labels, block.best and block.second for the fetched rows; see rank_centers."""
    score_rows(block)
    rank_centers(block)
