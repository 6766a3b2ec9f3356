"""The lowest inertia that a fixed amount of work can find on a small table: iterated local search.

A trial moves one centre onto a row (random swap; Fränti, 2018). Centres of low utility and rows of
high cost are the likeliest choices. Rows then change cluster while that gains (descent.pxd), and
the trial is kept if the inertia fell. A search that has stopped gaining starts again from a new
k-means++ seeding, and it ends early once starts agree.

Work is counted, not timed, and searches share nothing, so threads do not change the result.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, pow
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy, memset
from libcpp.algorithm cimport upper_bound

from ..base.arrays cimport bind, reserve
from ..base.parallel cimport run_tasks
from ..distance.exact cimport add_scaled
from ..distance.scan cimport carve
from .descent cimport (
    LANES, TILE_CENTERS, TILE_ROWS, Partition, cost_under, descend, join_rival, joining, leaving,
    shift_center,
)

cnp.import_array()

PADDING = LANES  # rows and centres are filled up with zeros to a multiple of this

cdef double SAME = 1e-6  # inertias within this share count as equal
cdef float ALL = 1e30  # a turnover that makes every row near a cluster choose its rival again
# These share the work out between the number of trials and the care for each. They were chosen on
# the tables of benchmarks/workloads/small_tables.py, where halving or doubling one matters little.
cdef double TOLERANCE = 0.005  # of one cluster's inertia: a round that gains less ends a trial
cdef double CENTER_DRAWS = 1.5  # times k: the most draws, of which the least useful centre moves
cdef double ROW_DRAWS = 4  # the most further draws, of which the row in the worst cluster gets it
cdef double PATIENCE = 10  # times k: the failures in a row that end a start
cdef int CONFIRMATIONS = 2  # starts that must end at the best inertia for a search to end early

cdef struct Search:
    Partition partition
    const float* start  # NULL to seed by k-means++
    double budget
    uint64_t random
    double lowest  # the best inertia of any start,
    int32_t* result  # and its labels

    # The partition from its centres to its keys lies in one piece, which a failed trial restores.
    char* saved
    Py_ssize_t state_bytes

    # These guide the trials.
    double* utilities  # by cluster: the rise in inertia if its rows went to their rivals
    double* errors  # by cluster: the inertia of its rows
    double* cumulative  # the running sum of the rows' costs

    double* sums  # scratch memory for the means


# The work of each step, in the unit of descent.pxd.

cdef inline double seeding_work(const Partition* p) noexcept nogil:
    return p.n * p.k * (2 + p.d / 16.0)


cdef inline double refresh_work(const Partition* p) noexcept nogil:
    return p.n * (8 + p.d / 3.0)


cdef inline double swap_work(const Partition* p) noexcept nogil:
    return p.n * (0.6 + (25 + p.d / 2.0) / p.k)


cdef inline double restoring_work(const Search* s) noexcept nogil:
    return 100 + s.state_bytes / 30.0


cdef inline double uniform(Search* s) noexcept nogil:
    s.random = s.random * 6364136223846793005ULL + 1442695040888963407ULL  # Knuth's generator
    return (s.random >> 11) * 2.0 ** -53


cdef inline Py_ssize_t draw_row(Search* s) noexcept nogil:
    """Draw a row in proportion to its cost."""
    cdef double* last = s.cumulative + s.partition.n - 1
    return upper_bound(s.cumulative, last, uniform(s) * last[0]) - s.cumulative


cdef void refresh(Search* s) noexcept nogil:
    """Compute the means and the inertia afresh, with the odds for the next trials."""
    cdef Partition* p = &s.partition
    cdef Py_ssize_t i, j, c, width = p.width
    cdef float cost
    memset(s.sums, 0, p.k * width * sizeof(double))
    memset(p.masses, 0, p.k * sizeof(double))
    for i in range(p.n):
        c = p.labels[i]
        add_scaled(s.sums + c * width, p.rows + i * width, p.weights[i], width)
        p.masses[c] += p.weights[i]
    for c in range(p.k):
        s.utilities[c] = s.errors[c] = 0
        for j in range(width if p.masses[c] else 0):
            p.centers[c * width + j] = <float>(s.sums[c * width + j] * (1 / p.masses[c]))
    p.inertia = 0
    for i in range(p.n):
        cost = cost_under(p, i, p.labels[i])
        p.inertia += p.weights[i] * cost
        s.cumulative[i] = p.inertia
        s.errors[p.labels[i]] += p.weights[i] * cost
        s.utilities[p.labels[i]] += p.weights[i] * (joining(p, i) - cost)
    p.work += refresh_work(p)


cdef void seed(Search* s) noexcept nogil:
    """Take the given start, or else seed by k-means++, and label the rows."""
    cdef Partition* p = &s.partition
    cdef float* costs = p.keys  # which the first descent sets anew
    cdef const float* center
    cdef Py_ssize_t i, c, width = p.width
    cdef float cost
    cdef double running = 0
    for i in range(p.n):
        running += p.weights[i]
        s.cumulative[i], costs[i], p.rivals[i] = running, INFINITY, 0
    for c in range(p.k):
        center = s.start + c * width if s.start else p.rows + draw_row(s) * width
        memcpy(p.centers + c * width, center, width * sizeof(float))
        running = 0
        for i in range(p.n):
            cost = cost_under(p, i, c)
            p.labels[i] = c if c == 0 or cost < costs[i] else p.labels[i]
            costs[i] = min(costs[i], cost)
            running += p.weights[i] * costs[i]
            s.cumulative[i] = running
        p.drifts[c], p.turnover[c] = 0, ALL
    p.work += seeding_work(p)
    refresh(s)
    memcpy(p.before, p.centers, p.k * width * sizeof(float))


cdef Py_ssize_t choose_center(Search* s) noexcept nogil:
    """Return the least useful of a few centres. Their number varies, and so does the greed."""
    cdef Py_ssize_t other, _draw, k = s.partition.k, chosen = <Py_ssize_t>(uniform(s) * k)
    for _draw in range(<Py_ssize_t>pow(CENTER_DRAWS * k, uniform(s)) - 1):
        other = <Py_ssize_t>(uniform(s) * k)
        chosen = other if s.utilities[other] < s.utilities[chosen] else chosen
    return chosen


cdef Py_ssize_t choose_row(Search* s, Py_ssize_t chosen) noexcept nogil:
    """Return, of this row and a few more, the one in the cluster of highest inertia."""
    cdef const int32_t* labels = s.partition.labels
    cdef Py_ssize_t other, _draw
    for _draw in range(<Py_ssize_t>(ROW_DRAWS * uniform(s))):
        other = draw_row(s)
        chosen = other if s.errors[labels[other]] > s.errors[labels[chosen]] else chosen
    return chosen


cdef bint swap(Search* s) noexcept nogil:
    """Hand one cluster's rows to their rivals, and start it again from a single row."""
    cdef Partition* p = &s.partition
    cdef Py_ssize_t i, row = draw_row(s), moved = choose_center(s), width = p.width
    row = choose_row(s, row)
    if p.labels[row] != moved and not leaving(p, row) > 0:  # its cluster cannot spare it
        return False
    memset(p.turnover, 0, p.k * sizeof(float))
    memcpy(p.before, p.centers, p.k * width * sizeof(float))
    for i in range(p.n):
        if p.labels[i] == moved:
            p.inertia += p.weights[i] * (joining(p, i) - cost_under(p, i, moved))
            join_rival(p, i)
    cdef int32_t donor = p.labels[row]
    p.inertia -= p.weights[row] * leaving(p, row)
    shift_center(p, donor, row, -p.weights[row])
    p.turnover[donor] = p.turnover[moved] = p.masses[donor] + p.weights[row]
    p.labels[row], p.rivals[row], p.masses[moved] = moved, donor, p.weights[row]
    memcpy(p.centers + moved * width, p.rows + row * width, width * sizeof(float))
    p.work += swap_work(p)
    return True


