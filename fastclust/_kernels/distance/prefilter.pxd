"""Screening: finds the nearest centre from products of bytes, which are several times faster.

quantize.pxd gives each score a lower and an upper bound. A centre whose lower bound exceeds the
least upper bound cannot be nearest. Only the survivors are measured, so the result is exact.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t

from ..base.vec cimport (
    BYTE_DOT_RATE, Four, Two, Vec, add_halves, count_bits, dot_bytes, lane_bits, less, load,
    lowest_bit, minimum, muladd, narrow, prefetch, real, splat, splat_word, store, store_integers,
    where, words_to_floats,
)
from .argmin cimport settle
from .block cimport Block, read_ahead, score_of
from .pairs cimport Survivor, challenge, direct_score, direct_tie_limit
from .quantize cimport GROUP, RUN, WORDS, CenterCode, Codes, encode_rows

cdef enum:
    CACHED_CODE_BYTES = 512 * 1024

ctypedef fused Rate:  # BYTE_DOT_RATE
    Two
    Four

cdef struct Screen:  # one thread's memory
    Codes codes
    float* words  # two vectors of rows: [word][lane]
    const int32_t* listed  # the centres to consider, in any order and with LIST_PADDING
    Py_ssize_t n_listed
    int32_t* lanes  # for each of some centres, the rows of a vector that it may win
    Survivor* survivors
    Survivor* shortlist  # scratch
    Py_ssize_t n_checks  # the pairs measured so far
    bint has_decided  # the last block, whose room for scores then holds lower bounds


cdef inline float* lower_bounds(Block[real]* block, Py_ssize_t first) noexcept nogil:
    """Locate bounds on the scores, less |x|^2, of WORDS rows: one vector in two, as listed."""
    return <float*>score_of(block, first & ~(2 * WORDS - 1), 0) + (first & WORDS)


cdef inline Vec[float] row_slack(Block[real]* block, Py_ssize_t first) noexcept nogil:
    """Return the rows' share of the rounding errors in those bounds."""
    return muladd(
        narrow(block.norms + first), splat(<float>(<Screen*>block.screen).codes.rounding),
        splat(<float>(block.centers.floor_error + 1e-30)),
    )


cdef inline void add_word(
    const float* rows, const int32_t** centers, Py_ssize_t first, int i, Vec[float]* sums,
    Rate* _rate,
) noexcept nogil:
    """Multiply word first + i of two vectors of rows by that of each centre of a group."""
    cdef Py_ssize_t c, v
    cdef Vec[float] x[2]
    for v in range(2):
        x[v] = load(rows + (2 * (first + i) + v) * WORDS)
    for c in range(GROUP):
        for v in range(2):
            sums[2 * c + v] = dot_bytes(x[v], centers[c] + first, i, sums[2 * c + v], sizeof(Rate))


cdef inline void add_words(
    const float* rows, const int32_t** centers, Py_ssize_t start, Py_ssize_t size,
    Vec[float]* sums, Rate* rate,
) noexcept nogil:
    cdef Py_ssize_t four, word
    for four in range(size >> 2):
        add_word(rows, centers, start + 4 * four, 0, sums, rate)
        add_word(rows, centers, start + 4 * four, 1, sums, rate)
        add_word(rows, centers, start + 4 * four, 2, sums, rate)
        add_word(rows, centers, start + 4 * four, 3, sums, rate)
    for word in range(start + (size & ~3), start + size):
        add_word(rows, centers, word, 0, sums, rate)


