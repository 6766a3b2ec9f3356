"""The distance engine: every row of a block against every centre.

Rows lie in the vector lanes and centres are broadcast, so whatever reads the scores (arg-min,
memberships, bounds) works lane by lane too, and any number of centres fills the vectors.
"""

from libc.math cimport NAN
from libc.stdint cimport int32_t

from ..base.arrays cimport round_up
from ..base.vec cimport (
    VECTOR_BYTES, Four, Most, Vec, is_number, lane_bits, less, load, load_columns, muladd, real,
    root, splat, store, where,
)
from .block cimport Block, count_tiles, lanes, read_ahead, score_of, stored_columns, tile_rows
from .centers cimport Centers, largest_finite
from .exact cimport squared_length

ctypedef fused Group:
    Four
    Most


cdef inline Py_ssize_t tile_panel(Block[real]* block) noexcept nogil:
    return round_up(block.source.n_features, 4) * tile_rows(block)


cdef inline void pad_rows(Block[real]* block) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(block.count, count_tiles(block) * tile_rows(block)):
        block.rows[i] = block.rows[0]


cdef inline void transpose_rows(Block[real]* block) noexcept nogil:
    cdef Py_ssize_t i, step, j, width = 16 // sizeof(real), tile = tile_rows(block)
    cdef Py_ssize_t n_tiles = count_tiles(block), size = tile_panel(block)
    cdef Py_ssize_t steps = (block.source.n_features + width - 1) // width
    cdef const real** rows = block.rows
    cdef real* panel
    cdef Vec[real] columns[4]
    pad_rows(block)
    for i in range(2 * n_tiles):
        panel = block.panel + (i >> 1) * size + (i & 1) * lanes(block)
        for step in range(steps):
            load_columns(rows + i * lanes(block), step * width, columns)
            for j in range(width):
                store(panel + (step * width + j) * tile, columns[j])


cdef inline double usable_scale(Block[real]* block, Py_ssize_t i) noexcept nogil:
    """NaN sends zero rows, and those whose scale is out of range, to the exact path."""
    return block.scales[i] if 1e-30 < block.scales[i] < 1e30 else NAN


