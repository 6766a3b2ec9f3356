"""The online rule of the self-organising map."""

cimport numpy as cnp

from .arrays cimport bind, reserve
from .codebook cimport (
    Codebook, group_size, is_in_range, move_group, nearest_unit, open_codebook, present,
    read_units, score_units, unit_score,
)
from .neighbourhood cimport GAUSSIAN, MEXICAN_HAT, neighbourhood
from .source cimport open_source
from .steps cimport Schedule, Step, open_schedule, run_steps, stage_of, weigh
from .vec cimport VECTOR_BYTES, Vec, lane_bits, less, load, minimum, real, splat, store, where

cnp.import_array()

cdef cppclass Map[T]:
    Codebook[T] book
    Schedule schedule
    bint has_gaps
    int kernel
    Py_ssize_t n_rows
    Py_ssize_t n_columns
    Py_ssize_t n_parities
    double* squared_distances  # [winner's row parity][row offset][column offset]
    double* radii
    Py_ssize_t stage  # that the next two belong to
    T* table  # the kernel's values, laid out as the distances are
    Py_ssize_t reach  # the largest row offset with a value
    T* pulls  # by unit, for the current winner


cdef inline void fill_table(Map[real]* som, Py_ssize_t stage) noexcept nogil:
    cdef Py_ssize_t line, i, height = 2 * som.n_rows - 1, width = 2 * som.n_columns - 1
    cdef double scale = 1 / (som.radii[stage] * som.radii[stage]), squared
    cdef double cutoff = 9 if som.kernel == GAUSSIAN else 16 if som.kernel == MEXICAN_HAT else 1
    som.stage, som.reach = stage, 0
    for line in range(som.n_parities * height):
        for i in range(line * width, (line + 1) * width):
            squared = som.squared_distances[i] * scale
            som.table[i] = 0
            if squared <= cutoff:
                som.table[i] = <real>neighbourhood(som.kernel, squared)
                som.reach = max(som.reach, line % height - (som.n_rows - 1))


cdef inline void soften_pushes(
    Map[real]* som, Py_ssize_t winner, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    """Let a push fade with the unit's distance. One that grew with it would blow the map up."""
    cdef Codebook[real]* book = &som.book
    cdef Py_ssize_t g, unit, size = group_size(book)
    cdef double nearest = unit_score(book, winner)
    cdef Vec[real] pulls, fade
    if not is_in_range(book.scores[winner]):
        for unit in range(first * size, min(stop * size, book.count)):
            if som.pulls[unit] < 0 and unit_score(book, unit) > 0:
                som.pulls[unit] *= <real>(nearest / unit_score(book, unit))
        return
    for g in range(first, stop):
        pulls = load(som.pulls + g * size)
        fade = minimum(splat(<real>nearest) / load(book.scores + g * size), splat(<real>1))
        store(som.pulls + g * size, where(less(pulls, splat(<real>0)), pulls * fade, pulls))


cdef inline void pull_neighbours(Map[real]* som, unsigned winner, real rate) noexcept nogil:
    cdef Codebook[real]* book = &som.book
    cdef unsigned columns = som.n_columns, size = group_size(book)
    cdef Py_ssize_t g, r, v, row = winner // columns, width = 2 * som.n_columns - 1
    cdef unsigned first = <unsigned>max(0, row - som.reach) * columns // size
    cdef unsigned stop = (<unsigned>min(som.n_rows, row + som.reach + 1) * columns - 1) // size + 1
    cdef const real* line = som.table + columns - 1 - winner % columns + width * (
        (row & (som.n_parities - 1)) * (2 * som.n_rows - 1) + som.n_rows - 1 - row
    )
    cdef Vec[real] pulls, zero = splat(<real>0)
    for r in range(first * size // columns, min(som.n_rows, (stop * size - 1) // columns + 1)):
        for v in range((columns + size - 1) // size):
            store(som.pulls + r * columns + v * size, load(line + r * width + v * size))
    store(som.pulls + book.count, zero)
    if som.kernel == MEXICAN_HAT:
        soften_pushes(som, winner, first, stop)
    for g in range(first, stop):
        pulls = load(som.pulls + g * size)
        if lane_bits(less(zero, pulls) | less(pulls, zero)):
            move_group(book, g, pulls * splat(rate))


cdef void learn(Map[real]* som, const real* x, Py_ssize_t number, Py_ssize_t step) noexcept nogil:
    cdef Py_ssize_t stage = stage_of(&som.schedule, step)
    cdef real rate = <real>weigh(&som.schedule, som.schedule.rates[stage], number)
    if stage != som.stage:
        fill_table(som, stage)
    if rate > 0 and present(&som.book, x, som.has_gaps):
        score_units(&som.book)
        pull_neighbours(som, nearest_unit(&som.book, <real*>NULL), rate)


cdef int run(real* values, lesson, units, distances, int kernel, rates, radii) except -1:
    cdef Map[real] som
    cdef list owner = []
    cdef Py_ssize_t d = open_source(lesson.rows).n_features, n_offsets = distances.size, count
    som.n_parities, som.kernel, som.stage = len(distances), kernel, -1
    som.n_rows, som.n_columns = (distances.shape[1] + 1) // 2, (distances.shape[2] + 1) // 2
    som.has_gaps, count = open_source(lesson.rows).has_gaps, som.n_rows * som.n_columns
    open_schedule(&som.schedule, lesson, rates)
    bind(&som.radii, radii, som.schedule.n_stages)
    bind(&som.squared_distances, distances, n_offsets)
    bind(&values, units, count * d)
    open_codebook(&som.book, values, count, d, open_source(lesson.rows).is_unit, owner)
    som.table = <real*>reserve(owner, n_offsets * sizeof(real) + VECTOR_BYTES)
    som.pulls = <real*>reserve(owner, count * sizeof(real) + VECTOR_BYTES)
    run_steps(lesson.rows, lesson.order, lesson.draws, <Step>learn[real], &som, count * d)
    read_units(&som.book, values)
    return 0


def train(lesson, units, squared_distances, int kernel, rates, radii):
    """Move `units` by each row of the lesson. `squared_distances` is Grid.squared_offsets."""
    if open_source(lesson.rows).is_double:
        run(<double*>NULL, lesson, units, squared_distances, kernel, rates, radii)
    else:
        run(<float*>NULL, lesson, units, squared_distances, kernel, rates, radii)
