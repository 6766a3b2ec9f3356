"""The centres of least inertia for sorted values, table after table, on the caller's thread.

In one dimension the best clusters are runs of neighbours (Fisher, 1958). Equal values become one
point, coarse.pxd merges the points that stay together, and penalty_search.pxd cuts the rest.
"""

cimport numpy as cnp
from libc.math cimport frexp, isinf, ldexp, sqrt
from libc.stdint cimport int32_t

from ..base.arrays cimport bind, reserve
from ..base.interrupt cimport Flag, Watch, open_watch
from ..base.vec cimport real
from .coarse cimport Grid, bin_points, merge_uncut, typical_spread
from .penalised cimport LANES
from .penalty_search cimport Search, partition
from .runs cimport Points

cnp.import_array()

cdef enum:  # These trade one step's time for another's. The result is the same.
    MIN_POINTS_PER_NODE = 8
    MIN_NODES_PER_CLUSTER = 8
    SPARE_NODES = 3  # long tails may take this times the nodes that were planned

cdef struct Solver:
    Points points
    int32_t* firsts  # where each point begins among the sorted values
    Grid grid
    Search search
    Py_ssize_t room  # the most points that the search can take
    void* owner


cdef double* doubles(Solver* s, Py_ssize_t size) except NULL:
    return <double*>reserve(<list>s.owner, size * sizeof(double))


cdef int32_t* integers(Solver* s, Py_ssize_t size) except NULL:
    return <int32_t*>reserve(<list>s.owner, size * sizeof(int32_t))


cdef int grow_search(Solver* s, Py_ssize_t room) except -1 with gil:
    s.room = room = max(room, 2 * s.room)
    room += 1 + LANES
    cdef Search* search = &s.search
    search.program.best, search.program.previous = doubles(s, room), integers(s, room)
    search.program.left_totals, search.program.left_heads = doubles(s, room), doubles(s, room)
    search.program.left_inverses = doubles(s, room)
    search.program.right_heads, search.program.right_inverses = doubles(s, room), doubles(s, room)
    search.found.cuts, search.few.cuts = integers(s, room), integers(s, room)
    search.many.cuts = integers(s, room)
    return 0


cdef int cut(Solver* s, Points points, Py_ssize_t k, double penalty) except -1 nogil:
    cdef Py_ssize_t j
    if points.size > s.room:
        grow_search(s, points.size)
    if 1 < k < points.size:
        return partition(&s.search, points, k, penalty)
    s.search.found.count = k = min(k, points.size)
    for j in range(k + 1):
        s.search.found.cuts[j] = j if j < k else points.size
    return 0


