"""Give each row the centre with the lowest weight * squared distance + price.

Each row also gets a margin: a lower bound on how much its centre's price must rise before another
centre is as cheap. Rows whose margin the scores' error could hide are settled in float64.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint64_t

from ..base.arrays cimport bind, reserve
from ..base.source cimport open_source
from ..base.vec cimport (
    Mask, Vec, less, load, maximum, minimum, muladd, real, splat, store, store_integers, where,
)
from ..distance.block cimport (
    Block, count_tiles, exact_score, fetch_rows, lanes, score_of, tile_rows,
)
from ..distance.centers cimport largest_finite, roundoff, smallest_normal
from ..distance.scan cimport Scan, Span, open_scan, run_scan
from ..distance.score cimport score_rows, score_slack

cnp.import_array()

cdef struct Job:
    double* weights  # at most 1, or NULL
    double* prices
    void* rounded  # the prices in the rows' type, rounded down, and then their sizes
    double largest_price
    int32_t* labels
    double* margins
    bint spreads_ties
    double shift


cdef inline void rank_vector(Block[real]* block, Py_ssize_t i) noexcept nogil:
    """Label the vector of rows from i on. block.best has their weights, and gets their margins."""
    cdef Job* job = <Job*>block.job
    cdef Py_ssize_t c, k = block.centers.count
    cdef const real* prices = <real*>job.rounded
    cdef const real* scores = score_of(block, i, 0)
    cdef real error = block.centers.relative_error + <real>(8 * roundoff(scores))
    cdef Vec[real] weight = load(block.best + i), factor = weight * splat(<real>(1 - error))
    cdef Vec[real] best = splat(<real>INFINITY), zero = splat(<real>0), one = splat(<real>1)
    cdef Vec[real] cost, label = zero, number = zero, price = zero
    cdef Mask[real] wins
    # A score that overflowed is only known to be about this large.
    cdef Vec[real] second = muladd(
        factor, splat(<real>(largest_finite(scores) / 2)), splat(<real>-job.largest_price)
    )
    for c in range(k):
        cost = muladd(load(scores + c * tile_rows(block)), factor, splat(<real>prices[c]))
        wins = less(cost, best)
        label, price = where(wins, number, label), where(wins, splat(<real>prices[k + c]), price)
        second, best = minimum(maximum(cost, best), second), minimum(cost, best)
        number = number + one
    cost = (maximum(best, zero - best) + price) * splat(<real>(4 * error))
    cost = cost + muladd(weight + weight, score_slack(block, i), splat(smallest_normal(scores)))
    store(block.best + i, (second - best) * splat(<real>(1 - error)) - cost)
    store_integers(block.labels + i, label)


cdef inline uint64_t lot_of(Py_ssize_t row, Py_ssize_t c) noexcept nogil:
    """Return a number that looks random, and depends on the row and the centre alone."""
    cdef uint64_t lot = (row + 1) * 0x9E3779B97F4A7C15ULL + c * 0xD6E8FEB86659FD93ULL
    return (lot ^ lot >> 32) * 0x9E3779B97F4A7C15ULL


cdef inline void settle(Block[real]* block, Py_ssize_t i, Py_ssize_t row) noexcept nogil:
    cdef Job* job = <Job*>block.job
    cdef double cost, rounding, best = INFINITY, second = INFINITY
    cdef double weight = job.weights[row] if job.weights else 1
    cdef int32_t c, label = -1
    for c in range(block.centers.count):
        cost = weight * exact_score(block, i, c) + job.prices[c]
        rounding = 1e-14 * (fabs(cost) + fabs(job.prices[c]) + job.shift)
        if job.spreads_ties and label >= 0 and fabs(cost - best) <= rounding < INFINITY:
            label = c if lot_of(row, c) < lot_of(row, label) else label
            second = best = min(cost, best)
        elif cost < best:
            label, best, second = c, cost, best
        elif cost < second:
            second = cost
    job.labels[row], job.margins[row] = label, second - best
    block.n_unusable += label < 0


cdef void visit(Block[real]* block, Span span) noexcept nogil:
    cdef Job* job = <Job*>block.job
    cdef Py_ssize_t i, start = span.start
    cdef bint prices_fit = job.largest_price < largest_finite(block.best) / 16
    while start < span.stop:
        fetch_rows(block, start, NULL, min(block.capacity, span.stop - start))
        score_rows(block)
        for i in range(count_tiles(block) * tile_rows(block)):
            block.best[i] = 1
        for i in range(block.count if job.weights else 0):
            block.best[i] = <real>job.weights[start + i]
        for i in range(2 * count_tiles(block)):
            rank_vector(block, i * lanes(block))
        for i in range(block.count):
            job.labels[start + i], job.margins[start + i] = block.labels[i], block.best[i]
            if not (block.best[i] > 0 and prices_fit):
                settle(block, i, start + i)
        start += block.count


cdef Py_ssize_t run(real* rounded, rows, centers, Job* job, int n_threads) except -1:
    cdef Scan[real] scan
    cdef list owner = []
    cdef Py_ssize_t c, k = len(centers)
    cdef double size
    job.rounded = rounded = <real*>reserve(owner, 2 * k * sizeof(real))
    job.largest_price = 0
    for c in range(k):
        size = fabs(job.prices[c])
        rounded[c] = <real>(job.prices[c] - 4 * roundoff(rounded) * size)
        rounded[k + c], job.largest_price = <real>size, max(job.largest_price, size)
    open_scan(&scan, rows, centers, n_threads, 0, owner)
    return run_scan(&scan, <void*>visit[real], job)


def assign(rows, weights, centers, prices, shift, labels, margins, spread_ties, int n_threads):
    """Fill `labels` and `margins`. Return 0 unless a row got -1.

    With `spread_ties`, centres that cost a row the same draw lots for it. Otherwise equal rows all
    go to the first, from where the repair would have to move them one by one. `shift` was just
    taken off all prices, which still carry its rounding.
    """
    cdef Job job
    job.spreads_ties, job.shift = spread_ties, abs(shift)
    cdef Py_ssize_t n = open_source(rows).n_rows
    bind(&job.weights, weights, n)
    bind(&job.prices, prices, len(centers))
    bind(&job.labels, labels, n)
    bind(&job.margins, margins, n)
    if open_source(rows).is_double:
        return run(<double*>NULL, rows, centers, &job, n_threads)
    return run(<float*>NULL, rows, centers, &job, n_threads)
