"""The nearest centre of each row, by brute force."""

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from .arrays cimport bind
from .block cimport Block, exact_score, fetch_rows, lanes, own_scores
from .distances cimport distance_of
from .rank cimport settle
from .scan cimport MAX_BLOCK_ROWS, Scan, Span, open_exact_scan, run_scan
from .score cimport blunt_lanes, sharp_floor
from .search cimport find_nearest, open_search
from .source cimport open_source
from .vec cimport load, lowest_bit, real, root, store

cnp.import_array()

cdef enum:
    FEW_ROWS = 4  # up to here, exact distances cost less than packing the centres

cdef struct Job:
    int32_t* labels
    void* distances
    bint is_exact


cdef inline void set_exact_distance(Block[real]* block, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t j, d = block.source.n_features, label = max(block.labels[i], 0)
    cdef bint is_center = True
    for j in range(d):
        is_center &= block.rows[i][j] == block.centers.values[label * d + j]
    block.best[i] = 0 if is_center else <real>distance_of(block, exact_score(block, i, label))


cdef inline void find_distances(Block[real]* block) noexcept nogil:
    """Turn block.best into distances. Only direct scores are sharp enough to reuse."""
    cdef Py_ssize_t i, v
    cdef unsigned blunt
    cdef double scores[MAX_BLOCK_ROWS]
    if block.centers.is_large or block.centers.precise:
        own_scores(block, block.labels, scores)
        for i in range(block.count):
            block.best[i] = <real>distance_of(block, scores[i])
        return
    for v in range((block.count + lanes(block) - 1) // lanes(block)):
        i = v * lanes(block)
        blunt = blunt_lanes(load(block.best + i), sharp_floor(block, i))
        store(block.best + i, root(load(block.best + i)))
        while blunt and i + lowest_bit(blunt) < block.count:
            set_exact_distance(block, i + lowest_bit(blunt))
            blunt &= blunt - 1


cdef void visit(Block[real]* block, Span span) noexcept nogil:
    cdef Job* job = <Job*>block.job
    cdef Py_ssize_t i, start = span.start
    while start < span.stop:
        fetch_rows(block, start, NULL, min(block.capacity, span.stop - start))
        if job.is_exact:
            for i in range(block.count):
                block.labels[i] = settle(block, i, INFINITY)
        else:
            find_nearest(block)
        memcpy(job.labels + start, block.labels, block.count * sizeof(int32_t))
        if job.distances:
            find_distances(block)
            memcpy(<real*>job.distances + start, block.best, block.count * sizeof(real))
        start += block.count


cdef Py_ssize_t run(real* out, rows, centers, labels, distances, int n_threads) except -1:
    cdef Scan[real] scan
    cdef Job job
    cdef list owner = []
    cdef Py_ssize_t n = open_source(rows).n_rows
    bind(&job.labels, labels, n)
    bind(&out, distances, n)
    job.distances, job.is_exact = out, False
    if n <= FEW_ROWS:
        open_exact_scan(&scan, rows, centers, 1, owner)
        # A distance must not depend on the call's size, and direct ones come from the scores.
        job.is_exact = scan.centers.is_large or out == NULL
    if not job.is_exact:
        open_search(&scan, rows, centers, n_threads, 0, owner)
    return run_scan(&scan, <void*>visit[real], &job)


def assign(rows, centers, labels, distances, int n_threads):
    """Fill `labels` and, unless None, `distances`. Return 0 unless a row got the label -1."""
    if open_source(rows).is_double:
        return run(<double*>NULL, rows, centers, labels, distances, n_threads)
    return run(<float*>NULL, rows, centers, labels, distances, n_threads)