cdef inline void bound_scores(
    Block[real]* block, Screen* screen, const Vec[float]* step, const Vec[float]* spread,
    float* lower, Vec[float]* upper, Rate* _rate,
) noexcept nogil:
    """Fill `lower`, and put the least of the upper bounds in `upper`."""
    cdef Py_ssize_t _group, run, size, c, v, n_words = screen.codes.n_words
    cdef Py_ssize_t n_groups = (screen.n_listed + GROUP - 1) // GROUP, stride = screen.codes.stride
    cdef Py_ssize_t share = 2 * WORDS * block.source.row_bytes // n_groups + 1
    cdef bint is_uncached = 4 * stride * block.centers.count > CACHED_CODE_BYTES
    cdef const int32_t* listed = screen.listed
    cdef const int32_t* centers[8]
    cdef const CenterCode* codes = screen.codes.centers
    cdef CenterCode code
    cdef const float* rows = screen.words
    cdef Vec[float] sums[16]
    cdef Vec[float] halves[16]
    cdef Vec[float] least[2]
    cdef Vec[float] score, error
    least[0] = least[1] = splat(<float>INFINITY)
    for _group in range(n_groups):
        read_ahead(block, share)
        for c in range(GROUP):
            centers[c] = screen.codes.words + listed[c] * stride
            sums[2 * c] = sums[2 * c + 1] = splat_word(centers[c][n_words] if Rate is Four else 0)
        for run in range(screen.codes.n_runs):
            if is_uncached:
                for c in range(GROUP):
                    prefetch(screen.codes.words + listed[GROUP + c] * stride + run * RUN)
            size = min(<Py_ssize_t>RUN, n_words - run * RUN)
            if Rate is Four:
                add_words(rows, centers, run * RUN, size, sums, _rate)
            else:
                for c in range(GROUP):
                    halves[2 * c] = halves[2 * c + 1] = splat_word(centers[c][n_words + run])
                add_words(rows, centers, run * RUN, size, halves, _rate)
                for c in range(2 * GROUP):
                    sums[c] = add_halves(halves[c], sums[c])
        for c in range(GROUP):
            code = codes[listed[c]]
            for v in range(2):
                score = words_to_floats(sums[2 * c + v]) * step[v]
                score = muladd(score, splat(<float>code.step), splat(<float>code.offset))
                error = muladd(spread[v], splat(<float>code.spread), splat(<float>code.slack))
                store(lower + (2 * c + v) * WORDS, score - error)
                least[v] = minimum(least[v], score + error)
        listed += GROUP
        lower += 2 * GROUP * WORDS
    upper[0], upper[1] = least[0], least[1]


