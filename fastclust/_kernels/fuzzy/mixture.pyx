"""One pass of rows against a mixture of Gaussians: Bayes' rule, and the sums that EM needs.

A component's weighted density is exp(-(score + penalty) / 2). The score is the squared Mahalanobis
distance, and the penalty holds the weight and the determinant. Of a row with missing values, the
observed features count alone. Posteriors last for one block of rows, unless they are asked for.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, M_LN2, NAN
from libc.stdint cimport int32_t
from libc.string cimport memset

from ..base.arrays cimport bind, reserve, round_up
from ..base.power cimport binary_log, two_to
from ..base.source cimport Source, open_source
from ..base.vec cimport (
    VECTOR_BYTES, Vec, count_bits, is_number, lane_bits, less, load, lowest_bit, minimum, muladd,
    real, root, splat, store, store_integers, total, where,
)
from ..distance.block cimport Block, count_tiles, fetch_rows, lanes, score_of, tile_rows
from ..distance.centers cimport SPARE_CENTERS, open_centers, pack_centers
from ..distance.exact cimport add_scaled
from ..distance.layout cimport write_by_center, write_by_row
from ..distance.scan cimport Scan, Span, carve, open_blocks, plan_scan, run_scan
from ..distance.score cimport set_missing_factors, tile_panel, transpose_rows
from .diagonal cimport add_squares, score_diagonal
from .mahalanobis cimport (
    Norm, NormScratch, add_scatter, carve_norm_scratch, expect_block, find_row_shares, open_norm,
    score_by_norm,
)

cnp.import_array()

cdef enum:
    # A span's slot holds these, then by component the weights, the sums of z, and the scatters.
    LOG_LIKELIHOOD = 0
    WEIGHT = 1
    HEAD = 2
    WAVE_VALUES = 1 << 20  # in the slots of the spans that run between two merges
    MAX_WAVE_VALUES = 1 << 26  # for which threads are left idle
    BLOCK_VECTORS = 64  # of rows: enough to repay adding up the lanes of each sum
    MAX_SPAN_PRODUCTS = 1 << 28  # which Ctrl-C has to wait for
    GATHER_PRODUCTS = 4  # that picking out a row costs, for each feature and for 12 more

cdef cppclass Job[T]:
    Norm[T] norm
    T* roots  # for diagonal covariances, else NULL
    T* penalties
    T* missing_scores  # by component and feature, or under a norm by feature
    T* negligible  # by component, the share of a row that its sums may leave out
    double log_offset
    double* weights
    double weight_unit
    Py_ssize_t first_row  # of this wave
    double* slots
    Py_ssize_t slot_size
    Py_ssize_t scatter_size  # of one component. Each from here on is 0 or NULL unless wanted
    int32_t* labels
    T* logs
    T* matrix
    bint is_by_center

cdef cppclass Scratch[T]:
    T* weights  # each row's weight over the sum of its densities; 0 if blank, or past the last
    T* shares
    NormScratch[T] norm
    Block[T] chosen  # the rows that count for one component


cdef Py_ssize_t lay_out(
    Scratch[real]* scratch, Job[real]* job, const Source* source, Py_ssize_t capacity, char* start
) noexcept nogil:
    """Carve a thread's memory from `start`, and return its size."""
    cdef char* memory = start
    cdef Py_ssize_t column = capacity * sizeof(real)
    scratch.weights = <real*>carve(&memory, column)
    if job.roots:
        scratch.shares = <real*>carve(&memory, column)
    else:
        carve_norm_scratch(&scratch.norm, source, capacity, &memory)
        scratch.shares = scratch.norm.shares
    if job.scatter_size:
        scratch.chosen.source = source
        scratch.chosen.rows = <const real**>carve(&memory, capacity * sizeof(void*))
        scratch.chosen.panel = <real*>carve(&memory, column * round_up(source.n_features, 4))
    return memory - start


cdef void score_block(Block[real]* block, Job[real]* job, Scratch[real]* scratch) noexcept nogil:
    if job.roots == NULL:
        score_by_norm(block, &job.norm, &scratch.norm)
        return
    transpose_rows(block)
    if block.source.has_missing:
        set_missing_factors(block)
        score_diagonal(block, job.norm.centers, job.roots, job.missing_scores, True)
    else:
        score_diagonal(block, job.norm.centers, job.roots, job.missing_scores, False)


cdef inline Vec[real] missing_score(
    Block[real]* block, Job[real]* job, Py_ssize_t v
) noexcept nogil:
    """Return what missing values add to all the scores of a vector of rows alike."""
    cdef Py_ssize_t j, n = lanes(block)
    cdef const real* panel = block.panel + (v >> 1) * tile_panel(block) + (v & 1) * n
    cdef Vec[real] score = splat(<real>0), more
    for j in range(block.source.n_features if block.source.has_missing and not job.roots else 0):
        more = score + splat(<real>job.missing_scores[j])
        score = where(is_number(load(panel + 2 * j * n)), score, more)
    return score


