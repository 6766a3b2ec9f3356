"""A block: the rows that one thread works on at a time, with their scores and labels.

A *score* is a squared distance. The scores of score.pxd are fast and slightly inexact;
`exact_score` here is the float64 value that defines the result.
"""

from libc.math cimport INFINITY, NAN, copysign, sqrt
from libc.stdint cimport int32_t

from ..base.source cimport Source
from ..base.vec cimport VECTOR_BYTES, prefetch, prefetch_far, real
from .centers cimport Centers
from .exact cimport (
    center_real, dot, find_direction, missing_factor, partial_squared_distance, inverse_length,
    short_squared_distance, squared_distance, squared_length,
)
from .sparse cimport sparse_dot, sparse_squared_distance

cdef cppclass Block[T]:
    const Source* source
    Centers[T]* centers
    void* job  # the running kernel's own arguments
    void* scratch  # the running kernel's own memory for this thread
    void* screen  # see prefilter.pxd; NULL if all scores are computed in full
    void* tree  # see tree.pxd; NULL unless the centres are searched through a tree
    Py_ssize_t capacity  # a whole number of tiles
    Py_ssize_t n_unusable  # rows met so far that have no finite distance

    # Set by fetch_rows.
    Py_ssize_t count
    const T** rows  # if the source is sparse, only the stored values
    Py_ssize_t* sizes  # sparse: their number; else NULL
    double* scales  # cosine: 1 / |observed part of the row|; else NULL
    T* buffer
    const char* ahead  # memory that the next block will probably read
    const char* ahead_end
    const Py_ssize_t* ahead_ids  # or its scattered rows; see expect_rows
    Py_ssize_t n_ahead
    double* observed  # cosine with NaN: room for the observed part of a row and of a centre

    # Set by score_rows. A tile is two vectors of rows, one row to a lane.
    T* panel  # [tile][feature][lane]
    T* norms  # |row - origin|^2 if the centres are expanded; with NaN, features / observed ones
    T* scores  # [tile][centre][lane]; see score_of
    Py_ssize_t tile_scores  # from one tile's scores to the next's

    # Set by rank_centers.
    int32_t* labels
    T* best  # the two lowest scores
    T* second


cdef inline Py_ssize_t lanes(Block[real]* _block) noexcept nogil:
    return VECTOR_BYTES // sizeof(real)


cdef inline Py_ssize_t tile_rows(Block[real]* _block) noexcept nogil:
    return 2 * VECTOR_BYTES // sizeof(real)


cdef inline Py_ssize_t count_tiles(Block[real]* block) noexcept nogil:
    return <size_t>(block.count + tile_rows(block) - 1) // <size_t>tile_rows(block)


cdef inline real* score_of(Block[real]* block, size_t i, Py_ssize_t c) noexcept nogil:
    """Locate the score of row i against centre c. The next centre's is tile_rows further on."""
    cdef size_t tile = tile_rows(block)
    return block.scores + i // tile * block.tile_scores + c * tile + i % tile


cdef inline Py_ssize_t count_values(Block[real]* block, Py_ssize_t i) noexcept nogil:
    return block.sizes[i] if block.sizes else block.source.n_features


cdef inline const int32_t* stored_columns(Block[real]* block, Py_ssize_t i) noexcept nogil:
    return block.source.csr.columns + (block.rows[i] - <const real*>block.source.csr.values)


cdef inline void fetch_sparse(
    Block[real]* block, Py_ssize_t start, const Py_ssize_t* ids
) noexcept nogil:
    cdef const Py_ssize_t* starts
    cdef Py_ssize_t i
    for i in range(block.count):
        starts = block.source.csr.starts + (ids[i] if ids else start + i)
        block.rows[i] = <const real*>block.source.csr.values + starts[0]
        block.sizes[i] = starts[1] - starts[0]