cdef Py_ssize_t count_nodes(Py_ssize_t n_points, Py_ssize_t k) noexcept nogil:
    """About k^2 / nodes of the points outlast the coarse problem. This balances the two."""
    return min(<Py_ssize_t>(k * sqrt(n_points) / 2), n_points // MIN_POINTS_PER_NODE)


cdef int find_cuts(Solver* s, Py_ssize_t k) except -1 nogil:
    cdef Py_ssize_t n_nodes = count_nodes(s.points.size, k)
    cdef double spread, penalty = 0
    if k > 1 and n_nodes >= MIN_NODES_PER_CLUSTER * k:
        spread = typical_spread(s.points, s.points.size // n_nodes)
        while not bin_points(&s.grid, s.points, spread, SPARE_NODES * n_nodes):
            spread *= 27  # for about a third of the nodes
        if s.grid.nodes.size > k:
            cut(s, s.grid.nodes, k, 0)
            penalty = s.search.found.penalty
            s.points.size = merge_uncut(&s.grid, &s.search, s.points, s.firsts)
    return cut(s, s.points, k, penalty)


cdef inline double scale_to(int exponent, double value) noexcept nogil:
    """Return the power of two that brings `value` near 2^exponent."""
    cdef int own = 0
    frexp(value, &own)
    return ldexp(1, min(exponent - own, 1000))


cdef double read_points(
    Solver* s, const real* values, const double* weights, Py_ssize_t n
) noexcept nogil:
    """Scale gaps and weights so that no square overflows or vanishes. Return the weights' scale."""
    cdef Py_ssize_t i, size = 0
    cdef double weight, total = 0 if weights else n, last = 0
    cdef Points points = s.points
    for i in range(n if weights else 0):
        total += weights[i]
    cdef double weight_scale = scale_to(0, total)
    cdef double scale = scale_to(300, <double>values[n - 1] - values[0])
    for i in range(n):
        if weights and weights[i] == 0:
            continue
        if size == 0 or values[i] != last:
            points.gaps[size], points.weights[size] = (values[i] - last) * scale if size else 0, 0
            s.firsts[size], last, size = i, values[i], size + 1
        weight = max(weights[i] * weight_scale, 1e-150) if weights else weight_scale
        points.weights[size - 1] += weight
    s.points.size = size
    return weight_scale


cdef Py_ssize_t solve_table(
    Solver* s, const real* values, const double* weights, Py_ssize_t n, Py_ssize_t k,
    real* centers, real* limits,
) except -1 nogil:
    cdef Py_ssize_t i, j, start, stop
    cdef double weight, total, moment, scale
    while n and values[n - 1] != values[n - 1]:
        n -= 1
    if n and (isinf(values[0]) or isinf(values[n - 1])):
        return 0
    while n and weights and weights[n - 1] == 0:
        n -= 1
    while n and weights and weights[0] == 0:
        values, weights, n = values + 1, weights + 1, n - 1
    if n == 0 or <double>values[n - 1] - values[0] > 1.3e154:  # its square would overflow
        return 0
    scale = read_points(s, values, weights, n)
    find_cuts(s, k)
    cdef Py_ssize_t count = s.search.found.count
    limits[0] = values[0]
    for j in range(count):
        start = s.firsts[s.search.found.cuts[j]]
        stop = s.firsts[s.search.found.cuts[j + 1]] if j + 1 < count else n
        while weights and weights[stop - 1] == 0:
            stop -= 1
        total = moment = 0
        for i in range(start, stop):
            weight = weights[i] * scale if weights else 1
            total, moment = total + weight, moment + weight * (<double>values[i] - values[start])
        limits[j + 1] = values[stop - 1]
        moment = moment / total if total else 0
        centers[j] = <real>min(values[start] + moment, <double>limits[j + 1])
    for j in range(count, k):
        centers[j], limits[j + 1] = centers[count - 1], limits[count]
    return count


cdef void label_table(
    const real* values, Py_ssize_t n, const real* centers, Py_ssize_t k, int32_t* labels
) noexcept nogil:
    """Find the two centres around each value by a search without branches, and take the nearer."""
    cdef Py_ssize_t i, low, size
    cdef double value
    for i in range(n):
        value, low, size = values[i], 0, k - 1
        while size > 1:
            low += (size >> 1) * (centers[low + (size >> 1)] <= value)
            size -= size >> 1
        low += k > 1 and centers[low + 1] - value < value - centers[low]
        labels[i] = low if value == value else -1


cdef int solve_tables(
    real* _type, Solver* s, ordered, weights, centers, limits, counts, values, labels
) except -1:
    cdef Py_ssize_t t, n_tables = len(ordered), n = ordered.shape[1], k = centers.shape[1]
    cdef real* _ordered
    cdef real* _centers
    cdef real* _limits
    cdef real* _values
    cdef double* _weights
    cdef int32_t* _counts
    cdef int32_t* _labels
    bind(&_ordered, ordered, n_tables * n)
    bind(&_weights, weights, n_tables * n)
    bind(&_centers, centers, n_tables * k)
    bind(&_limits, limits, n_tables * (k + 1))
    bind(&_counts, counts, n_tables)
    bind(&_values, values, n_tables * n)
    bind(&_labels, labels, n_tables * n)
    with nogil:
        for t in range(n_tables):
            _counts[t] = solve_table(
                s, _ordered + t * n, _weights + t * n if _weights else NULL, n, k,
                _centers + t * k, _limits + t * (k + 1),
            )
            if _labels and _counts[t]:
                label_table(_values + t * n, n, _centers + t * k, _counts[t], _labels + t * n)
    return 0


def solve(ordered, weights, centers, limits, counts, values, labels):
    """Fill each table's centres, its class limits, and the number of its clusters.

    Each line of `ordered` is a table, rising and with NaN last. One with no value, or with values
    too large, gets no cluster. `labels`, unless None, gets the nearest centre of each of `values`.
    """
    cdef Solver s
    cdef Watch watch
    cdef Flag has_raised
    cdef list owner = []
    cdef Py_ssize_t n = ordered.shape[1], m = SPARE_NODES * count_nodes(n, centers.shape[1]) + 1
    open_watch(&watch, &has_raised, True)
    s.owner, s.room, s.search.program.watch = <void*>owner, 0, &watch
    s.points.gaps, s.points.weights, s.firsts = doubles(&s, n), doubles(&s, n), integers(&s, n)
    s.grid.nodes.gaps, s.grid.nodes.weights = doubles(&s, m), doubles(&s, m)
    s.grid.places, s.grid.shared, s.grid.totals = integers(&s, m), doubles(&s, m), doubles(&s, m)
    if ordered.itemsize == 8:
        solve_tables(<double*>NULL, &s, ordered, weights, centers, limits, counts, values, labels)
    else:
        solve_tables(<float*>NULL, &s, ordered, weights, centers, limits, counts, values, labels)
