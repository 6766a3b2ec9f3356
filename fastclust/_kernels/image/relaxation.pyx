"""Neighbourhood passes over the planes of fastclust.image.data.planes.

A neighbour is an offset into a flat plane, so one loop serves images and volumes. Padding and
pixels without data hold zeros and have 0 in `valid`.
"""

cimport numpy as cnp
from libc.stdint cimport int32_t

from ..base.arrays cimport bind
from ..base.parallel cimport Task, run_tasks, useful_threads
from ..base.power cimport two_to
from ..base.vec cimport (
    VECTOR_BYTES, Mask, Vec, lane_bits, less, load, maximum, minimum, muladd, real, root, splat,
    store, where,
)

cnp.import_array()

cdef enum:
    SPAN = 4096
    MAX_NEIGHBOURS = 26

cdef struct Job:
    Py_ssize_t length  # of a plane
    Py_ssize_t start  # the part of a plane to compute, in whole vectors
    Py_ssize_t stop
    const void* valid
    const Py_ssize_t* offsets
    Py_ssize_t n_offsets
    const void* source
    void* target
    Py_ssize_t n_planes
    const void* guide  # or the published rule's reference
    Py_ssize_t n_channels
    const float* contrast
    float edge_ratio
    float faintest_edge
    double tolerance
    int32_t* moved  # for each span, whether a state moved by the tolerance


cdef inline Vec[real] magnitude(Vec[real] x) noexcept nogil:
    return maximum(x, splat(<real>0) - x)


cdef inline Vec[float] colour_distance(const Job* job, Py_ssize_t i, Py_ssize_t k) noexcept nogil:
    """Return the squared difference of the guide between pixels i and k."""
    cdef const float* guide = <const float*>job.guide
    cdef Vec[float] delta, total = splat(<float>0)
    cdef Py_ssize_t c
    for c in range(job.n_channels):
        delta = load(guide + c * job.length + i) - load(guide + c * job.length + k)
        total = muladd(delta, delta, total)
    return total


cdef void contrast_span(void* argument, Py_ssize_t span, int _thread) noexcept nogil:
    cdef Job job = (<Job*>argument)[0]
    cdef const float* valid = <const float*>job.valid
    cdef Py_ssize_t n, k, i = job.start + span * SPAN, stop = min(i + SPAN, job.stop)
    cdef Vec[float] total, count
    while i < stop:
        total = count = splat(<float>0)
        for n in range(job.n_offsets):
            k = i + job.offsets[n]
            total = muladd(root(colour_distance(&job, i, k)), load(valid + k), total)
            count = count + load(valid + k)
        store(<float*>job.target + i, load(valid + i) * total / maximum(count, splat(<float>1)))
        i += VECTOR_BYTES // 4


cdef inline Vec[float] likeness(const Job* job, Py_ssize_t i, Py_ssize_t k) noexcept nogil:
    """Return the weight of neighbour k: 1 / (1 + (difference / edge)^8)."""
    cdef Vec[float] valid = load(<const float*>job.valid + k), edge, ratio
    if job.guide == NULL:
        return valid
    edge = maximum(load(<float*>job.contrast + i), load(<float*>job.contrast + k))
    edge = muladd(edge, splat(<float>job.edge_ratio), splat(<float>job.faintest_edge))
    ratio = minimum(colour_distance(job, i, k) / (edge * edge), splat(<float>32))
    ratio = maximum(ratio, splat(<float>1e-4))  # subnormal powers are slow
    ratio = ratio * ratio
    return valid / muladd(ratio, ratio, splat(<float>1))


cdef void blend_span(void* argument, Py_ssize_t span, int _thread) noexcept nogil:
    cdef Job job = (<Job*>argument)[0]
    cdef Py_ssize_t c, step = job.offsets[0]
    cdef Py_ssize_t i = job.start + span * SPAN, stop = min(i + SPAN, job.stop)
    cdef const float* source
    cdef Vec[float] before, after, share, total
    while i < stop:
        before, after = likeness(&job, i, i - step), likeness(&job, i, i + step)
        share = load(<const float*>job.valid + i) / (splat(<float>1) + before + after)
        for c in range(job.n_planes):
            source = <const float*>job.source + c * job.length + i
            total = muladd(before, load(source - step), load(source))
            total = muladd(after, load(source + step), total)
            store(<float*>job.target + c * job.length + i, total * share)
        i += VECTOR_BYTES // 4


cdef inline Vec[real] hyperbolic_tangent(Vec[real] x) noexcept nogil:
    cdef Vec[real] zero = splat(<real>0), one = splat(<real>1)
    cdef Vec[real] decay = two_to(magnitude(x) * splat(<real>-2.8853900817779268))
    cdef Vec[real] size = (one - decay) / (one + decay)
    return where(less(x, zero), zero - size, size)


