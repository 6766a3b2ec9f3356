"""Scores under norms other than the Euclidean, and the scatter from which they are learnt.

The score of row x against centre c is |W z|^2, where z = (x - c) * scales. W is the identity, one
lower triangular matrix for all centres, or one for each. Missing values are set so as to make it
least, which gives the distance under the observed features' own covariance.
"""

from libc.math cimport M_LN2
from libc.string cimport memcpy

from ..base.arrays cimport bind, round_up
from ..base.source cimport Source
from ..base.vec cimport (
    VECTOR_BYTES, Vec, less, load, muladd, real, root, splat, store, total, where,
)
from ..distance.block cimport Block, count_tiles, lanes, score_of, tile_rows
from ..distance.exact cimport DOUBLE_LANES
from ..distance.scan cimport carve
from ..distance.score cimport score_direct, set_missing_factors, tile_panel, transpose_rows
from .conditional cimport (
    STACKED, Conditional, add_conditional_covariance, carve_conditional, choose_centers,
    expect_missing, log_determinant, put_fills,
)

cdef cppclass Norm[T]:
    T* scales  # NULL for the Euclidean norm
    T* factors  # each W, with zeros to pad its rows and columns to a multiple of 4; or NULL
    double* precisions  # each W'W, up to a factor: the inverse covariance. For missing values
    bint is_density  # incomplete rows score log |P[M, M]| more, for their marginal density
    bint is_shared  # then the scan's centres are W (c - origin) * scales
    T* centers
    T* origin

cdef cppclass NormScratch[T]:
    T* offsets  # z: for a tile, laid out like the panel; or for a block, feature after feature
    T* shares  # of each row in the scatter of one centre
    T* mapped  # W z for a tile
    T* missing_terms  # by centre in the lanes and row in the tile; see is_density
    Conditional missing


cdef inline int open_norm(Norm[real]* norm, model, Py_ssize_t d) except -1:
    """Point into a Packed of fastclust._core.fuzzy.norms."""
    centers, origin, scales, factors, precisions, _ = model
    cdef Py_ssize_t count = 1 if factors is None else len(factors)
    if count != 1 and count != len(centers):
        raise TypeError("The norm does not match the centres.")
    norm.is_shared, norm.is_density = count == 1, False
    bind(&norm.centers, centers, len(centers) * d)
    bind(&norm.origin, origin, d)
    bind(&norm.scales, scales, d)
    bind(&norm.factors, factors, count * round_up(d, 4) * round_up(d, 4))
    count = 1 if norm.is_shared else round_up(count, STACKED)
    return bind(&norm.precisions, precisions, count * d * d)


cdef inline void carve_norm_scratch(
    NormScratch[real]* scratch, const Source* source, Py_ssize_t capacity, char** memory
) noexcept nogil:
    cdef Py_ssize_t side = round_up(source.n_features, 4)
    scratch.offsets = <real*>carve(memory, side * (capacity * sizeof(real) + 2 * VECTOR_BYTES))
    scratch.shares = <real*>carve(memory, capacity * sizeof(real))
    scratch.mapped = <real*>carve(memory, 2 * side * VECTOR_BYTES)
    if source.has_missing:
        scratch.missing_terms = <real*>carve(memory, 2 * <int>DOUBLE_LANES * <int>VECTOR_BYTES)
        carve_conditional(&scratch.missing, source.n_features, capacity, memory)


cdef inline void find_offsets(
    Block[real]* block, Norm[real]* norm, Py_ssize_t t, const real* center, real* out
) noexcept nogil:
    cdef Py_ssize_t j, v, n = lanes(block), d = block.source.n_features
    cdef const real* panel = block.panel + t * tile_panel(block)
    cdef const real* scales = norm.scales
    cdef Vec[real] z
    for j in range(d):
        for v in range(2):
            z = load(panel + (2 * j + v) * n) - splat(<real>center[j])
            store(out + (2 * j + v) * n, z * splat(<real>scales[j]))
    for j in range(2 * d, 2 * round_up(d, 4)):
        store(out + j * n, splat(<real>0))


