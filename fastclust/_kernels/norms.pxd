"""Scores under norms other than the Euclidean, and the scatter from which they are learnt.

The score of row x against centre c is |W z|^2, where z = (x - c) * scales. W is the identity, one
lower triangular matrix for all centres, or one for each. Gaps take the values that make it least,
which gives the distance under the observed features' own covariance.
"""

from libc.string cimport memcpy

from .arrays cimport round_up
from .block cimport Block, count_tiles, lanes, score_of, tile_rows
from .score cimport measure_gaps, score_direct, tile_panel, transpose_rows
from .vec cimport Vec, is_number, less, load, muladd, real, splat, store, total, where

cdef cppclass Norm[T]:
    T* scales  # NULL for the Euclidean norm
    T* factors  # each W, with zeros to pad its rows and columns to a multiple of 4; or NULL
    double* precisions  # each W'W, up to a factor: the inverse covariance. Needed only with gaps
    bint is_shared  # then the scan's centres are W (c - origin) * scales
    T* centers
    T* origin

cdef cppclass NormScratch[T]:
    T* offsets  # z for a block, laid out like the panel
    T* mapped  # W z for a tile
    Py_ssize_t* gaps  # the columns that one row lacks
    double* inverse  # their part of the precision, and then its inverse
    double* pulls


cdef inline void find_offsets(
    Block[real]* block, Norm[real]* norm, Py_ssize_t t, const real* center, bint clear_gaps,
    real* out,
) noexcept nogil:
    cdef Py_ssize_t j, v, n = lanes(block), d = block.source.n_features
    cdef const real* panel = block.panel + t * tile_panel(block)
    cdef Vec[real] z, zero = splat(<real>0)
    for j in range(d):
        for v in range(2):
            z = (load(panel + (2 * j + v) * n) - splat(<real>center[j])) * splat(norm.scales[j])
            store(out + (2 * j + v) * n, where(is_number(z), z, zero) if clear_gaps else z)
    for j in range(2 * d, 2 * round_up(d, 4)):
        store(out + j * n, zero)