cdef inline void find_lowest(Block[real]* block, Job[real]* job, bint with_labels) noexcept nogil:
    """Add the penalties to the scores, and set block.best: NaN for a row that has no finite one."""
    cdef Py_ssize_t t, c, v, i, n = lanes(block), k = block.centers.count
    cdef const real* penalties = job.penalties
    cdef real* scores
    cdef Vec[real] best[2]
    cdef Vec[real] labels[2]
    cdef Vec[real] score, infinity = splat(<real>INFINITY)
    for t in range(count_tiles(block)):
        scores = block.scores + t * block.tile_scores
        for v in range(2):
            best[v], labels[v] = infinity, splat(<real>-1)
        for c in range(k):
            for v in range(2):
                score = load(scores + (2 * c + v) * n) + splat(<real>penalties[c])
                store(scores + (2 * c + v) * n, score)
                if with_labels:
                    labels[v] = where(less(score, best[v]), splat(<real>c), labels[v])
                best[v] = minimum(score, best[v])
        for v in range(2):
            i = (2 * t + v) * n
            block.n_unusable += lane_bits(~less(best[v], infinity)) != 0
            store(block.best + i, where(less(best[v], infinity), best[v], splat(<real>NAN)))
            if block.source.has_missing:
                labels[v] = where(less(load(block.norms + i), infinity), labels[v], splat(<real>-1))
            store_integers(block.labels + i, labels[v])


cdef void find_densities(Block[real]* block, Job[real]* job) noexcept nogil:
    """Replace the scores by densities relative to the row's highest.

    Set block.second to 1 / their sum, and block.best to the row's log-likelihood less `log_offset`.
    """
    cdef Py_ssize_t t, v, i, _c, n = lanes(block), k = block.centers.count
    cdef real* scores
    cdef Vec[real] best[2]
    cdef Vec[real] sums[2]
    cdef Vec[real] excess, density, highest, zero = splat(<real>0)
    cdef Vec[real] limit = splat(<real>(-80 if real is float else -900))  # short of subnormals
    for t in range(count_tiles(block)):
        scores = block.scores + t * block.tile_scores
        for v in range(2):
            best[v], sums[v] = load(block.best + (2 * t + v) * n), zero
        for _c in range(k):
            for v in range(2):
                excess = (best[v] - load(scores + v * n)) * splat(<real>(0.5 / M_LN2))
                density = where(less(limit, excess), two_to(excess), zero)
                store(scores + v * n, density)
                sums[v] = sums[v] + density
            scores += 2 * n
        for v in range(2):
            i = (2 * t + v) * n
            store(block.second + i, splat(<real>1) / sums[v])
            highest = (best[v] + missing_score(block, job, 2 * t + v)) * splat(<real>-0.5)
            store(block.best + i, muladd(binary_log(sums[v]), splat(<real>M_LN2), highest))


cdef inline void weigh_rows(
    Block[real]* block, Job[real]* job, real* weights, Py_ssize_t start, double* slot
) noexcept nogil:
    """Set Scratch.weights, and add the rows' weight and log-likelihood to the slot."""
    cdef Py_ssize_t v, i, n = lanes(block)
    cdef const double* given = job.weights
    cdef double unit = job.weight_unit
    cdef Vec[real] weight, zero = splat(<real>0), logs = zero, masses = zero
    for i in range(block.count):
        weights[i] = <real>(given[start + i] / unit) if given else 1
    for i in range(block.count, count_tiles(block) * 2 * n):
        weights[i] = 0
    for v in range(2 * count_tiles(block)):
        i, weight = v * n, load(weights + v * n)
        if block.source.has_missing:
            weight = where(less(load(block.norms + i), splat(<real>INFINITY)), weight, zero)
        logs, masses = muladd(weight, load(block.best + i), logs), masses + weight
        store(weights + i, weight * load(block.second + i))
    slot[<int>LOG_LIKELIHOOD] += total(logs) + job.log_offset * total(masses)
    slot[<int>WEIGHT] += total(masses)


