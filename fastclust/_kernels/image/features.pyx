"""Local moments of an image at halving resolutions, and their values at chosen pixels.

Arrays are float32 of shape (depth, height, width, channels). Vectors run past the end of a pixel
or a row, so each array that a kernel reads is followed by SPARE more values.
"""

from numpy import concatenate

cimport numpy as cnp
from libc.math cimport fabsf, sqrtf
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

from ..base.arrays cimport bind, reserve
from ..base.parallel cimport run_tasks, useful_threads
from ..base.vec cimport VECTOR_BYTES, Vec, load, maximum, minimum, muladd, splat, store

cnp.import_array()

cdef enum:
    LANES = VECTOR_BYTES // 4
    SPARE = 16
    MAX_LEVELS = 16
    BAND = 16  # rows of the target in one task
    POINTS_PER_TASK = 1024

cdef struct Grid:
    float* values
    Py_ssize_t size[3]
    Py_ssize_t channels
    int shifts[3]  # how often a level has been halved along each axis
    float units[3]  # 2^-shifts

cdef struct Job:
    Grid colours
    const uint8_t* valid  # NULL if every pixel is
    Grid source  # without values: the moments of `colours`, which are computed on the way
    Grid target
    const float* floors
    Grid levels[MAX_LEVELS]
    int steps[3]  # 2 along the axes that are being halved, else 1
    Py_ssize_t n_levels
    const Py_ssize_t* taps  # the move to each tap of each line along each axis, and then flat
    Py_ssize_t n_lines
    Py_ssize_t n_taps  # of a line, besides the pixel itself. The first two are next to it
    Py_ssize_t line_reach[3]
    Py_ssize_t* moves  # room for each thread's taps
    const Py_ssize_t* points
    Py_ssize_t n_points
    float* out
    float* scratch
    Py_ssize_t scratch_size  # for each thread


cdef int open_grid(Grid* grid, object array) except -1:
    cdef int axis
    for axis in range(3):
        grid.size[axis] = array.shape[axis]
    grid.channels = array.shape[3]
    return bind(&grid.values, array, cnp.PyArray_SIZE(array))


cdef int open_scratch(Job* job, Py_ssize_t size, int n_threads, list owner) except -1:
    job.scratch_size = size + 4 * SPARE
    job.scratch = <float*>reserve(owner, 4 * job.scratch_size * n_threads)
    return 0


cdef inline void row_moments(
    const Job* job, Py_ssize_t z, Py_ssize_t y, float* out, Py_ssize_t n
) noexcept nogil:
    """For each pixel: its n colours, their squares, its roughness, and 1. Zeros without data."""
    cdef Py_ssize_t x, c, axis, height = job.colours.size[1], width = job.colours.size[2]
    cdef Py_ssize_t i = (z * height + y) * width
    cdef Py_ssize_t steps[3]
    cdef const uint8_t* valid = job.valid
    cdef const float* colour
    cdef float roughness, value
    steps[0] = height * width if z + 1 < job.colours.size[0] else 0
    steps[1] = width if y + 1 < height else 0
    for x in range(width):
        steps[2] = x + 1 < width
        colour = job.colours.values + i * n
        if valid == NULL or valid[i]:
            roughness = 0
            for axis in range(3):
                if valid == NULL or valid[i + steps[axis]]:
                    roughness += fabsf(colour[steps[axis] * n] - colour[0])
            for c in range(n):
                value = colour[c]
                out[c], out[n + c] = value, value * value
            out[2 * n], out[2 * n + 1] = roughness, 1
        else:
            memset(out, 0, 4 * (2 * n + 2))
        out += 2 * n + 2
        i += 1


cdef inline float* source_row(
    const Job* job, Py_ssize_t z, Py_ssize_t y, float* room
) noexcept nogil:
    cdef const Grid* source = &job.source
    if source.values:
        return source.values + (z * source.size[1] + y) * source.size[2] * source.channels
    if job.colours.channels == 3:  # a literal count unrolls the loop
        row_moments(job, z, y, room, 3)
    else:
        row_moments(job, z, y, room, job.colours.channels)
    return room


