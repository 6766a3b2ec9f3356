"""One pass of fuzzy c-means (Bezdek, 1981), a block of rows at a time.

With s the squared distance from a row to a centre, the membership u is proportional to
s^(-1 / (m - 1)). The pass sums u^m x and u^m for each centre, whose ratio is the next centre, and
the objective, u^m s. No matrix of memberships is stored unless it is asked for.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport NAN
from libc.stdint cimport int32_t
from libc.string cimport memset

from ..base.arrays cimport bind, reserve, round_up
from ..base.power cimport power
from ..base.source cimport Source, open_source
from ..base.vec cimport (
    VECTOR_BYTES, Vec, less, load, muladd, real, root, splat, store, store_integers, total, where,
)
from ..distance.argmin cimport rank_centers
from ..distance.block cimport Block, count_tiles, fetch_rows, lanes, score_of, tile_rows
from ..distance.centers cimport SPARE_CENTERS, open_centers, pack_centers
from ..distance.exact cimport add_scaled
from ..distance.layout cimport write_by_row
from ..distance.scan cimport (
    L2_BYTES, Scan, Span, block_capacity, carve, open_blocks, plan_scan, run_scan,
)
from ..distance.score cimport score_rows, transpose_rows
from ..stats.sums cimport COUNT, WEIGHT, line_width
from .mahalanobis cimport (
    Norm, NormScratch, add_scatters, carve_norm_scratch, open_norm, score_by_norm
)
from .memberships cimport Fuzziness, as_fuzziness, find_lowest, find_shares
from .soft_sums cimport SoftSums, add_block, flush_sums, plan_soft_sums

cnp.import_array()

cdef enum:
    WAVE_VALUES = 1 << 18  # in the slots of the spans that run between two merges
    MIN_BLOCK_ROWS = 64  # to repay loading the sums
    # A span's slot holds these, then the lines of sums, then the scatter matrices.
    OBJECTIVE = 0
    N_UNSCORED = 1
    HEAD = 8

cdef cppclass Job[T]:
    Fuzziness fuzziness
    Norm[T] norm
    double* weights
    Py_ssize_t first_row  # of this wave
    double* slots
    Py_ssize_t slot_size
    Py_ssize_t sums_size  # each of these is 0 or NULL unless it is wanted
    Py_ssize_t scatter_size
    int32_t* labels
    T* highest
    T* matrix
    bint wants_distances  # in the matrix, in place of memberships

cdef cppclass Scratch[T]:
    T* weights  # 0 for unusable rows, and past the last
    T* highest
    SoftSums[T] sums
    NormScratch[T] norm


cdef Py_ssize_t lay_out(
    Scratch[real]* scratch, Job[real]* job, const Source* source, Py_ssize_t k,
    Py_ssize_t capacity, char* start,
) noexcept nogil:
    """Carve a thread's memory from `start`, and return its size."""
    cdef char* memory = start
    scratch.weights = <real*>carve(&memory, capacity * sizeof(real))
    scratch.highest = <real*>carve(&memory, capacity * sizeof(real))
    if job.norm.factors:
        carve_norm_scratch(&scratch.norm, source, capacity, &memory)
    cdef Py_ssize_t size = 0
    if job.sums_size:
        scratch.sums.origin = job.norm.origin
        size = plan_soft_sums(&scratch.sums, source, k, capacity, <real*>memory if start else NULL)
    if start:
        memset(memory, 0, size * sizeof(real))
    return memory - start + size * sizeof(real)


cdef inline void reset_weights(Block[real]* block, real* weights) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(2 * count_tiles(block)):
        store(weights + i * lanes(block), splat(<real>1))
    for i in range(block.count, count_tiles(block) * tile_rows(block)):
        weights[i] = 0


cdef inline void label_by_scores(Block[real]* block) noexcept nogil:
    """Give each row the first centre that scores block.best."""
    cdef Py_ssize_t v, i, c
    cdef Vec[real] best, label
    for v in range(2 * count_tiles(block)):
        i = v * lanes(block)
        best, label = load(block.best + i), splat(<real>0)
        for c in range(block.centers.count - 1, -1, -1):
            label = where(less(best, load(score_of(block, i, c))), label, splat(<real>c))
        store_integers(block.labels + i, label)


