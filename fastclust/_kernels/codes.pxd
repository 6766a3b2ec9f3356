"""Rows and centres rounded to bytes, with a bound on what that does to a score.

About the origin a score is |x|^2 + |c|^2 + x.p, with p = -2 c. Write x = s q + e and p = t r + f,
where q and r are bytes. Then x.p = s t q.r + e.(t r) + x.f, and the last two terms are at most
s/2 |t r|_1 + |x| |f|. That is in turn at most a factor of the row times one of the centre:
(s/2 + balance |x|) max(|t r|_1, |f| / balance), for any positive balance.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int8_t, int32_t
from libc.string cimport memset

from .arrays cimport reserve, round_up
from .block cimport Block, tile_rows
from .centers cimport Centers
from .score cimport tile_panel
from .vec cimport (
    BYTE_DOT_LIMIT, REGISTERS, VECTOR_BYTES, Vec, maximum, minimum, muladd, narrow, pack_bytes,
    real, root, splat, store,
)

cdef enum:
    WORDS = VECTOR_BYTES >> 2  # in a vector
    GROUP = REGISTERS >> 2  # centres scored together

cdef struct CenterCode:
    int32_t bias  # cancels the shift that makes the rows' bytes unsigned
    float step  # t
    float offset  # |c|^2
    float spread  # the centre's factor in the bound
    float slack  # its share of the rounding errors

cdef struct Codes:
    Py_ssize_t n_words  # of four features
    Py_ssize_t n_groups
    int32_t* words  # [group][word][centre]
    CenterCode* centers
    float balance
    float rounding  # of all floating-point steps, relative to |x|^2 + |c|^2


cdef inline int row_levels() noexcept nogil:
    return BYTE_DOT_LIMIT // 2


cdef inline void encode_center(
    const real* values, Py_ssize_t d, int8_t* line, CenterCode* code, double* residue
) noexcept nogil:
    cdef Py_ssize_t j
    cdef int32_t level, signed_sum = 0, size = 0
    cdef real error, inverse, largest = 1e-15, squared = 0
    for j in range(d):
        largest = max(largest, <real>fabs(values[j]))
    code.step = <float>(largest / 127)
    inverse = 1 / <real>code.step
    for j in range(d):
        level = <int32_t>(values[j] * inverse + <real>128.5) - 128
        line[j] = level
        signed_sum += level
        size += max(level, -level)
        error = values[j] * inverse - level
        squared += error * error
    code.bias, code.spread = -row_levels() * signed_sum, size * code.step
    residue[0] = 1.002 * sqrt(squared) * code.step


cdef inline int encode_centers(Codes* codes, Centers[real]* centers, list owner) except -1:
    cdef Py_ssize_t c, word, k = centers.count, d = centers.n_features
    cdef Py_ssize_t room = round_up(k, GROUP), n_words = (d + 3) // 4
    cdef double* residues = <double*>reserve(owner, k * sizeof(double))
    cdef int32_t* line = <int32_t*>reserve(owner, 4 * n_words)
    cdef int32_t* words
    cdef CenterCode* code
    cdef double all_residues = 1e-30, all_spreads = 1e-28
    codes.n_words, codes.n_groups = n_words, room // GROUP
    codes.words = <int32_t*>reserve(owner, 4 * room * n_words)
    codes.centers = <CenterCode*>reserve(owner, room * sizeof(CenterCode))
    codes.rounding = <float>(2 * centers.relative_error + centers.norm_error + 4e-6)
    memset(codes.words, 0, 4 * room * n_words)
    line[n_words - 1] = 0
    for c in range(k):
        code = codes.centers + c
        encode_center(centers.packed + c * centers.stride, d, <int8_t*>line, code, residues + c)
        words = codes.words + c // GROUP * GROUP * n_words + c % GROUP
        for word in range(n_words):
            words[word * GROUP] = line[word]
        code.offset = <float>centers.offsets[c]
        code.slack = code.offset * codes.rounding
        all_residues += residues[c]
        all_spreads += code.spread
    codes.balance = <float>max(all_residues / all_spreads, 1e-6)
    for c in range(k):
        codes.centers[c].spread = <float>max(codes.centers[c].spread, residues[c] / codes.balance)
    for c in range(k, room):
        codes.centers[c] = CenterCode(0, 0, INFINITY, 0, 0)
    return 0


cdef inline void encode_rows(
    Block[real]* block, const Codes* codes, Py_ssize_t first, float* words, Vec[float]* step,
    Vec[float]* spread,
) noexcept nogil:
    """Encode WORDS rows of the panel into every second vector of `words`."""
    cdef Py_ssize_t j, word, tile = tile_rows(block)
    cdef real* panel = block.panel + first // tile * tile_panel(block) + first % tile
    cdef Vec[float] levels[4]
    cdef Vec[float] inverse, high = splat(<float>1e-15), low = splat(<float>0)
    # Adding 2^23 rounds to a whole number and leaves it in the lowest byte.
    cdef Vec[float] shift = splat(<float>((1 << 23) + row_levels()))
    for j in range(block.source.n_features, 4 * codes.n_words):
        memset(panel + j * tile, 0, WORDS * sizeof(real))
    for word in range(codes.n_words):
        for j in range(4):
            levels[j] = narrow(panel + (4 * word + j) * tile)
        high = maximum(high, maximum(maximum(levels[0], levels[1]), maximum(levels[2], levels[3])))
        low = minimum(low, minimum(minimum(levels[0], levels[1]), minimum(levels[2], levels[3])))
    step[0] = maximum(high, splat(<float>0) - low) / splat(<float>row_levels())
    inverse = splat(<float>1) / step[0]
    for word in range(codes.n_words):
        for j in range(4):
            levels[j] = muladd(narrow(panel + (4 * word + j) * tile), inverse, shift)
        store(words + 2 * word * WORDS, pack_bytes(levels))
    spread[0] = muladd(
        root(narrow(block.norms + first)), splat(<float>(1.002 * codes.balance)),
        step[0] * splat(<float>0.501),
    )
