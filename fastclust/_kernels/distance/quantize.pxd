"""Rows and centres rounded to bytes, with a bound on what that does to a score.

About the origin a score is |x|^2 + |c|^2 + x.p, with p = -2 c. Write x = s q + e and p = t r + f,
where q and r are bytes. Then x.p = s t q.r + e.(t r) + x.f, and the last two terms are at most
s/2 |t r|_1 + |x| |f|. That is in turn at most a factor of the row times one of the centre:
(s/2 + balance |x|) max(|t r|_1, |f| / balance), for any positive balance.

Plain AVX2 is fast only while it adds in 16 bits. So q.r is taken in runs of words, and a run in two
halves: the first two features of each word, and the last two. A half's sum may wrap around on the
way, but it ends within |q| |r| of zero (Cauchy-Schwarz), and s and t keep that under 2^15.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int8_t, int32_t, uint16_t, uint32_t
from libc.string cimport memset

from ..base.arrays cimport reserve
from ..base.vec cimport (
    BYTE_DOT_IS_SIGNED, BYTE_DOT_RATE, REGISTERS, VECTOR_BYTES, Vec, least, load, maximum,
    maximum_positive, minimum, muladd, narrow, pack_bytes, real, root, splat, store, total,
)
from .block cimport Block, tile_rows
from .centers cimport Centers
from .score cimport tile_panel

cdef enum:
    WORDS = VECTOR_BYTES >> 2  # in a vector
    GROUP = REGISTERS >> 2  # centres scored together
    LIST_PADDING = 2 * GROUP  # entries past a list's end, which name the far centre
    RUN = 16  # words, or one cache line; longer runs take fewer steps, but need coarser bytes
    # The longest half of a run, in steps. Rounding adds under 3 to each, and 143 * 229 < 2^15.
    ROW_HALF = 140
    CENTER_HALF = 226

cdef struct CenterCode:
    float step  # t
    float offset  # |c|^2
    float spread  # the centre's factor in the bound
    float slack  # its share of the rounding errors

cdef struct Codes:
    Py_ssize_t n_words  # of four features
    Py_ssize_t n_runs
    Py_ssize_t stride
    int32_t* words  # `stride` for each centre: its bytes, then the biases that cancel row_shift
    CenterCode* centers  # and one more, infinitely far, to fill up the last group of a list
    int32_t* everyone  # the list of all centres
    float balance
    float rounding  # of all floating-point steps, relative to |x|^2 + |c|^2


cdef inline int row_levels() noexcept nogil:
    """Return the largest |q|."""
    return 127 if BYTE_DOT_RATE == 4 else 63


cdef inline int row_shift() noexcept nogil:
    """Return what is added to q, where the rows' bytes must be unsigned."""
    return 0 if BYTE_DOT_IS_SIGNED else row_levels()


cdef inline void add_by_half(Vec[float] by_feature, float* halves) noexcept nogil:
    cdef float lanes[16]
    cdef Py_ssize_t j
    store(&lanes[0], by_feature)
    halves[0] = halves[1] = 0
    for j in range(WORDS):
        halves[j >> 1 & 1] += lanes[j]


