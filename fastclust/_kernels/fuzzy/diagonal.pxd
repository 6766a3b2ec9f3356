"""Scores and sums for Gaussians whose features are independent.

The score of row x against centre c is the sum of ((x - c) * roots[c])^2, where `roots` are the
reciprocals of the standard deviations. Both read the rows from the block's panel.
"""

from ..base.vec cimport Vec, is_number, load, muladd, real, splat, store, total, where
from ..distance.block cimport Block, count_tiles, lanes, score_of
from ..distance.score cimport tile_panel


cdef inline void score_diagonal(
    Block[real]* block, const real* centers, const real* roots, const real* missing_scores,
    bint has_missing,
) noexcept nogil:
    """Fill block.scores. A missing value adds its centre's and feature's `missing_scores`."""
    cdef Py_ssize_t group, t, j, c, v, n = lanes(block), d = block.source.n_features
    cdef Py_ssize_t k = block.centers.count, size = tile_panel(block)
    cdef Py_ssize_t starts[4]
    cdef const real* panel
    cdef real* scores
    cdef Vec[real] sums[8]
    cdef Vec[real] x, z, more
    for group in range((k + 3) // 4):
        for c in range(4):
            starts[c] = min(4 * group + c, k - 1) * d
        panel, scores = block.panel, score_of(block, 0, 4 * group)
        for t in range(count_tiles(block)):
            for c in range(8):
                sums[c] = splat(<real>0)
            for j in range(d):
                for c in range(4):
                    for v in range(2):
                        x = load(panel + (2 * j + v) * n)
                        z = x - splat(<real>centers[starts[c] + j])
                        z = z * splat(<real>roots[starts[c] + j])
                        more = muladd(z, z, sums[2 * c + v])
                        if has_missing:
                            z = sums[2 * c + v] + splat(<real>missing_scores[starts[c] + j])
                            more = where(is_number(x), more, z)
                        sums[2 * c + v] = more
            for c in range(8):
                store(scores + t * block.tile_scores + c * n, sums[c])
            panel += size


cdef inline void add_squares(
    Block[real]* block, const real* center, const real* roots, const real* shares, double* squares,
    double* linear, bint has_missing,
) noexcept nogil:
    """Add share * (x - c)^2 and share * (x - c) by feature: for a missing x, their expectations."""
    cdef Py_ssize_t group, t, v, b, j, n = lanes(block), d = block.source.n_features
    cdef Py_ssize_t size = tile_panel(block), n_tiles = count_tiles(block)
    cdef const real* columns[4]
    cdef Vec[real] firsts[4]
    cdef Vec[real] seconds[4]
    cdef Vec[real] centers[4]
    cdef Vec[real] deviations[4]
    cdef Vec[real] x, z, share, weighted, zero = splat(<real>0)
    for group in range((d + 3) // 4):
        for b in range(4):
            j = min(4 * group + b, d - 1)
            columns[b] = block.panel + 2 * j * n
            firsts[b], seconds[b], centers[b] = zero, zero, splat(<real>center[j])
            deviations[b] = splat(<real>(1 / roots[j])) if has_missing else zero
        for t in range(n_tiles):
            for v in range(2):
                share = load(shares + (2 * t + v) * n)
                for b in range(4):
                    x = load(columns[b] + t * size + v * n)
                    z = x - centers[b]
                    if has_missing:
                        z = where(is_number(x), z, deviations[b])
                    weighted = z * share
                    seconds[b] = muladd(weighted, z, seconds[b])
                    if has_missing:
                        weighted = where(is_number(x), weighted, zero)
                    firsts[b] = firsts[b] + weighted
        for b in range(4):
            if 4 * group + b < d:
                linear[4 * group + b] += total(firsts[b])
                squares[4 * group + b] += total(seconds[b])
