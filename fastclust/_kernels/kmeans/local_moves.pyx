"""The moves of local_search.py: transfers within a row's shortlist, splits and merges.

A transfer follows Hartigan's rule; see hartigan.pyx. A sweep goes through the rows in waves: the
rows of a wave choose among centres that stand still, and then each cluster takes in its changes.

Merging two clusters of weights A and B, whose means are D apart, raises the inertia by
D^2 A B / (A + B) (Ward, 1963), and a split lowers it by as much. A cluster is split across its
first principal axis (Boley, 1998), where that gains most.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from ..base.arrays cimport bind, reserve, round_up
from ..base.parallel cimport useful_threads
from ..base.source cimport open_source
from ..base.vec cimport Vec, load, lowest_bit, muladd, prefetch, real, splat, total
from ..distance.block cimport Block, fetch_rows, lanes
from ..distance.centers cimport open_centers
from ..distance.exact cimport squared_distance
from ..distance.pairs cimport direct_score
from ..distance.scan cimport MAX_BLOCK_ROWS, Scan, Span, open_blocks, plan_scan, run_scan

cnp.import_array()

cdef enum:
    LENGTH = 8  # of a shortlist, whose first entry is the row's cluster
    WAVES = 8  # in a sweep. With fewer, more rows choose by centres that are out of date
    SHORT_ROW = 6  # features, below which vectors cost more than they save
    TASK_ROWS = 512
    # A cluster is split between two bins of a histogram along its axis, as sorting takes longer.
    # The bins span so many weighted deviations, so that far rows of tiny weight cannot widen them.
    BINS = 64
    BINNED_DEVIATIONS = 8
    PARTNER_ROWS = 3  # of a cluster, whose shortlists name the clusters that it may merge with

cdef double MIN_GAIN = 1e-5  # of a row's cost. Less may be rounding, and could undo itself
# In many dimensions only about 2 / sqrt(d) of a centre's move points at any one row, and only that
# share wears down the margins. Real data fills fewer dimensions than it has, hence this floor.
cdef double MIN_REACH = 0.3

cdef struct Transfer:
    Py_ssize_t row
    int32_t source
    int32_t target

cdef struct Job:
    void* centers
    double* masses
    double* weights
    int32_t* shortlists
    void* keys  # by row and entry: its margin plus the two centres' drifts, when last measured
    double* drifts
    uint8_t* choices  # by row: the entry that it should move to, or its side of a split
    Py_ssize_t start  # the rows of this wave
    Py_ssize_t stop
    Transfer* transfers  # of this wave
    Py_ssize_t n_transfers
    Py_ssize_t n_owners  # tasks that carry them out, each for a range of clusters
    double* gains  # by cluster: of its transfers, or of its best split

    # For splits and merges.
    Py_ssize_t* members  # the rows, by cluster
    Py_ssize_t* starts
    double* projections  # of the members, on their cluster's axis
    double* costs
    int32_t* partners  # the cluster to merge into
    int32_t* twins  # the number for the other half of a split
    uint8_t* is_changed


cdef inline double weight_of(const Job* job, Py_ssize_t row) noexcept nogil:
    return job.weights[row] if job.weights else 1


cdef inline void prefetch_row(Block[real]* block, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(block.source.n_features * sizeof(real) // 64):
        prefetch(<const char*>block.rows[i] + 64 * line)


cdef inline double score(Block[real]* block, Py_ssize_t i, int32_t c) noexcept nogil:
    cdef Py_ssize_t j, d = block.source.n_features
    cdef const real* center = block.centers.values + c * d
    cdef real result = 0
    if d >= SHORT_ROW or block.scales:
        return direct_score(block, i, c)
    for j in range(d):
        result += (block.rows[i][j] - center[j]) * (block.rows[i][j] - center[j])
    return result


cdef inline double leaving(Block[real]* block, Py_ssize_t i, int32_t c, double w) noexcept nogil:
    cdef double mass = (<Job*>block.job).masses[c]
    return score(block, i, c) * mass / (mass - w) if mass - w > 1e-6 * mass else 0


cdef inline void choose_entry(
    Block[real]* block, Py_ssize_t i, Py_ssize_t row, unsigned expired
) noexcept nogil:
    cdef Job* job = <Job*>block.job
    cdef const int32_t* listed = job.shortlists + row * LENGTH
    cdef real* keys = <real*>job.keys + row * LENGTH
    cdef double mass, weight = weight_of(job, row), best = leaving(block, i, listed[0], weight)
    cdef double cost, own = sqrt(best) - job.drifts[listed[0]]
    cdef Py_ssize_t j, choice = 0
    best *= 1 - MIN_GAIN
    while expired:
        j = lowest_bit(expired)
        expired &= expired - 1
        mass = job.masses[listed[j]]
        cost = score(block, i, listed[j]) * (mass / (mass + weight))
        keys[j] = <real>(sqrt(cost) + job.drifts[listed[j]] - own)
        choice += (j - choice) * (cost < best)
        best = min(best, cost)
    job.choices[row] = choice


cdef void choose_transfers(Block[real]* block, Span span) noexcept nogil:
    """Measure the entries whose margin the drift of the two centres may have used up."""
    cdef Job* job = <Job*>block.job
    cdef Py_ssize_t i, j, count, row = job.start + span.index * TASK_ROWS
    cdef Py_ssize_t stop = min(row + TASK_ROWS, job.stop)
    cdef Py_ssize_t ids[MAX_BLOCK_ROWS]
    cdef unsigned expired[MAX_BLOCK_ROWS]
    cdef unsigned bits
    cdef const int32_t* listed
    cdef const real* keys
    while row < stop:
        count = 0
        while row < stop and count < block.capacity:
            listed, keys, bits = job.shortlists + row * LENGTH, <real*>job.keys + row * LENGTH, 0
            for j in range(1, LENGTH):
                bits |= <unsigned>(keys[j] <= job.drifts[listed[0]] + job.drifts[listed[j]]) << j
            ids[count], expired[count], job.choices[row] = row, bits, 0
            count += bits != 0 and weight_of(job, row) > 0
            row += 1
        if count:
            fetch_rows(block, 0, ids, count)
        for i in range(count):
            if i + 1 < count:
                prefetch_row(block, i + 1)
            choose_entry(block, i, ids[i], expired[i])


cdef void list_transfers(Job* job, double* masses) noexcept nogil:
    """Relabel the rows that chose to move, unless that would leave a cluster empty."""
    cdef Py_ssize_t row
    cdef int32_t source, target
    cdef int32_t* listed
    cdef double weight
    job.n_transfers = 0
    for row in range(job.start, job.stop):
        if job.choices[row]:
            listed, weight = job.shortlists + row * LENGTH, weight_of(job, row)
            source, target = listed[0], listed[job.choices[row]]
            if source != target and masses[source] - weight > 1e-6 * masses[source]:
                masses[source] -= weight
                masses[target] += weight
                listed[0], listed[job.choices[row]] = target, source
                job.transfers[job.n_transfers] = Transfer(row, source, target)
                job.n_transfers += 1


cdef inline void shift_center(
    Block[real]* block, Py_ssize_t row, int32_t c, double weight
) noexcept nogil:
    """Add a row to the mean of cluster c, and book the cost. A negative weight takes it out."""
    cdef Job* job = <Job*>block.job
    cdef Py_ssize_t j, d = block.source.n_features
    cdef real* center = <real*>job.centers + c * d
    fetch_rows(block, row, NULL, 1)
    cdef const real* values = block.rows[0]
    cdef double share = weight / (job.masses[c] + weight)
    cdef real scale = <real>(block.scales[0] if block.scales else 1), step = <real>share
    job.gains[c] -= score(block, 0, c) * job.masses[c] * share
    job.masses[c] += weight
    for j in range(d):
        center[j] += (values[j] * scale - center[j]) * step


cdef void carry_out_transfers(Block[real]* block, Span span) noexcept nogil:
    """A cluster gets its changes in the order of the rows, whichever task owns it."""
    cdef Job* job = <Job*>block.job
    cdef Py_ssize_t i, first = block.centers.count * span.index // job.n_owners
    cdef Py_ssize_t stop = block.centers.count * (span.index + 1) // job.n_owners
    cdef Transfer move
    for i in range(job.n_transfers):
        move = job.transfers[i]
        if first <= move.source < stop:
            shift_center(block, move.row, move.source, -weight_of(job, move.row))
            memset(<real*>job.keys + move.row * LENGTH, 0, LENGTH * sizeof(real))
        if first <= move.target < stop:
            shift_center(block, move.row, move.target, weight_of(job, move.row))


cdef inline double project(
    Block[real]* block, Py_ssize_t i, const real* center, const real* axis
) noexcept nogil:
    """Return the product of row - centre with `axis`."""
    cdef Py_ssize_t j, v, at, n = lanes(block), d = block.source.n_features
    cdef const real* row = block.rows[i]
    cdef real product = 0, scale = <real>(block.scales[i] if block.scales else 1)
    cdef Vec[real] sums[4]
    cdef Vec[real] offset, factor = splat(scale)
    for j in range(d - d % n, d):
        product += (row[j] * scale - center[j]) * axis[j]
    if d < n:
        return product
    for v in range(4):
        sums[v] = splat(<real>0)
    for j in range((d // n + 3) // 4):
        for v in range(4):
            at = (4 * j + v) * n
            if at + n <= d:
                offset = load(row + at) * factor - load(center + at)
                sums[v] = muladd(offset, load(axis + at), sums[v])
    return product + total(sums[0] + sums[1] + (sums[2] + sums[3]))


cdef enum Pass:  # over a cluster's rows, to find its split
    GUESS_AXIS  # sum their offsets from the centre, with arbitrary signs
    TURN_AXIS  # sum them by their projections: a step of the power method
    PROJECT
    SUM_SIDE  # sum those on side 1


cdef inline double visit_members(Block[real]* block, Py_ssize_t c, Pass step) noexcept nogil:
    """Make a pass. The axis, in scratch memory, turns to the sum, whose length is returned."""
    cdef Job* job = <Job*>block.job
    cdef Py_ssize_t i, j, row, d = block.source.n_features, at = job.starts[c]
    cdef const real* center = <real*>job.centers + c * d
    cdef const real* values
    cdef real* axis = <real*>block.scratch
    cdef real* sums = axis + round_up(d, 32)
    cdef real scale, share
    cdef double factor
    memset(sums, 0, d * sizeof(real))
    while at < job.starts[c + 1]:
        fetch_rows(block, 0, job.members + at, min(block.capacity, job.starts[c + 1] - at))
        for i in range(block.count):
            row, values = job.members[at + i], block.rows[i]
            if step == GUESS_AXIS:
                factor = (row * 40503 >> 8 & 255) - 127.5  # a hash
                if i + 2 < block.count:
                    prefetch_row(block, i + 2)
            elif step == SUM_SIDE:
                factor = job.choices[row]
            else:
                factor = job.projections[at + i] = project(block, i, center, axis)
            if step != PROJECT and factor:
                share = <real>(factor * weight_of(job, row) / job.masses[c])
                scale = <real>(block.scales[i] if block.scales else 1)
                for j in range(d):
                    sums[j] += (values[j] * scale - center[j]) * share
        at += block.count
    cdef double length = sqrt(squared_distance(sums, 0, sums, d))
    for j in range(d if length else 0):
        axis[j] = <real>(sums[j] * (1 / length))
    return length


cdef inline double find_split(Block[real]* block, Py_ssize_t c) noexcept nogil:
    """Mark the rows on one side of the cluster's best split, and return its gain."""
    cdef Job* job = <Job*>block.job
    cdef Py_ssize_t i, place, cut = 0, size = job.starts[c + 1] - job.starts[c]
    cdef const Py_ssize_t* members = job.members + job.starts[c]
    cdef const double* projections = job.projections + job.starts[c]
    cdef double share = 0, moment = 0, best = 0, best_share = 0, low = 0, high = 0, weight
    cdef double variance = 0, per_mass = 1 / job.masses[c], position
    cdef double shares[BINS]
    cdef double moments[BINS]
    if not (
        0 < visit_members(block, c, GUESS_AXIS) < INFINITY
        and 0 < visit_members(block, c, TURN_AXIS) < INFINITY
    ):
        return 0
    visit_members(block, c, PROJECT)
    for i in range(size):
        low, high = min(low, projections[i]), max(high, projections[i])
        variance += weight_of(job, members[i]) * per_mass * projections[i] * projections[i]
    cdef double reach = <double>BINNED_DEVIATIONS * sqrt(variance)
    low, high = max(low, -reach), min(high, reach)
    cdef double scale = (BINS - 0.5) / (high - low)
    if not 0 < scale < INFINITY:
        return 0
    for place in range(BINS):
        shares[place] = moments[place] = 0
    for i in range(size):
        position = (min(max(projections[i], low), high) - low) * scale
        place = <Py_ssize_t>position & (BINS - 1)  # in range, even for NaN
        weight = weight_of(job, members[i]) * per_mass
        shares[place] += weight
        moments[place] += weight * projections[i]
    for place in range(BINS - 1):
        share, moment = share + shares[place], moment + moments[place]
        if 0 < share < 1 - 1e-9 and moment * moment > best * share * (1 - share):
            cut, best, best_share = place + 1, moment * moment / (share * (1 - share)), share
    for i in range(size):  # the lighter side is the quicker one to sum
        job.choices[members[i]] = ((projections[i] - low) * scale < cut) == (best_share < 0.5)
    moment = visit_members(block, c, SUM_SIDE)
    return moment * moment * job.masses[c] / (best_share * (1 - best_share)) if cut else 0


