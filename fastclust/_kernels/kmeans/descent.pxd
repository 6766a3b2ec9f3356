"""The descent of swap_search.pyx: rows move between their own cluster and one rival, while it pays.

A row of weight w, at squared distance D from a cluster of weight W, saves w D W / (W - w) by
leaving it and costs w D W / (W + w) to join (Hartigan and Wong, 1979). A *sweep* offers rows that
transfer. A *round* chooses new rivals around the clusters that changed, and then sweeps.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from ..base.vec cimport (
    VECTOR_BYTES, Vec, less, load, minimum, muladd, splat, store, store_integers, total, where,
)

cdef enum:
    LANES = VECTOR_BYTES >> 2
    TILE_ROWS = 2 * LANES  # so many rows meet so many centres in the registers
    TILE_CENTERS = 4

# These trade the care for each descent against the number of trials; see swap_search.pyx.
cdef enum:
    MIN_TURNOVER = 10  # a tenth of a cluster's weight must change before its rows get new rivals
    LAST_SWEEP = 10  # a round ends with a sweep that adds under a tenth to its gain
    SWEEPS_AHEAD = 5  # a descent is given up unless so many more sweeps,
    ROUNDS_AHEAD = 2  # and so many more rounds, at the last one's gain would reach its target
    MAX_STEPS = 100  # sweeps in a round, and rounds in a descent

cdef struct Partition:
    const float* rows
    const float* weights
    Py_ssize_t n, d, k
    Py_ssize_t width  # of a row or centre, which is filled up with zeros to whole vectors
    double inertia
    double work  # spent so far; see the functions that end in _work

    float* centers
    double* masses  # the clusters' weights
    float* drifts  # how far each centre has moved in all
    int32_t* labels
    int32_t* rivals
    float* keys  # a row's margin between its two clusters, plus their drifts when it was measured

    float* turnover  # by cluster: the weight that came or went since its rows chose their rivals
    float* before  # the centres at the start of a sweep

    # Scratch memory.
    int32_t* ids
    int32_t* is_changed
    float* tile


# Work is counted in units of about two nanoseconds, by formulas fitted to timings. Unlike a clock,
# they make a search end at the same step on every machine.

cdef inline double rivals_work(const Partition* p, Py_ssize_t n_chosen) noexcept nogil:
    return p.n + p.k + n_chosen * (2 + 0.4 * p.d + p.k * (p.d + 8) / 45.0)


cdef inline double sweep_work(
    const Partition* p, Py_ssize_t n_measured, Py_ssize_t n_moved
) noexcept nogil:
    return 0.8 * p.n + p.k + (n_measured + 3 * n_moved) * (7 + p.d / 7.0)


cdef inline float distance(const float* a, const float* b, Py_ssize_t width) noexcept nogil:
    """Return the squared distance."""
    cdef Vec[float] delta = load(a) - load(b), sums = delta * delta
    cdef Py_ssize_t j
    for j in range(1, width // LANES):
        delta = load(a + j * LANES) - load(b + j * LANES)
        sums = muladd(delta, delta, sums)
    return total(sums)


cdef inline float cost_under(const Partition* p, Py_ssize_t i, Py_ssize_t c) noexcept nogil:
    return distance(p.rows + i * p.width, p.centers + c * p.width, p.width)


cdef inline float leaving(const Partition* p, Py_ssize_t i) noexcept nogil:
    """Return what row i saves by leaving, per unit of weight; 0 for a cluster's last row."""
    cdef float mass = p.masses[p.labels[i]], rest = p.masses[p.labels[i]] - p.weights[i]
    cdef bint is_last = not rest > 1e-6 * mass  # less may be rounding
    return 0 if is_last else cost_under(p, i, p.labels[i]) * (mass / rest)


cdef inline float joining(const Partition* p, Py_ssize_t i) noexcept nogil:
    """Return what it costs row i to join its rival, per unit of weight."""
    cdef float mass = p.masses[p.rivals[i]]
    return cost_under(p, i, p.rivals[i]) * (mass / (mass + p.weights[i]))