cdef inline Block[real]* choose_rows(
    Block[real]* block, Job[real]* job, Scratch[real]* scratch, Py_ssize_t c, double* weight
) noexcept nogil:
    """Add up the shares. Return the rows whose share counts, if that saves work, else the block."""
    cdef Py_ssize_t v, i, count = 0, n = lanes(block), d = block.source.n_features
    cdef Py_ssize_t n_vectors = 2 * count_tiles(block)
    cdef Py_ssize_t work = 2 * d if job.roots else d * d // 2 + d
    cdef Block[real]* chosen = &scratch.chosen
    cdef const real** rows = chosen.rows
    cdef real* shares = scratch.shares
    cdef Vec[real] masses = splat(<real>0), least = splat(<real>job.negligible[c])
    cdef unsigned long long bits = 0
    for v in range(n_vectors):
        count += count_bits(lane_bits(less(least, load(shares + v * n))))
        masses = masses + load(shares + v * n)
    weight[0] += total(masses)
    if count * (work + GATHER_PRODUCTS * (d + 12)) > block.count * work or job.norm.precisions:
        return block
    count = 0
    for v in range(n_vectors):  # 64 rows at a time, since the end of each loop is mispredicted
        bits |= <unsigned long long>lane_bits(less(least, load(shares + v * n))) << (v * n & 63)
        if (v + 1) * n & 63 == 0 or v == n_vectors - 1:
            while bits:
                i = (v * n & ~63) + lowest_bit(bits)
                rows[count], shares[count] = block.rows[i], shares[i]
                bits, count = bits & (bits - 1), count + 1
    chosen.count = count
    for i in range(count, count_tiles(chosen) * 2 * n):
        shares[i] = 0
    transpose_rows(chosen)
    return chosen


cdef void add_sums(
    Block[real]* block, Job[real]* job, Scratch[real]* scratch, double* slot
) noexcept nogil:
    cdef Py_ssize_t c, k = block.centers.count, d = block.source.n_features
    cdef double* linear = slot + <int>HEAD + k
    cdef double* scatters = linear + k * d
    cdef double* squares
    cdef const real* center
    cdef Block[real]* rows
    for c in range(k):
        find_row_shares(block, c, scratch.weights, scratch.shares)
        rows = choose_rows(block, job, scratch, c, slot + <int>HEAD + c)
        center, squares = job.norm.centers + c * d, scatters + c * job.scatter_size
        if rows.count == 0:
            pass
        elif job.roots == NULL:
            expect_block(block, &job.norm, &scratch.norm, c, scratch.weights, scatters)
            add_scatter(rows, &job.norm, &scratch.norm, c, squares, linear)
        elif block.source.has_missing:
            add_squares(rows, center, job.roots + c * d, scratch.shares, squares, linear, True)
        else:
            add_squares(rows, center, job.roots + c * d, scratch.shares, squares, linear, False)
        linear += d


cdef void write_matrix(Block[real]* block, Job[real]* job, Py_ssize_t start) noexcept nogil:
    """Write the posteriors or, with no densities, the distances."""
    cdef Py_ssize_t v, i, _c, k = block.centers.count
    cdef real* scores
    cdef Vec[real] factor, value
    for v in range(2 * count_tiles(block)):
        i, factor = v * lanes(block), splat(<real>1)
        if job.norm.is_density:
            factor = load(block.second + i)
        elif job.roots and block.source.has_missing:
            factor = load(block.norms + i)
        scores = score_of(block, i, 0)
        for _c in range(k):
            value = load(scores) * factor
            store(scores, value if job.norm.is_density else root(value))
            scores += tile_rows(block)
    if job.is_by_center:
        write_by_center(block, job.matrix + start, block.source.n_rows)
    else:
        write_by_row(block, job.matrix + start * k)


cdef void visit(Block[real]* block, Span span) noexcept nogil:
    cdef Job[real]* job = <Job[real]*>block.job
    cdef Scratch[real] scratch
    cdef Py_ssize_t i, start = job.first_row + span.start
    cdef Py_ssize_t stop = min(job.first_row + span.stop, block.source.n_rows)
    cdef double* slot = job.slots + span.index * job.slot_size
    memset(slot, 0, job.slot_size * sizeof(double))
    lay_out(&scratch, job, block.source, block.capacity, <char*>block.scratch)
    while start < stop and (block.source.has_missing or not block.n_unusable):
        fetch_rows(block, start, NULL, min(block.capacity, stop - start))
        score_block(block, job, &scratch)
        if job.labels:
            find_lowest(block, job, True)
            for i in range(block.count):
                job.labels[start + i] = block.labels[i]
        else:
            find_lowest(block, job, False)
            if job.norm.is_density:
                find_densities(block, job)
            if job.matrix:
                write_matrix(block, job, start)
            elif job.logs:
                for i in range(block.count):
                    job.logs[start + i] = <real>(block.best[i] + job.log_offset)
            else:
                weigh_rows(block, job, scratch.weights, start, slot)
        if job.scatter_size:
            add_sums(block, job, &scratch, slot)
        start += block.count


