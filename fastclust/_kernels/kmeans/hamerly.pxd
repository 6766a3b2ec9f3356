"""Hamerly's (2010) bound: it skips rows that are clearly nearest to their own centre.

A row's margin is its distance to the second nearest centre less that to the nearest. When the
centres move, the margin shrinks by at most the move of the row's centre plus the largest other
move. `losses` adds these amounts up for each cluster, and a row stores key = margin + losses at the
time of measuring. So it keeps its label while key > losses, and a skipped row needs no write.
"""

from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memmove

from ..base.vec cimport (
    Vec, lane_bits, less, load, lowest_bit, maximum, minimum, muladd, real, root, splat, store,
)
from ..distance.block cimport Block, count_tiles, lanes
from ..distance.centers cimport largest_finite, roundoff
from ..distance.scan cimport MAX_BLOCK_ROWS, Span
from ..distance.score cimport score_slack
from .moves cimport Job, Tally, record_labels, search_rows
from .narrow cimport NarrowCopy, fill_copy, nearest_to_original, rounding_loss

cdef enum:
    BATCH = 512  # rows tested at a time
    EXACT_EFFORT = 8  # the time of a row that is measured pair by pair in float64, in usual ones

cdef struct HamerlyBounds:
    void* keys
    void* losses  # by label, from -1 on
    NarrowCopy copy


cdef inline void find_margins(Block[real]* block, const NarrowCopy* copy) noexcept nogil:
    """Replace block.best by a lower bound on the margin."""
    cdef Py_ssize_t v, i
    cdef real error = 2 * block.centers.relative_error
    cdef Vec[real] slack, near, far, margin
    for v in range(2 * count_tiles(block)):
        i = v * lanes(block)
        slack = score_slack(block, i) * splat(<real>1.25)
        near = muladd(load(block.best + i), splat(<real>(1 + error)), slack)
        far = minimum(splat(largest_finite(block.best)), load(block.second + i))
        far = maximum(far * splat(<real>(1 - error)) - slack, splat(<real>0))
        margin = root(far) - root(near)
        if real is float and copy.original and i < block.count:
            margin = margin - rounding_loss(block, copy, i, root(near))
        if block.source.has_missing:  # drift bounds the distance before it is rescaled
            margin = margin / root(load(block.norms + i))
        store(block.best + i, margin)


cdef inline void renew_keys(
    Block[real]* block, Py_ssize_t start, const Py_ssize_t* ids, Py_ssize_t count, Tally* tally
) noexcept nogil:
    cdef HamerlyBounds* bounds = <HamerlyBounds*>(<Job*>block.job).bounds
    cdef real* keys = <real*>bounds.keys
    cdef const real* losses = <real*>bounds.losses + 1
    cdef real down = 1 - 8 * roundoff(keys)
    cdef Py_ssize_t i, n_unusable = block.n_unusable
    if real is float and bounds.copy.unfilled:
        fill_copy(block, &bounds.copy, start, start + count)
    search_rows(block, start, ids, count, tally)
    find_margins(block, &bounds.copy)
    if real is float and bounds.copy.original:
        block.n_unusable = n_unusable  # only the original rows can tell
        for i in range(block.count):
            if not block.best[i] > 0:
                block.labels[i] = nearest_to_original(
                    block, &bounds.copy, ids[i] if ids else start + i
                )
                tally.effort += <double>EXACT_EFFORT
    tally.changed += record_labels(block, start, ids)
    for i in range(block.count):
        keys[ids[i] if ids else start + i] = (block.best[i] + losses[block.labels[i]]) * down


cdef inline Py_ssize_t list_expired(
    Block[real]* block, Py_ssize_t start, Py_ssize_t size, Py_ssize_t* ids
) noexcept nogil:
    """List those of up to 64 rows whose margin may be used up, and return their number."""
    cdef Job* job = <Job*>block.job
    cdef const real* keys = <real*>(<HamerlyBounds*>job.bounds).keys + start
    cdef const real* losses = <real*>(<HamerlyBounds*>job.bounds).losses + 1
    cdef const int32_t* labels = job.labels + start
    cdef real left[64]
    cdef Py_ssize_t i, v, count = 0, n = lanes(block)
    cdef uint64_t holds = 0, expired
    for i in range(size):
        left[i] = keys[i] - losses[labels[i]]
    for v in range(64 // n):
        holds |= <uint64_t>lane_bits(less(splat(<real>0), load(&left[v * n]))) << (v * n)
    expired = ~holds & (~<uint64_t>0 >> (64 - size))
    while expired:
        ids[count] = start + lowest_bit(expired)
        expired &= expired - 1
        count += 1
    return count


cdef inline void renew_all(
    Block[real]* block, Py_ssize_t start, Py_ssize_t stop, Tally* tally
) noexcept nogil:
    while start < stop:
        renew_keys(block, start, NULL, min(block.capacity, stop - start), tally)
        start += block.count


cdef inline void follow_hamerly(Block[real]* block, Span span, Tally* tally) noexcept nogil:
    cdef Py_ssize_t ids[BATCH + 2 * MAX_BLOCK_ROWS]
    cdef Py_ssize_t word, row, stop, size, done, start = span.start, count = 0
    if (<Job*>block.job).is_fresh:
        renew_all(block, start, span.stop, tally)
        return
    while start < span.stop:
        stop = min(start + BATCH, span.stop)
        size = 0
        for word in range((stop - start + 63) // 64):
            row = start + 64 * word
            size += list_expired(block, row, min(64, stop - row), ids + count + size)
        if 4 * size > 3 * (stop - start):  # reading in order is faster, and renews the others too
            renew_all(block, start, stop, tally)
        else:
            count += size
        done = 0
        # A block waits until the next is known, so that it can request those rows.
        while count - done >= (2 * block.capacity if stop < span.stop else 1):
            renew_keys(block, 0, ids + done, count - done, tally)
            done += block.count
        count -= done
        memmove(ids, ids + done, count * sizeof(Py_ssize_t))
        start = stop
