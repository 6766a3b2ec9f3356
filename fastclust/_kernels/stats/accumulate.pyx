"""Sums rows by label, or corrects the sums for the rows whose label changed.

Rows are cut into parts, each with sums of its own, and the parts are merged in order. Where the
sums are too large for many copies, threads share a part by owning ranges of clusters. Either way
each sum gets its terms in an order that does not depend on the threads.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from ..base.arrays cimport bind, reserve, round_up
from ..base.parallel cimport run_tasks, useful_threads
from ..base.source cimport open_source, values_per_row
from ..base.vec cimport lowest_bit, prefetch, real
from ..distance.block cimport Block, fetch_rows, row_square
from ..distance.centers cimport open_centers
from ..distance.exact cimport add_scaled
from ..distance.scan cimport MAX_BLOCK_ROWS, Scan, open_blocks, plan_scan
from .sums cimport REMOVED_SQUARES, REMOVED_WEIGHT, add_row, fit_to_center, line_width

cnp.import_array()

cdef enum:
    MAX_PARTS = 64
    PART_VALUES = 1 << 19  # in all the parts' sums together
    MERGED_VALUES = 2048  # by one task
    WAVE_VALUES = 1 << 26  # read between two checks for Ctrl-C

cdef struct Job:
    void** blocks
    int32_t* labels
    int32_t* previous
    uint64_t* changed
    double* weights
    double* total
    double* sums  # the parts', or `total` itself if there is one part
    double* origin  # subtracted from each row, unless NULL
    bint fits_centers
    Py_ssize_t width  # of a cluster's line
    Py_ssize_t n_used_parts  # the others get no rows, and are never cleared
    Py_ssize_t part_size
    Py_ssize_t n_clusters
    Py_ssize_t n_owners
    Py_ssize_t start  # the rows of this wave
    Py_ssize_t stop
    Py_ssize_t part_rows

cdef struct Share:  # the clusters that one task writes
    double* sums
    Py_ssize_t first
    size_t count


cdef inline bint owns(Share share, int32_t label) noexcept nogil:
    return <size_t>(label - share.first) < share.count


cdef inline void subtract_origin(Block[real]* block, const double* origin) noexcept nogil:
    cdef Py_ssize_t i, j, d = block.source.n_features
    for i in range(block.count):
        for j in range(d):
            block.buffer[i * d + j] = <real>(block.rows[i][j] - origin[j])
        block.rows[i] = block.buffer + i * d


cdef inline void move_rows(
    Block[real]* block, const Job* job, Share share, const Py_ssize_t* ids, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i, line_start, width = job.width
    cdef Py_ssize_t row_bytes = values_per_row(block.source) * sizeof(real)
    cdef Py_ssize_t lead = 1 + 2048 // row_bytes
    cdef int32_t label
    cdef double weight
    cdef double* line
    if ids[count - 1] - ids[0] == count - 1:
        fetch_rows(block, ids[0], NULL, count)
    else:
        fetch_rows(block, 0, ids, count)
    if job.origin:
        subtract_origin(block, job.origin)
    for i in range(count):
        if i + lead < count:  # a burst of requests overflows the CPU's queue, so keep asking
            for line_start in range((row_bytes + 63) // 64):
                prefetch(<const char*>block.rows[i + lead] + 64 * line_start)
            prefetch(<const char*>block.rows[i + lead] + row_bytes - 1)
        weight = job.weights[ids[i]] if job.weights else 1
        if weight == 0:
            continue
        label = job.labels[ids[i]] if job.labels else 0
        if owns(share, label):
            if job.fits_centers:
                fit_to_center(block, i, label)
            add_row(block, i, weight, share.sums + label * width)
        if job.previous and owns(share, job.previous[ids[i]]):
            line = share.sums + job.previous[ids[i]] * width
            add_row(block, i, -weight, line)
            line[REMOVED_WEIGHT] += weight
            line[REMOVED_SQUARES] += weight * row_square(block, i)


cdef void visit(Block[real]* block, const Job* job, Py_ssize_t task) noexcept nogil:
    cdef Py_ssize_t part = task // job.n_owners, owner = task % job.n_owners
    cdef Py_ssize_t start = job.start + part * job.part_rows
    cdef Py_ssize_t stop = min(start + job.part_rows, job.stop)
    cdef Py_ssize_t word, row, count = 0
    cdef Py_ssize_t ids[MAX_BLOCK_ROWS]
    cdef uint64_t bits
    cdef Share share
    share.sums = job.sums + part * job.part_size
    share.first = job.n_clusters * owner // job.n_owners
    share.count = job.n_clusters * (owner + 1) // job.n_owners - share.first
    if job.start == 0 and job.sums != job.total:  # each task clears its own sums first
        memset(share.sums + share.first * job.width, 0, share.count * job.width * sizeof(double))
    for word in range(start // 64, (stop + 63) // 64):
        bits = job.changed[word] if job.changed else ~<uint64_t>0 >> max(0, 64 * word + 64 - stop)
        while bits:
            row = ids[count] = 64 * word + lowest_bit(bits)
            bits &= bits - 1
            count += (
                job.n_owners == 1
                or owns(share, job.labels[row])
                or (job.previous != NULL and owns(share, job.previous[row]))
            )
            if count == block.capacity:
                move_rows(block, job, share, ids, count)
                count = 0
    if count:
        move_rows(block, job, share, ids, count)


cdef void visit_floats(void* job, Py_ssize_t task, int thread) noexcept nogil:
    visit(<Block[float]*>(<Job*>job).blocks[thread], <Job*>job, task)


cdef void visit_doubles(void* job, Py_ssize_t task, int thread) noexcept nogil:
    visit(<Block[double]*>(<Job*>job).blocks[thread], <Job*>job, task)


cdef void merge_parts(void* shared, Py_ssize_t task, int _thread) noexcept nogil:
    cdef Job* job = <Job*>shared
    cdef Py_ssize_t part, first = task * MERGED_VALUES
    cdef Py_ssize_t count = min(<Py_ssize_t>MERGED_VALUES, job.n_clusters * job.width - first)
    for part in range(job.n_used_parts):
        add_scaled(job.total + first, job.sums + part * job.part_size + first, 1, count)


cdef int run(real* _type, rows, centers, Job* job, Py_ssize_t n_moved, int n_threads) except -1:
    cdef Scan[real] scan
    cdef list owner = []
    scan.source = open_source(rows)
    cdef Py_ssize_t n_tasks, n = scan.source.n_rows, d = values_per_row(scan.source)
    cdef Py_ssize_t size = job.n_clusters * job.width
    cdef Py_ssize_t n_parts = n_moved // (32 * job.n_clusters + 8192 // (d + 8) + 1)
    n_parts = max(1, min(n_parts, <Py_ssize_t>MAX_PARTS, PART_VALUES // size))
    job.fits_centers = centers is not None and scan.source.is_cosine and scan.source.has_missing
    if job.fits_centers:
        open_centers(&scan.centers, scan.source, centers, owner)
    plan_scan(&scan, 1, n_threads)
    scan.n_threads = useful_threads(n_threads, n_parts * job.n_clusters, n_moved * (d + 20.0))
    open_blocks(&scan, 0, 0, owner)
    job.blocks = <void**>scan.blocks
    job.n_owners = 1 if n_parts >= 2 * scan.n_threads or not job.labels else scan.n_threads
    job.part_size, job.sums = round_up(size, 16), job.total
    if n_parts > 1:
        job.sums = <double*>reserve(owner, n_parts * job.part_size * sizeof(double))
    job.part_rows = round_up(min(n, WAVE_VALUES // min(d, 4096)) // n_parts + 1, 64)
    job.n_used_parts, job.stop = min(n_parts, (n + job.part_rows - 1) // job.part_rows), 0
    while job.stop < n:
        job.start, job.stop = job.stop, min(n, job.stop + n_parts * job.part_rows)
        run_tasks(
            visit_floats if real is float else visit_doubles, job,
            ((job.stop - job.start - 1) // job.part_rows + 1) * job.n_owners, scan.n_threads,
        )
        PyErr_CheckSignals()
    if n_parts > 1:
        n_tasks = (size - 1) // MERGED_VALUES + 1
        n_threads = useful_threads(scan.n_threads, n_tasks, <double>n_parts * size)
        run_tasks(merge_parts, job, n_tasks, n_threads)
    return 0


def width(rows):
    """Return the length of a line of sums for these rows."""
    return line_width(open_source(rows))


def add_rows(
    rows, labels, weights, sums, moves, Py_ssize_t n_moved, int n_threads, centers=None, origin=None
):
    """Add each row to the line of its label in `sums`; to the first line if `labels` is None.

    With `moves` from reassign, move only the `n_moved` changed rows from their old line.
    Cosine incomplete rows need the `centers` that gave the labels, and cannot be moved.
    An `origin` needs dense, Euclidean rows.
    """
    cdef Job job
    cdef Py_ssize_t n = open_source(rows).n_rows
    previous, changed = moves or (None, None)
    job.n_clusters, job.width = len(sums), width(rows)
    bind(&job.labels, labels, n)
    bind(&job.previous, previous, n)
    bind(&job.changed, changed, (n + 63) // 64)
    bind(&job.weights, weights, n)
    bind(&job.origin, origin, open_source(rows).n_features)
    bind(&job.total, sums, job.n_clusters * job.width)
    if open_source(rows).is_double:
        run(<double*>NULL, rows, centers, &job, n_moved, n_threads)
    else:
        run(<float*>NULL, rows, centers, &job, n_moved, n_threads)