cdef inline void map_four(
    const real* factor, Py_ssize_t side, Py_ssize_t group, const real* z, Vec[real]* sums
) noexcept nogil:
    """Multiply a tile's z by four rows of W."""
    cdef Py_ssize_t i, j, v, n = VECTOR_BYTES // sizeof(real)
    cdef Vec[real] entry
    for i in range(8):
        sums[i] = splat(<real>0)
    factor += 4 * group * side
    for j in range(4 * group):
        for i in range(4):
            entry = splat(<real>factor[i * side + j])
            for v in range(2):
                sums[2 * i + v] = muladd(load(z + (2 * j + v) * n), entry, sums[2 * i + v])
    factor, z = factor + 4 * group, z + 8 * group * n
    for j in range(4):  # the triangle on the diagonal
        for i in range(j, 4):
            entry = splat(<real>factor[i * side + j])
            for v in range(2):
                sums[2 * i + v] = muladd(load(z + (2 * j + v) * n), entry, sums[2 * i + v])


cdef inline void map_tile(
    Block[real]* block, const real* factor, const real* z, real* out
) noexcept nogil:
    cdef Py_ssize_t group, i, side = round_up(block.source.n_features, 4)
    cdef Vec[real] sums[8]
    for group in range(side // 4):
        map_four(factor, side, group, z, sums)
        for i in range(8):
            store(out + (8 * group + i) * lanes(block), sums[i])


cdef inline void measure_tile(
    Block[real]* block, const real* factor, const real* z, Vec[real]* squares
) noexcept nogil:
    cdef Py_ssize_t group, i, side = round_up(block.source.n_features, 4)
    cdef Vec[real] sums[8]
    squares[0] = squares[1] = splat(<real>0)
    for group in range(side // 4):
        map_four(factor, side, group, z, sums)
        for i in range(8):
            squares[i & 1] = muladd(sums[i], sums[i], squares[i & 1])


cdef inline void expect_tile(
    Block[real]* block, Norm[real]* norm, NormScratch[real]* scratch, Py_ssize_t t,
    Py_ssize_t first, const real* weights, double* scatters,
) noexcept nogil:
    """Find a tile's fills for the centres from `first` on. Add their variance to any `scatters`."""
    cdef Py_ssize_t i, c, tile = tile_rows(block), d = block.source.n_features
    cdef Py_ssize_t n_centers = min(<Py_ssize_t>DOUBLE_LANES, block.centers.count - first)
    cdef Conditional* missing = &scratch.missing
    cdef double values[8]
    values[:] = [0, 0, 0, 0, 0, 0, 0, 0]
    missing.starts[t + 1] = missing.starts[t]
    for i in range(t * tile, (t + 1) * tile):
        if not block.norms[i] > 1:
            continue
        if scatters:
            for c in range(n_centers):
                values[c] = <double>weights[i] * score_of(block, i, first + c)[0]
        expect_missing(missing, block, norm.scales, i, t)
        if scatters:
            add_conditional_covariance(
                missing, load(&values[0]), n_centers, d, scatters + first * d * d
            )
        elif norm.is_density:
            store(&values[0], log_determinant(missing))
            for c in range(DOUBLE_LANES):
                scratch.missing_terms[(c - t) * tile + i] = <real>(values[c] * M_LN2)


cdef inline void score_shared(
    Block[real]* block, Norm[real]* norm, NormScratch[real]* scratch
) noexcept nogil:
    """Map the rows once, in the panel, and measure them against the mapped centres."""
    cdef Py_ssize_t t, group
    cdef real* panel
    for t in range(count_tiles(block)):
        panel = block.panel + t * tile_panel(block)
        find_offsets(block, norm, t, norm.origin, panel)
        if norm.factors:
            map_tile(block, norm.factors, panel, scratch.mapped)
            memcpy(panel, scratch.mapped, tile_panel(block) * sizeof(real))
    for group in range((block.centers.count + 3) // 4):
        if block.source.has_missing:
            score_direct(block, 4 * group, True)
        else:
            score_direct(block, 4 * group, False)


cdef inline void score_tile(
    Block[real]* block, Norm[real]* norm, NormScratch[real]* scratch, Py_ssize_t t, Py_ssize_t c
) noexcept nogil:
    cdef Py_ssize_t i, v, n = lanes(block), d = block.source.n_features, side = round_up(d, 4)
    cdef const real* factor = norm.factors + (0 if norm.is_shared else c * side * side)
    cdef Vec[real] squares[2]
    cdef Vec[real] score, stretch, whole
    find_offsets(block, norm, t, norm.centers + c * d, scratch.offsets)
    if block.source.has_missing:
        put_fills(&scratch.missing, t, c, scratch.offsets)
    measure_tile(block, factor, scratch.offsets, squares)
    for v in range(2):
        i, score = (2 * t + v) * n, squares[v]
        if block.source.has_missing:
            stretch = load(block.norms + i)
            whole = load(score_of(block, i, c)) if norm.is_shared else score
            if norm.is_density:
                score = score + load(scratch.missing_terms + (c % DOUBLE_LANES * 2 + v) * n)
            else:
                score = score * stretch
            score = where(less(splat(<real>1), stretch), score, whole)
        store(score_of(block, i, c), score)


cdef inline void score_each(
    Block[real]* block, Norm[real]* norm, NormScratch[real]* scratch
) noexcept nogil:
    """Map each row's offset from each centre. Under a shared norm, whole rows keep their score."""
    cdef Py_ssize_t c, t, first = 0, k = block.centers.count
    while first < k:
        if block.source.has_missing:
            choose_centers(
                &scratch.missing, block, norm.centers, norm.precisions, norm.is_shared, first
            )
        for t in range(count_tiles(block)):
            if block.source.has_missing:
                scratch.missing.starts[t] = 0
                expect_tile(block, norm, scratch, t, first, <real*>NULL, NULL)
            for c in range(first, min(first + DOUBLE_LANES, k)):
                score_tile(block, norm, scratch, t, c)
        first += DOUBLE_LANES


cdef inline void score_by_norm(
    Block[real]* block, Norm[real]* norm, NormScratch[real]* scratch
) noexcept nogil:
    """Fill block.scores, and leave the rows as they are in the panel."""
    transpose_rows(block)
    if block.source.has_missing:
        set_missing_factors(block)
    if norm.is_shared:
        score_shared(block, norm, scratch)
        transpose_rows(block)
    if norm.factors and (block.source.has_missing or not norm.is_shared):
        score_each(block, norm, scratch)


cdef inline void weigh_offsets(
    Block[real]* block, Norm[real]* norm, NormScratch[real]* scratch, Py_ssize_t c,
    Py_ssize_t stride,
) noexcept nogil:
    """Replace the shares by their roots, and set offsets[feature * stride + row] to root * z."""
    cdef Py_ssize_t t, v, j, a, i, n = lanes(block), d = block.source.n_features
    cdef Py_ssize_t n_tiles = count_tiles(block), size = tile_panel(block)
    cdef const real* panel = block.panel
    cdef real* roots = scratch.shares
    cdef real* out = scratch.offsets
    cdef const double* fills = <double*>scratch.missing.fills + c % DOUBLE_LANES
    cdef Vec[real] center, scale, z
    for v in range(2 * n_tiles):
        store(roots + v * n, root(load(roots + v * n)))
    for j in range(d):
        center, scale = splat(<real>norm.centers[c * d + j]), splat(<real>norm.scales[j])
        for t in range(n_tiles):
            for v in range(2):
                i, z = (2 * t + v) * n, load(panel + t * size + (2 * j + v) * n) - center
                store(out + j * stride + i, z * scale * load(roots + i))
    for j in range(d, round_up(d, 4)):
        for v in range(2 * n_tiles):
            store(out + j * stride + v * n, splat(<real>0))
    for t in range(n_tiles if block.source.has_missing else 0):
        for a in range(scratch.missing.starts[t], scratch.missing.starts[t + 1]):
            j = <size_t>scratch.missing.places[a] // <size_t>(2 * n)
            i = scratch.missing.places[a] + (t - j) * 2 * n
            out[j * stride + i] = <real>fills[a * DOUBLE_LANES] * roots[i]


cdef inline void dot_with_four(
    const real* lines, Py_ssize_t height, const real* four, Py_ssize_t stride, Py_ssize_t n_vectors,
    Vec[real]* sums,
) noexcept nogil:
    """Multiply each of one or two lines by each of four, and sum within the lanes."""
    cdef Py_ssize_t v, a, b, n = VECTOR_BYTES // sizeof(real)
    cdef Vec[real] other
    for b in range(4 * height):
        sums[b] = splat(<real>0)
    for v in range(n_vectors):
        for b in range(4):
            other = load(four + b * stride + v * n)
            for a in range(height):
                sums[4 * a + b] = muladd(load(lines + a * stride + v * n), other, sums[4 * a + b])


cdef inline void add_scatter(
    Block[real]* block, Norm[real]* norm, NormScratch[real]* scratch, Py_ssize_t c,
    double* scatter, double* linear,
) noexcept nogil:
    """Add share * z z' for centre c to the lower triangle of `scatter`, and share * z to `linear`.

    `linear` may be NULL. The shares are spoilt.
    """
    cdef Py_ssize_t a, b, j, group, pair, d = block.source.n_features
    cdef Py_ssize_t n_vectors = 2 * count_tiles(block)
    cdef Py_ssize_t stride = (n_vectors | 2) * lanes(block)  # a power of two would crowd the cache
    cdef const real* four
    cdef Vec[real] sums[8]
    weigh_offsets(block, norm, scratch, c, stride)
    for group in range((d + 3) // 4):
        j, four = 4 * group, scratch.offsets + 4 * group * stride
        if linear:
            dot_with_four(scratch.shares, 1, four, stride, n_vectors, sums)
            for b in range(4):
                if j + b < d:
                    linear[j + b] += total(sums[b])
        for pair in range(2 * group, (d + 1) // 2):
            a = 2 * pair
            dot_with_four(scratch.offsets + a * stride, 2, four, stride, n_vectors, sums)
            for b in range(8):
                if j + (b & 3) <= a + (b >> 2) < d:
                    scatter[(a + (b >> 2)) * d + j + (b & 3)] += total(sums[b])


cdef inline void find_row_shares(
    Block[real]* block, Py_ssize_t c, const real* weights, real* shares
) noexcept nogil:
    cdef Py_ssize_t t, v, i, n = lanes(block)
    cdef const real* scores = score_of(block, 0, c)
    for t in range(count_tiles(block)):
        for v in range(2):
            i = (2 * t + v) * n
            store(shares + i, load(scores + v * n) * load(weights + i))
        scores += block.tile_scores


cdef inline void expect_block(
    Block[real]* block, Norm[real]* norm, NormScratch[real]* scratch, Py_ssize_t c,
    const real* weights, double* scatters,
) noexcept nogil:
    """Have the fills ready for centre c, where the centres are taken in order."""
    cdef Py_ssize_t t
    if block.source.has_missing and c % DOUBLE_LANES == 0:
        choose_centers(&scratch.missing, block, norm.centers, norm.precisions, norm.is_shared, c)
        scratch.missing.starts[0] = 0
        for t in range(count_tiles(block)):
            expect_tile(block, norm, scratch, t, c, weights, scatters)


cdef inline void add_scatters(
    Block[real]* block, Norm[real]* norm, NormScratch[real]* scratch, const real* weights,
    double* scatters,
) noexcept nogil:
    """Add to each centre's scatter, in which a row's share is its score times its weight."""
    cdef Py_ssize_t c, d = block.source.n_features
    for c in range(block.centers.count):
        expect_block(block, norm, scratch, c, weights, scatters)
        find_row_shares(block, c, weights, scratch.shares)
        add_scatter(block, norm, scratch, c, scatters + c * d * d, NULL)