cdef inline void write_matrix(
    Block[real]* block, Job[real]* job, Scratch[real]* scratch, Py_ssize_t start
) noexcept nogil:
    cdef Py_ssize_t v, i, c
    cdef Vec[real] factor, score
    for v in range(2 * count_tiles(block)):
        i = v * lanes(block)
        factor = splat(<real>1) if job.wants_distances else load(scratch.highest + i)
        factor = where(less(splat(<real>0), load(scratch.weights + i)), factor, splat(<real>NAN))
        for c in range(block.centers.count):
            score = load(score_of(block, i, c))
            store(score_of(block, i, c), factor * (root(score) if job.wants_distances else score))
    write_by_row(block, job.matrix + start * block.centers.count)


cdef inline double weigh_rows(
    Block[real]* block, Job[real]* job, Scratch[real]* scratch
) noexcept nogil:
    """Multiply each row's weight by its highest membership^m. Return the block's objective."""
    cdef Py_ssize_t v, i
    cdef Vec[real] top, weight, objective = splat(<real>0)
    for v in range(2 * count_tiles(block)):
        i = v * lanes(block)
        top = load(scratch.highest + i)
        weight = load(scratch.weights + i) * power(top, job.fuzziness.of_highest)
        objective = muladd(weight, load(block.best + i), objective)
        store(scratch.weights + i, weight * top)
    return total(objective)


cdef inline void measure_block(
    Block[real]* block, Job[real]* job, Scratch[real]* scratch, Py_ssize_t start, double* slot
) noexcept nogil:
    """Score the rows, and write their labels if those are wanted."""
    cdef Py_ssize_t i
    cdef bint is_euclidean = job.norm.scales == NULL
    cdef real noise = <real>job.fuzziness.noise_score
    if is_euclidean:
        score_rows(block)
        if job.labels:
            rank_centers(block)
    else:
        score_by_norm(block, &job.norm, &scratch.norm)
    reset_weights(block, scratch.weights)
    slot[<int>N_UNSCORED] += find_lowest(block, is_euclidean, scratch.weights)
    if job.labels:
        if not is_euclidean:
            label_by_scores(block)
        for i in range(block.count):
            job.labels[start + i] = block.labels[i] | -(
                (scratch.weights[i] == 0) | (block.best[i] > noise)
            )


cdef void visit(Block[real]* block, Span span) noexcept nogil:
    cdef Job[real]* job = <Job[real]*>block.job
    cdef Scratch[real] scratch
    cdef Py_ssize_t i, k = block.centers.count, start = job.first_row + span.start
    cdef Py_ssize_t stop = min(job.first_row + span.stop, block.source.n_rows)
    cdef double* slot = job.slots + span.index * job.slot_size
    memset(slot, 0, job.slot_size * sizeof(double))
    lay_out(&scratch, job, block.source, k, block.capacity, <char*>block.scratch)
    while start < stop:
        fetch_rows(block, start, NULL, min(block.capacity, stop - start))
        measure_block(block, job, &scratch, start, slot)
        if not job.wants_distances:
            find_shares(block, &job.fuzziness, job.sums_size > 0, scratch.highest)
        if job.highest:
            for i in range(block.count):
                job.highest[start + i] = scratch.highest[i] if scratch.weights[i] else <real>NAN
        if job.matrix:
            write_matrix(block, job, &scratch, start)
        else:
            if job.weights:
                for i in range(block.count):
                    scratch.weights[i] *= <real>job.weights[start + i]
            slot[<int>OBJECTIVE] += weigh_rows(block, job, &scratch)
        if job.scatter_size:
            add_scatters(
                block, &job.norm, &scratch.norm, scratch.weights, slot + <int>HEAD + job.sums_size
            )
        if job.sums_size:
            if block.centers.is_expanded and not scratch.sums.n_wide_columns:
                transpose_rows(block)
            add_block(block, &scratch.sums, scratch.weights, slot + <int>HEAD)
        start += block.count
    if job.sums_size:
        flush_sums(block, &scratch.sums, slot + <int>HEAD)


