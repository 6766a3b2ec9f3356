"""Rows times a matrix, about a mean: principal components, and Gaussian densities."""

cimport numpy as cnp
from libc.math cimport INFINITY

from .arrays cimport bind, round_up
from .block cimport Block, count_tiles, fetch_rows, lanes, score_of, tile_rows
from .layout cimport write_by_row
from .power cimport two_to
from .scan cimport Scan, Span, open_scan, run_scan
from .score cimport tile_panel, transpose_rows
from .shares cimport write_shares
from .source cimport open_source
from .vec cimport Vec, less, load, minimum, muladd, real, splat, store, where

cnp.import_array()

cdef struct Job:
    const void* means
    const void* matrices  # their rows padded with zeros to a multiple of four
    const void* penalties  # NULL asks for the products themselves
    void* out


cdef inline void multiply(
    Block[real]* block, Py_ssize_t t, const real* mean, const real* matrix, Py_ssize_t n_terms,
    Vec[real]* sums,
) noexcept nogil:
    """Multiply a tile's first `n_terms` features, less the mean, by four rows of a matrix."""
    cdef Py_ssize_t j, r, v, n = lanes(block), d = block.source.n_features
    cdef const real* panel = block.panel + t * tile_panel(block)
    cdef Vec[real] x
    for r in range(8):
        sums[r] = splat(<real>0)
    for j in range(n_terms):
        for v in range(2):
            x = load(panel + (2 * j + v) * n) - splat(<real>mean[j])
            for r in range(4):
                sums[2 * r + v] = muladd(x, splat(<real>matrix[r * d + j]), sums[2 * r + v])


cdef inline void project_tile(Block[real]* block, const Job* job, Py_ssize_t t) noexcept nogil:
    cdef Py_ssize_t group, r, d = block.source.n_features
    cdef Vec[real] sums[8]
    for group in range((block.centers.count + 3) // 4):
        multiply(block, t, <real*>job.means, <real*>job.matrices + 4 * group * d, d, sums)
        for r in range(8):
            store(score_of(block, t * tile_rows(block), 4 * group) + r * lanes(block), sums[r])


cdef inline void score_tile(Block[real]* block, const Job* job, Py_ssize_t t) noexcept nogil:
    """Set each class's score to penalty + |matrix (x - mean)|^2, for a lower triangular matrix."""
    cdef Py_ssize_t c, group, r, d = block.source.n_features
    cdef const real* matrix = <real*>job.matrices
    cdef Vec[real] sums[8]
    cdef Vec[real] totals[2]
    for c in range(block.centers.count):
        totals[0] = totals[1] = splat(<real>(<real*>job.penalties)[c])
        for group in range((d + 3) // 4):
            multiply(block, t, <real*>job.means + c * d, matrix, min(d, 4 * group + 4), sums)
            for r in range(8):
                totals[r & 1] = muladd(sums[r], sums[r], totals[r & 1])
            matrix += 4 * d
        for r in range(2):
            store(score_of(block, t * tile_rows(block), c) + r * lanes(block), totals[r])


cdef inline void write_posteriors(Block[real]* block, Py_ssize_t i, real* out) noexcept nogil:
    cdef Py_ssize_t c, k = block.centers.count, tile = tile_rows(block)
    cdef real* scores = score_of(block, i, 0)
    cdef Vec[real] excess, lowest = splat(<real>INFINITY)
    cdef Vec[real] limit = splat(<real>(-100 if real is float else -1000))  # short of subnormals
    for c in range(k):
        lowest = minimum(lowest, load(scores + c * tile))
    for c in range(k):
        excess = lowest - load(scores + c * tile)
        store(scores + c * tile, where(less(limit, excess), two_to(excess), splat(<real>0)))
    write_shares(block, scores, k, lowest, out + i, block.count - i)


cdef void visit(Block[real]* block, Span span) noexcept nogil:
    cdef const Job* job = <Job*>block.job
    cdef Py_ssize_t t, start = span.start
    while start < span.stop:
        fetch_rows(block, start, NULL, min(block.capacity, span.stop - start))
        transpose_rows(block)
        if job.penalties:
            for t in range(count_tiles(block)):
                score_tile(block, job, t)
            for t in range((block.count + lanes(block) - 1) // lanes(block)):
                write_posteriors(block, t * lanes(block), <real*>job.out + start)
        else:
            for t in range(count_tiles(block)):
                project_tile(block, job, t)
            write_by_row(block, <real*>job.out + start * block.centers.count)
        start += block.count


cdef Py_ssize_t run(
    real* values, rows, means, matrices, penalties, out, Py_ssize_t k, int n_threads
) except -1:
    cdef Scan[real] scan
    cdef list owner = []
    cdef Py_ssize_t d = rows.n_features
    cdef bint is_projection = penalties is None
    cdef Job job
    bind(&values, means, d if is_projection else k * d)
    job.means = values
    bind(&values, matrices, d * (round_up(k, 4) if is_projection else k * round_up(d, 4)))
    job.matrices = values
    bind(&values, penalties, k)
    job.penalties = values
    bind(&values, out, k * <Py_ssize_t>rows.n_rows)
    job.out = values
    # The scan's centres only size its blocks.
    open_scan(&scan, rows, matrices[:k] if is_projection else means, n_threads, 0, owner)
    return run_scan(&scan, <void*>visit[real], &job)


def project(rows, mean, matrix, out, int n_threads):
    """Fill out[row] with matrix (row - mean). All arrays have the rows' type."""
    cdef Py_ssize_t k = out.shape[1]
    if open_source(rows).is_double:
        run(<double*>NULL, rows, mean, matrix, None, out, k, n_threads)
    else:
        run(<float*>NULL, rows, mean, matrix, None, out, k, n_threads)


def posteriors(rows, means, matrices, penalties, out, int n_threads):
    """Fill out[class, row] with the shares of 2^-score. Return 0 if every row was usable."""
    if open_source(rows).is_double:
        return run(<double*>NULL, rows, means, matrices, penalties, out, len(means), n_threads)
    return run(<float*>NULL, rows, means, matrices, penalties, out, len(means), n_threads)
