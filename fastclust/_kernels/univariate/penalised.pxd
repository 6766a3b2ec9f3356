"""The partition of a line with the least inertia + penalty * clusters, for any number of clusters.

    best[j] = min over i < j of best[i] + inertia(points i to j - 1) + penalty

The best i never falls as j grows (the Monge property), so one j's answer halves the search for the
others. As in Wilber (1988), a stage settles a stretch of j from the i that are already settled, and
then checks that no i inside the stretch does better. Time is about n log n, whatever the penalty.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from ..base.interrupt cimport Watch, should_stop
from ..base.vec cimport VECTOR_BYTES, Vec, least, less, load, minimum, splat, store, where
from .runs cimport Points, Run, empty_run, extend

cdef enum:
    LANES = VECTOR_BYTES >> 3

# A stage divides the last cluster at its first point, into a left part that depends only on i and a
# right part that depends only on j. Joining them adds (distance of means)^2 / (1 / w + 1 / w').
cdef struct Program:
    double* best
    int32_t* previous  # the best i for each j
    double* left_totals  # best[i] and the left part's inertia, from the first i that can still win
    double* left_heads
    double* left_inverses
    double* right_heads
    double* right_inverses
    Watch* watch


cdef inline bint list_left_parts(
    Program p, Points points, Py_ssize_t settled, Py_ssize_t stop, double penalty
) noexcept nogil:
    """Prepare the stage that begins at `stop`, or return False if best[stop] proves wrong."""
    cdef Py_ssize_t i, first = p.previous[stop]
    cdef Run run = empty_run()
    cdef double total, gap = 0, to_beat = p.best[stop] - penalty
    for i in range(stop - first, stop - first + LANES):
        p.left_totals[i], p.left_heads[i], p.left_inverses[i] = INFINITY, 0, INFINITY
    p.left_totals[stop - first] = p.best[stop]
    for i in range(stop - 1, first - 1, -1):
        extend(&run, gap, points.weights[i])
        gap, total = points.gaps[i], p.best[i] + run.inertia
        if i > settled and total < to_beat:
            return False
        p.left_totals[i - first] = total
        p.left_heads[i - first], p.left_inverses[i - first] = run.head, run.inverse
    return True


cdef inline Py_ssize_t list_right_parts(
    Program p, Points points, Py_ssize_t settled, double penalty
) noexcept nogil:
    """Return the stage's length. A cluster's inertia is about half the penalty: stay below that."""
    cdef Run run = empty_run()
    cdef Py_ssize_t j
    for j in range(points.size - settled):
        extend(&run, points.gaps[settled + j], points.weights[settled + j])
        if 4 * run.inertia > penalty:
            return j
        p.right_heads[j + 1], p.right_inverses[j + 1] = run.head, run.inverse
        p.best[settled + j + 1] = run.inertia + penalty
    return points.size - settled


cdef inline void join_best(
    Program* p, Py_ssize_t settled, Py_ssize_t j, Py_ssize_t low, Py_ssize_t high,
    Vec[double] lane_numbers,
) noexcept nogil:
    """Give the right part j its best left part, which starts from `low` to `high`."""
    cdef Py_ssize_t first = p.previous[settled], i = low - first
    cdef Vec[double] head = splat(p.right_heads[j]), inverse = splat(p.right_inverses[j])
    cdef Vec[double] never = splat(<double>INFINITY), lowest = never, distances, totals
    cdef Vec[double] starts = lane_numbers + splat(<double>low), winners = starts
    cdef double lanes[LANES]
    while True:
        distances = load(p.left_heads + i) + head
        totals = distances * distances / (load(p.left_inverses + i) + inverse)
        totals = totals + load(p.left_totals + i)
        winners, lowest = where(less(totals, lowest), starts, winners), minimum(totals, lowest)
        starts = starts + splat(<double>LANES)
        i += LANES
        if i > high - first:
            break
    totals = least(lowest)
    store(&lanes[0], totals)
    p.best[settled + j] += lanes[0]
    store(&lanes[0], least(where(less(totals, lowest), never, winners)))
    p.previous[settled + j] = <int32_t>lanes[0]


cdef inline int fill_best(Program p, Points points, double penalty) except -1 nogil:
    """Compute `best` and `previous` for every j up to the number of points."""
    cdef Py_ssize_t j, length, step, settled = 0, unwatched = 0
    cdef const int32_t* previous
    cdef double lanes[LANES]
    for j in range(LANES):
        lanes[j] = j
    cdef Vec[double] lane_numbers = load(&lanes[0])
    p.best[0] = p.previous[0] = 0
    list_left_parts(p, points, 0, 0, penalty)
    while settled < points.size:
        length, previous = list_right_parts(p, points, settled, penalty), p.previous + settled
        join_best(&p, settled, length, previous[0], settled, lane_numbers)
        step = 1
        while 2 * step < length:
            step *= 2
        while step:
            j = step
            while j < length:
                join_best(
                    &p, settled, j, previous[j - step], previous[min(j + step, length)],
                    lane_numbers,
                )
                j += 2 * step
            step >>= 1
        unwatched += length
        if unwatched > 1 << 16:  # reading the clock costs as much as a short stage
            unwatched = 0
            if should_stop(p.watch):
                return -1
        while not list_left_parts(p, points, settled, settled + length, penalty):
            length >>= 1
        settled += length
    return 0


cdef inline Py_ssize_t trace_cuts(Program p, Py_ssize_t size, int32_t* cuts) noexcept nogil:
    """Write the cuts of the best partition, from 0 to `size`. Return the number of clusters."""
    cdef Py_ssize_t j, count = 0, place = size
    while place:
        count, place = count + 1, p.previous[place]
    place = size
    for j in range(count, -1, -1):
        cuts[j], place = place, p.previous[place]
    return count
