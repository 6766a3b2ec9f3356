"""Rules out most places for a cut by solving a coarse problem, so that the rest stays exact.

Some points become nodes, and each other point shares its weight between the two nodes around it,
keeping its mean (linear binning). For any centres, the squared distance to the nearest one, less
x^2, is concave in x. So the coarse inertia, less a constant, is at most the true one, and it falls
short only between nodes that have different centres. A cut can lie between two nodes only if the
best coarse partition with a cut there is within that shortfall of the best of all.
"""

from libc.math cimport exp, log
from libc.stdint cimport int32_t

from .penalised cimport fill_best
from .penalty_search cimport Search
from .runs cimport Points, Run, run_of

cdef struct Grid:
    Points nodes
    int32_t* places  # each node's number among the points
    double* shared  # the weight between a node and the one before
    double* totals  # the least penalised inertia with a cut before each node


cdef inline double typical_spread(Points points, Py_ssize_t length) noexcept nogil:
    """Return weight * width^2 for `length` neighbours: its geometric mean, over a sample."""
    cdef Py_ssize_t i, start, part, n_parts = min(32, points.size // length)
    cdef double weight, width, logarithms = 0
    for part in range(n_parts):
        weight = width = 0
        start = (2 * part + 1) * (points.size - length) // (2 * n_parts)
        for i in range(start, start + length):
            weight, width = weight + points.weights[i], width + points.gaps[i]
        logarithms += log(weight * width * width + 1e-300)
    return exp(logarithms / n_parts)


cdef inline bint bin_points(Grid* grid, Points points, double most, Py_ssize_t room) noexcept nogil:
    """Keep weight * width^2 between nodes under `most`. Return False if they outgrow the room."""
    cdef Py_ssize_t i, size = 1
    cdef double weight = 0, width = 0, moment = 0, wider
    grid.nodes.gaps[0], grid.nodes.weights[0], grid.places[0] = 0, points.weights[0], 0
    for i in range(1, points.size):
        width += points.gaps[i]
        if i + 1 < points.size:
            wider = width + points.gaps[i + 1]
            if (weight + points.weights[i]) * wider * wider <= most:
                weight, moment = weight + points.weights[i], moment + points.weights[i] * width
                continue
        if size == room:
            return False
        moment = min(moment / width, weight) if width > 0 else 0
        grid.nodes.weights[size - 1] += weight - moment
        grid.nodes.gaps[size], grid.nodes.weights[size] = width, points.weights[i] + moment
        grid.places[size], grid.shared[size] = i, weight
        size += 1
        weight = width = moment = 0
    grid.nodes.size = size
    return True


cdef inline double shortfall(const Grid* grid, const int32_t* cuts, Py_ssize_t k) noexcept nogil:
    """Bound what binning hides of the inertia, for the centres of a best coarse partition."""
    cdef Py_ssize_t j
    cdef double total = 0
    cdef Run right, left = run_of(grid.nodes, 0, cuts[1])
    for j in range(1, k):
        right = run_of(grid.nodes, cuts[j], cuts[j + 1])
        total += grid.shared[cuts[j]] * grid.nodes.gaps[cuts[j]] * (left.tail + right.head) / 2
        left = right
    return total


cdef inline void reverse(double* values, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size // 2):
        values[i], values[size - 1 - i] = values[size - 1 - i], values[i]


cdef inline Py_ssize_t merge_uncut(
    Grid* grid, Search* s, Points points, int32_t* firsts
) except -1 nogil:
    """Merge the points that no best partition parts, and return how many are left.

    `s` has just partitioned the nodes. `firsts` has an entry for each point, and is thinned alike.
    """
    cdef Py_ssize_t node, cut, m = grid.nodes.size, k = s.found.count, start = 0, size = 0
    cdef double limit = s.found.inertia + k * s.found.penalty + shortfall(grid, s.found.cuts, k)
    cdef double tail = 0
    cdef Run run
    limit *= 1 + 1e-9  # far more than rounding can add
    for node in range(m):
        grid.totals[node] = s.program.best[node]
    reverse(grid.nodes.gaps + 1, m - 1)
    reverse(grid.nodes.weights, m)
    fill_best(s.program, grid.nodes, s.found.penalty)
    grid.places[m] = points.size  # the end closes the last run, like a cut
    for node in range(1, m + 1):
        if node == m or grid.totals[node] + s.program.best[m - node] <= limit:
            for cut in range(grid.places[node - 1] + 1, grid.places[node] + 1):
                run = run_of(points, start, cut)
                points.gaps[size], points.weights[size] = tail + run.head, run.weight
                firsts[size] = firsts[start]
                tail, start, size = run.tail, cut, size + 1
    points.gaps[0] = 0
    return size
