"""Elkan's (2003) bounds: they skip single centres for each row.

A row has an upper bound on the distance to its own centre, and a lower bound for each other centre.
By the triangle inequality, a centre's move loosens a bound by at most its length. A centre whose
lower bound exceeds the upper bound cannot win. Where memory is short, consecutive centres share a
lower bound, as in Yinyang k-means (Ding et al., 2015).

Bounds count in a fixed unit, so that the lower ones fit 16 bits. A lower bound is stored plus the
distance that its centres have travelled so far, and the upper bound less that of the row's centre,
so a bound that holds needs no write. The tests leave one unit to spare for rounding.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, uint16_t

from ..base.vec cimport (
    Vec, count_bits, lane_bits, less, load, load_shorts, lowest_bit, maximum, minimum, muladd,
    narrow, prefetch_far, real, root, splat, store_shorts, where,
)
from ..distance.block cimport Block, fetch_rows, score_of, tile_rows
from ..distance.pairs cimport Survivor, challenge, direct_score, direct_tie_limit, pair_cost
from ..distance.prefilter cimport Screen, lower_bounds, row_slack
from ..distance.quantize cimport WORDS
from ..distance.scan cimport Span
from ..distance.search cimport full_cost, screened_cost
from .moves cimport Job, Tally, measure_rows, record_labels

cdef enum:
    MAX_UNITS = 65535
    QUEUE = 64

cdef struct ElkanBounds:
    uint16_t* lower  # [vector of rows][group][lane], over the centres other than the row's own
    float* upper
    float* travelled
    float* group_travelled
    Py_ssize_t n_groups
    Py_ssize_t group_size
    float per_unit

cdef struct Pair:
    uint16_t* bound
    int32_t place
    int32_t center

cdef struct Visit:  # to one vector of rows
    const ElkanBounds* bounds
    Py_ssize_t start
    const int32_t* labels
    uint16_t* lower
    float reach[16]  # by lane: a centre that is surely farther away cannot win
    Survivor* groups  # those within reach
    Py_ssize_t n_groups
    Py_ssize_t ids[16]  # the rows that have such groups, by their place in the block
    int32_t places[16]  # by lane
    Pair queue[QUEUE]
    float travelled[QUEUE]


cdef inline Py_ssize_t scratch_for_elkan(const ElkanBounds* bounds) noexcept nogil:
    return bounds.n_groups * sizeof(Survivor)


cdef inline void set_upper(
    Block[real]* block, const ElkanBounds* bounds, Py_ssize_t i, Py_ssize_t row, double slack
) noexcept nogil:
    cdef double score = block.best[i] * (1 + 2.0 * block.centers.relative_error) + slack
    cdef double travelled = bounds.travelled[max(block.labels[i], 0)]
    bounds.upper[row] = <float>(sqrt(score) * bounds.per_unit - travelled)


cdef inline Vec[float] to_units(
    const ElkanBounds* bounds, Vec[float] score, Vec[float] travelled
) noexcept nogil:
    """Turn a lower bound on a score into a stored one. NaN bounds nothing."""
    score = root(maximum(score, splat(<float>0)))
    return minimum(muladd(score, splat(bounds.per_unit), travelled), splat(<float>MAX_UNITS))


cdef inline void store_bounds(
    Block[real]* block, const ElkanBounds* bounds, Py_ssize_t first, Py_ssize_t start
) noexcept nogil:
    """Set the bounds of the WORDS rows from `first` on, after find_nearest."""
    cdef Py_ssize_t lane, group, c, k = block.centers.count
    cdef bint is_screened = block.screen and (<Screen*>block.screen).has_decided
    cdef const float* screened = lower_bounds(block, first)
    cdef const real* scores = score_of(block, first, 0)
    cdef uint16_t* lower = bounds.lower + (start + first) * bounds.n_groups
    cdef float labels[16]
    cdef double slack
    cdef Vec[float] least, score, own, number
    cdef Vec[float] zero = splat(<float>0), infinity = splat(<float>INFINITY)
    cdef Vec[float] factor = splat(<float>(1 - 2 * block.centers.relative_error))
    cdef Vec[float] offset = splat(<float>(-2 * block.centers.floor_error))
    if is_screened:
        offset = narrow(block.norms + first) - row_slack(block, first)
        offset = where(less(offset, splat(<float>1e29)), offset, zero - infinity)
        factor = splat(<float>1)
    elif block.centers.is_expanded:
        offset = offset - narrow(block.norms + first) * splat(<float>(2 * block.centers.norm_error))
    for lane in range(min(<Py_ssize_t>WORDS, block.count - first)):
        labels[lane] = block.labels[first + lane]
        slack = 2.0 * block.centers.floor_error
        if block.centers.is_expanded:
            slack += 2.0 * block.centers.norm_error * block.norms[first + lane]
        set_upper(block, bounds, first + lane, start + first + lane, slack)
    own = load(&labels[0])
    for group in range(bounds.n_groups):
        least = infinity
        for c in range(group * bounds.group_size, min(k, (group + 1) * bounds.group_size)):
            if is_screened:
                score = load(screened + 2 * c * WORDS)
            else:
                score = narrow(scores + c * tile_rows(block))
            score = maximum(muladd(score, factor, offset), zero)  # NaN becomes 0
            number = splat(<float>c)
            least = where(less(own, number) | less(number, own), minimum(least, score), least)
        least = to_units(bounds, least, splat(<float>bounds.group_travelled[group]))
        store_shorts(lower + group * WORDS, least)


cdef inline unsigned open_lanes(
    const ElkanBounds* bounds, const uint16_t* lower, Py_ssize_t group, Vec[float] reach
) noexcept nogil:
    cdef Vec[float] travelled = splat(<float>bounds.group_travelled[group])
    return lane_bits(~less(reach + travelled, load_shorts(lower + group * WORDS)))


cdef inline Py_ssize_t list_open_groups(Visit* visit, unsigned present) noexcept nogil:
    cdef const ElkanBounds* bounds = visit.bounds
    cdef const uint16_t* lower = visit.lower
    cdef Survivor* out = visit.groups
    cdef Vec[float] limit = load(&visit.reach[0])
    cdef Py_ssize_t group, count = 0
    cdef unsigned near
    for group in range(bounds.n_groups):
        prefetch_far(lower + (2 * bounds.n_groups + group) * WORDS)
        near = present & open_lanes(bounds, lower, group, limit)
        out[count] = Survivor(group, near)
        count += near != 0
    return count


cdef inline void check_pairs(Block[real]* block, Visit* visit, Py_ssize_t count) noexcept nogil:
    """Measure and bound the queued pairs. Separate loops let the pairs overlap in the CPU."""
    cdef const ElkanBounds* bounds = visit.bounds
    cdef Py_ssize_t j, v
    cdef real scores[QUEUE]
    cdef uint16_t found[QUEUE]
    cdef Pair* pair
    cdef Vec[float] factor = splat(<float>(1 - 2 * block.centers.relative_error))
    cdef Vec[float] offset = splat(<float>(-2 * block.centers.floor_error))
    for j in range(count):
        scores[j] = direct_score(block, visit.queue[j].place, visit.queue[j].center)
    for v in range((count + WORDS - 1) // WORDS):
        store_shorts(found + v * WORDS, to_units(
            bounds, muladd(narrow(&scores[v * WORDS]), factor, offset),
            load(&visit.travelled[v * WORDS]),
        ))
    for j in range(count):
        pair = visit.queue + j
        pair.bound[0] = min(pair.bound[0], found[j])
        if not scores[j] > direct_tie_limit(block, block.best[pair.place]):
            challenge(block, pair.place, pair.center, scores[j])


cdef inline void check_groups(Block[real]* block, Visit* visit) noexcept nogil:
    cdef const ElkanBounds* bounds = visit.bounds
    cdef Py_ssize_t j, lane, group, c, first, count = 0
    cdef uint16_t* bound
    cdef unsigned near
    for j in range(visit.n_groups):
        near, group = visit.groups[j].lanes, visit.groups[j].center
        first = group * bounds.group_size
        while near:
            lane = lowest_bit(near)
            near &= near - 1
            bound = visit.lower + group * WORDS + lane
            bound[0] = MAX_UNITS
            for c in range(first, min(block.centers.count, first + bounds.group_size)):
                visit.queue[count] = Pair(bound, visit.places[lane], c)
                visit.travelled[count] = bounds.group_travelled[group]
                count += c != visit.labels[lane]
                if count == QUEUE:
                    check_pairs(block, visit, count)
                    count = 0
    check_pairs(block, visit, count)


cdef inline void set_reach(Visit* visit, Py_ssize_t lane, Py_ssize_t i) noexcept nogil:
    cdef const ElkanBounds* bounds = visit.bounds
    visit.reach[lane] = bounds.upper[visit.start + i] + bounds.travelled[visit.labels[i]] + 1


cdef inline Py_ssize_t count_checks(Visit* visit, unsigned* is_open) noexcept nogil:
    cdef Py_ssize_t j, count = 0
    for j in range(visit.n_groups):
        is_open[0] |= visit.groups[j].lanes
        count += count_bits(visit.groups[j].lanes)
    return count * visit.bounds.group_size


cdef inline void tighten(Block[real]* block, Visit* visit, unsigned is_open) noexcept nogil:
    """Fetch the open rows, measure them against their own centres, and close what that allows."""
    cdef Py_ssize_t i, j, lane, count = 0
    cdef Survivor* group
    while is_open:
        lane = lowest_bit(is_open)
        is_open &= is_open - 1
        visit.ids[count], visit.places[lane] = visit.start + lane, count
        count += 1
    fetch_rows(block, 0, visit.ids, count)
    for i in range(count):
        block.labels[i], block.second[i] = visit.labels[visit.ids[i] - visit.start], INFINITY
        block.best[i] = direct_score(block, i, block.labels[i])
    for i in range(count):
        set_upper(block, visit.bounds, i, visit.ids[i], 2.0 * block.centers.floor_error)
        set_reach(visit, visit.ids[i] - visit.start, visit.ids[i] - visit.start)
    for j in range(visit.n_groups):
        group = visit.groups + j
        group.lanes &= open_lanes(visit.bounds, visit.lower, group.center, load(&visit.reach[0]))


cdef inline Py_ssize_t follow_vector(
    Block[real]* block, Visit* visit, Py_ssize_t size, double budget, Tally* tally
) noexcept nogil:
    """Relabel up to WORDS rows and return the distances taken, or -1 if they would be too many."""
    cdef const ElkanBounds* bounds = visit.bounds
    cdef Py_ssize_t i, lane, n_checks
    cdef unsigned is_open = 0
    for lane in range(WORDS):
        set_reach(visit, lane, min(lane, size - 1))
    visit.n_groups = list_open_groups(visit, (1u << size) - 1)
    if count_checks(visit, &is_open) > 3 * budget:
        return -1
    if not is_open:
        return 0
    tighten(block, visit, is_open)
    n_checks = count_checks(visit, &is_open)
    if n_checks > budget:
        return -1
    check_groups(block, visit)
    for i in range(block.count):
        lane = visit.ids[i] - visit.start
        if block.labels[i] != visit.labels[lane]:  # the old centre joins the others, unbounded
            visit.lower[visit.labels[lane] // bounds.group_size * WORDS + lane] = 0
            set_upper(block, bounds, i, visit.ids[i], 2.0 * block.centers.floor_error)
    tally.changed += record_labels(block, 0, visit.ids)
    return block.count + n_checks


cdef inline void follow_elkan(Block[real]* block, Span span, Tally* tally) noexcept nogil:
    cdef Job* job = <Job*>block.job
    cdef double cost = screened_cost(block.centers, 2) if block.screen else full_cost(block.centers)
    cdef double pairs_per_row = cost / pair_cost(block.best, block.source.n_features)
    # Measuring in full renews every bound, which repays it in later steps. So pairs get only half
    # of its cost.
    cdef double budget = 0.5 * WORDS * pairs_per_row
    cdef Py_ssize_t v, size, taken
    cdef Visit visit
    visit.bounds, visit.groups = <ElkanBounds*>job.bounds, <Survivor*>block.scratch
    visit.start = span.start
    while visit.start < span.stop:
        size, taken = min(<Py_ssize_t>WORDS, span.stop - visit.start), -1
        if not job.is_fresh:
            visit.labels = job.labels + visit.start
            visit.lower = visit.bounds.lower + visit.start * visit.bounds.n_groups
            taken = follow_vector(block, &visit, size, budget, tally)
        if taken >= 0:
            tally.distances += taken
            tally.effort += taken / pairs_per_row
        else:
            size = min(block.capacity if job.is_fresh else 2 * WORDS, span.stop - visit.start)
            measure_rows(block, visit.start, NULL, size, tally)
            for v in range((size + WORDS - 1) // WORDS):
                store_bounds(block, visit.bounds, v * WORDS, visit.start)
        visit.start += size