cdef int open_pass(
    Scan[real]* scan, Job[real]* job, centers, int n_threads, list owner
) except -1:
    """Open the scan, with blocks and spans long enough to repay their sums."""
    cdef Py_ssize_t k = len(centers), n = scan.source.n_rows, d = scan.source.n_features
    cdef Py_ssize_t tile = 2 * VECTOR_BYTES // sizeof(real), work = 3 * k
    cdef Scratch[real] scratch
    open_centers(&scan.centers, scan.source, centers, owner)
    if job.norm.scales:
        scan.centers.is_expanded = False
    pack_centers(&scan.centers, owner)
    if job.norm.factors:
        work += d if job.norm.is_shared and not scan.source.has_missing else k * d
    plan_scan(scan, work, n_threads)
    scan.capacity = max(
        block_capacity(d, k, sizeof(real)), 4 * MIN_BLOCK_ROWS if job.scatter_size else 0,
        MIN_BLOCK_ROWS,
    )
    if not job.norm.factors and k * d * sizeof(real) < <size_t>L2_BYTES // 2:
        # Wide rows, their panel and the next block must all stay in the second cache.
        scan.capacity = min(scan.capacity, max(32, L2_BYTES // (3 * d * sizeof(real)) // 32 * 32))
    scan.capacity = min(scan.capacity, round_up(n, tile))
    if not job.norm.factors:  # with them, so long a span could keep Ctrl-C waiting
        scan.span_rows = max(scan.span_rows, min(1024, n // 8))
    scan.span_rows = round_up(scan.span_rows, scan.capacity)
    return open_blocks(
        scan, k + SPARE_CENTERS, lay_out(&scratch, job, scan.source, k, scan.capacity, NULL), owner
    )


cdef tuple run(real* _type, rows, weights, model, double m, double noise, out, int n_threads):
    cdef Scan[real] scan
    cdef Job[real] job
    cdef list owner = []
    cdef double* sums
    cdef double* line
    cdef double* scatter
    scan.source = open_source(rows)
    cdef Py_ssize_t span, k = len(model.scored), n = scan.source.n_rows, d = scan.source.n_features
    job.fuzziness = as_fuzziness(_type, m, noise)
    open_norm(&job.norm, model, d)
    bind(&job.weights, weights, n)
    bind(&sums, out.get("sums"), k * line_width(scan.source))
    bind(&scatter, out.get("scatter"), k * d * d)
    bind(&job.labels, out.get("labels"), n)
    bind(&job.highest, out.get("tops"), n)
    bind(&job.matrix, out.get("memberships", out.get("distances")), n * k)
    job.wants_distances = "distances" in out
    job.sums_size = k * line_width(scan.source) if sums else 0
    job.scatter_size = k * d * d if scatter else 0
    job.slot_size = round_up(HEAD + job.sums_size + job.scatter_size, 8)
    open_pass(&scan, &job, model.scored, n_threads, owner)

    # The merge adds the slots one by one, so the size of a wave leaves no trace in the result.
    cdef Py_ssize_t n_left = (n + scan.span_rows - 1) // scan.span_rows
    cdef Py_ssize_t wave = min(n_left, max(2 * scan.n_threads, WAVE_VALUES // job.slot_size))
    cdef double* totals = <double*>reserve(owner, (wave + 1) * job.slot_size * sizeof(double))
    memset(totals, 0, job.slot_size * sizeof(double))
    job.slots, job.first_row = totals + job.slot_size, 0
    while n_left:
        scan.n_spans = min(wave, n_left)
        if run_scan(&scan, <void*>visit[real], &job) and not scan.source.has_missing:
            return NAN, 1
        for span in range(scan.n_spans):
            add_scaled(totals, job.slots + span * job.slot_size, 1, job.slot_size)
        job.first_row += scan.n_spans * scan.span_rows
        n_left -= scan.n_spans
        PyErr_CheckSignals()
    add_scaled(sums, totals + <int>HEAD, 1, job.sums_size)
    for span in range(k if sums else 0):
        line = sums + span * line_width(scan.source)
        line[<int>COUNT] = line[<int>WEIGHT] > 0
    add_scaled(scatter, totals + <int>HEAD + job.sums_size, 1, job.scatter_size)
    return totals[<int>OBJECTIVE], <Py_ssize_t>totals[<int>N_UNSCORED]


def sweep(rows, weights, model, double m, double noise, dict out, int n_threads):
    """Return the objective, and 0 unless some row's scores did not fit the rows' type.

    `model` is a Packed of _core/fuzzy/norms.py. The pass adds to out["sums"], about model.origin,
    and to out["scatter"]. Or it fills out["labels"], out["tops"] (each row's highest membership),
    and out["memberships"] or out["distances"].
    """
    if open_source(rows).is_double:
        return run(<double*>NULL, rows, weights, model, m, noise, out, n_threads)
    return run(<float*>NULL, rows, weights, model, m, noise, out, n_threads)
