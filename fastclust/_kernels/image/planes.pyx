"""Copies into and out of planes. Arrays have the shape (planes, depth, height, width)."""

cimport numpy as cnp
from libc.math cimport sqrtf
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from ..base.arrays cimport bind
from ..base.parallel cimport Task, run_tasks, useful_threads
from ..base.vec cimport real

cnp.import_array()

cdef enum:
    RUN = 128  # pixels whose values, if they lie together, stay in cache while each plane is served
    PIXELS_PER_TASK = 4096

cdef struct View:
    void* data
    Py_ssize_t steps[4]  # in elements, but in bytes for labels

cdef struct Job:
    View source
    View other
    View target
    Py_ssize_t shape[4]
    Py_ssize_t rows_per_task
    const uint8_t* mask
    const int32_t* places
    const float* shares
    bint normalises
    const char* names
    Py_ssize_t name_size  # in bytes


cdef inline void fill_run(
    const Job* job, const real* source, real* target, Py_ssize_t pixel, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t _plane, x, step = job.source.steps[3]
    cdef const uint8_t* mask = job.mask + pixel if job.mask else NULL
    cdef const int32_t* places = job.places + pixel if job.places else NULL
    for _plane in range(job.shape[0]):
        if job.shares:
            for x in range(count):
                if places[x] >= 0:
                    target[x] += job.shares[places[x]] * (source[places[x] * step] - target[x])
        elif places:
            for x in range(count):
                target[x] = source[places[x] * step] if places[x] >= 0 else 0
        elif mask:
            for x in range(count):
                target[x] = source[x * step] if mask[x] else 0
        else:
            for x in range(count):
                target[x] = source[x * step]
        source += job.source.steps[0]
        target += job.target.steps[0]


cdef inline void normalise_run(
    const Job* job, const real* source, real* target, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t plane, x, step = job.target.steps[3]
    cdef real totals[RUN]
    cdef real shares[RUN]
    cdef real tie = <real>1 / job.shape[0]
    for x in range(count):
        totals[x] = 0
    for plane in range(job.shape[0]):
        for x in range(count):
            totals[x] += source[plane * job.source.steps[0] + x]
    for plane in range(job.shape[0]):
        for x in range(count):
            shares[x] = source[plane * job.source.steps[0] + x] / totals[x]
        for x in range(count):
            target[plane * job.target.steps[0] + x * step] = shares[x] if totals[x] else tie


cdef inline Py_ssize_t offset(const View* view, Py_ssize_t row, Py_ssize_t height) noexcept nogil:
    return row // height * view.steps[1] + row % height * view.steps[2]


cdef inline void copy_rows(const Job* job, real* target, Py_ssize_t task) noexcept nogil:
    cdef Py_ssize_t row, run, x, height = job.shape[2], width = job.shape[3]
    cdef Py_ssize_t first = task * job.rows_per_task
    cdef real* source
    cdef real* out
    for row in range(first, min(first + job.rows_per_task, job.shape[1] * height)):
        for run in range((width + RUN - 1) // RUN):
            x, source = run * RUN, <real*>job.source.data
            if job.places == NULL:
                source += offset(&job.source, row, height) + x * job.source.steps[3]
            out = target + offset(&job.target, row, height) + x * job.target.steps[3]
            if job.normalises:
                normalise_run(job, source, out, min(RUN, width - x))
            else:
                fill_run(job, source, out, row * width + x, min(RUN, width - x))


cdef void copy_floats(void* job, Py_ssize_t task, int _thread) noexcept nogil:
    copy_rows(<Job*>job, <float*>(<Job*>job).target.data, task)


cdef void copy_doubles(void* job, Py_ssize_t task, int _thread) noexcept nogil:
    copy_rows(<Job*>job, <double*>(<Job*>job).target.data, task)


cdef void measure_rows(void* argument, Py_ssize_t task, int _thread) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef Py_ssize_t row, plane, x, height = job.shape[2], width = job.shape[3]
    cdef Py_ssize_t first = task * job.rows_per_task, step = job.source.steps[3]
    cdef const float* source
    cdef const float* other
    cdef float* out
    cdef float delta
    for row in range(first, min(first + job.rows_per_task, job.shape[1] * height)):
        source = <float*>job.source.data + offset(&job.source, row, height)
        other = <float*>job.other.data + offset(&job.other, row, height)
        out = <float*>job.target.data + row * width
        for plane in range(job.shape[0]):
            for x in range(width):
                delta = source[plane * job.source.steps[0] + x * step]
                delta -= other[plane * job.other.steps[0] + x]
                out[x] = delta * delta + (out[x] if plane else 0)
        for x in range(width):
            out[x] = sqrtf(out[x])


cdef inline void decide_run(
    const Job* job, const float* source, char* out, Py_ssize_t count, Py_ssize_t name_size
) noexcept nogil:
    cdef Py_ssize_t x, step = job.target.steps[3]
    cdef int32_t plane
    cdef int32_t winners[RUN]
    cdef float best[RUN]
    for x in range(count):
        winners[x], best[x] = 0, source[x]
    for plane in range(1, job.shape[0]):
        source += job.source.steps[0]
        for x in range(count):
            winners[x] = plane if source[x] > best[x] else winners[x]
            best[x] = max(best[x], source[x])
    for x in range(count):
        memcpy(out + x * step, job.names + winners[x] * name_size, name_size)


cdef void decide_rows(void* argument, Py_ssize_t task, int _thread) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef Py_ssize_t row, run, x, height = job.shape[2], width = job.shape[3]
    cdef Py_ssize_t first = task * job.rows_per_task
    cdef const float* source
    cdef char* out
    for row in range(first, min(first + job.rows_per_task, job.shape[1] * height)):
        for run in range((width + RUN - 1) // RUN):
            x = run * RUN
            source = <float*>job.source.data + offset(&job.source, row, height) + x
            out = <char*>job.target.data + offset(&job.target, row, height)
            out += x * job.target.steps[3]
            if job.name_size == 1:  # a literal size makes the copy one instruction
                decide_run(job, source, out, min(RUN, width - x), 1)
            else:
                decide_run(job, source, out, min(RUN, width - x), job.name_size)


cdef int open_view(View* view, array, dtype) except -1:
    cdef int axis
    if array.dtype != dtype or dtype.char not in "fd" or not array.flags.aligned:
        raise TypeError("Planes and their source must be aligned floats of one type.")
    view.data = cnp.PyArray_DATA(array)
    for axis in range(4):
        view.steps[axis] = array.strides[axis] // array.itemsize
    return 0


cdef int run_rows(Task task, Job* job, planes, int n_threads) except -1:
    cdef int axis
    for axis in range(4):
        job.shape[axis] = planes.shape[axis]
    job.rows_per_task = PIXELS_PER_TASK // job.shape[3] + 1
    cdef Py_ssize_t n_tasks = (job.shape[1] * job.shape[2] - 1) // job.rows_per_task + 1
    return run_tasks(task, job, n_tasks, useful_threads(n_threads, n_tasks, planes.size))


cdef int copy(Job* job, source, target, int n_threads) except -1:
    open_view(&job.source, source, target.dtype)
    open_view(&job.target, target, target.dtype)
    if target.itemsize == 8:
        return run_rows(copy_doubles, job, target, n_threads)
    return run_rows(copy_floats, job, target, n_threads)


def fill(source, mask, places, shares, planes, int n_threads):
    """Copy `source` into planes, with zeros outside `mask`.

    With `places`, each pixel gets source[:, 0, 0, place] instead, or zeros for the place -1.
    With `shares` too, it only moves the part shares[place] of the way there.
    """
    cdef Job job
    cdef uint8_t* flags = NULL
    cdef int32_t* indices = NULL
    cdef float* parts = NULL
    cdef Py_ssize_t n_pixels = planes.size // len(planes)
    bind(&flags, mask, n_pixels)
    bind(&indices, places, n_pixels)
    cdef Py_ssize_t n_places = source.shape[3]
    bind(&parts, shares, n_places)
    job.mask, job.places, job.shares, job.normalises = flags, indices, parts, False
    copy(&job, source, planes, n_threads)


def normalise(planes, out, int n_threads):
    """Copy planes to `out`, scaled to sum to 1 in each pixel. All zeros become a tie."""
    cdef Job job
    job.places, job.normalises = <int32_t*>NULL, True
    copy(&job, planes, out, n_threads)


def measure(values, planes, out, int n_threads):
    """Fill the plain array `out` with each pixel's distance between `values` and `planes`."""
    cdef Job job
    cdef float* distances = NULL
    bind(&distances, out, <Py_ssize_t>(planes.size // len(planes)))
    open_view(&job.source, values, out.dtype)
    open_view(&job.other, planes, out.dtype)
    job.target.data = distances
    run_rows(measure_rows, &job, planes, n_threads)


def decide(planes, names, labels, int n_threads):
    """Fill `labels` with the name of each pixel's first highest plane. The planes are float32."""
    cdef Job job
    cdef int axis
    if names.dtype != labels.dtype or labels.shape[1:] != planes.shape[1:]:
        raise TypeError("The labels must have the names' dtype and the planes' shape.")
    open_view(&job.source, planes, cnp.PyArray_DescrFromType(cnp.NPY_FLOAT32))
    job.names, job.name_size = <char*>cnp.PyArray_DATA(names), names.itemsize
    job.target.data = cnp.PyArray_DATA(labels)
    for axis in range(4):
        job.target.steps[axis] = labels.strides[axis]
    run_rows(decide_rows, &job, planes, n_threads)