cdef inline bint sweep_vector(
    const Job* job, const real* states, Py_ssize_t i, Py_ssize_t n_neighbours
) noexcept nogil:
    """Update a vector of pixels. The plane after the states holds the labels."""
    cdef Py_ssize_t c, n, k, at, last = job.n_planes * job.length
    cdef const real* reference = <const real*>job.guide
    cdef real* target = <real*>job.target
    cdef Vec[real] zero = splat(<real>0), half = splat(<real>0.5), rate = splat(<real>0.64)
    cdef Vec[real] own, delta, weight, pull, state, change = zero, label = load(states + last + i)
    cdef Vec[real] best = splat(<real>-2)
    # With delta = |p - q| the weight 0.8 r + 0.2 c is 0.8 (top - delta), negated past `turn`.
    cdef Vec[real] tops[MAX_NEIGHBOURS]
    cdef Vec[real] turns[MAX_NEIGHBOURS]
    cdef Mask[real] differs
    for n in range(n_neighbours):
        differs = less(half, magnitude(label - load(states + last + i + job.offsets[n])))
        tops[n] = where(differs, splat(<real>0.75), splat(<real>1.25))
        turns[n] = where(differs, splat(<real>1), splat(<real>3))
    for c in range(job.n_planes):
        at = c * job.length + i
        own, pull = load(states + at), zero
        for n in range(n_neighbours):
            k = at + job.offsets[n]
            delta = magnitude(own - load(reference + k))
            weight = tops[n] - delta
            weight = where(less(turns[n], delta), zero - weight, weight)
            pull = muladd(weight, load(states + k), pull)
        state = (hyperbolic_tangent(rate * pull) + own) * half * load(<const real*>job.valid + i)
        store(target + at, state)
        change = maximum(change, magnitude(state - own))
        label = where(less(best, state), splat(<real>c), label)
        best = maximum(best, state)
    store(target + last + i, label)
    return lane_bits(~less(change, splat(<real>job.tolerance))) != 0


cdef inline void sweep_span(Job job, const real* states, Py_ssize_t span) noexcept nogil:
    cdef Py_ssize_t i = job.start + span * SPAN, stop = min(i + SPAN, job.stop)
    cdef bint moved = False
    while i < stop:
        if job.n_offsets == 8:  # a literal count keeps the neighbours' terms in registers
            moved |= sweep_vector(&job, states, i, 8)
        else:
            moved |= sweep_vector(&job, states, i, job.n_offsets)
        i += VECTOR_BYTES // sizeof(real)
    job.moved[span] = moved


cdef void sweep_floats(void* job, Py_ssize_t span, int _thread) noexcept nogil:
    sweep_span((<Job*>job)[0], <const float*>(<Job*>job).source, span)


cdef void sweep_doubles(void* job, Py_ssize_t span, int _thread) noexcept nogil:
    sweep_span((<Job*>job)[0], <const double*>(<Job*>job).source, span)


cdef void* planes_of(Job* job, object array, Py_ssize_t count, bint is_double) except? NULL:
    cdef float* floats = NULL
    cdef double* doubles = NULL
    if is_double:
        bind(&doubles, array, count * job.length)
        return doubles
    bind(&floats, array, count * job.length)
    return floats


cdef int open_job(Job* job, layout, offsets, bint is_double) except -1:
    cdef Py_ssize_t* pointer = NULL
    bind(&pointer, offsets, len(offsets))
    job.offsets, job.n_offsets = pointer, len(offsets)
    job.length, job.start, job.stop = layout.length, layout.margin, layout.length - layout.margin
    if job.n_offsets > MAX_NEIGHBOURS or abs(offsets).max(initial=0) > job.start:
        raise ValueError("The neighbours do not fit the planes.")
    job.valid = planes_of(job, layout.valid, 1, is_double)
    return 0


cdef inline Py_ssize_t count_spans(const Job* job) noexcept:
    return (job.stop - job.start + SPAN - 1) // SPAN


cdef int run(Task task, Job* job, int n_threads) except -1:
    cdef Py_ssize_t n_spans = count_spans(job)
    n_threads = useful_threads(n_threads, n_spans, (job.stop - job.start) * (2.0 + job.n_offsets))
    return run_tasks(task, job, n_spans, n_threads)


def contrast(layout, offsets, guide, target, int n_threads):
    """Fill `target` with each pixel's mean difference from the neighbours at `offsets`."""
    cdef Job job
    open_job(&job, layout, offsets, False)
    job.n_channels = len(guide)
    job.guide = planes_of(&job, guide, job.n_channels, False)
    job.target = planes_of(&job, target, 1, False)
    run(contrast_span, &job, n_threads)


def blend(layout, offset, source, target, guide, contrast, edge, int n_threads):
    """Average each pixel with the two at plus and minus offset[0], as far as they look like it.

    A difference in the guide of edge[0] * contrast + edge[1] halves a neighbour's weight.
    """
    cdef Job job
    open_job(&job, layout, offset, False)
    job.n_planes, job.n_channels = len(source), 0 if guide is None else len(guide)
    job.source = planes_of(&job, source, job.n_planes, False)
    job.target = planes_of(&job, target, job.n_planes, False)
    job.guide = planes_of(&job, guide, job.n_channels, False)
    job.contrast = <float*>planes_of(&job, contrast, 1, False)
    job.edge_ratio, job.faintest_edge = edge
    run(blend_span, &job, n_threads)


def sweep(
    layout, offsets, source, target, reference, start, stop, double tolerance, int n_threads
):
    """Apply the published update from `start` to `stop`. Tell if a state moved by `tolerance`."""
    cdef Job job
    cdef bint is_double = source.itemsize == 8
    open_job(&job, layout, offsets, is_double)
    job.start, job.stop = max(job.start, start), min(job.stop, stop)
    job.n_planes, job.tolerance = len(reference), tolerance
    job.source = planes_of(&job, source, job.n_planes + 1, is_double)
    job.target = planes_of(&job, target, job.n_planes + 1, is_double)
    job.guide = planes_of(&job, reference, job.n_planes, is_double)
    cdef cnp.npy_intp n_spans = count_spans(&job)
    moved = cnp.PyArray_EMPTY(1, &n_spans, cnp.NPY_INT32, 0)
    bind(&job.moved, moved, n_spans)
    if is_double:
        run(sweep_doubles, &job, n_threads)
    else:
        run(sweep_floats, &job, n_threads)
    return moved.any()