cdef inline double* observed_part(
    Block[real]* block, const real* row, const double* center
) noexcept nogil:
    """Copy the centre, or the row itself for NULL, with zeros where the row has NaN."""
    cdef Py_ssize_t j, d = block.source.n_features
    cdef double* part = block.observed + d if center else block.observed
    for j in range(d):
        part[j] = 0 if row[j] != row[j] else center[j] if center else row[j]
    return part


cdef inline void scale_rows(Block[real]* block) noexcept nogil:
    cdef Py_ssize_t i, d = block.source.n_features
    for i in range(block.count):
        if block.source.has_missing:
            block.scales[i] = inverse_length(observed_part(block, block.rows[i], NULL), d)
        else:
            block.scales[i] = inverse_length(block.rows[i], count_values(block, i))


cdef inline void read_ahead(Block[real]* block, Py_ssize_t n_bytes) noexcept nogil:
    """Request some of the next block, so that memory works while this one is computed."""
    cdef const char* line = block.ahead
    cdef const char* end = min(line + n_bytes, block.ahead_end)
    while line < end:
        prefetch_far(line)
        line += 64
    block.ahead = line
    while block.n_ahead and n_bytes > 0:
        line = block.source.first_row + block.ahead_ids[0] * block.source.row_stride
        end = line + block.source.row_bytes
        while line < end:
            prefetch_far(line)
            line += 64
        prefetch_far(end - 1)
        block.ahead_ids, block.n_ahead = block.ahead_ids + 1, block.n_ahead - 1
        n_bytes -= block.source.row_bytes


cdef inline void expect_rows(
    Block[real]* block, const Py_ssize_t* ids, Py_ssize_t count
) noexcept nogil:
    """After fetch_rows, name the next block's rows for read_ahead."""
    block.ahead_ids, block.n_ahead = ids, count if block.source.first_row else 0