cdef inline void shift_columns(
    const real** rows, Py_ssize_t first, Py_ssize_t count, const real* origin,
    const Vec[real]* scales, real* panel, Vec[real]* squares,
) noexcept nogil:
    cdef Py_ssize_t j, v, n = VECTOR_BYTES // sizeof(real)
    cdef Vec[real] columns[4]
    cdef Vec[real] x
    for v in range(2):
        load_columns(rows + v * n, first, columns)
        for j in range(16 // sizeof(real)):
            if j < count:
                x = muladd(columns[j], scales[v], splat(<real>-origin[first + j]))
                store(panel + (2 * (first + j) + v) * n, x)
                squares[2 * v + (j & 1)] = muladd(x, x, squares[2 * v + (j & 1)])


cdef inline void shift_rows(Block[real]* block) noexcept nogil:
    """Do transpose_rows, for rows of unit length if need be, about the origin. Set the norms."""
    cdef Py_ssize_t i, t, v, step, n = lanes(block), d = block.source.n_features
    cdef Py_ssize_t width = 16 // sizeof(real)
    cdef const real* origin = block.centers.origin
    cdef const real** rows
    cdef real* panel
    cdef Vec[real] squares[4]
    cdef Vec[real] scales[2]
    pad_rows(block)
    if block.scales:
        for i in range(count_tiles(block) * 2 * n):
            block.norms[i] = <real>usable_scale(block, i if i < block.count else 0)
    for t in range(count_tiles(block)):
        rows, panel = block.rows + 2 * t * n, block.panel + t * tile_panel(block)
        for v in range(2):
            scales[v] = load(block.norms + (2 * t + v) * n) if block.scales else splat(<real>1)
            squares[2 * v] = squares[2 * v + 1] = splat(<real>0)
        for step in range(d // width):
            shift_columns(rows, step * width, width, origin, &scales[0], panel, &squares[0])
        if d % width:
            shift_columns(rows, d - d % width, d % width, origin, &scales[0], panel, &squares[0])
        for v in range(2):
            store(block.norms + (2 * t + v) * n, squares[2 * v] + squares[2 * v + 1])


cdef inline void set_missing_factors(Block[real]* block) noexcept nogil:
    cdef Py_ssize_t i, j, n = lanes(block), d = block.source.n_features
    cdef const real* panel
    cdef Vec[real] observed, one = splat(<real>1)
    for i in range(2 * count_tiles(block)):
        panel = block.panel + (i >> 1) * tile_panel(block) + (i & 1) * n
        observed = splat(<real>0)
        for j in range(d):
            observed = where(is_number(load(panel + 2 * j * n)), observed + one, observed)
        store(block.norms + i * n, splat(<real>d) / observed)


cdef inline void score_angular(Block[real]* block, Py_ssize_t first) noexcept nogil:
    cdef Py_ssize_t i, j, c, n = lanes(block), stride = block.centers.stride
    cdef const real* packed = block.centers.packed + first * stride
    cdef const real* panel
    cdef real* scores
    cdef Vec[real] dots[4]
    cdef Vec[real] sizes[4]
    cdef Vec[real] x, seen, center, zero = splat(<real>0), two = splat(<real>2)
    for i in range(2 * count_tiles(block)):
        panel = block.panel + (i >> 1) * tile_panel(block) + (i & 1) * n
        for c in range(4):
            dots[c] = sizes[c] = zero
        for j in range(block.centers.n_features):
            x = load(panel + 2 * j * n)
            seen = where(is_number(x), x, zero)
            for c in range(4):
                center = where(is_number(x), splat(<real>packed[c * stride + j]), zero)
                dots[c] = muladd(seen, center, dots[c])
                sizes[c] = muladd(center, center, sizes[c])
        scores = block.scores + (i >> 1) * block.tile_scores + (2 * first + (i & 1)) * n
        x = load(block.norms + i * n) * zero + two  # NaN for a row with nothing to score
        for c in range(4):
            center = where(less(zero, sizes[c]), dots[c] / root(sizes[c]), zero)
            store(scores + 2 * c * n, x - two * center)


cdef inline void score_expanded(Block[real]* block, Py_ssize_t first, Group* _size) noexcept nogil:
    cdef Py_ssize_t t, j, c, v, n = lanes(block), group = sizeof(Group)
    cdef Py_ssize_t d = block.centers.n_features, stride = block.centers.stride
    cdef Py_ssize_t share = 2 * n * d * sizeof(real) * group // block.centers.count + 1
    cdef const real* packed = block.centers.packed + first * stride
    cdef const real* offsets = block.centers.offsets + first
    cdef const real* panel
    cdef real* scores
    cdef Vec[real] sums[16]
    cdef Vec[real] x[2]
    cdef Vec[real] center
    for t in range(count_tiles(block)):
        panel = block.panel + t * tile_panel(block)
        read_ahead(block, share)
        for c in range(2 * group):
            sums[c] = splat(<real>0)
        for j in range(d):
            for v in range(2):
                x[v] = load(panel + (2 * j + v) * n)
            for c in range(group):
                center = splat(<real>packed[c * stride + j])
                for v in range(2):
                    sums[2 * c + v] = muladd(x[v], center, sums[2 * c + v])
        scores = block.scores + t * block.tile_scores + first * 2 * n
        for v in range(2):
            x[v] = load(block.norms + (2 * t + v) * n)
        for c in range(group):
            center = splat(<real>offsets[c])
            for v in range(2):
                store(scores + (2 * c + v) * n, sums[2 * c + v] + center + x[v])


cdef inline void score_direct(
    Block[real]* block, Py_ssize_t first, bint has_missing
) noexcept nogil:
    cdef Py_ssize_t t, j, c, v, n = lanes(block), size = tile_panel(block)
    cdef Py_ssize_t d = block.centers.n_features, stride = block.centers.stride
    cdef const real* packed = block.centers.packed + first * stride
    cdef const real* offsets = block.centers.offsets + first
    cdef const real* panel = block.panel
    cdef real* scores = block.scores + first * 2 * n
    cdef Vec[real] sums[8]
    cdef Vec[real] x, delta
    for t in range(count_tiles(block)):
        for c in range(8):
            sums[c] = splat(<real>offsets[c >> 1])
        for j in range(d):
            for c in range(4):
                for v in range(2):
                    x = load(panel + (2 * j + v) * n)
                    delta = x - splat(<real>packed[c * stride + j])
                    if has_missing:
                        delta = where(is_number(x), delta, splat(<real>0))
                    sums[2 * c + v] = muladd(delta, delta, sums[2 * c + v])
        for c in range(8):
            if has_missing:
                sums[c] = sums[c] * load(block.norms + (2 * t + (c & 1)) * n)
            store(scores + t * block.tile_scores + c * n, sums[c])
        panel += size


cdef inline void score_sparse(Block[real]* block) noexcept nogil:
    """Sparse rows share no columns, so here the centres lie in the lanes."""
    cdef Py_ssize_t i, row, size, pair, j, c, v, n = lanes(block), k = block.centers.count
    cdef const real* packed
    cdef const real* values
    cdef const int32_t* columns
    cdef real* scores
    cdef real dots[32]
    cdef Vec[real] sums[2]
    cdef Vec[real] x
    cdef double scale = 1
    for pair in range((k + 2 * n - 1) // (2 * n)):
        packed = block.centers.packed + pair * 2 * n * block.centers.n_features
        for i in range(count_tiles(block) * 2 * n):
            row = i if i < block.count else 0
            values, size = block.rows[row], block.sizes[row]
            if block.scales:
                scale = usable_scale(block, row)
            if pair == 0:
                block.norms[i] = <real>(squared_length(values, size) * scale * scale)
            columns = stored_columns(block, row)
            sums[0] = sums[1] = splat(<real>0)
            for j in range(size):
                x = splat(<real>(values[j] * <real>scale))
                c = columns[j]
                for v in range(2):
                    sums[v] = muladd(x, load(packed + (2 * c + v) * n), sums[v])
            for v in range(2):
                store(&dots[v * n], sums[v] + load(block.centers.offsets + (2 * pair + v) * n))
            scores = score_of(block, i, pair * 2 * n)
            for c in range(min(2 * n, k - pair * 2 * n)):
                scores[c * 2 * n] = dots[c] + block.norms[i]


cdef inline void fill_panel(Block[real]* block) noexcept nogil:
    if block.centers.is_expanded or block.scales:
        shift_rows(block)
    else:
        transpose_rows(block)
    if block.source.has_missing:
        set_missing_factors(block)


cdef inline void score_panel(Block[real]* block) noexcept nogil:
    cdef Py_ssize_t first = 0, left, k = block.centers.count
    while first < k:
        left = k - first
        if block.centers.is_angular:
            score_angular(block, first)
        elif block.source.has_missing:
            score_direct(block, first, True)
        elif not block.centers.is_expanded:
            score_direct(block, first, False)
        elif left <= 4 or <Py_ssize_t>sizeof(Most) < left <= 8:
            score_expanded(block, first, <Four*>NULL)
        else:
            score_expanded(block, first, <Most*>NULL)
            first += sizeof(Most) - 4
        first += 4


cdef inline void score_rows(Block[real]* block) noexcept nogil:
    """Fill block.scores for the fetched rows. Lanes past the last row repeat the first."""
    if block.sizes:
        score_sparse(block)
    else:
        fill_panel(block)
        score_panel(block)


cdef inline Vec[real] score_slack(Block[real]* block, Py_ssize_t i) noexcept nogil:
    """Bound the absolute part of the scores' error, for the vector of rows from i on."""
    cdef Centers[real]* centers = block.centers
    if block.source.has_missing:
        return load(block.norms + i) * splat(centers.floor_error)
    if not centers.is_expanded:
        return splat(centers.floor_error)
    # The detour through 16 overflows before any score can, which leaves the row to the exact path.
    return muladd(
        load(block.norms + i) * splat(<real>16), splat(<real>(centers.norm_error / 16)),
        splat(centers.floor_error),
    )


cdef inline Vec[real] precision_floor(Block[real]* block, Py_ssize_t i) noexcept nogil:
    """Return the score below which cancellation or underflow may have cost more than 6 bits."""
    cdef Centers[real]* centers = block.centers
    cdef Vec[real] floor = splat(<real>(centers.floor_error * (1 << (17 if real is float else 23))))
    if centers.is_angular:
        return splat(<real>(1.0 / 32 + centers.floor_error))
    if centers.is_expanded:
        return muladd(load(block.norms + i) * splat(<real>16), splat(<real>(1.0 / 512)), floor)
    return floor


cdef inline unsigned imprecise_lanes(Vec[real] scores, Vec[real] floor) noexcept nogil:
    """Return a bit for each score that is too inexact to serve as a distance, or overflowed."""
    return lane_bits(~(less(floor, scores) & less(scores, splat(largest_finite(<real*>NULL)))))
