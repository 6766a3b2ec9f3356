"""The best partition of a line into exactly k clusters, by a search for the penalty that gives k.

The least inertia is convex in k, so such a penalty exists. Where several k tie under it, two of
their partitions are spliced (Aggarwal, Schieber and Tokuyama, 1994).
"""

from libc.math cimport INFINITY, pow
from libc.stdint cimport int32_t

from .penalised cimport Program, fill_best, trace_cuts
from .runs cimport Points, inertia_of

cdef enum:
    MAX_PENALTY = 10000  # times the inertia, which a larger one would drown in rounding

cdef struct Partition:
    int32_t* cuts
    Py_ssize_t count
    double inertia
    double penalty  # one under which it is best

cdef struct Search:
    Program program
    Partition found
    Partition few  # the nearest so far with fewer than k clusters, and with more
    Partition many


cdef inline int try_penalty(Search* s, Points points, double penalty) except -1 nogil:
    while True:
        fill_best(s.program, points, penalty)
        s.found.count, s.found.penalty = trace_cuts(s.program, points.size, s.found.cuts), penalty
        s.found.inertia = inertia_of(points, s.found.cuts, s.found.count)
        if not 0 < s.found.inertia < penalty / <double>MAX_PENALTY:
            return 0
        penalty = 2 * s.found.inertia  # still more than another cluster could gain


cdef inline void splice(Search* s, Points points, Py_ssize_t k) noexcept nogil:
    """Follow `many` up to a cluster that lies inside one of `few`, and `few` from there."""
    cdef Py_ssize_t j, extra = k - s.few.count, last = extra
    while s.many.cuts[last + 1] > s.few.cuts[last + 1 - extra]:
        last += 1
    for j in range(k + 1):
        s.found.cuts[j] = s.many.cuts[j] if j <= last else s.few.cuts[j - extra]
    s.found.count, s.found.inertia = k, inertia_of(points, s.found.cuts, k)


cdef inline double guess_penalty(const Search* s, Py_ssize_t k, int n_stalls) noexcept nogil:
    """Return a penalty, or 0 for no idea. On smooth data it falls as the cube of the count."""
    cdef double low = s.many.penalty, high = min(s.few.penalty, s.few.inertia), share
    if low > 0 and s.few.penalty < INFINITY:
        share = <double>(k - s.few.count) / (s.many.count - s.few.count)
        return 0 if n_stalls else high * pow(low / high, share)
    if n_stalls > 2:
        return 0
    if low > 0:
        return low * pow(<double>s.many.count / k, 3 << n_stalls)
    return high * pow(<double>s.few.count / k, 3 << n_stalls)


cdef inline int partition(Search* s, Points points, Py_ssize_t k, double penalty) except -1 nogil:
    """Set `found`, for 1 < k < points.size. `penalty` is a first guess, or 0.

    The program is left as `found.penalty` filled it.
    """
    cdef Py_ssize_t i
    cdef int n_stalls = 0
    cdef bint is_chord
    for i in range(points.size + 1):
        s.many.cuts[i] = i
    s.many.count, s.many.inertia, s.many.penalty = points.size, 0, 0
    s.few.cuts[0], s.few.cuts[1], s.few.count, s.few.penalty = 0, points.size, 1, INFINITY
    s.few.inertia = inertia_of(points, s.few.cuts, 1)
    if penalty == 0:
        penalty = 4 * s.few.inertia / k / k / k  # about right for a normal distribution
    while True:
        # Under the chord's slope, `few` and `many` tie. A count between them wins, or all tie.
        is_chord = not s.many.penalty < penalty < s.few.penalty
        if is_chord:
            penalty = max(0.0, s.few.inertia - s.many.inertia) / (s.many.count - s.few.count)
        try_penalty(s, points, penalty)
        if s.found.count == k:
            return 0
        if s.few.count < s.found.count < s.many.count:
            n_stalls = 0
        elif is_chord:
            splice(s, points, k)
            return 0
        else:
            n_stalls += 1
        if s.few.count <= s.found.count < k:
            s.few, s.found = s.found, s.few
        elif k < s.found.count <= s.many.count:
            s.many, s.found = s.found, s.many
        penalty = guess_penalty(s, k, n_stalls)
