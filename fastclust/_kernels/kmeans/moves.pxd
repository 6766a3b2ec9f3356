"""The record of one assignment step: the new labels, and which rows changed."""

from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcmp, memcpy

from ..base.vec cimport lowest_bit, real
from ..distance.block cimport Block, expect_rows, fetch_rows
from ..distance.search cimport find_nearest

cdef extern from * nogil:
    void atomic_or "__sync_fetch_and_or"(uint64_t* word, uint64_t bits)

cdef struct Tally:
    Py_ssize_t changed
    Py_ssize_t distances
    double effort  # in rows measured in full

cdef struct Job:
    int32_t* labels
    int32_t* previous  # NULL in the first step
    uint64_t* changed
    Tally* tallies  # one for each span
    void* bounds
    bint is_fresh  # the bounds are not set yet
    bint is_shuffled  # a span's rows come from anywhere, so threads share words of `changed`


cdef inline Py_ssize_t record_labels(
    Block[real]* block, Py_ssize_t start, const Py_ssize_t* ids
) noexcept nogil:
    cdef Job job = (<Job*>block.job)[0]
    cdef Py_ssize_t first, i, row, n_changed = 0
    cdef const int32_t* labels = block.labels
    cdef uint64_t differ
    if job.previous == NULL:
        memcpy(job.labels + start, block.labels, block.count * sizeof(int32_t))
        return block.count
    if ids == NULL and not memcmp(job.labels + start, labels, block.count * sizeof(int32_t)):
        return 0
    for first in range(0, block.count, 64):
        differ = 0
        for i in range(min(first + 64, block.count) - 1, first - 1, -1):
            differ = 2 * differ + (job.labels[ids[i] if ids else start + i] != labels[i])
        while differ:
            i = first + lowest_bit(differ)
            differ &= differ - 1
            row = ids[i] if ids else start + i
            job.previous[row], job.labels[row] = job.labels[row], labels[i]
            n_changed += 1
            if job.is_shuffled:
                atomic_or(job.changed + (row >> 6), <uint64_t>1 << (row & 63))
            else:
                job.changed[row >> 6] |= <uint64_t>1 << (row & 63)
    return n_changed


cdef inline void search_rows(
    Block[real]* block, Py_ssize_t start, const Py_ssize_t* ids, Py_ssize_t count, Tally* tally
) noexcept nogil:
    """Do find_nearest for `count` rows, or for a block of them if `ids` holds more."""
    cdef Py_ssize_t size = min(count, block.capacity)
    fetch_rows(block, start, ids, size)
    if count > size:
        expect_rows(block, ids + size, min(count - size, size))
    find_nearest(block)
    tally.distances += size * block.centers.count
    tally.effort += size


cdef inline void measure_rows(
    Block[real]* block, Py_ssize_t start, const Py_ssize_t* ids, Py_ssize_t count, Tally* tally
) noexcept nogil:
    search_rows(block, start, ids, count, tally)
    tally.changed += record_labels(block, start, ids)
