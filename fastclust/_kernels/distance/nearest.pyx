"""The nearest centre of each row, and its distance."""

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memcmp, memcpy

from ..base.arrays cimport bind
from ..base.source cimport Source, is_sparse, open_source
from ..base.vec cimport load, lowest_bit, real, root, store
from .argmin cimport settle
from .block cimport Block, exact_score, fetch_rows, lanes, own_scores
from .centers cimport Centers, open_centers, pack_centers
from .distances cimport distance_of
from .quantize cimport Codes, encode_centers
from .scan cimport MAX_BLOCK_ROWS, Scan, Span, open_blocks, open_packed_scan, plan_scan, run_scan
from .score cimport imprecise_lanes, precision_floor
from .search cimport (
    MIN_SCREENED_ROWS, can_screen, can_use_tree, find_nearest, open_screens, open_tree,
)
from .tree cimport Tree, build_tree

cnp.import_array()

cdef enum:
    FEW_ROWS = 4  # up to here, exact distances cost less than packing the centres
    # So do this many pairs of very wide rows, whose tile and packed centres take tens of megabytes.
    FEW_PAIRS = 128
    VERY_WIDE = 16384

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
    cdef unsigned imprecise
    cdef double scores[MAX_BLOCK_ROWS]
    if block.centers.is_large or block.centers.precise:
        own_scores(block, block.labels, scores)
        for i in range(block.count):
            block.best[i] = <real>distance_of(block, scores[i])
        return
    for v in range((block.count + lanes(block) - 1) // lanes(block)):
        i = v * lanes(block)
        imprecise = imprecise_lanes(load(block.best + i), precision_floor(block, i))
        store(block.best + i, root(load(block.best + i)))
        while imprecise and i + lowest_bit(imprecise) < block.count:
            set_exact_distance(block, i + lowest_bit(imprecise))
            imprecise &= imprecise - 1


cdef void visit(Block[real]* block, Span span) noexcept nogil:
    cdef Job* job = <Job*>block.job
    cdef Py_ssize_t i, start = span.start
    cdef int32_t* labels = block.labels
    cdef real* best = block.best
    cdef bint is_full
    while start < span.stop:
        fetch_rows(block, start, NULL, min(block.capacity, span.stop - start))
        is_full = block.count == block.capacity  # so whole vectors can go straight to the output
        block.labels = job.labels + start if is_full else labels
        block.best = <real*>job.distances + start if is_full and job.distances else best
        if job.is_exact:
            for i in range(block.count):
                block.labels[i] = settle(block, i, INFINITY)
        else:
            find_nearest(block)
        if job.distances:
            find_distances(block)
        if not is_full:
            memcpy(job.labels + start, labels, block.count * sizeof(int32_t))
            if job.distances:
                memcpy(<real*>job.distances + start, best, block.count * sizeof(real))
        start += block.count
    block.labels, block.best = labels, best


cdef class Prepared:
    """Centres made ready for one kind of rows. Read-only once it is shared."""

    cdef Centers[float] floats
    cdef Centers[double] doubles
    cdef Codes codes
    cdef bint has_codes
    cdef Tree tree
    cdef Py_ssize_t longest  # the most stored values of a sparse row that the error bound covers
    cdef list owner


cdef inline Centers[real]* centers_of(Prepared prepared, Scan[real]* _scan) noexcept:
    if real is float:
        return &prepared.floats
    else:
        return &prepared.doubles


cdef inline bint is_exact(
    const Source* source, Centers[real]* centers, bint has_distances
) noexcept:
    """Say whether to measure every pair in float64, without scores."""
    # A distance must not depend on the call's size, and direct ones come from the scores.
    if has_distances and not centers.is_large:
        return False
    cdef bint is_very_wide = source.n_features >= VERY_WIDE and not is_sparse(source)
    cdef Py_ssize_t n_pairs = source.n_rows * centers.count
    return source.n_rows <= FEW_ROWS or (is_very_wide and n_pairs <= FEW_PAIRS)


cdef Prepared prepare(Scan[real]* scan, array, dict cache, bint has_distances):
    """Go only as far as these rows repay, unless the result is to be cached."""
    cdef const Source* source = scan.source
    cdef Py_ssize_t longest = source.csr.longest if is_sparse(source) else -1
    cdef Prepared prepared
    cdef object kind
    if cache is not None:
        kind = Prepared, source.is_double, source.is_cosine, source.has_missing, longest < 0
        prepared = cache.get(kind)
        if prepared is not None and prepared.longest >= longest:
            return prepared
    prepared = Prepared.__new__(Prepared)
    prepared.owner, prepared.longest = [], longest
    cdef Centers[real]* centers = centers_of(prepared, scan)
    open_centers(centers, source, array, prepared.owner)
    if cache is not None or not is_exact(source, centers, has_distances):
        pack_centers(centers, prepared.owner)
    if (cache is not None or source.n_rows >= MIN_SCREENED_ROWS) and can_screen(centers):
        encode_centers(&prepared.codes, centers, prepared.owner)
        prepared.has_codes = True
    if can_use_tree(centers, source.n_rows if cache is None else 1 << 30):
        build_tree(&prepared.tree, centers, prepared.owner)
    if cache is not None:
        cache[kind] = prepared
    return prepared


cdef Py_ssize_t run(real* out, rows, centers, labels, distances, int n_threads, cache) except -1:
    cdef Scan[real] scan
    cdef Job job
    cdef list owner = []
    scan.source = open_source(rows)
    cdef Py_ssize_t n = scan.source.n_rows
    cdef Prepared prepared = prepare(&scan, centers, cache, distances is not None)
    scan.centers = centers_of(prepared, &scan)[0]
    scan.centers.source = scan.source
    bind(&job.labels, labels, n)
    bind(&out, distances, n)
    job.distances = out
    job.is_exact = is_exact(scan.source, &scan.centers, out != NULL)
    if job.is_exact:
        plan_scan(&scan, 1, 1)
        scan.capacity = FEW_ROWS  # without scores, rows need not come in whole tiles
        open_blocks(&scan, 0, 0, owner)
    else:
        open_packed_scan(&scan, n_threads, 0, owner)
        if not (prepared.tree.height and open_tree(&scan, &prepared.tree)) and prepared.has_codes:
            open_screens(&scan, &prepared.codes, owner)
    return run_scan(&scan, <void*>visit[real], &job)


def assign(rows, centers, labels, distances, int n_threads, dict cache=None):
    """Fill `labels` and, unless None, `distances`. Return 0 unless a row got the label -1.

    `cache` holds the prepared centres from call to call. They must not change in between.
    """
    if open_source(rows).is_double:
        return run(<double*>NULL, rows, centers, labels, distances, n_threads, cache)
    return run(<float*>NULL, rows, centers, labels, distances, n_threads, cache)


def have_same_bytes(cnp.ndarray first not None, cnp.ndarray second not None):
    """Compare two arrays, of which any that is not C-contiguous counts as different."""
    cdef Py_ssize_t size = cnp.PyArray_NBYTES(first)
    return (
        cnp.PyArray_IS_C_CONTIGUOUS(first)
        and cnp.PyArray_IS_C_CONTIGUOUS(second)
        and size == cnp.PyArray_NBYTES(second)
        and memcmp(cnp.PyArray_DATA(first), cnp.PyArray_DATA(second), size) == 0
    )
