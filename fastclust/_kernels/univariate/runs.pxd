"""Weighted points on a line, and the inertia of a run of neighbours.

Points are held as the gaps between them, and a run grows by Welford's (1962) update. No step then
subtracts, so an offset or an outlier costs no precision, as it would in sums of squares.
"""

from libc.stdint cimport int32_t

cdef struct Points:
    double* gaps  # from the point before; 0 for the first
    double* weights
    Py_ssize_t size

cdef struct Run:
    double weight
    double inverse  # of the weight
    double head  # the distance from the point before the run to its mean
    double tail  # from its mean to its last point
    double inertia


cdef inline Run empty_run() noexcept nogil:
    cdef Run run
    run.weight = run.inverse = run.head = run.tail = run.inertia = 0
    return run


cdef inline void extend(Run* run, double gap, double weight) noexcept nogil:
    cdef double distance = run.tail + gap
    run.inverse = 1 / (run.weight + weight)
    run.tail = distance * (run.weight * run.inverse)
    run.head += distance * (weight * run.inverse)
    run.inertia += distance * weight * run.tail
    run.weight += weight


cdef inline Run run_of(Points points, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Run run = empty_run()
    cdef Py_ssize_t i
    for i in range(start, stop):
        extend(&run, points.gaps[i], points.weights[i])
    return run


cdef inline double inertia_of(Points points, const int32_t* cuts, Py_ssize_t k) noexcept nogil:
    """Cluster j holds the points from cuts[j] up to, but without, cuts[j + 1]."""
    cdef double inertia = 0
    cdef Py_ssize_t j
    for j in range(k):
        inertia += run_of(points, cuts[j], cuts[j + 1]).inertia
    return inertia