cdef void judge_cluster(Block[real]* block, Span span) noexcept nogil:
    cdef Job* job = <Job*>block.job
    cdef Py_ssize_t i, j, c = span.index, d = block.source.n_features
    cdef Py_ssize_t size = job.starts[c + 1] - job.starts[c]
    cdef const real* centers = <real*>job.centers
    cdef int32_t other
    cdef double cost
    job.gains[c] = find_split(block, c) if size > 1 else 0
    job.costs[c], job.partners[c] = INFINITY if size else 0, c
    for i in range(min(size, <Py_ssize_t>PARTNER_ROWS)):
        for j in range(1, LENGTH):
            other = job.shortlists[job.members[job.starts[c] + i] * LENGTH + j]
            cost = job.masses[c] * (job.masses[other] / (job.masses[c] + job.masses[other]))
            cost *= squared_distance(centers + c * d, 1, centers + other * d, d)
            if other != c and cost < job.costs[c]:
                job.costs[c], job.partners[c] = cost, other


cdef void relabel_rows(Block[real]* block, Span span) noexcept nogil:
    """A row that lists a split cluster lists the twin too, in place of its last entry."""
    cdef Job* job = <Job*>block.job
    cdef Py_ssize_t row, j
    cdef int32_t* listed
    cdef real* keys
    cdef int32_t twin, own_twin
    cdef bint is_changed
    for row in range(span.start, span.stop):
        listed, keys = job.shortlists + row * LENGTH, <real*>job.keys + row * LENGTH
        twin, own_twin, is_changed = -1, job.twins[listed[0]], job.is_changed[listed[0]]
        for j in range(LENGTH):
            keys[j] = 0 if is_changed | job.is_changed[listed[j]] else keys[j]
            twin = job.twins[listed[j]] if twin < 0 else twin
            listed[j] = job.partners[listed[j]]
        if twin >= 0:
            listed[LENGTH - 1], keys[LENGTH - 1] = twin, 0
        if own_twin >= 0 and job.choices[row]:
            listed[0], listed[LENGTH - 1] = twin, listed[0]


