"""Lloyd's assignment step, which records what changed and can skip rows by Hamerly's bound.

A row's margin is its distance to the second nearest centre less that to the nearest. A move of
the centres costs it at most its own centre's drift plus the largest other drift. `spent` sums
those losses by cluster, and a row's key is its margin plus its cluster's `spent` at the time of
measuring. So a row keeps its label while key > spent, and a skipped row needs no write.
"""

cimport numpy as cnp
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcmp, memcpy, memmove, memset

from .arrays cimport bind, reserve
from .block cimport Block, count_tiles, fetch_rows, lanes
from .centers cimport largest_finite, roundoff
from .scan cimport MAX_BLOCK_ROWS, Scan, Span, run_scan
from .score cimport score_slack
from .search cimport find_nearest, open_search
from .source cimport open_source
from .vec cimport (
    Vec, lane_bits, less, load, lowest_bit, maximum, minimum, muladd, real, root, splat, store,
)

cnp.import_array()

cdef enum:
    BATCH = 512  # rows tested at a time

cdef struct Tally:
    Py_ssize_t changed
    Py_ssize_t measured

cdef struct Job:
    int32_t* labels
    int32_t* previous
    uint64_t* changed
    void* keys
    void* spent
    bint is_fresh  # the keys are not set yet
    Tally* tallies  # one for each span


cdef inline void find_margins(Block[real]* block) noexcept nogil:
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
        if block.source.has_gaps:  # drift bounds the distance before it is rescaled
            margin = margin / root(load(block.norms + i))
        store(block.best + i, margin)


cdef inline Py_ssize_t record_labels(
    Block[real]* block, Py_ssize_t start, const Py_ssize_t* ids
) noexcept nogil:
    cdef Job job = (<Job*>block.job)[0]
    cdef Py_ssize_t i, row, n_changed = 0
    cdef const int32_t* labels = block.labels
    cdef short places[MAX_BLOCK_ROWS]
    if job.previous == NULL:
        memcpy(job.labels + start, block.labels, block.count * sizeof(int32_t))
        return block.count
    if ids == NULL and not memcmp(job.labels + start, labels, block.count * sizeof(int32_t)):
        return 0
    for i in range(block.count):
        places[n_changed] = i
        n_changed += job.labels[ids[i] if ids else start + i] != labels[i]
    for i in range(n_changed):
        row = ids[places[i]] if ids else start + places[i]
        job.previous[row], job.labels[row] = job.labels[row], labels[places[i]]
        job.changed[row >> 6] |= <uint64_t>1 << (row & 63)
    return n_changed


cdef inline void measure_rows(
    Block[real]* block, Py_ssize_t start, const Py_ssize_t* ids, Py_ssize_t count, Tally* tally
) noexcept nogil:
    cdef Job* job = <Job*>block.job
    cdef real* keys = <real*>job.keys
    cdef const real* spent = <real*>job.spent + 1
    cdef real down = 1 - 8 * roundoff(keys)
    cdef Py_ssize_t i
    fetch_rows(block, start, ids, count)
    find_nearest(block)
    tally.measured += count
    tally.changed += record_labels(block, start, ids)
    if keys:
        find_margins(block)
        for i in range(count):
            keys[ids[i] if ids else start + i] = (block.best[i] + spent[block.labels[i]]) * down


