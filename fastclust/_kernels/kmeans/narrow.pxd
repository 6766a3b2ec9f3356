"""Float64 rows searched through a float32 copy, which halves the arithmetic and the reading.

Rounding moves a row x by at most u |x|, and |x| is at most its distance to its centre plus that
centre's length. Every distance changes by no more. So a row whose margin (hamerly.pxd) is over
twice that has the same nearest centre as its copy. The few others are measured in float64.
"""

from libc.float cimport FLT_EPSILON
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t

from ..base.arrays cimport bind, reserve
from ..base.source cimport ROW_PADDING, Source, open_source
from ..base.vec cimport Vec, less, load, real, splat, where
from ..distance.block cimport Block, lanes
from ..distance.exact cimport squared_distance, squared_length

cdef enum:
    COPIED_ROWS = 16  # at a time

cdef extern from *:
    const float LARGEST_COPIED "1e17f"  # Larger values are cut to this, whose square fits float32.
    const float LONGEST_TRUSTED "1e16f"  # A row that may be longer may have been cut.

cdef struct NarrowCopy:
    const Source* original  # NULL without a copy
    double* centers
    float* lengths  # of the centres, by label from -1 on
    float* unfilled  # the copy, in the step that has to fill it


cdef inline Py_ssize_t open_copy(NarrowCopy* copy, rows, centers, bounds, list owner) except -1:
    """Return the scratch memory that a thread needs."""
    copy.original = open_source(rows)
    cdef Py_ssize_t c, k = len(centers), n = copy.original.n_rows, d = copy.original.n_features
    bind(&copy.centers, centers, k * d)
    bind(&copy.unfilled, None if bounds.is_filled else bounds.copy.data, n * d)
    copy.lengths = <float*>reserve(owner, (k + 1) * sizeof(float)) + 1
    copy.lengths[-1] = INFINITY
    for c in range(k):
        copy.lengths[c] = <float>sqrt(squared_length(copy.centers + c * d, d))
    return COPIED_ROWS * (d * sizeof(double) + ROW_PADDING)


cdef inline void fill_copy(
    Block[real]* block, const NarrowCopy* copy, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t i, j, count, d = copy.original.n_features
    cdef const double* rows[COPIED_ROWS]
    cdef float* out = copy.unfilled + start * d
    while start < stop:
        count = min(<Py_ssize_t>COPIED_ROWS, stop - start)
        copy.original.fetch(copy.original, start, NULL, count, <const void**>rows, block.scratch)
        for i in range(count):
            for j in range(d):
                out[j] = min(max(<float>rows[i][j], -LARGEST_COPIED), LARGEST_COPIED)
            out += d
        start += count


cdef inline int32_t nearest_to_original(
    Block[real]* block, const NarrowCopy* copy, Py_ssize_t row
) noexcept nogil:
    cdef Py_ssize_t d = copy.original.n_features
    cdef const double* values
    cdef double score, best = INFINITY
    cdef int32_t c, label = 0
    copy.original.fetch(copy.original, row, NULL, 1, <const void**>&values, block.scratch)
    for c in range(block.centers.count):
        score = squared_distance(values, 1, copy.centers + c * d, d)
        if score < best:
            best, label = score, c
    block.n_unusable += best == INFINITY
    return label


cdef inline Vec[real] rounding_loss(
    Block[real]* block, const NarrowCopy* copy, Py_ssize_t first, Vec[real] distance
) noexcept nogil:
    """Bound what rounding may have added to the margins of a vector of rows."""
    cdef real lengths[16]
    cdef Py_ssize_t lane
    for lane in range(lanes(block)):
        lengths[lane] = copy.lengths[block.labels[min(first + lane, block.count - 1)]]
    cdef Vec[real] length = load(&lengths[0]) + distance
    return where(
        less(length, splat(<real>LONGEST_TRUSTED)), length * splat(<real>(1.01 * FLT_EPSILON)),
        splat(<real>INFINITY),
    )