cdef int open_job(Scan[real]* scan, Job* job, state, list owner) except -1:
    cdef real* values
    scan.source = open_source(state.rows)
    cdef Py_ssize_t n = scan.source.n_rows, d = scan.source.n_features, k = len(state.centers)
    open_centers(&scan.centers, scan.source, state.centers, owner)
    bind(&values, state.centers, k * d)
    job.centers = values
    scan.centers.values = values  # under cosine too, the means keep their length here
    bind(&values, state.keys, n * LENGTH)
    job.keys = values
    bind(&job.masses, state.masses, k)
    bind(&job.drifts, state.drifts, k)
    bind(&job.weights, state.weights, n)
    bind(&job.shortlists, state.shortlists, n * LENGTH)
    bind(&job.choices, state.choices, n)
    plan_scan(scan, 4 * LENGTH, <int>state.n_threads)
    open_blocks(scan, 0, 2 * round_up(d, 32) * sizeof(real), owner)
    return 0


cdef double run_sweep(real* before, state) except -1:
    cdef Scan[real] scan
    cdef Job job
    cdef list owner = []
    open_job(&scan, &job, state, owner)
    cdef Py_ssize_t c, wave, n = scan.source.n_rows, d = scan.source.n_features
    cdef Py_ssize_t k = scan.centers.count
    cdef double gain = 0, reach = min(1.0, max(MIN_REACH, 2 / sqrt(d)))
    cdef double* masses = <double*>reserve(owner, k * sizeof(double))
    cdef int n_threads = scan.n_threads
    before = <real*>memcpy(reserve(owner, k * d * sizeof(real)), job.centers, k * d * sizeof(real))
    job.gains = <double*>memset(reserve(owner, k * sizeof(double)), 0, k * sizeof(double))
    job.transfers = <Transfer*>reserve(owner, (n // WAVES + 1) * sizeof(Transfer))
    for wave in range(WAVES):
        job.start, job.stop = n * wave // WAVES, n * (wave + 1) // WAVES
        scan.n_spans = (job.stop - job.start + TASK_ROWS - 1) // TASK_ROWS
        scan.n_threads = n_threads
        run_scan(&scan, <void*>choose_transfers[real], &job)
        list_transfers(&job, <double*>memcpy(masses, job.masses, k * sizeof(double)))
        scan.n_threads = useful_threads(n_threads, k, job.n_transfers * (100.0 + 4 * d))
        scan.n_spans = job.n_owners = scan.n_threads
        run_scan(&scan, <void*>carry_out_transfers[real], &job)
    for c in range(k):
        gain += job.gains[c]
        job.drifts[c] += reach * sqrt(
            squared_distance(before + c * d, 1, <real*>job.centers + c * d, d)
        )
    return gain


cdef int run_judge(real* _type, state, gains, costs, partners) except -1:
    cdef Scan[real] scan
    cdef Job job
    cdef list owner = []
    open_job(&scan, &job, state, owner)
    cdef Py_ssize_t c, row, n = scan.source.n_rows, k = scan.centers.count
    bind(&job.gains, gains, k)
    bind(&job.costs, costs, k)
    bind(&job.partners, partners, k)
    job.projections = <double*>reserve(owner, n * sizeof(double))
    job.members = <Py_ssize_t*>reserve(owner, n * sizeof(Py_ssize_t))
    job.starts = <Py_ssize_t*>reserve(owner, (k + 2) * sizeof(Py_ssize_t))
    memset(job.starts, 0, (k + 2) * sizeof(Py_ssize_t))
    for row in range(n):  # a counting sort
        job.starts[job.shortlists[row * LENGTH] + 2] += weight_of(&job, row) > 0
    for c in range(k):
        job.starts[c + 2] += job.starts[c + 1]
    for row in range(n):
        if weight_of(&job, row) > 0:
            c = job.shortlists[row * LENGTH] + 1
            job.members[job.starts[c]] = row
            job.starts[c] += 1
    scan.n_spans = k
    run_scan(&scan, <void*>judge_cluster[real], &job)
    return 0


cdef int run_relabel(real* _type, state, merged_into, split_into) except -1:
    cdef Scan[real] scan
    cdef Job job
    cdef list owner = []
    open_job(&scan, &job, state, owner)
    cdef Py_ssize_t c, k = scan.centers.count
    bind(&job.partners, merged_into, k)
    bind(&job.twins, split_into, k)
    job.is_changed = <uint8_t*>memset(reserve(owner, k), 0, k)
    for c in range(k):
        if job.twins[c] >= 0:
            job.is_changed[c] = job.is_changed[job.twins[c]] = True
            job.is_changed[job.partners[job.twins[c]]] = True
    run_scan(&scan, <void*>relabel_rows[real], &job)
    return 0


def sweep(state):
    """Offer each row of a `Partition` a transfer, and return the fall in inertia."""
    if open_source(state.rows).is_double:
        return run_sweep(<double*>NULL, state)
    return run_sweep(<float*>NULL, state)


def judge(state, gains, costs, partners):
    """Find each cluster's best split and its cheapest merge. `state.choices` gets the sides."""
    if open_source(state.rows).is_double:
        run_judge(<double*>NULL, state, gains, costs, partners)
    else:
        run_judge(<float*>NULL, state, gains, costs, partners)


def relabel(state, merged_into, split_into):
    """Carry out merges and splits, given each cluster's new number, and its twin or -1."""
    if open_source(state.rows).is_double:
        run_relabel(<double*>NULL, state, merged_into, split_into)
    else:
        run_relabel(<float*>NULL, state, merged_into, split_into)