cdef inline void shift_center(Partition* p, int32_t c, Py_ssize_t i, float weight) noexcept nogil:
    """Add row i to the mean of cluster c. A negative weight takes it out."""
    cdef Py_ssize_t j, width = p.width
    cdef float* center = p.centers + c * width
    cdef const float* row = p.rows + i * width
    p.masses[c] += weight
    p.turnover[c] += abs(weight)
    cdef Vec[float] old, share = splat(<float>(weight / p.masses[c]))
    for j in range(width // LANES):
        old = load(center + j * LANES)
        store(center + j * LANES, muladd(load(row + j * LANES) - old, share, old))


cdef inline void join_rival(Partition* p, Py_ssize_t i) noexcept nogil:
    shift_center(p, p.rivals[i], i, p.weights[i])
    p.labels[i], p.rivals[i] = p.rivals[i], p.labels[i]


cdef inline void fill_tile(Partition* p, const int32_t* ids, Py_ssize_t count) noexcept nogil:
    """Lay rows side by side: a line for each feature, then their weights, then their labels."""
    cdef Py_ssize_t i, j, lane, d = p.d, width = p.width
    cdef float* tile = p.tile
    for lane in range(TILE_ROWS):
        i = ids[min(lane, count - 1)]
        for j in range(d):
            tile[j * TILE_ROWS + lane] = p.rows[i * width + j]
        tile[d * TILE_ROWS + lane] = p.weights[i]
        tile[(d + 1) * TILE_ROWS + lane] = p.labels[i]


cdef inline void measure_tile(const Partition* p, Py_ssize_t first, Vec[float]* out) noexcept nogil:
    """Put the tile's squared distances to centre first + u in out[2 u] and out[2 u + 1]."""
    cdef const float* centers = p.centers + first * p.width
    cdef const float* tile = p.tile
    cdef Py_ssize_t j, u, v
    cdef Vec[float] delta
    for u in range(2 * TILE_CENTERS):
        out[u] = splat(<float>0)
    for j in range(p.d):
        for u in range(TILE_CENTERS):
            for v in range(2):
                delta = splat(<float>centers[u * p.width + j])
                delta = load(tile + j * TILE_ROWS + v * LANES) - delta
                out[2 * u + v] = muladd(delta, delta, out[2 * u + v])


cdef inline void find_rivals(const Partition* p, int32_t* found) noexcept nogil:
    """Find for each row of the tile the other cluster that is cheapest to join."""
    cdef const float* weights = p.tile + p.d * TILE_ROWS
    cdef const float* labels = weights + TILE_ROWS
    cdef Py_ssize_t group, c, u, v
    cdef Vec[float] distances[2 * TILE_CENTERS]
    cdef Vec[float] best[2]
    cdef Vec[float] rival[2]
    cdef Vec[float] mass, number, own, cost
    for v in range(2):
        best[v], rival[v] = splat(<float>INFINITY), splat(<float>0)
    for group in range((p.k + TILE_CENTERS - 1) // TILE_CENTERS):
        measure_tile(p, group * TILE_CENTERS, distances)
        for u in range(TILE_CENTERS):
            c = group * TILE_CENTERS + u
            if c >= p.k:
                continue
            number, mass = splat(<float>c), splat(<float>p.masses[c])
            for v in range(2):
                own = load(labels + v * LANES)
                cost = distances[2 * u + v] * mass / (mass + load(weights + v * LANES))
                cost = where(less(own, number) | less(number, own), cost, best[v])
                rival[v] = where(less(cost, best[v]), number, rival[v])
                best[v] = minimum(cost, best[v])
    for v in range(2):
        store_integers(found + v * LANES, rival[v])


cdef inline Py_ssize_t renew_rivals(Partition* p, float share) noexcept nogil:
    """Choose again around the clusters whose turnover exceeds this share of their weight."""
    cdef Py_ssize_t i, c, lane, first = 0, count = 0
    cdef int32_t found[TILE_ROWS]
    for c in range(p.k):
        p.is_changed[c] = p.turnover[c] > share * p.masses[c]
        p.turnover[c] *= 1 - p.is_changed[c]
    for i in range(p.n):
        p.ids[count] = i
        count += p.is_changed[p.labels[i]] | p.is_changed[p.rivals[i]]
    while first < count:
        fill_tile(p, p.ids + first, count - first)
        find_rivals(p, found)
        for lane in range(min(<Py_ssize_t>TILE_ROWS, count - first)):
            i = p.ids[first + lane]
            p.rivals[i], p.keys[i] = found[lane], -1  # the next sweep will measure it
        first += TILE_ROWS
    p.work += rivals_work(p, count)
    return count


cdef inline void add_drifts(Partition* p) noexcept nogil:
    """In many dimensions little of a centre's move points at any one row, so only part counts."""
    cdef Py_ssize_t c, width = p.width
    cdef float moved, part = min(1.0, 2 / sqrt(p.d))
    for c in range(p.k):
        if p.turnover[c]:
            moved = distance(p.before + c * width, p.centers + c * width, width)
            p.drifts[c] += part * sqrt(moved)
            memcpy(p.before + c * width, p.centers + c * width, width * sizeof(float))


cdef inline double sweep(Partition* p) noexcept nogil:
    """Offer a transfer to each row whose margin the drift may have used up. Return the gain."""
    cdef Py_ssize_t i, at, count = 0, n_moved = 0
    cdef const float* drifts = p.drifts
    cdef float saving, cost, most = 1 - 1e-5  # a smaller gain may be rounding, and undo itself
    cdef double gain = 0
    add_drifts(p)
    for i in range(p.n):
        p.ids[count] = i
        count += p.keys[i] < drifts[p.labels[i]] + drifts[p.rivals[i]]
    for at in range(count):
        i = p.ids[at]
        saving, cost = leaving(p, i), joining(p, i)
        p.keys[i] = abs(sqrt(cost) - sqrt(saving)) + drifts[p.labels[i]] + drifts[p.rivals[i]]
        if cost < saving * most:
            gain += p.weights[i] * (saving - cost)
            shift_center(p, p.labels[i], i, -p.weights[i])
            join_rival(p, i)
            n_moved += 1
    p.work += sweep_work(p, count, n_moved)
    p.inertia -= gain
    return gain


cdef inline bint descend(Partition* p, double target, double tolerance) noexcept nogil:
    """Transfer rows until a round gains under `tolerance` of the inertia. Say if `target` was met.

    It gives up early once the target seems out of reach. A tolerance of 0 leaves no rival stale.
    """
    cdef double gain, round_gain
    cdef int _round, _sweep
    for _round in range(MAX_STEPS):
        if not renew_rivals(p, 1.0 / <double>MIN_TURNOVER if tolerance else 0):
            break
        round_gain = 0
        for _sweep in range(MAX_STEPS):
            gain = sweep(p)
            round_gain += gain
            if gain * <double>LAST_SWEEP <= round_gain:
                break
            if gain * <double>SWEEPS_AHEAD < p.inertia - target:
                break
        if round_gain * <double>ROUNDS_AHEAD <= p.inertia - target:
            break
        if round_gain <= tolerance * p.inertia:
            break
    return p.inertia < target