cdef void try_swaps(Search* s) noexcept nogil:
    """Keep the trials that gain, until many in a row have failed or the work is spent."""
    cdef Partition* p = &s.partition
    cdef double best = p.inertia
    cdef Py_ssize_t n_failures = 0
    memcpy(s.saved, p.centers, s.state_bytes)
    while p.work < s.budget and n_failures < PATIENCE * p.k:
        n_failures += 1
        if swap(s) and descend(p, best * (1 - SAME), TOLERANCE / p.k):
            refresh(s)
            if p.inertia < best:
                best, n_failures = p.inertia, 0
                memcpy(s.saved, p.centers, s.state_bytes)
                continue
        memcpy(p.centers, s.saved, s.state_bytes)
        p.inertia = best
        p.work += restoring_work(s)


cdef void search(void* searches, Py_ssize_t task, int _thread) noexcept nogil:
    cdef Search* s = (<Search**>searches)[task]
    cdef Partition* p = &s.partition
    cdef Py_ssize_t c, n_confirmed = 0
    while p.work < s.budget and n_confirmed < CONFIRMATIONS:
        seed(s)
        descend(p, INFINITY, TOLERANCE / p.k)
        refresh(s)
        try_swaps(s)
        for c in range(p.k):  # the last descent goes all the way
            p.turnover[c] = ALL
        descend(p, INFINITY, 0)
        n_confirmed += p.inertia < s.lowest * (1 + SAME)
        if p.inertia < s.lowest * (1 - SAME):
            s.lowest, n_confirmed = p.inertia, 1
            memcpy(s.result, p.labels, p.n * sizeof(int32_t))


