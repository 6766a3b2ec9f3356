"""A shortlist of near centres for each row, for searches that need not be exact.

Centres are dealt into piles by their number, and each pile keeps its nearest, which takes no
branch. The shortlist is the best of those. Where screening applies, its bounds serve as scores.

Among thousands of centres it is far cheaper to search only the neighbours of a row's own centre.
"""

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from ..base.arrays cimport bind
from ..base.source cimport open_source
from ..base.vec cimport (
    Vec, less, load, maximum, minimum, narrow, real, splat, store_integers, where,
)
from ..distance.block cimport Block, fetch_rows, score_of, tile_rows
from ..distance.centers cimport open_centers
from ..distance.pairs cimport direct_score
from ..distance.prefilter cimport bound_tile, lower_bounds
from ..distance.quantize cimport WORDS
from ..distance.scan cimport Scan, Span, open_blocks, plan_scan, run_scan
from ..distance.score cimport fill_panel, score_panel
from ..distance.search cimport open_search

cnp.import_array()

cdef enum:
    LENGTH = 8
    PILES = 32
    NEIGHBOURS = 32

SHORTLIST_LENGTH, N_NEIGHBOURS = LENGTH, NEIGHBOURS

ctypedef fused stored:
    float
    double

cdef struct Job:
    int32_t* shortlists
    bint keeps_first
    int32_t* neighbours  # by centre, or NULL to search all centres


cdef inline void insert(
    Vec[float]* lowest, Vec[float]* labels, Vec[float] score, Vec[float] label
) noexcept nogil:
    """Take a step of insertion sort in each lane."""
    cdef Vec[float] old, other
    cdef Py_ssize_t j
    for j in range(LENGTH):
        old, other = lowest[j], labels[j]
        labels[j], lowest[j] = where(less(score, old), label, other), minimum(score, old)
        label, score = where(less(score, old), other, label), maximum(score, old)


cdef inline void write_lists(
    const Vec[float]* labels, Py_ssize_t count, bint keeps_first, int32_t* out
) noexcept nogil:
    """Write the lists of `count` lanes, which name their first entry only once."""
    cdef Py_ssize_t j, lane, place
    cdef int32_t found[LENGTH][16]
    for j in range(LENGTH):
        store_integers(&found[j][0], labels[j])
    for lane in range(count):
        if not keeps_first:
            out[0] = found[0][lane]
        place = 1
        for j in range(LENGTH):
            if place < LENGTH:
                out[place] = found[j][lane]
                place += found[j][lane] != out[0]
        for j in range(place, LENGTH):
            out[j] = out[0]
        out += LENGTH


