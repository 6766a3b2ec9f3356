"""Chooses the pixels to classify: a grid, and every pixel unlike the grid pixels around it."""

cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t

from ..base.arrays cimport bind, reserve
from ..base.parallel cimport run_tasks, useful_threads

cnp.import_array()

cdef struct Job:
    const float* colours
    const uint8_t* valid  # like `colours`, from the corner of the box on
    Py_ssize_t n_channels
    Py_ssize_t size[3]  # of the box
    Py_ssize_t pitch[2]  # from slice to slice and from row to row in the window
    Py_ssize_t stride
    float limit
    int32_t* sources  # by their flat position in the box, and at last by their place
    Py_ssize_t* firsts  # for each row, how many pixels are chosen in it, and later before it
    Py_ssize_t corner
    int32_t* places  # of the chosen pixels in `points`
    Py_ssize_t* points


cdef inline float colour_distance(const Job* job, Py_ssize_t i, Py_ssize_t k, int n) noexcept nogil:
    cdef float delta, total = 0
    cdef Py_ssize_t c
    for c in range(n):
        delta = job.colours[i * n + c] - job.colours[k * n + c]
        total += delta * delta
    return total


cdef inline float cell_limit(
    const Job* job, const Py_ssize_t* homes, Py_ssize_t n_lines, Py_ssize_t left, Py_ssize_t right,
    Py_ssize_t n,
) noexcept nogil:
    """Tighten the limit between grid pixels that agree, where even a faint line stands out."""
    cdef Py_ssize_t corner, k, first = -1
    cdef float spread = 0
    for corner in range(2 * n_lines):
        k = homes[corner >> 1] + (right if corner & 1 else left)
        if job.valid == NULL or job.valid[k]:
            first = k if first < 0 else first
            spread = max(spread, colour_distance(job, first, k, n))
    return min(job.limit, job.limit / 32 + 4 * spread)


cdef inline void match_row(Job job, Py_ssize_t row, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t z = row // job.size[1], y = row % job.size[1], width = job.size[2]
    cdef Py_ssize_t x, line, side, i, k, best, n_lines = 0, stride = job.stride
    cdef Py_ssize_t left = -stride, right = 0, n_chosen = 0
    cdef Py_ssize_t lines[4]
    cdef Py_ssize_t homes[4]  # the same lines in the window
    cdef Py_ssize_t home = z * job.pitch[0] + y * job.pitch[1]
    cdef Py_ssize_t sides[2]
    cdef float total, least, limit = 0
    for line in range(4):
        i, k = z - z % stride + (line >> 1) * stride, y - y % stride + (line & 1) * stride
        if i < min(job.size[0], z + stride) and k < min(job.size[1], y + stride):
            lines[n_lines] = (i * job.size[1] + k) * width
            homes[n_lines] = i * job.pitch[0] + k * job.pitch[1]
            n_lines += 1
    for x in range(width):
        if x == left + stride:
            left, right = x, x + stride if x + stride < width else x
            limit = cell_limit(&job, homes, n_lines, left, right, n)
        sides[0], sides[1] = left, right if left < x else left
        i, best = home + x, row * width + x
        least = limit
        for line in range(n_lines):
            for side in range(2):
                k = homes[line] + sides[side]
                total = colour_distance(&job, i, k, n)
                if job.valid and not job.valid[k]:
                    total = least
                # A branch here would be unpredictable.
                best += (lines[line] + sides[side] - best) & -<Py_ssize_t>(total < least)
                least = min(least, total)
        best = -1 if job.valid and not job.valid[i] else best
        job.sources[row * width + x] = best
        n_chosen += best == row * width + x
    job.firsts[row] = n_chosen


cdef void match_task(void* argument, Py_ssize_t row, int _thread) noexcept nogil:
    cdef Job* job = <Job*>argument
    if job.n_channels == 3:  # a literal count unrolls the loop
        match_row(job[0], row, 3)
    else:
        match_row(job[0], row, job.n_channels)


cdef void list_row(void* argument, Py_ssize_t row, int _thread) noexcept nogil:
    """List a row's chosen pixels, and give each its place in the list."""
    cdef Job job = (<Job*>argument)[0]
    cdef Py_ssize_t i, start = row * job.size[2], place = job.firsts[row]
    cdef Py_ssize_t home = row // job.size[1] * job.pitch[0] + row % job.size[1] * job.pitch[1]
    for i in range(start, start + job.size[2]):
        if place < job.firsts[row + 1]:
            job.points[place] = job.corner + home + i - start
        job.places[i] = place
        place += job.sources[i] == i


cdef void copy_places(void* argument, Py_ssize_t row, int _thread) noexcept nogil:
    cdef Job job = (<Job*>argument)[0]
    cdef Py_ssize_t i
    for i in range(row * job.size[2], (row + 1) * job.size[2]):
        job.sources[i] = job.places[job.sources[i]] if job.sources[i] >= 0 else -1


def choose(colours, valid, box, Py_ssize_t stride, float limit, sources, points, int n_threads):
    """List the box's pixels to classify in `points`, by their index in the window, and count them.

    `sources` gets, for each pixel, the place in that list of its source: the most similar grid
    pixel around it within the squared distance `limit`, or else itself. It is -1 without data.
    """
    cdef Job job
    cdef float* values = NULL
    cdef uint8_t* flags = NULL
    cdef Py_ssize_t* chosen = NULL
    cdef list owner = []
    cdef Py_ssize_t i, n_chosen = 0, n_pixels = 1
    cdef Py_ssize_t window = colours.size // colours.shape[3]
    for i in range(3):
        job.size[i] = box[i][1] - box[i][0]
        n_pixels *= job.size[i]
    job.pitch[0], job.pitch[1] = colours.shape[1] * colours.shape[2], colours.shape[2]
    cdef Py_ssize_t corner = box[0][0] * job.pitch[0] + box[1][0] * job.pitch[1] + box[2][0]
    job.n_channels, job.stride, job.limit = colours.shape[3], stride, limit
    bind(&values, colours, window * job.n_channels)
    bind(&flags, valid, window)
    bind(&job.sources, sources, n_pixels)
    bind(&chosen, points, n_pixels)
    job.colours = values + corner * job.n_channels
    job.valid = flags + corner if flags else NULL
    cdef Py_ssize_t n_rows = job.size[0] * job.size[1]
    job.corner, job.points = corner, chosen
    job.places = <int32_t*>reserve(owner, 4 * n_pixels)
    job.firsts = <Py_ssize_t*>reserve(owner, sizeof(Py_ssize_t) * (n_rows + 1))
    n_threads = useful_threads(n_threads, n_rows, 20.0 * n_pixels)
    run_tasks(match_task, &job, n_rows, n_threads)
    for i in range(n_rows):
        job.firsts[i], n_chosen = n_chosen, n_chosen + job.firsts[i]
    job.firsts[n_rows] = n_chosen
    run_tasks(list_row, &job, n_rows, n_threads)
    run_tasks(copy_places, &job, n_rows, n_threads)
    return n_chosen
