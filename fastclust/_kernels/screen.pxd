"""Finds the nearest centre from byte products, measuring only the centres that they leave open."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from .block cimport Block, exact_score, lanes, read_ahead
from .codes cimport GROUP, WORDS, CenterCode, Codes, encode_rows
from .rank cimport settle
from .vec cimport (
    Vec, count_bits, dot_bytes, lane_bits, less, load, lowest_bit, minimum, muladd, narrow, real,
    splat, splat_word, store, total, where, words_to_floats,
)

cdef struct Survivor:
    int32_t center
    unsigned lanes

cdef struct Screen:  # one thread's memory
    Codes codes
    float* words  # two vectors of rows: [word][lane]
    float* lower  # bounds on their scores less |x|^2: [centre][lane]
    Survivor* survivors
    Py_ssize_t n_checks  # the pairs measured so far


cdef inline void bound_scores(
    Block[real]* block, Screen* screen, const Vec[float]* step, const Vec[float]* spread,
    Vec[float]* upper,
) noexcept nogil:
    """Fill screen.lower, and put the least of the upper bounds in `upper`."""
    cdef Py_ssize_t _group, word, c, v, n_words = screen.codes.n_words
    cdef Py_ssize_t share = 2 * WORDS * block.source.row_bytes // screen.codes.n_groups + 1
    cdef const int32_t* centers = screen.codes.words
    cdef const CenterCode* codes = screen.codes.centers
    cdef CenterCode code
    cdef const float* rows = screen.words
    cdef float* lower = screen.lower
    cdef Vec[float] sums[16]
    cdef Vec[float] x[2]
    cdef Vec[float] least[2]
    cdef Vec[float] center, score, error
    least[0] = least[1] = splat(<float>INFINITY)
    for _group in range(screen.codes.n_groups):
        read_ahead(block, share)
        for c in range(GROUP):
            sums[2 * c] = sums[2 * c + 1] = splat_word(codes[c].bias)
        for word in range(n_words):
            for v in range(2):
                x[v] = load(rows + (2 * word + v) * WORDS)
            for c in range(GROUP):
                center = splat_word(centers[word * GROUP + c])
                for v in range(2):
                    sums[2 * c + v] = dot_bytes(x[v], center, sums[2 * c + v])
        for c in range(GROUP):
            code = codes[c]
            for v in range(2):
                score = words_to_floats(sums[2 * c + v]) * step[v]
                score = muladd(score, splat(<float>code.step), splat(<float>code.offset))
                error = muladd(spread[v], splat(<float>code.spread), splat(<float>code.slack))
                store(lower + (2 * c + v) * WORDS, score - error)
                least[v] = minimum(least[v], score + error)
        centers += n_words * GROUP
        codes += GROUP
        lower += 2 * GROUP * WORDS
    upper[0], upper[1] = least[0], least[1]


cdef inline real direct_score(Block[real]* block, Py_ssize_t i, Py_ssize_t c) noexcept nogil:
    """Score one pair by differences in the rows' own precision."""
    cdef Py_ssize_t j, v, n = lanes(block), d = block.source.n_features, at = d - d % (4 * n)
    cdef const real* row = block.rows[i]
    cdef const real* center = block.centers.values + c * d
    cdef real difference, scale = <real>(block.scales[i] if block.scales else 1)
    cdef real result = block.centers.bias[c] if block.scales else 0
    cdef Vec[real] sums[4]
    cdef Vec[real] gap, factor = splat(<real>-scale)
    for v in range(4):
        sums[v] = splat(<real>0)
    for j in range(d // (4 * n)):
        for v in range(4):
            gap = muladd(load(row + (4 * j + v) * n), factor, load(center + (4 * j + v) * n))
            sums[v] = muladd(gap, gap, sums[v])
    while at + n <= d:
        gap = muladd(load(row + at), factor, load(center + at))
        sums[0] = muladd(gap, gap, sums[0])
        at += n
    for j in range(at, d):
        difference = center[j] - row[j] * scale
        result += difference * difference
    return result + total((sums[0] + sums[1]) + (sums[2] + sums[3]))


cdef inline void challenge(Block[real]* block, Py_ssize_t i, int32_t c) noexcept nogil:
    """Measure centre c against the best so far of row i, which has a lower index."""
    cdef real score = direct_score(block, i, c), best = block.best[i]
    cdef real low = min(score, best), high = max(score, best)
    cdef real limit = low * (1 + 3 * block.centers.relative_error) + 3 * block.centers.floor_error
    cdef int32_t label = block.labels[i]
    block.labels[i] = c if score < best else label
    block.best[i], block.second[i] = low, min(block.second[i], high)
    if not high > limit:
        block.labels[i] = c if exact_score(block, i, c) < exact_score(block, i, label) else label
        block.second[i] = min(block.second[i], low)


cdef inline bint decide_rows(
    Block[real]* block, Screen* screen, Py_ssize_t first, const float* lower, Vec[float] upper
) noexcept nogil:
    """Label WORDS rows from their bounds. Return False, undecided, if too many centres survive."""
    cdef Py_ssize_t c, i, lane, count = 0, n_checks = 0, k = block.centers.count
    cdef Py_ssize_t size = min(<Py_ssize_t>WORDS, block.count - first)
    cdef Survivor* survivors = screen.survivors
    cdef Vec[float] norms = narrow(block.norms + first), bound, beaten = splat(<float>INFINITY)
    cdef Vec[float] floor = splat(<float>(block.centers.floor_error + 1e-30))
    cdef Vec[float] slack = muladd(norms, splat(<float>screen.codes.rounding), floor)
    cdef Vec[float] limit = upper + slack + slack
    cdef unsigned near, once = 0, twice = 0, present = (1u << size) - 1
    cdef unsigned in_range = present & lane_bits(less(norms, splat(<float>1e30)))
    cdef float best[16]
    cdef float second[16]
    for c in range(k):
        bound = load(lower + 2 * c * WORDS)
        near = lane_bits(~less(limit, bound)) & in_range
        beaten = where(less(limit, bound), minimum(beaten, bound), beaten)
        survivors[count] = Survivor(c, near)
        count += near != 0
    for c in range(count):
        twice |= once & survivors[c].lanes
        once |= survivors[c].lanes
    for c in range(count):
        n_checks += count_bits(survivors[c].lanes & twice)
    screen.n_checks += n_checks + k * count_bits(present & ~in_range)
    if n_checks > WORDS * (k // 4 + 1) or 4 * count_bits(present & ~in_range) > WORDS:
        return False

    store(&best[0], upper + norms + slack)
    store(&second[0], beaten + norms - slack)
    for lane in range(size):
        block.best[first + lane] = INFINITY if twice >> lane & 1 else best[lane]
        block.second[first + lane] = second[lane]
    for c in range(count):
        near = survivors[c].lanes
        while near:
            lane = lowest_bit(near)
            near &= near - 1
            if twice >> lane & 1:
                challenge(block, first + lane, survivors[c].center)
            else:
                block.labels[first + lane] = survivors[c].center
    near = present & ~in_range
    while near:
        i = first + lowest_bit(near)
        near &= near - 1
        block.labels[i] = settle(block, i, INFINITY)
        block.best[i], block.second[i] = INFINITY, 0
    return True


cdef inline bint screen_panel(Block[real]* block) noexcept nogil:
    """Do what score_panel and rank_centers do, bar the scores. Return False to leave it to them."""
    cdef Screen* screen = <Screen*>block.screen
    cdef Py_ssize_t v, n_vectors, first = 0
    cdef Vec[float] step[2]
    cdef Vec[float] spread[2]
    cdef Vec[float] upper[2]
    step[1] = spread[1] = splat(<float>0)
    while first < block.count:
        n_vectors = 2 if first + WORDS < block.count else 1
        for v in range(n_vectors):
            encode_rows(
                block, &screen.codes, first + v * WORDS, screen.words + v * WORDS, step + v,
                spread + v,
            )
        bound_scores(block, screen, step, spread, upper)
        for v in range(n_vectors):
            if not decide_rows(block, screen, first, screen.lower + v * WORDS, upper[v]):
                return False
            first += WORDS
    return True
