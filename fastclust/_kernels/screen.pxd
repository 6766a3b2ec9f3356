"""Finds the nearest centre from byte products, measuring only the centres that they leave open."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from .block cimport Block, read_ahead, score_of
from .codes cimport GROUP, WORDS, CenterCode, Codes, encode_rows
from .pairs cimport Survivor, challenge, direct_score
from .rank cimport settle
from .vec cimport (
    Vec, count_bits, dot_bytes, lane_bits, less, load, lowest_bit, minimum, muladd, narrow, real,
    splat, splat_word, store, where, words_to_floats,
)

cdef struct Screen:  # one thread's memory
    Codes codes
    float* words  # two vectors of rows: [word][lane]
    Survivor* survivors
    Py_ssize_t n_checks  # the pairs measured so far
    bint has_decided  # the last block, whose room for scores then holds lower bounds


cdef inline float* lower_bounds(Block[real]* block, Py_ssize_t first) noexcept nogil:
    """Locate bounds on the scores, less |x|^2, of WORDS rows: one vector in two, by centre."""
    return <float*>score_of(block, first & ~(2 * WORDS - 1), 0) + (first & WORDS)


cdef inline Vec[float] row_slack(Block[real]* block, Py_ssize_t first) noexcept nogil:
    """Return the rows' share of the rounding errors in those bounds."""
    return muladd(
        narrow(block.norms + first), splat(<float>(<Screen*>block.screen).codes.rounding),
        splat(<float>(block.centers.floor_error + 1e-30)),
    )


cdef inline void bound_scores(
    Block[real]* block, Screen* screen, const Vec[float]* step, const Vec[float]* spread,
    float* lower, Vec[float]* upper,
) noexcept nogil:
    """Fill `lower`, and put the least of the upper bounds in `upper`."""
    cdef Py_ssize_t _group, word, c, v, n_words = screen.codes.n_words
    cdef Py_ssize_t share = 2 * WORDS * block.source.row_bytes // screen.codes.n_groups + 1
    cdef const int32_t* centers = screen.codes.words
    cdef const CenterCode* codes = screen.codes.centers
    cdef CenterCode code
    cdef const float* rows = screen.words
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


cdef inline bint decide_rows(
    Block[real]* block, Screen* screen, Py_ssize_t first, Vec[float] upper
) noexcept nogil:
    """Label WORDS rows from their bounds. Return False, undecided, if too many centres survive."""
    cdef Py_ssize_t c, i, lane, count = 0, n_checks = 0, k = block.centers.count
    cdef Py_ssize_t size = min(<Py_ssize_t>WORDS, block.count - first)
    cdef Survivor* survivors = screen.survivors
    cdef Vec[float] norms = narrow(block.norms + first), bound, beaten = splat(<float>INFINITY)
    cdef Vec[float] slack = row_slack(block, first)
    cdef const float* lower = lower_bounds(block, first)
    cdef Vec[float] limit = upper + slack + slack
    cdef unsigned near, once = 0, twice = 0, present = (1u << size) - 1
    cdef unsigned in_range = present & lane_bits(less(norms, splat(<float>1e30)))
    cdef int32_t center
    cdef float best[16]
    cdef float second[16]
    for c in range(k):
        bound = load(lower + 2 * c * WORDS)
        near = lane_bits(~less(limit, bound)) & in_range
        beaten = minimum(beaten, where(less(limit, bound), bound, splat(<float>INFINITY)))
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
        near, center = survivors[c].lanes, survivors[c].center
        while near:
            lane = lowest_bit(near)
            near &= near - 1
            if twice >> lane & 1:
                challenge(block, first + lane, center, direct_score(block, first + lane, center))
            else:
                block.labels[first + lane] = center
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
    screen.has_decided = False
    while first < block.count:
        n_vectors = 2 if first + WORDS < block.count else 1
        for v in range(n_vectors):
            encode_rows(
                block, &screen.codes, first + v * WORDS, screen.words + v * WORDS, step + v,
                spread + v,
            )
        bound_scores(block, screen, step, spread, lower_bounds(block, first), upper)
        for v in range(n_vectors):
            if not decide_rows(block, screen, first, upper[v]):
                return False
            first += WORDS
    screen.has_decided = True
    return True