cdef inline Py_ssize_t list_nonzero(
    const int32_t* lanes, Py_ssize_t size, Survivor* out
) noexcept nogil:
    """List them by index. Stores to an address that depends on each test would stall the CPU."""
    cdef Py_ssize_t first, v, i, count = 0
    cdef Vec[float] values
    cdef uint64_t alive
    for first in range(0, size, 64):
        alive = 0
        for v in range(64 // WORDS):
            values = words_to_floats(load(<const float*>lanes + first + v * WORDS))
            alive |= <uint64_t>lane_bits(less(splat(<float>0), values)) << (v * WORDS)
        alive &= ~<uint64_t>0 >> max(0, first + 64 - size)
        while alive:
            i = first + lowest_bit(alive)
            alive &= alive - 1
            out[count] = Survivor(i, lanes[i])
            count += 1
    return count


cdef inline int32_t rule_out(Vec[float] bound, Vec[float] limit, Vec[float]* beaten) noexcept nogil:
    """Return the lanes whose bound is within the limit. The others may lower `beaten`."""
    beaten[0] = minimum(beaten[0], where(less(limit, bound), bound, splat(<float>INFINITY)))
    return lane_bits(less(limit, bound)) ^ ((1 << WORDS) - 1)


cdef inline Py_ssize_t list_survivors(
    Screen* screen, const float* lower, Vec[float] limit, Vec[float]* beaten
) noexcept nogil:
    """List the places that some row cannot rule out. `beaten` gets the least other bound."""
    cdef Py_ssize_t i, j, n_fours = (screen.n_listed + 3) // 4, count
    cdef int32_t* lanes = screen.lanes
    cdef Survivor* survivors = screen.survivors
    cdef const Survivor* fours = screen.shortlist
    cdef const float* four
    cdef Vec[float] bound, least = splat(<float>INFINITY)
    for i in range(n_fours):  # most places can be ruled out four at a time
        four = lower + 8 * i * WORDS
        bound = minimum(
            minimum(load(four), load(four + 2 * WORDS)),
            minimum(load(four + 4 * WORDS), load(four + 6 * WORDS)),
        )
        lanes[i] = rule_out(bound, limit, &least)
    n_fours = list_nonzero(lanes, n_fours, screen.shortlist)
    for i in range(n_fours):
        four = lower + 8 * fours[i].center * WORDS
        for j in range(4):
            lanes[4 * i + j] = rule_out(load(four + 2 * j * WORDS), limit, &least)
    count = list_nonzero(lanes, 4 * n_fours, survivors)
    for i in range(count):
        survivors[i].center = 4 * fours[survivors[i].center >> 2].center + (survivors[i].center & 3)
    while count and survivors[count - 1].center >= screen.n_listed:  # NaN rules out no padding
        count -= 1
    beaten[0] = least
    return count


cdef inline Vec[float] measure_favourites(
    Block[real]* block, Py_ssize_t first, unsigned contested
) noexcept nogil:
    """Score some rows against their labels. Return what other centres must score to lose."""
    cdef Py_ssize_t i, lane
    cdef float limits[16]
    store(&limits[0], splat(<float>INFINITY))
    while contested:
        lane = lowest_bit(contested)
        contested &= contested - 1
        i = first + lane
        block.best[i] = direct_score(block, i, block.labels[i])
        limits[lane] = <float>direct_tie_limit(block, block.best[i])
    return load(&limits[0]) * splat(<float>(1 + 1e-6))


cdef inline bint decide_rows(
    Block[real]* block, Screen* screen, Py_ssize_t first, Vec[float] upper
) noexcept nogil:
    """Label WORDS rows from their bounds. Return False, undecided, if too many centres survive."""
    cdef Py_ssize_t c, i, lane, count, n_checks, k = block.centers.count
    cdef Py_ssize_t size = min(<Py_ssize_t>WORDS, block.count - first)
    cdef Survivor* survivors = screen.survivors
    cdef Survivor* rivals = screen.shortlist
    cdef Vec[float] norms = narrow(block.norms + first), slack = row_slack(block, first)
    cdef Vec[float] bound, beaten, number, labels = splat(<float>0)
    cdef Vec[float] infinity = splat(<float>INFINITY), lowest = infinity
    cdef const float* lower = lower_bounds(block, first)
    cdef unsigned near, once = 0, twice = 0, present = (1u << size) - 1
    cdef unsigned in_range = present & lane_bits(less(norms, splat(<float>1e30)))
    cdef Vec[float] limit = where(
        less(norms, splat(<float>1e30)), upper + slack + slack, splat(<float>-INFINITY)
    )
    cdef int32_t center
    cdef float values[16]
    count = list_survivors(screen, lower, limit, &beaten)
    for c in range(count):
        twice |= once & survivors[c].lanes
        once |= survivors[c].lanes
        bound = load(lower + 2 * survivors[c].center * WORDS)
        number = splat(<float>screen.listed[survivors[c].center])
        labels, lowest = where(less(bound, lowest), number, labels), minimum(bound, lowest)
    twice &= in_range
    store_integers(block.labels + first, labels)
    store(&values[0], upper + norms + slack)
    for lane in range(WORDS):
        block.best[first + lane] = values[lane]

    # The true score of the centre with the lowest bound rules out about half of its rivals.
    limit = minimum(measure_favourites(block, first, twice) - norms + slack + slack, limit)
    n_checks = count_bits(twice)
    count = count if twice else 0
    for c in range(count):
        bound = load(lower + 2 * survivors[c].center * WORDS)
        number = splat(<float>screen.listed[survivors[c].center])
        bound = where(less(number, labels) | less(labels, number), bound, infinity)
        screen.lanes[c] = twice & rule_out(bound, limit, &beaten)
        n_checks += count_bits(screen.lanes[c])
    screen.n_checks += n_checks + k * count_bits(present & ~in_range)
    if n_checks > WORDS * (k // 4 + 1) or 4 * count_bits(present & ~in_range) > WORDS:
        return False

    store(&values[0], beaten + norms - slack)
    for lane in range(WORDS):
        block.second[first + lane] = values[lane]
    for c in range(list_nonzero(screen.lanes, count, rivals)):
        near, center = rivals[c].lanes, screen.listed[survivors[rivals[c].center].center]
        while near:
            i = first + lowest_bit(near)
            near &= near - 1
            challenge(block, i, center, direct_score(block, i, center))
    near = present & ~in_range
    while near:
        i = first + lowest_bit(near)
        near &= near - 1
        block.labels[i] = settle(block, i, INFINITY)
        block.best[i], block.second[i] = INFINITY, 0
    return True


cdef inline Py_ssize_t bound_tile(
    Block[real]* block, Py_ssize_t first, Vec[float]* upper
) noexcept nogil:
    """Bound the scores of up to two vectors of rows, and return the number of vectors."""
    cdef Screen* screen = <Screen*>block.screen
    cdef Py_ssize_t v, n_vectors = 2 if first + WORDS < block.count else 1
    cdef Vec[float] step[2]
    cdef Vec[float] spread[2]
    step[1] = spread[1] = splat(<float>0)
    for v in range(n_vectors):
        encode_rows(
            block, &screen.codes, first + v * WORDS, screen.words + v * WORDS, step + v, spread + v
        )
    if BYTE_DOT_RATE == 4:
        bound_scores(block, screen, step, spread, lower_bounds(block, first), upper, <Four*>NULL)
    else:
        bound_scores(block, screen, step, spread, lower_bounds(block, first), upper, <Two*>NULL)
    return n_vectors


cdef inline bint screen_panel(Block[real]* block) noexcept nogil:
    """Do what score_panel and rank_centers do, bar the scores. Return False to leave it to them."""
    cdef Screen* screen = <Screen*>block.screen
    cdef Py_ssize_t v, first = 0
    cdef Vec[float] upper[2]
    screen.has_decided = False
    while first < block.count:
        for v in range(bound_tile(block, first, upper)):
            if not decide_rows(block, screen, first, upper[v]):
                return False
            first += WORDS
    screen.has_decided = True
    return True