cdef void* zeros(list owner, Py_ssize_t n_bytes) except NULL:
    return memset(reserve(owner, n_bytes), 0, n_bytes)


cdef Search* open_search(const Search* shared, list owner) except NULL:
    """Return a copy of `shared` with arrays of its own."""
    cdef Search* s = <Search*>memcpy(zeros(owner, sizeof(Search)), shared, sizeof(Search))
    cdef Partition* p = &s.partition
    cdef Py_ssize_t n = p.n, k = p.k, center_values = (k + TILE_CENTERS) * p.width
    cdef Py_ssize_t padding = 6 * 64  # each of the state's six arrays starts on a cache line
    cdef char* state = <char*>zeros(owner, 4 * center_values + 12 * k + 12 * n + padding)
    p.centers = <float*>carve(&state, center_values * sizeof(float))
    p.masses = <double*>carve(&state, k * sizeof(double))
    p.drifts = <float*>carve(&state, k * sizeof(float))
    p.labels = <int32_t*>carve(&state, n * sizeof(int32_t))
    p.rivals = <int32_t*>carve(&state, n * sizeof(int32_t))
    p.keys = <float*>carve(&state, n * sizeof(float))
    s.state_bytes = state - <char*>p.centers
    s.saved = <char*>zeros(owner, s.state_bytes)
    p.turnover = <float*>zeros(owner, k * sizeof(float))
    p.before = <float*>zeros(owner, center_values * sizeof(float))
    p.ids = <int32_t*>zeros(owner, (n + 1) * sizeof(int32_t))
    p.is_changed = <int32_t*>zeros(owner, k * sizeof(int32_t))
    p.tile = <float*>zeros(owner, TILE_ROWS * (p.d + 2) * sizeof(float))
    s.utilities = <double*>zeros(owner, k * sizeof(double))
    s.errors = <double*>zeros(owner, k * sizeof(double))
    s.cumulative = <double*>zeros(owner, n * sizeof(double))
    s.sums = <double*>zeros(owner, center_values * sizeof(double))
    return s


def run(
    rows, Py_ssize_t d, weights, starts, Py_ssize_t k, seeds, double budget, labels, int n_threads
):
    """Run a search for each seed, and fill its row of `labels`. Return the inertias.

    Rows, weights and any `starts`, one for each search, are float32. There are more distinct rows
    than k > 1.
    """
    cdef list owner = []
    cdef Py_ssize_t i, n = len(rows), count = len(seeds)
    cdef Search** searches = <Search**>reserve(owner, count * sizeof(void*))
    cdef Search shared
    cdef Partition* p = &shared.partition
    cdef int32_t* results
    p.n, p.d, p.width, p.k, p.work = n, d, rows.shape[1], k, 0
    shared.budget, shared.lowest = budget, INFINITY
    bind(<float**>&p.rows, rows, n * p.width)
    bind(<float**>&p.weights, weights, n)
    bind(<float**>&shared.start, starts, count * k * p.width)
    bind(&results, labels, count * n)
    for i in range(count):
        searches[i] = open_search(&shared, owner)
        searches[i].random, searches[i].result = seeds[i], results + i * n
        if shared.start:
            searches[i].start += i * k * p.width
    run_tasks(search, searches, count, min(n_threads, <int>count))
    return [searches[i].lowest for i in range(count)]