cdef int open_pass(
    Scan[real]* scan, Job[real]* job, centers, int n_threads, list owner
) except -1:
    """Open the scan, with blocks and spans long enough to repay their sums."""
    cdef Py_ssize_t k = len(centers), n = scan.source.n_rows, d = scan.source.n_features
    cdef Py_ssize_t work = k * (2 if job.roots else d // 2 + 2), step = 2 * VECTOR_BYTES // 4
    cdef Scratch[real] scratch
    open_centers(&scan.centers, scan.source, centers, owner)
    scan.centers.is_expanded = False
    if job.norm.is_shared and not job.roots:
        pack_centers(&scan.centers, owner)
    plan_scan(scan, work + 6 * k // (d + 3), n_threads)
    if job.norm.precisions:
        work += k * d * d // 4  # at worst, each row inverts a matrix
    cdef Py_ssize_t most = round_up(max(1, min(n // 8, MAX_SPAN_PRODUCTS // (work * d))), step)
    if job.scatter_size:
        scan.capacity = min(BLOCK_VECTORS * VECTOR_BYTES // sizeof(real), round_up(n, step))
        scan.capacity = min(scan.capacity, max(most, 8 * step))
        scan.span_rows = max(scan.span_rows, min(8 * scan.capacity, most))
    scan.span_rows = round_up(scan.span_rows, scan.capacity)
    return open_blocks(
        scan, k + SPARE_CENTERS, lay_out(&scratch, job, scan.source, scan.capacity, NULL), owner
    )


cdef Py_ssize_t run(real* _type, rows, model, dict arrays, int n_threads) except -1:
    cdef Scan[real] scan
    cdef Job[real] job
    cdef list owner = []
    cdef double* sums
    scan.source = open_source(rows)
    cdef Py_ssize_t span, k = len(model.penalties), n = scan.source.n_rows
    cdef Py_ssize_t d = scan.source.n_features, size = HEAD
    open_norm(&job.norm, model.norm, d)
    job.norm.is_density, job.log_offset = "distances" not in arrays, model.log_offset
    bind(&job.roots, model.roots, k * d)
    bind(&job.penalties, model.penalties, k)
    bind(&job.missing_scores, model.missing_scores, k * d if job.roots else d)
    bind(&job.negligible, arrays.get("negligible"), k)
    bind(&job.weights, arrays.get("weights"), n)
    job.weight_unit = arrays.get("weight_unit", 1)
    bind(&job.labels, arrays.get("labels"), n)
    bind(&job.logs, arrays.get("logs"), n)
    job.is_by_center = "by class" in arrays
    matrix = arrays.get("posteriors", arrays.get("distances", arrays.get("by class")))
    bind(&job.matrix, matrix, n * k)
    job.scatter_size = 0 if job.negligible == NULL else d if job.roots else d * d
    if job.scatter_size:
        size += k * (1 + d + job.scatter_size)
    bind(&sums, arrays.get("sums"), size)
    job.slot_size = round_up(size, 8)
    open_pass(&scan, &job, model.norm.scored, n_threads, owner)

    # The merge adds the slots one by one, so the size of a wave leaves no trace in the result.
    cdef Py_ssize_t n_unusable = 0, n_left = (n + scan.span_rows - 1) // scan.span_rows
    cdef Py_ssize_t wave = max(2 * scan.n_threads, WAVE_VALUES // job.slot_size)
    wave = min(wave, n_left, 1 + MAX_WAVE_VALUES // job.slot_size)
    job.slots, job.first_row = <double*>reserve(owner, wave * job.slot_size * sizeof(double)), 0
    while n_left:
        scan.n_spans = min(wave, n_left)
        n_unusable = run_scan(&scan, <void*>visit[real], &job)
        if n_unusable and not scan.source.has_missing:
            break
        for span in range(scan.n_spans if sums else 0):
            add_scaled(sums, job.slots + span * job.slot_size, 1, size)
        job.first_row += scan.n_spans * scan.span_rows
        n_left -= scan.n_spans
        PyErr_CheckSignals()
    return n_unusable


def sweep(rows, model, dict arrays, int n_threads):
    """Make a pass, and return 0 if every row has a finite score.

    `model` is a PackedMixture of _core/mixture/gaussians.py. The pass fills one of these `arrays`:
    "labels", "logs" of the likelihoods, "distances", "posteriors", or those "by class".
    Or it adds to "sums": the head of a slot or, given "negligible", all of one. There the rows
    count by "weights" over "weight_unit".
    """
    if open_source(rows).is_double:
        return run(<double*>NULL, rows, model, arrays, n_threads)
    return run(<float*>NULL, rows, model, arrays, n_threads)