cdef inline Vec[float] binomial(float** taps, Py_ssize_t i) noexcept nogil:
    cdef Vec[float] total = load(taps[0] + i) + load(taps[4] + i)
    total = muladd(load(taps[1] + i) + load(taps[3] + i), splat(<float>4), total)
    return muladd(load(taps[2] + i), splat(<float>6), total) * splat(<float>0.0625)


cdef inline void halve_row(const Job* job, float* padded, float* out) noexcept nogil:
    """Halve a row that has two pixels of zeros before it and three after."""
    cdef Py_ssize_t x, v, t, n = job.source.channels
    cdef float* taps[5]
    for t in range(5):
        taps[t] = padded + (t if job.steps[2] == 2 else 2) * n
    for x in range(job.target.size[2]):
        for v in range((n + LANES - 1) // LANES):
            store(out + x * n + v * LANES, binomial(taps, job.steps[2] * x * n + v * LANES))


cdef inline float tap_weight(Py_ssize_t t) noexcept nogil:
    return 0.375 if t == 2 else 0.25 if t & 1 else 0.0625


cdef void halve_band(void* argument, Py_ssize_t task, int thread) noexcept nogil:
    """Filter a band of rows by (1 4 6 4 1) / 16 along each axis, keeping every other pixel."""
    cdef const Job* job = <Job*>argument
    cdef Py_ssize_t n = job.source.channels, height = job.source.size[1]
    cdef Py_ssize_t n_bands = (job.target.size[1] + BAND - 1) // BAND
    cdef Py_ssize_t z = task // n_bands, first = task % n_bands * BAND
    cdef Py_ssize_t last = min(first + BAND, job.target.size[1])
    cdef Py_ssize_t row = job.source.size[2] * n, half = job.target.size[2] * n
    cdef Py_ssize_t y, t, i, slab, line, middle, reach, room = row + 5 * n + 2 * SPARE
    cdef float* zeros = job.scratch + thread * job.scratch_size
    cdef float* column = zeros + room
    cdef float* halved = zeros + 2 * room
    cdef float* ring = zeros + 3 * room
    cdef float* out = job.target.values + (z * job.target.size[1] + first) * half
    cdef float* taps[5]
    cdef float weight
    memset(zeros, 0, 4 * (room + 2 * n))  # and the start of `column`
    memset(out, 0, 4 * (last - first) * half)
    middle, reach = job.steps[0] * z, 2 * (job.steps[0] - 1)
    for slab in range(max(0, middle - reach), min(job.source.size[0], middle + reach + 1)):
        weight = tap_weight(slab - middle + 2) if reach and job.source.size[0] > 1 else 1
        for y in range(first, last):
            for t in range(5):
                line = 2 * y + t - 2 if job.steps[1] == 2 else y
                if job.steps[1] == 1 and t:
                    taps[t] = taps[0]
                elif job.steps[1] == 2 and y > first and t < 3:
                    taps[t] = taps[t + 2]
                elif 0 <= line < height:
                    taps[t] = source_row(job, slab, line, ring + line % 5 * room)
                else:
                    taps[t] = zeros
            for i in range((row + LANES - 1) // LANES):
                store(column + 2 * n + i * LANES, binomial(taps, i * LANES))
            memset(column + 2 * n + row, 0, 4 * 3 * n)
            halve_row(job, column, halved)
            for i in range(half):
                out[(y - first) * half + i] += weight * halved[i]


def halve(colours, valid, source, target, steps, int n_threads):
    """Fill `target` from the finer moments `source`, or from the image itself if that is None."""
    cdef Job job
    cdef uint8_t* flags = NULL
    cdef list owner = []
    open_grid(&job.colours, colours)
    open_grid(&job.target, target)
    open_grid(&job.source, colours if source is None else source)
    if source is None:
        job.source.values, job.source.channels = <float*>NULL, job.target.channels
    bind(&flags, valid, cnp.PyArray_SIZE(colours) // job.colours.channels)
    job.valid, job.steps = flags, steps
    cdef Py_ssize_t n_tasks = job.target.size[0] * ((job.target.size[1] + BAND - 1) // BAND)
    n_threads = useful_threads(n_threads, n_tasks, 4.0 * target.size)
    open_scratch(
        &job, 8 * ((job.source.size[2] + 5) * job.source.channels + 2 * SPARE), n_threads, owner
    )
    run_tasks(halve_band, &job, n_tasks, n_threads)


cdef void finish_row(void* argument, Py_ssize_t row, int _thread) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef Py_ssize_t _x, c, n = job.target.channels // 2 - 1
    cdef float* node = job.target.values + row * job.target.size[2] * job.target.channels
    cdef float share, mean
    for _x in range(job.target.size[2]):
        share = 1 / node[2 * n + 1] if node[2 * n + 1] > 0 else 0
        for c in range(n):
            node[c] = mean = node[c] * share
            node[n + c] = sqrtf(sqrtf(max(node[n + c] * share - mean * mean, 0) + job.floors[c]))
        node[2 * n] = sqrtf(node[2 * n] * share)
        node += 2 * n + 2


def finish(moments, floors, int n_threads):
    """Turn moments into means, roots of deviations and the root of the roughness, in place."""
    cdef Job job
    cdef float* values = NULL
    open_grid(&job.target, moments)
    bind(&values, floors, job.target.channels // 2 - 1)
    job.floors = values
    cdef Py_ssize_t n_rows = job.target.size[0] * job.target.size[1]
    run_tasks(finish_row, &job, n_rows, useful_threads(n_threads, n_rows, 4.0 * moments.size))


cdef inline Vec[float] mix(Vec[float] a, Vec[float] b, float part) noexcept nogil:
    return muladd(b - a, splat(part), a)


cdef inline Vec[float] bilinear(
    const float* node, Py_ssize_t down, Py_ssize_t right, const float* parts
) noexcept nogil:
    return mix(
        mix(load(node), load(node + right), parts[2]),
        mix(load(node + down), load(node + down + right), parts[2]),
        parts[1],
    )


cdef inline void interpolate(const Grid* level, const Py_ssize_t* at, float* out) noexcept nogil:
    cdef Py_ssize_t axis, v, low, start = 0, stride = level.channels
    cdef Py_ssize_t steps[3]
    cdef float parts[3]
    cdef const float* node
    cdef Vec[float] value
    for axis in range(2, -1, -1):
        low = at[axis] & ((1 << level.shifts[axis]) - 1)
        parts[axis], steps[axis] = low * level.units[axis], stride if low else 0
        start += (at[axis] >> level.shifts[axis]) * stride
        stride *= level.size[axis]
    for v in range((level.channels + LANES - 2) // LANES):
        node = level.values + start + v * LANES
        value = bilinear(node, steps[1], steps[2], parts)
        if steps[0]:
            value = mix(value, bilinear(node + steps[0], steps[1], steps[2], parts), parts[0])
        store(out + v * LANES, value)


cdef inline bint is_inside(
    const Job* job, const Py_ssize_t* at, const Py_ssize_t* move
) noexcept nogil:
    cdef Py_ssize_t axis
    for axis in range(3):
        if not 0 <= at[axis] + move[axis] < job.colours.size[axis]:
            return False
    return True


cdef inline void measure_lines(
    const Job* job, Py_ssize_t i, const Py_ssize_t* at, float* out, Py_ssize_t* moves
) noexcept nogil:
    """Write the mean of the pixel's neighbours, and the highest and lowest mean along a line.

    A tap outside the image or without data reads the pixel itself.
    """
    cdef Py_ssize_t v, t, line, axis, n = job.colours.channels, n_moves = job.n_lines * job.n_taps
    cdef const Py_ssize_t* move = job.taps + 3 * n_moves
    cdef const float* pixel
    cdef Vec[float] total, near, highest, lowest
    cdef bint is_interior = True
    for axis in range(3):
        t = job.line_reach[axis]
        is_interior &= t <= at[axis] < job.colours.size[axis] - t
    if not is_interior:
        for t in range(n_moves):
            moves[t] = move[t] if is_inside(job, at, job.taps + 3 * t) else 0
        move = moves
    if job.valid:
        for t in range(n_moves):
            moves[t] = move[t] if job.valid[i + move[t]] else 0
        move = moves
    for v in range((n + LANES - 1) // LANES):
        pixel = job.colours.values + i * n + v * LANES
        near, highest, lowest = splat(<float>0), splat(<float>-3e38), splat(<float>3e38)
        for line in range(job.n_lines):
            t = line * job.n_taps
            total = load(pixel + move[t] * n) + load(pixel + move[t + 1] * n)
            near = near + total
            for t in range(t + 2, t + job.n_taps):
                total = total + load(pixel + move[t] * n)
            highest, lowest = maximum(highest, total), minimum(lowest, total)
        total = splat(<float>1 / (job.n_taps + 1))
        store(out + v * LANES, near * splat(<float>0.5 / job.n_lines))
        store(out + n + LANES + v * LANES, (highest + load(pixel)) * total)
        store(out + 2 * (n + LANES) + v * LANES, (lowest + load(pixel)) * total)


cdef void gather_points(void* argument, Py_ssize_t task, int thread) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef Py_ssize_t p, level, i, v, n = job.colours.channels, t, own = 4 * n if job.n_lines else n
    cdef Py_ssize_t d = own + job.n_levels * (2 * n + 1)
    cdef float* room = job.scratch + thread * job.scratch_size
    cdef float* lines = room + d + SPARE
    cdef Py_ssize_t first = task * POINTS_PER_TASK
    cdef Py_ssize_t last = min(first + POINTS_PER_TASK, job.n_points)
    cdef Py_ssize_t row = 0, width = job.colours.size[2]
    cdef Py_ssize_t at[3]
    cdef float* out
    cdef bint spills  # past this task's rows
    at[0] = at[1] = 0
    for p in range(first, last):
        i = job.points[p]
        if not 0 <= i - row * width < width:
            row = i // width
            at[0], at[1] = row // job.colours.size[1], row % job.colours.size[1]
        at[2] = i - row * width
        spills = (last - p - 1) * d < LANES
        out = room if spills else job.out + p * d
        for v in range((n + LANES - 1) // LANES):
            store(out + v * LANES, load(<float*>job.colours.values + i * n + v * LANES))
        if job.n_lines:
            measure_lines(job, i, at, lines, job.moves + thread * job.n_lines * job.n_taps)
            for t in range(3):
                for v in range((n + LANES - 1) // LANES):
                    store(out + (t + 1) * n + v * LANES, load(lines + t * (n + LANES) + v * LANES))
        for level in range(job.n_levels):
            interpolate(&job.levels[level], at, out + own + level * (2 * n + 1))
        if spills:
            memcpy(job.out + p * d, out, 4 * d)


def gather(colours, valid, lines, levels, shifts, points, out, int n_threads):
    """Fill a row of `out` for each flat index in `points`: its colours, its lines, each level.

    `lines` has the moves to each line's taps, with the shape (lines, taps, 3).
    """
    cdef Job job
    cdef Py_ssize_t* indices = NULL
    cdef uint8_t* flags = NULL
    cdef Py_ssize_t level, n = colours.shape[3]
    cdef Py_ssize_t d = (4 * n if len(lines) else n) + len(levels) * (2 * n + 1)
    cdef list owner = []
    open_grid(&job.colours, colours)
    bind(&flags, valid, cnp.PyArray_SIZE(colours) // n)
    moves = lines.reshape(-1, 3)
    taps = concatenate([moves.ravel(), moves @ (colours[0].size // n, colours.shape[2], 1)])
    bind(&indices, taps, cnp.PyArray_SIZE(taps))
    job.valid, job.taps, job.n_lines, job.n_taps = flags, indices, len(lines), lines.shape[1]
    job.line_reach = abs(moves).max(axis=0, initial=0).tolist()
    job.moves = <Py_ssize_t*>reserve(owner, sizeof(Py_ssize_t) * len(moves) * n_threads)
    job.n_levels, job.n_points = min(len(levels), MAX_LEVELS), len(points)
    for level in range(job.n_levels):
        open_grid(&job.levels[level], levels[level])
        job.levels[level].shifts = shifts[level]
        job.levels[level].units = [0.5**shift for shift in shifts[level]]
    bind(&indices, points, job.n_points)
    bind(&job.out, out, job.n_points * d)
    job.points = indices
    cdef Py_ssize_t n_tasks = (job.n_points + POINTS_PER_TASK - 1) // POINTS_PER_TASK
    n_threads = useful_threads(n_threads, n_tasks, 3.0 * out.size)
    open_scratch(&job, d + 3 * n + SPARE, n_threads, owner)
    run_tasks(gather_points, &job, n_tasks, n_threads)