cdef inline void map_tile(
    Block[real]* block, const real* factor, const real* z, real* out
) noexcept nogil:
    cdef Py_ssize_t group, i, j, v, n = lanes(block), side = round_up(block.source.n_features, 4)
    cdef Vec[real] sums[8]
    cdef Vec[real] entry
    for group in range(side // 4):
        for i in range(8):
            sums[i] = splat(<real>0)
        for j in range(4 * group + 4):
            for i in range(4):
                entry = splat(<real>factor[(4 * group + i) * side + j])
                for v in range(2):
                    sums[2 * i + v] = muladd(load(z + (2 * j + v) * n), entry, sums[2 * i + v])
        for i in range(8):
            store(out + (8 * group + i) * n, sums[i])


cdef inline void invert(double* matrix, Py_ssize_t size) noexcept nogil:
    """Invert a positive definite matrix in place, by Gauss-Jordan elimination."""
    cdef Py_ssize_t p, i, j
    cdef double factor
    for p in range(size):
        factor, matrix[p * size + p] = 1 / matrix[p * size + p], 1
        for j in range(size):
            matrix[p * size + j] *= factor
        for i in range(size):
            if i != p:
                factor, matrix[i * size + p] = matrix[i * size + p], 0
                for j in range(size):
                    matrix[i * size + j] -= factor * matrix[p * size + j]


cdef inline Py_ssize_t fill_gaps(
    const real* row, Py_ssize_t d, const double* precision, real* z, Py_ssize_t stride,
    NormScratch[real]* scratch,
) noexcept nogil:
    """Put the expected offsets in z, which has zeros at the row's gaps. Return their number."""
    cdef Py_ssize_t a, b, j, count = 0
    cdef const double* line
    cdef double value
    for j in range(d):
        scratch.gaps[count] = j
        count += row[j] != row[j]
    for a in range(count):
        line, value = precision + scratch.gaps[a] * d, 0
        for j in range(d):
            value += line[j] * z[j * stride]
        scratch.pulls[a] = value
        for b in range(count):
            scratch.inverse[a * count + b] = line[scratch.gaps[b]]
    invert(scratch.inverse, count)
    for a in range(count):
        value = 0
        for b in range(count):
            value -= scratch.inverse[a * count + b] * scratch.pulls[b]
        z[scratch.gaps[a] * stride] = <real>value
    return count


cdef inline void find_full_offsets(
    Block[real]* block, Norm[real]* norm, NormScratch[real]* scratch, Py_ssize_t t, Py_ssize_t c,
    real* out, const real* weights, double* scatter,
) noexcept nogil:
    """Find a tile's z for centre c. Add the filled values' variance to `scatter`, unless NULL."""
    cdef Py_ssize_t i, a, b, count, tile = tile_rows(block), d = block.source.n_features
    cdef double weight
    find_offsets(block, norm, t, norm.centers + c * d, block.source.has_gaps, out)
    if not block.source.has_gaps:
        return
    for i in range(t * tile, min((t + 1) * tile, block.count)):
        if block.norms[i] > 1:
            count = fill_gaps(
                block.rows[i], d, norm.precisions + (0 if norm.is_shared else c * d * d),
                out + i - t * tile, tile, scratch,
            )
            if scatter:
                weight = <double>weights[i] * score_of(block, i, c)[0]
                for a in range(count):
                    for b in range(a + 1):
                        scatter[scratch.gaps[a] * d + scratch.gaps[b]] += (
                            weight * scratch.inverse[a * count + b]
                        )


cdef inline void score_shared(
    Block[real]* block, Norm[real]* norm, NormScratch[real]* scratch
) noexcept nogil:
    """Map the rows once, in the panel, and measure them against the mapped centres."""
    cdef Py_ssize_t t, group
    cdef real* panel
    for t in range(count_tiles(block)):
        panel = block.panel + t * tile_panel(block)
        find_offsets(block, norm, t, norm.origin, False, panel)
        if norm.factors:
            map_tile(block, norm.factors, panel, scratch.mapped)
            memcpy(panel, scratch.mapped, tile_panel(block) * sizeof(real))
    for group in range((block.centers.count + 3) // 4):
        if block.source.has_gaps:
            score_direct(block, 4 * group, True)
        else:
            score_direct(block, 4 * group, False)


cdef inline void score_each(
    Block[real]* block, Norm[real]* norm, NormScratch[real]* scratch
) noexcept nogil:
    """Map each row's offset from each centre. Under a shared norm, whole rows keep their score."""
    cdef Py_ssize_t c, t, i, j, v, n = lanes(block), side = round_up(block.source.n_features, 4)
    cdef Vec[real] sums[2]
    cdef Vec[real] y, stretch
    for c in range(block.centers.count):
        for t in range(count_tiles(block)):
            find_full_offsets(block, norm, scratch, t, c, scratch.offsets, <real*>NULL, NULL)
            map_tile(
                block, norm.factors + (0 if norm.is_shared else c * side * side), scratch.offsets,
                scratch.mapped,
            )
            sums[0] = sums[1] = splat(<real>0)
            for j in range(block.source.n_features):
                for v in range(2):
                    y = load(scratch.mapped + (2 * j + v) * n)
                    sums[v] = muladd(y, y, sums[v])
            for v in range(2):
                i = (2 * t + v) * n
                if block.source.has_gaps:
                    stretch = load(block.norms + i)
                    sums[v] = sums[v] * stretch
                    if norm.is_shared:
                        y = load(score_of(block, i, c))
                        sums[v] = where(less(splat(<real>1), stretch), sums[v], y)
                store(score_of(block, i, c), sums[v])


cdef inline void score_by_norm(
    Block[real]* block, Norm[real]* norm, NormScratch[real]* scratch
) noexcept nogil:
    """Fill block.scores, and leave the rows as they are in the panel."""
    transpose_rows(block)
    if block.source.has_gaps:
        measure_gaps(block)
    if norm.is_shared:
        score_shared(block, norm, scratch)
        transpose_rows(block)
    if norm.factors and (block.source.has_gaps or not norm.is_shared):
        score_each(block, norm, scratch)


cdef inline void add_scatter(
    Block[real]* block, Norm[real]* norm, NormScratch[real]* scratch, Py_ssize_t c,
    const real* weights, double* scatter,
) noexcept nogil:
    """Add z z' for centre c to the lower triangle of `scatter`, weighted by score * weight."""
    cdef Py_ssize_t t, v, a, b, group, n = lanes(block), d = block.source.n_features
    cdef Py_ssize_t size = tile_panel(block)
    cdef Vec[real] sums[8]
    cdef Vec[real] weight, first, second, other
    cdef const real* z
    cdef Py_ssize_t pair
    for t in range(count_tiles(block)):
        find_full_offsets(block, norm, scratch, t, c, scratch.offsets + t * size, weights, scatter)
    for pair in range((d + 1) // 2):
        a = 2 * pair
        for group in range(a // 4 + 1):
            for b in range(8):
                sums[b] = splat(<real>0)
            for v in range(2 * count_tiles(block)):
                z = scratch.offsets + (v >> 1) * size + (v & 1) * n
                weight = load(score_of(block, v * n, c)) * load(weights + v * n)
                first, second = weight * load(z + 2 * a * n), weight * load(z + 2 * (a + 1) * n)
                for b in range(4):
                    other = load(z + 2 * (4 * group + b) * n)
                    sums[b] = muladd(first, other, sums[b])
                    sums[4 + b] = muladd(second, other, sums[4 + b])
            for b in range(8):
                if 4 * group + (b & 3) <= a + (b >> 2) < d:
                    scatter[(a + (b >> 2)) * d + 4 * group + (b & 3)] += total(sums[b])