cdef inline void list_vector(
    Block[real]* block, stored* scores, Py_ssize_t step, Py_ssize_t count, int32_t* out
) noexcept nogil:
    """List `count` rows, whose scores lie `step` apart from centre to centre."""
    cdef Py_ssize_t group, turn, j, lane, k = block.centers.count
    cdef Vec[float] lowest[LENGTH]
    cdef Vec[float] labels[LENGTH]
    cdef Vec[float] best[4]
    cdef Vec[float] label[4]
    cdef Vec[float] score, number
    for lane in range(count):
        for j in range(k, k + 3):  # four piles are read at a time
            scores[j * step + lane] = INFINITY
        if (<Job*>block.job).keeps_first:  # or it would hide the second nearest in its pile
            scores[out[lane * LENGTH] * step + lane] = INFINITY
    for j in range(LENGTH):
        lowest[j], labels[j] = splat(<float>INFINITY), splat(<float>0)
    for group in range(PILES // 4):
        number = splat(<float>(4 * group))
        for j in range(4):
            best[j], label[j] = splat(<float>INFINITY), number
        for turn in range((k - 4 * group + PILES - 1) // PILES):
            for j in range(4):
                score = narrow(scores + (turn * PILES + 4 * group + j) * step)
                label[j] = where(less(score, best[j]), number, label[j])
                best[j] = minimum(score, best[j])
            number = number + splat(<float>PILES)
        for j in range(4):
            insert(lowest, labels, best[j], label[j] + splat(<float>j))
    write_lists(labels, count, (<Job*>block.job).keeps_first, out)


cdef void visit_neighbours(Block[real]* block, Span span) noexcept nogil:
    cdef Job* job = <Job*>block.job
    cdef Py_ssize_t j, lane, start = span.start
    cdef int32_t* out
    cdef const int32_t* near
    cdef float scores[NEIGHBOURS * WORDS]
    cdef float numbers[NEIGHBOURS * WORDS]
    cdef Vec[float] lowest[LENGTH]
    cdef Vec[float] labels[LENGTH]
    for j in range(NEIGHBOURS * WORDS):  # the last rows may not fill the lanes
        scores[j] = numbers[j] = 0
    while start < span.stop:
        fetch_rows(block, start, NULL, min(<Py_ssize_t>WORDS, span.stop - start))
        out = job.shortlists + start * LENGTH
        for lane in range(block.count):
            near = job.neighbours + out[lane * LENGTH] * NEIGHBOURS
            for j in range(NEIGHBOURS):
                scores[j * WORDS + lane] = direct_score(block, lane, near[j])
                numbers[j * WORDS + lane] = near[j]
        for j in range(LENGTH):
            lowest[j], labels[j] = splat(<float>INFINITY), splat(<float>0)
        for j in range(NEIGHBOURS):
            insert(lowest, labels, load(&scores[j * WORDS]), load(&numbers[j * WORDS]))
        write_lists(labels, block.count, True, out)
        start += block.count


cdef void visit(Block[real]* block, Span span) noexcept nogil:
    cdef Py_ssize_t v, first, count, start = span.start
    cdef int32_t* out
    cdef Vec[float] upper[2]
    while start < span.stop:
        fetch_rows(block, start, NULL, min(block.capacity, span.stop - start))
        fill_panel(block)
        if block.screen:  # the block is then one tile
            bound_tile(block, 0, upper)
        else:
            score_panel(block)
        for v in range((block.count + WORDS - 1) // WORDS):
            first, count = v * WORDS, min(<Py_ssize_t>WORDS, block.count - v * WORDS)
            out = (<Job*>block.job).shortlists + (start + first) * LENGTH
            if block.screen:
                list_vector(block, lower_bounds(block, first), 2 * WORDS, count, out)
            else:
                list_vector(block, score_of(block, first, 0), tile_rows(block), count, out)
        start += block.count


cdef int run(real* _type, rows, centers, Job* job, int n_threads) except -1:
    cdef Scan[real] scan
    cdef list owner = []
    if job.neighbours:
        scan.source = open_source(rows)
        open_centers(&scan.centers, scan.source, centers, owner)
        plan_scan(&scan, 4 * NEIGHBOURS, n_threads)
        open_blocks(&scan, 0, 0, owner)
        run_scan(&scan, <void*>visit_neighbours[real], job)
    else:
        open_search(&scan, rows, centers, n_threads, 0, True, owner)
        run_scan(&scan, <void*>visit[real], job)
    return 0


def fill(rows, centers, shortlists, bint keeps_first, int n_threads, neighbours=None):
    """Fill shortlists[row], nearest first, for dense rows. `keeps_first` keeps column 0.

    With `neighbours`, which has N_NEIGHBOURS columns, only neighbours[column 0] are searched.
    """
    cdef Job job
    bind(&job.neighbours, neighbours, len(centers) * NEIGHBOURS)
    bind(&job.shortlists, shortlists, open_source(rows).n_rows * LENGTH)
    job.keeps_first = keeps_first
    if open_source(rows).is_double:
        run(<double*>NULL, rows, centers, &job, n_threads)
    else:
        run(<float*>NULL, rows, centers, &job, n_threads)