cdef inline Py_ssize_t list_expired(
    Block[real]* block, Py_ssize_t start, Py_ssize_t size, Py_ssize_t* ids
) noexcept nogil:
    """List those of up to 64 rows whose margin may be spent, and return their number."""
    cdef Job* job = <Job*>block.job
    cdef const real* keys = <real*>job.keys + start
    cdef const real* spent = <real*>job.spent + 1
    cdef const int32_t* labels = job.labels + start
    cdef real left[64]
    cdef Py_ssize_t i, v, count = 0, n = lanes(block)
    cdef uint64_t holds = 0, expired
    for i in range(size):
        left[i] = keys[i] - spent[labels[i]]
    for v in range(64 // n):
        holds |= <uint64_t>lane_bits(less(splat(<real>0), load(&left[v * n]))) << (v * n)
    expired = ~holds & (~<uint64_t>0 >> (64 - size))
    while expired:
        ids[count] = start + lowest_bit(expired)
        expired &= expired - 1
        count += 1
    return count


cdef inline void measure_all(
    Block[real]* block, Py_ssize_t start, Py_ssize_t stop, Tally* tally
) noexcept nogil:
    while start < stop:
        measure_rows(block, start, NULL, min(block.capacity, stop - start), tally)
        start += block.count


cdef inline void measure_expired(Block[real]* block, Span span, Tally* tally) noexcept nogil:
    cdef Py_ssize_t ids[BATCH + MAX_BLOCK_ROWS]
    cdef Py_ssize_t word, row, stop, size, done, start = span.start, count = 0
    while start < span.stop:
        stop = min(start + BATCH, span.stop)
        size = 0
        for word in range((stop - start + 63) // 64):
            row = start + 64 * word
            size += list_expired(block, row, min(64, stop - row), ids + count + size)
        if 4 * size > 3 * (stop - start):  # reading in order is faster, and renews the others too
            measure_all(block, start, stop, tally)
        else:
            count += size
        done = 0
        while count - done >= block.capacity:
            measure_rows(block, 0, ids + done, block.capacity, tally)
            done += block.capacity
        count -= done
        memmove(ids, ids + done, count * sizeof(Py_ssize_t))
        start = stop
    if count:
        measure_rows(block, 0, ids, count, tally)


cdef void visit(Block[real]* block, Span span) noexcept nogil:
    cdef Job* job = <Job*>block.job
    cdef Py_ssize_t start = span.start
    cdef Tally tally = Tally(0, 0)
    if job.previous:
        memset(job.changed + start // 64, 0, (span.stop - start + 63) // 64 * 8)
    if job.keys and not job.is_fresh:
        measure_expired(block, span, &tally)
    else:
        measure_all(block, start, span.stop, &tally)
    job.tallies[span.index] = tally


cdef tuple run(real* values, rows, centers, labels, moves, bounds, int n_threads):
    cdef Scan[real] scan
    cdef Job job
    cdef list owner = []
    cdef Py_ssize_t span, n = open_source(rows).n_rows
    cdef Tally total = Tally(0, 0)
    previous, changed = moves or (None, None)
    keys, spent, job.is_fresh = bounds or (None, None, True)
    job.is_fresh |= moves is None
    bind(&job.labels, labels, n)
    bind(&job.previous, previous, n)
    bind(&job.changed, changed, (n + 63) // 64)
    bind(&values, keys, n)
    job.keys = values
    bind(&values, spent, len(centers) + 1)
    job.spent = values
    open_search(&scan, rows, centers, n_threads, 0, owner)
    job.tallies = <Tally*>reserve(owner, scan.n_spans * sizeof(Tally))
    if run_scan(&scan, <void*>visit[real], &job) and not scan.source.has_gaps:
        raise ValueError("The values are too large for their squares to fit float64. Rescale them.")
    for span in range(scan.n_spans):
        total.changed += job.tallies[span].changed
        total.measured += job.tallies[span].measured
    return total.changed, total.measured


def reassign(rows, centers, labels, moves, bounds, int n_threads):
    """Update `labels`. Return the numbers of rows that changed and that were measured.

    `moves` is None at first. Later it is (previous, changed), to receive a bit for each row that
    changes and that row's old label. `bounds` is None, or (keys, spent, whether keys are unset);
    `spent` starts with an entry for the label -1.
    """
    if open_source(rows).is_double:
        return run(<double*>NULL, rows, centers, labels, moves, bounds, n_threads)
    return run(<float*>NULL, rows, centers, labels, moves, bounds, n_threads)


cdef int add_losses(real* spent, spent_array, drift_array) except -1:
    cdef Py_ssize_t c, fastest = 0, k = len(drift_array)
    cdef double runner_up = 0
    cdef double* drift
    bind(&spent, spent_array, k + 1)
    bind(&drift, drift_array, k)
    for c in range(1, k):
        runner_up = max(runner_up, min(drift[c], drift[fastest]))
        if drift[c] > drift[fastest]:
            fastest = c
    for c in range(k):
        spent[c + 1] = <real>(
            (spent[c + 1] + drift[c] + (runner_up if c == fastest else drift[fastest]))
            * (1 + 8 * roundoff(spent))
        )
    return 0


def spend(spent, drift):
    """Add to `spent` what each cluster's margins lose when the centres move by `drift`."""
    if spent.itemsize == 8:
        add_losses(<double*>NULL, spent, drift)
    else:
        add_losses(<float*>NULL, spent, drift)