cdef inline void request_rows(
    const Source* source, const Py_ssize_t* ids, Py_ssize_t count
) noexcept nogil:
    """Request the starts of scattered rows, which the hardware cannot foresee."""
    cdef Py_ssize_t i, line, reach = min(source.row_bytes, 256)
    if source.first_row:
        for i in range(count):
            for line in range((reach + 63) // 64):
                prefetch(source.first_row + ids[i] * source.row_stride + 64 * line)
            prefetch(source.first_row + ids[i] * source.row_stride + reach - 1)


cdef inline void fetch_rows(
    Block[real]* block, Py_ssize_t start, const Py_ssize_t* ids, Py_ssize_t count
) noexcept nogil:
    """Get `count` rows, at least one: those in `ids` (with start 0), or those from `start` on."""
    cdef const Source* source = block.source
    block.count, block.n_ahead = count, 0
    block.ahead = block.ahead_end = source.first_row
    if ids:
        request_rows(source, ids, count)
    elif source.first_row and source.row_stride <= 2 * source.row_bytes:
        block.ahead += (start + count) * source.row_stride
        block.ahead_end += min(start + 2 * count, source.n_rows) * source.row_stride
    if block.sizes:
        fetch_sparse(block, start, ids)
    else:
        source.fetch(source, start, ids, count, <const void**>block.rows, block.buffer)
    if block.scales:
        scale_rows(block)


cdef inline double score_against(
    Block[real]* block, Py_ssize_t i, double scale, const center_real* centers, Py_ssize_t c
) noexcept nogil:
    cdef Py_ssize_t d = block.centers.n_features
    if block.sizes == NULL:
        return squared_distance(block.rows[i], scale, centers + c * d, d)
    return sparse_squared_distance(
        block.rows[i], stored_columns(block, i), block.sizes[i], scale, centers + c * d,
        block.centers.squares[c], d,
    )


cdef inline double wide_angle_score(double product, double scale, double square) noexcept nogil:
    """Return 2 - 2 cos from x . c, 1 / |x| and |c|^2, or 0 where cancellation would spoil it.

    For whole numbers (x . c)^2 / |c|^2 is rounded only once, so centres at equal angles tie.
    """
    if not (1e-70 < scale < 1e70 and 1e-140 < square < 1e140):
        return 0
    cdef double score = 2 - 2 * copysign(sqrt(product * product / square), product) * scale
    return score if score > 1.0 / 256 else 0


cdef inline double snap_to_zero(double score) noexcept nogil:
    return 0 if score < 1e-30 else score  # unit vectors this close differ by rounding alone


cdef inline double cosine_score(Block[real]* block, Py_ssize_t i, Py_ssize_t c) noexcept nogil:
    cdef Centers[real]* centers = block.centers
    cdef const double* direction = centers.directions + c * centers.n_features
    cdef double product, scale = block.scales[i]
    if scale == 0 or (centers.bias[c] and scale < INFINITY):
        return 2
    if block.sizes:
        product = sparse_dot(block.rows[i], stored_columns(block, i), block.sizes[i], direction)
    else:
        product = dot(block.rows[i], direction, centers.n_features)
    cdef double score = wide_angle_score(product, scale, centers.direction_squares[c])
    return score if score else snap_to_zero(score_against(block, i, scale, centers.precise, c))


cdef inline double partial_cosine_score(
    Block[real]* block, Py_ssize_t i, Py_ssize_t c
) noexcept nogil:
    cdef Py_ssize_t j, d = block.centers.n_features
    cdef double factor = missing_factor(block.rows[i], d)
    if factor == 1:
        return cosine_score(block, i, c)
    if not (factor < INFINITY and block.scales[i] < INFINITY):
        return NAN
    cdef const double* row = observed_part(block, block.rows[i], NULL)
    cdef double* center = observed_part(block, block.rows[i], block.centers.directions + c * d)
    cdef double square = squared_length(center, d)
    cdef double score = wide_angle_score(dot(row, center, d), block.scales[i], square)
    if score:
        return score
    cdef double scale = find_direction(center, center, d)
    if scale == 0 or block.scales[i] == 0:
        return 2
    for j in range(d):
        center[j] *= scale
    return snap_to_zero(squared_distance(row, block.scales[i], center, d))


cdef inline double exact_score(Block[real]* block, Py_ssize_t i, Py_ssize_t c) noexcept nogil:
    """Return the squared distance in float64. Under cosine it is that of the unit vectors."""
    cdef Centers[real]* centers = block.centers
    cdef Py_ssize_t d = centers.n_features
    if not block.source.has_missing:
        if centers.precise == NULL:
            return score_against(block, i, 1, centers.values, c)
        if block.scales:
            return cosine_score(block, i, c)
        return score_against(block, i, 1, centers.precise, c)
    if centers.precise == NULL:
        return partial_squared_distance(block.rows[i], centers.values + c * d, d)
    if block.scales:
        return partial_cosine_score(block, i, c)
    return partial_squared_distance(block.rows[i], centers.precise + c * d, d)


cdef inline void own_scores(Block[real]* block, const int32_t* labels, double* out) noexcept nogil:
    """Put each row's exact score against the centre of its label in `out`; for -1, the first."""
    cdef Py_ssize_t i, d = block.centers.n_features
    cdef const real* values = block.centers.values
    if block.source.has_missing or block.centers.precise or block.sizes or d > 128:
        for i in range(block.count):
            out[i] = exact_score(block, i, max(labels[i], 0))
    else:  # short rows, where choosing the form would cost as much as the sum
        for i in range(block.count):
            out[i] = short_squared_distance(block.rows[i], 1, values + max(labels[i], 0) * d, d, 0)


cdef inline double row_square(Block[real]* block, Py_ssize_t i) noexcept nogil:
    """Return the squared length that row i adds to a sum."""
    cdef Py_ssize_t d = block.source.n_features
    if block.scales:
        return 1
    if block.source.has_missing:
        return squared_length(observed_part(block, block.rows[i], NULL), d)
    return squared_length(block.rows[i], count_values(block, i))