cdef inline float center_step(const float* values, Py_ssize_t n_runs) noexcept nogil:
    cdef Py_ssize_t _run, v
    cdef Vec[float] value, squares, zero = splat(<float>0), lowest = splat(<float>-1e-15)
    cdef float longest = 0
    cdef float lanes[16]
    for _run in range(n_runs):
        squares = zero
        for v in range(4 * RUN // WORDS):
            value = load(values + v * WORDS)
            lowest = minimum(lowest, minimum(value, zero - value))
            squares = muladd(value, value, squares)
        if BYTE_DOT_RATE == 2:
            add_by_half(squares, lanes)
            longest = max(longest, lanes[0], lanes[1])
        values += 4 * RUN
    store(&lanes[0], least(lowest))
    return max(lanes[0] / -127, <float>sqrt(longest) / <float>CENTER_HALF)


cdef inline double encode_center(
    const Codes* codes, float* levels, int32_t* words, CenterCode* code
) noexcept nogil:
    """Encode the values in `levels`, which zeros fill up to whole runs. Return |f|."""
    cdef Py_ssize_t j, run, v, n_words = codes.n_words
    cdef Vec[float] value, level, inverse, signed_sum, zero = splat(<float>0)
    cdef Vec[float] size = zero, squared = zero
    cdef Vec[float] shift = splat(<float>(3 << 22))  # adding it rounds to a whole number
    cdef float halves[2]
    cdef int32_t low, high
    cdef int32_t* biases = words + n_words
    code.step = center_step(levels, codes.n_runs)
    inverse, biases[0] = splat(<float>(1 / code.step)), 0
    for run in range(codes.n_runs):
        signed_sum = zero
        for v in range(4 * RUN // WORDS):
            value = load(levels + 4 * RUN * run + v * WORDS) * inverse
            level = value + shift - shift
            signed_sum, size = signed_sum + level, size + maximum(level, zero - level)
            squared = muladd(value - level, value - level, squared)
            store(levels + 4 * RUN * run + v * WORDS, level)
        add_by_half(signed_sum, halves)
        low, high = -row_shift() * <int32_t>halves[0], -row_shift() * <int32_t>halves[1]
        if BYTE_DOT_RATE == 2:
            biases[run] = <int32_t>(<uint32_t>high << 16 | <uint16_t>low)
        else:
            biases[0] += low + high
    for j in range(4 * n_words):
        (<int8_t*>words)[j] = <int8_t><int32_t>levels[j]
    code.spread = total(size) * code.step
    return 1.002 * sqrt(total(squared)) * code.step


cdef inline int encode_centers(Codes* codes, Centers[real]* centers, list owner) except -1:
    cdef Py_ssize_t c, j, k = centers.count, d = centers.n_features
    codes.n_words, codes.n_runs = (d + 3) // 4, (d + 4 * RUN - 1) // (4 * RUN)
    cdef double* residues = <double*>reserve(owner, k * sizeof(double))
    cdef float* levels = <float*>reserve(owner, 16 * RUN * codes.n_runs)
    cdef CenterCode* code
    cdef double all_residues = 1e-30, all_spreads = 1e-28
    memset(levels, 0, 16 * RUN * codes.n_runs)
    codes.stride = codes.n_words + codes.n_runs
    codes.stride += 16 * (codes.stride % 256 == 0)  # see pack_centers
    codes.words = <int32_t*>reserve(owner, 4 * (k + 1) * codes.stride + 16)
    codes.centers = <CenterCode*>reserve(owner, (k + 1) * sizeof(CenterCode))
    codes.everyone = <int32_t*>reserve(owner, 4 * (k + LIST_PADDING))
    codes.rounding = <float>(2 * centers.relative_error + centers.norm_error + 4e-6)
    for c in range(k):
        for j in range(d):
            levels[j] = <float>centers.packed[c * centers.stride + j]
        code = codes.centers + c
        residues[c] = encode_center(codes, levels, codes.words + c * codes.stride, code)
        code.offset = <float>centers.offsets[c]
        code.slack = code.offset * codes.rounding
        all_residues += residues[c]
        all_spreads += code.spread
    codes.balance = <float>max(all_residues / all_spreads, 1e-6)
    for c in range(k):
        codes.centers[c].spread = <float>max(codes.centers[c].spread, residues[c] / codes.balance)
    codes.centers[k] = CenterCode(0, INFINITY, 0, 0)
    memset(codes.words + k * codes.stride, 0, 4 * codes.stride)
    for c in range(k + LIST_PADDING):
        codes.everyone[c] = min(c, k)
    return 0


cdef inline Vec[float] row_steps(
    const real* panel, Py_ssize_t tile, const Codes* codes
) noexcept nogil:
    cdef Py_ssize_t j, run, word
    cdef Vec[float] squares[4]
    cdef Vec[float] low, high, largest = splat(<float>1e-30), longest = largest
    for run in range(codes.n_runs):
        low = high = splat(<float>0)
        for word in range(run * RUN, min((run + 1) * RUN, codes.n_words)):
            for j in range(4):
                squares[j] = narrow(panel + (4 * word + j) * tile)
                squares[j] = squares[j] * squares[j]
            low, high = low + (squares[0] + squares[1]), high + (squares[2] + squares[3])
            largest = maximum_positive(largest, maximum_positive(
                maximum_positive(squares[0], squares[1]), maximum_positive(squares[2], squares[3])
            ))
        if BYTE_DOT_RATE == 2:
            longest = maximum(longest, maximum(low, high))
    return maximum(
        root(largest) / splat(<float>row_levels()), root(longest) / splat(<float>ROW_HALF)
    )


cdef inline void encode_rows(
    Block[real]* block, const Codes* codes, Py_ssize_t first, float* words, Vec[float]* step,
    Vec[float]* spread,
) noexcept nogil:
    """Encode WORDS rows of the panel into every second vector of `words`."""
    cdef Py_ssize_t j, word, tile = tile_rows(block)
    cdef real* panel = block.panel + first // tile * tile_panel(block) + first % tile
    cdef Vec[float] levels[4]
    cdef Vec[float] inverse
    # Adding 1.5 * 2^23 rounds to a whole number of either sign, and leaves it in the lowest byte.
    cdef Vec[float] shift = splat(<float>((3 << 22) + row_shift()))
    for j in range(block.source.n_features, 4 * codes.n_words):
        memset(panel + j * tile, 0, WORDS * sizeof(real))
    step[0] = row_steps(panel, tile, codes)
    inverse = splat(<float>1) / step[0]
    for word in range(codes.n_words):
        for j in range(4):
            levels[j] = muladd(narrow(panel + (4 * word + j) * tile), inverse, shift)
        store(words + 2 * word * WORDS, pack_bytes(levels))
    spread[0] = muladd(
        root(narrow(block.norms + first)), splat(<float>(1.002 * codes.balance)),
        step[0] * splat(<float>0.501),
    )
