"""From scores to the exactly nearest centre."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t

from .block cimport Block, count_tiles, exact_score, lanes, read_ahead, score_of, tile_rows
from .score cimport pad_rows, score_rows, score_slack
from .vec cimport (
    Four, One, Three, Two, Vec, lane_bits, less, less_positive, load, load_columns, lowest_bit,
    maximum_positive, minimum_positive, muladd, real, splat, store, store_integers, where,
)

cdef struct Stored:  # the scores are in the block already
    char unused

ctypedef fused Width:
    Stored
    One
    Two
    Three
    Four


cdef inline Vec[real] doubt_limit(Block[real]* block, Py_ssize_t i, Vec[real] score) noexcept nogil:
    """Return the score above which a centre is surely farther than one that has `score`."""
    return muladd(
        score, splat(<real>(1 + 3 * block.centers.relative_error)),
        score_slack(block, i) * splat(<real>2.5),
    )


cdef inline int32_t settle(Block[real]* block, Py_ssize_t i, real limit) noexcept nogil:
    """Return the exactly nearest centre among those not scored above `limit`, or -1."""
    cdef const real* scores = score_of(block, i, 0)
    cdef double score, best = INFINITY
    cdef int32_t c, first = 0, label = -1, k = block.centers.count
    cdef uint64_t near
    while first < k:
        near = ~<uint64_t>0 >> max(0, first + 64 - k)
        if limit < INFINITY:  # collected as bits, since a branch per centre is a poor bet
            near = 0
            for c in range(min(64, k - first)):
                near |= <uint64_t>(not scores[(first + c) * tile_rows(block)] > limit) << c
        while near:
            c = first + lowest_bit(near)
            near &= near - 1
            score = exact_score(block, i, c)
            label = c if score < best else label
            best = min(best, score)
            if score != score:
                near, first = 0, k
        first += 64
    block.n_unusable += label < 0
    return label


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


cdef inline void rank_tiles(Block[real]* block, Width* _width) noexcept nogil:
    cdef Py_ssize_t t, _c, v, i, j, n = lanes(block), k = block.centers.count
    cdef Py_ssize_t d = 0 if Width is Stored else sizeof(Width), step = 16 // sizeof(real)
    cdef const real* center
    cdef real* scores
    cdef Vec[real] x[8]
    cdef Vec[real] best[2]
    cdef Vec[real] second[2]
    cdef Vec[real] label[2]
    cdef Vec[real] score, gap, number, limit
    cdef real limits[16]
    cdef unsigned doubtful
    for t in range(count_tiles(block)):
        scores, center = block.scores + t * block.tile_scores, block.centers.values
        read_ahead(block, 2 * n * d * sizeof(real))
        number = splat(<real>0)
        for v in range(2):
            best[v] = second[v] = splat(<real>INFINITY)
            label[v] = number
            for j in range((d + step - 1) // step):
                load_columns(block.rows + (2 * t + v) * n, j * step, x + 4 * v + j * step)
        for _c in range(k):
            for v in range(2):
                score = load(scores + v * n) if d == 0 else splat(<real>0)
                for j in range(d):
                    gap = x[4 * v + j] - splat(<real>center[j])
                    score = muladd(gap, gap, score) if j else gap * gap
                if d:
                    store(scores + v * n, score)
                label[v] = where(less_positive(score, best[v]), number, label[v])
                second[v] = minimum_positive(second[v], maximum_positive(best[v], score))
                best[v] = minimum_positive(best[v], score)
            scores += 2 * n
            center += d
            number = number + splat(<real>1)
        for v in range(2):
            i = (2 * t + v) * n
            store(block.best + i, best[v])
            store(block.second + i, second[v])
            store_integers(block.labels + i, label[v])
            limit = doubt_limit(block, i, best[v])
            doubtful = lane_bits(~less(limit, second[v]))
            if doubtful:
                store(&limits[0], limit)
                settle_lanes(block, i, doubtful, limits)


cdef inline void rank_centers(Block[real]* block) noexcept nogil:
    """Set block.labels, block.best and block.second from the scores.

    Where the two lowest scores are too close to call, float64 decides and `second` is lowered to
    `best`. Either way `best` bounds the winner from above, and `second` all others from below.
    """
    rank_tiles(block, <Stored*>NULL)


cdef inline void score_and_rank(Block[real]* block) noexcept nogil:
    """Do score_rows and rank_centers. Up to four features stay in registers through both."""
    cdef Py_ssize_t d = block.source.n_features
    if d > 4 or block.scales or block.source.has_gaps:
        score_rows(block)
        rank_centers(block)
        return
    pad_rows(block)
    if d == 1:
        rank_tiles(block, <One*>NULL)
    elif d == 2:
        rank_tiles(block, <Two*>NULL)
    elif d == 3:
        rank_tiles(block, <Three*>NULL)
    else:
        rank_tiles(block, <Four*>NULL)
