"""Lloyd's assignment step: gives each row its nearest centre, and records which rows changed.

It measures all rows, or skips what Hamerly's, Elkan's or row-group bounds prove unchanged. The
labels are the same either way.
"""

cimport numpy as cnp
from libc.string cimport memset

from ..base.arrays cimport bind, reserve, round_up
from ..base.source cimport open_source
from ..base.vec cimport real
from ..distance.block cimport Block
from ..distance.centers cimport roundoff
from ..distance.scan cimport Scan, Span, run_scan
from ..distance.search cimport open_search
from .elkan cimport ElkanBounds, follow_elkan, scratch_for_elkan
from .hamerly cimport HamerlyBounds, follow_hamerly
from .moves cimport Job, Tally, measure_rows
from .narrow cimport open_copy
from .row_groups cimport RowGroupBounds, follow_row_groups, scratch_for_row_groups

cnp.import_array()

ctypedef fused Bounds:
    HamerlyBounds
    ElkanBounds
    RowGroupBounds
    Job  # stands for none


cdef inline void follow(Block[real]* block, Span span, Bounds* _kind) noexcept nogil:
    cdef Job* job = <Job*>block.job
    cdef Py_ssize_t start = span.start
    cdef Tally tally = Tally(0, 0, 0)
    if job.previous and not job.is_shuffled:
        memset(job.changed + start // 64, 0, (span.stop - start + 63) // 64 * 8)
    if Bounds is HamerlyBounds:
        follow_hamerly(block, span, &tally)
    elif Bounds is ElkanBounds:
        follow_elkan(block, span, &tally)
    elif Bounds is RowGroupBounds:
        follow_row_groups(block, span, &tally)
    else:
        while start < span.stop:
            measure_rows(block, start, NULL, min(block.capacity, span.stop - start), &tally)
            start += block.count
    job.tallies[span.index] = tally


cdef void visit_all(Block[real]* block, Span span) noexcept nogil:
    follow(block, span, <Job*>NULL)


cdef void visit_hamerly(Block[real]* block, Span span) noexcept nogil:
    follow(block, span, <HamerlyBounds*>NULL)


cdef void visit_elkan(Block[real]* block, Span span) noexcept nogil:
    follow(block, span, <ElkanBounds*>NULL)


cdef void visit_row_groups(Block[real]* block, Span span) noexcept nogil:
    follow(block, span, <RowGroupBounds*>NULL)


cdef int open_row_groups(RowGroupBounds* groups, bounds, Py_ssize_t n, Py_ssize_t k) except -1:
    groups.rows_per_group, groups.stride = bounds.rows_per_group, round_up(k, 16)
    bind(&groups.order, bounds.order, n)
    bind(&groups.radii, bounds.radii, n)
    bind(&groups.margins, bounds.margins, ((n - 1) // groups.rows_per_group + 1) * groups.stride)
    bind(&groups.drift, bounds.drift, groups.stride)
    return 0


cdef int open_elkan(ElkanBounds* elkan, bounds, Py_ssize_t n, Py_ssize_t k) except -1:
    elkan.per_unit, elkan.group_size = 1 / bounds.unit, bounds.group_size
    elkan.n_groups = (k + elkan.group_size - 1) // elkan.group_size
    bind(&elkan.lower, bounds.lower, round_up(n, 64) * elkan.n_groups)
    bind(&elkan.upper, bounds.upper, n)
    bind(&elkan.travelled, bounds.travelled, k)
    bind(&elkan.group_travelled, bounds.group_travelled, elkan.n_groups)
    return 0


cdef tuple run(real* values, rows, centers, labels, moves, bounds, int n_threads):
    cdef Scan[real] scan
    cdef Job job
    cdef HamerlyBounds hamerly
    cdef ElkanBounds elkan
    cdef RowGroupBounds groups
    cdef list owner = []
    cdef Py_ssize_t span, scratch_bytes = 0, n = open_source(rows).n_rows
    cdef Tally total = Tally(0, 0, 0)
    cdef void* visit = <void*>visit_all[real]
    previous, changed = moves or (None, None)
    bind(&job.labels, labels, n)
    bind(&job.previous, previous, n)
    bind(&job.changed, changed, (n + 63) // 64)
    job.is_fresh = bounds is None or moves is None or bounds.is_fresh
    kind, searched = bounds and bounds.kind, rows
    job.is_shuffled = kind == "row groups"
    cdef bint needs_scores = kind == "elkan"
    if kind == "row groups":
        open_row_groups(&groups, bounds, n, len(centers))
        job.bounds, visit = <void*>&groups, <void*>visit_row_groups[real]
        scratch_bytes = scratch_for_row_groups(&groups)
        memset(job.changed, 0, (n + 63) // 64 * 8)
    elif kind == "elkan":
        open_elkan(&elkan, bounds, n, len(centers))
        job.bounds, visit = <void*>&elkan, <void*>visit_elkan[real]
        scratch_bytes = scratch_for_elkan(&elkan)
    elif kind == "hamerly":
        bind(&values, bounds.keys, n)
        hamerly.keys = values
        bind(&values, bounds.losses, len(centers) + 1)
        hamerly.losses = values
        job.bounds, visit = <void*>&hamerly, <void*>visit_hamerly[real]
        hamerly.copy.original = NULL
        hamerly.copy.unfilled = NULL
        if bounds.copy is not None:
            scratch_bytes = open_copy(&hamerly.copy, rows, centers, bounds, owner)
            searched, bounds.is_filled = bounds.copy, True
    open_search(&scan, searched, centers, n_threads, scratch_bytes, needs_scores, owner)
    job.tallies = <Tally*>reserve(owner, scan.n_spans * sizeof(Tally))
    if run_scan(&scan, visit, &job) and not scan.source.has_missing:
        rows.refuse()
    for span in range(scan.n_spans):
        total.changed += job.tallies[span].changed
        total.distances += job.tallies[span].distances
        total.effort += job.tallies[span].effort
    return total.changed, total.distances, total.effort / n, scan.blocks[0].screen != NULL


def reassign(rows, centers, labels, moves, bounds, int n_threads):
    """Update `labels`. Return (changed rows, distances taken, effort in passes, has screened).

    `moves` is None at first. Later it is (previous, changed), to receive a bit for each row that
    changes and that row's old label. `bounds` is None or comes from fastclust._core.kmeans.bounds.
    """
    if open_source(rows).is_double and getattr(bounds, "copy", None) is None:
        return run(<double*>NULL, rows, centers, labels, moves, bounds, n_threads)
    return run(<float*>NULL, rows, centers, labels, moves, bounds, n_threads)


cdef int add_drift(real* losses, spent_array, drift_array) except -1:
    cdef Py_ssize_t c, fastest = 0, k = len(drift_array)
    cdef double runner_up = 0
    cdef double* drift
    bind(&losses, spent_array, k + 1)
    bind(&drift, drift_array, k)
    for c in range(1, k):
        runner_up = max(runner_up, min(drift[c], drift[fastest]))
        if drift[c] > drift[fastest]:
            fastest = c
    for c in range(k):
        losses[c + 1] = <real>(
            (losses[c + 1] + drift[c] + (runner_up if c == fastest else drift[fastest]))
            * (1 + 8 * roundoff(losses))
        )
    return 0


def add_losses(losses, drift):
    """Add to `losses` what each cluster's margins lose when the centres move by `drift`."""
    if losses.itemsize == 8:
        add_drift(<double*>NULL, losses, drift)
    else:
        add_drift(<float*>NULL, losses, drift)
