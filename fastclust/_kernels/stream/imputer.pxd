"""Fills the rows of a stream and learns from them, by any of the imputer's methods.

The state is one float64 array, zero at the start. It changes only with the rows seen, never at the
end of a call, so the result does not depend on how the stream is cut.

The default method also keeps each column's range. Fills are held to it, and a row that lies far
outside it is not learnt from, unless such rows keep coming.
"""

from libc.math cimport INFINITY, NAN, pow, round
from libc.string cimport memcpy

from ..base.arrays cimport bind, round_up
from ..base.interrupt cimport has_stopped
from ..base.vec cimport lane_bits, less, load
from ..distance.exact cimport DOUBLE_LANES
from ..online.row_loop cimport PAD, Feed, list_missing, write_row
from .associators cimport (
    Associators, associators_size, correct_associators, place_associators, predict_missing,
)
from .first_values cimport FIRST_VALUES, Run, Tally, add_value, ordinary_run
from .gaussian cimport (
    Gaussian, Solver, Sums, absorb, add_row, as_count, carve, fill_missing, find_precision,
    finish_sums, gaussian_size, open_solver, place_gaussian, place_sums, sums_size,
)

cdef enum Method:  # as in _core/stream/imputation.py
    GAUSSIAN
    LEAST_SQUARES
    ADAPTIVE

cdef enum:  # Under forgetting="auto". A longer memory fills better, and follows a change later.
    MEMORY_ROWS = 1000
    MEMORY_ROWS_PER_COLUMN = 50

cdef enum:
    # A value is wild if it would hold over an eighth of its column's variance, and lies over five
    # deviations out. Lower limits would cut into the tails of skewed columns.
    WILD_SHARE = 8
    WILD_DEVIATIONS = 5
    MIN_WILD_ROWS = 32  # with fewer values, a column's variance is too uncertain to judge by
    MAX_WILD_ROWS = 3  # skipped within one memory length; any more mean that the stream has changed
    # Until then, after n values, one is wild if it lies 2 + WILD_RANGES / n ranges outside theirs.
    WILD_RANGES = 100
    MIN_JUDGING_VALUES = 3
    MIN_RANGE_ROWS = 64  # with fewer, too many true values lie outside the observed range

cdef extern from *:
    # A column that the others explain so well is a formula of them, which may leave its range.
    const double DETERMINED "0.9999"

cdef struct Imputer:
    Method method
    double forgetting  # negative for "auto"
    Py_ssize_t d
    Py_ssize_t width
    double* n_rows  # learnt from
    double* n_known  # columns that have had a value
    double* has_rare  # whether any column has a gain over 1
    double* n_wild  # rows that were skipped lately
    double* is_known
    double* low  # by column, of the values learnt from
    double* high
    double* n_first
    double* first_values  # FIRST_VALUES for each column
    double* first_counts
    Gaussian gaussian
    Sums pending
    Associators associators


cdef inline Py_ssize_t imputer_size(Method method, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t width = round_up(d, PAD)
    if method == ADAPTIVE:
        return PAD + 3 * width + associators_size(width)
    return PAD + (4 + 2 * FIRST_VALUES) * width + gaussian_size(width) + sums_size(width)


cdef inline int open_imputer(Imputer* imputer, model, Solver* solver, list owner) except -1:
    """Point into the state of an Imputer (imputation.py), and give `solver` its memory."""
    cdef double* memory
    cdef Py_ssize_t d = model.n_features, width = round_up(d, PAD)
    imputer.method, imputer.forgetting = model.method, model.forgetting
    imputer.d, imputer.width = d, width
    bind(&memory, model.state, imputer_size(imputer.method, d))
    imputer.n_rows, imputer.n_known, imputer.has_rare = memory, memory + 1, memory + 2
    imputer.n_wild, imputer.is_known = memory + 3, memory + PAD
    imputer.low, imputer.high = imputer.is_known + width, imputer.is_known + 2 * width
    memory += PAD + 3 * width
    if imputer.method == ADAPTIVE:
        place_associators(&imputer.associators, memory, d, width)
    else:
        imputer.n_first = carve(&memory, width)
        imputer.first_values = carve(&memory, FIRST_VALUES * width)
        imputer.first_counts = carve(&memory, FIRST_VALUES * width)
        place_gaussian(&imputer.gaussian, memory, d)
        place_sums(&imputer.pending, memory + gaussian_size(width), width)
        imputer.gaussian.shrinks = imputer.method == GAUSSIAN
    return open_solver(solver, width, owner)


cdef inline bint can_learn_from(const Imputer* imputer, const Feed* feed) noexcept nogil:
    return feed.n_missing == 0 or (feed.n_missing < imputer.d and imputer.method != LEAST_SQUARES)


cdef inline void start_columns(Imputer* imputer, const Feed* feed) noexcept nogil:
    """Start each column's mean at its first value, so that a far origin costs no precision."""
    cdef Py_ssize_t j
    for j in range(imputer.d):
        if not imputer.is_known[j] and feed.x[j] == feed.x[j]:
            imputer.is_known[j] = True
            imputer.n_known[0] += 1
            if imputer.method != ADAPTIVE:
                imputer.gaussian.mean[j] = feed.x[j]
            if imputer.method == GAUSSIAN:  # A range that never widened would save the first row.
                imputer.low[j] = imputer.high[j] = feed.x[j]


cdef inline bint is_in_range(Imputer* imputer, const double* x) noexcept nogil:
    cdef Py_ssize_t v, at
    cdef unsigned outside = 0
    for v in range(imputer.width // DOUBLE_LANES):
        at = v * DOUBLE_LANES
        outside |= lane_bits(
            less(load(x + at), load(imputer.low + at)) | less(load(imputer.high + at), load(x + at))
        )
    return not outside


cdef inline void widen_range(Imputer* imputer, const double* x) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(imputer.d):
        if x[j] == x[j]:
            imputer.low[j], imputer.high[j] = min(imputer.low[j], x[j]), max(imputer.high[j], x[j])


cdef inline bint is_wild(const Gaussian* model, const double* x) noexcept nogil:
    cdef Py_ssize_t j
    cdef double limit
    for j in range(model.d):
        limit = max(model.observed[j] / <double>WILD_SHARE, <double>WILD_DEVIATIONS ** 2)
        if (x[j] - model.mean[j]) ** 2 > limit * model.covariance[j * model.width + j]:
            if model.observed[j] >= MIN_WILD_ROWS:
                return True
    return False


cdef inline double count_observed(const Imputer* imputer, Py_ssize_t j) noexcept nogil:
    return imputer.gaussian.observed[j] + imputer.pending.observed[j]


cdef inline double memory_length(const Imputer* imputer) noexcept nogil:
    """Return 1 / (1 - a). Under "auto" it starts short, since the first fills are poor."""
    if imputer.forgetting >= 0:
        return 1 / max(1 - imputer.forgetting, 1e-300)
    cdef double longest = max(<double>MEMORY_ROWS, <double>MEMORY_ROWS_PER_COLUMN * imputer.d)
    return min(longest, 4 * imputer.d + 32 + imputer.n_rows[0] / 2)


cdef inline double gain(const Imputer* imputer, Py_ssize_t j) noexcept nogil:
    """Return how much to amplify a column's value in learning: over 1 if it is mostly missing."""
    return imputer.gaussian.weight[0] / (2 * (count_observed(imputer, j) + imputer.d + 16))


cdef inline void absorb_pending(Imputer* imputer) noexcept nogil:
    cdef Py_ssize_t j
    cdef double memory = memory_length(imputer)
    cdef double kept = pow(1 - 1 / memory, imputer.pending.count[0])
    finish_sums(&imputer.pending, imputer.width)
    absorb(&imputer.gaussian, &imputer.pending, min(kept, memory / imputer.gaussian.weight[0]))
    imputer.n_wild[0] *= kept
    imputer.has_rare[0] = False
    for j in range(imputer.d):
        if gain(imputer, j) > 1:
            imputer.has_rare[0] = True


cdef inline void restart_column(Imputer* imputer, Py_ssize_t j) noexcept nogil:
    """Forget all about a column but its range, which is taken to span four deviations."""
    cdef Gaussian* model = &imputer.gaussian
    cdef Py_ssize_t i
    cdef double spread = imputer.high[j] - imputer.low[j]
    for i in range(imputer.d):
        model.covariance[max(i, j) * model.width + min(i, j)] = 0
    model.mean[j] = imputer.low[j] + spread / 2
    model.covariance[j * model.width + j] = spread * spread / 16
    model.observed[j] = min(model.observed[j], <double>MIN_JUDGING_VALUES)
    model.explained[j], model.is_inverted[0] = 0, False


cdef inline void tally_range(const Imputer* imputer, Py_ssize_t j, Tally* tally) noexcept nogil:
    """For a model saved without its rows, count them at the range's ends so as to keep the mean."""
    cdef double low = imputer.low[j], high = imputer.high[j], count = count_observed(imputer, j)
    cdef double share = (imputer.gaussian.mean[j] - low) / (high - low) if low < high else 0
    add_value(tally, low, round(count * (1 - share)))
    add_value(tally, high, round(count * share))


cdef inline bint narrow_range(Imputer* imputer, Py_ssize_t j, double value) noexcept nogil:
    """Take one of a column's first values. If it shows that a wild one was learnt, drop that."""
    cdef double* values = imputer.first_values + j * FIRST_VALUES
    cdef Tally tally = Tally(
        values, imputer.first_counts + j * FIRST_VALUES, as_count(imputer.n_first[j])
    )
    if tally.size >= FIRST_VALUES:
        return False
    if tally.size == 0 and imputer.high[j] - imputer.low[j] < INFINITY:
        tally_range(imputer, j, &tally)
    add_value(&tally, value, 1)
    imputer.n_first[j] = tally.size
    cdef Run run = ordinary_run(&tally, MAX_WILD_ROWS)
    if (run.first > 0 and imputer.low[j] <= values[run.first - 1]) or (
        run.last + 1 < tally.size and imputer.high[j] >= values[run.last + 1]
    ):
        imputer.low[j], imputer.high[j] = values[run.first], values[run.last]
        return True
    return False


cdef inline void restart_wild_columns(Imputer* imputer, const double* x) noexcept nogil:
    """Start a column afresh if the new row x shows that one of its first values was wild."""
    cdef Gaussian* model = &imputer.gaussian
    cdef Py_ssize_t i, j
    cdef double spread
    cdef Py_ssize_t n_new = 0
    for j in range(imputer.d):  # a quick count, which the compiler vectorises
        n_new += model.observed[j] < MIN_WILD_ROWS
    for j in range(imputer.d if n_new else 0):
        if model.observed[j] < MIN_WILD_ROWS and x[j] == x[j] and narrow_range(imputer, j, x[j]):
            if imputer.pending.count[0]:
                absorb_pending(imputer)
            for i in range(imputer.d):  # Only fills from the wild value give such a variance.
                spread = imputer.high[i] - imputer.low[i]
                if i == j or model.covariance[i * model.width + i] > 4 * spread * spread:
                    restart_column(imputer, i)


cdef inline bint is_far_outside(const Imputer* imputer, const double* x) noexcept nogil:
    """Judge by their ranges the columns that are too new, or too rare, for is_wild."""
    cdef Py_ssize_t j
    cdef double count, low, high
    for j in range(imputer.d):
        count, low, high = count_observed(imputer, j), imputer.low[j], imputer.high[j]
        if imputer.gaussian.observed[j] < MIN_WILD_ROWS and count > MIN_JUDGING_VALUES - 0.5:
            if max(low - x[j], x[j] - high) > (2 + <double>WILD_RANGES / count) * (high - low) > 0:
                return True
    return False


cdef inline bint admit_row(Imputer* imputer, const double* x) noexcept nogil:
    """Say whether to learn from a row of a stream. If so, the ranges take it in."""
    if imputer.method != GAUSSIAN:
        return True
    restart_wild_columns(imputer, x)
    if is_in_range(imputer, x):
        return True
    if imputer.n_wild[0] + 1 <= MAX_WILD_ROWS and (
        is_wild(&imputer.gaussian, x) or is_far_outside(imputer, x)
    ):
        imputer.n_wild[0] += 1
        return False
    widen_range(imputer, x)
    return True


cdef inline void fill_row(Imputer* imputer, Solver* solver, Feed* feed) noexcept nogil:
    if feed.n_missing == 0:
        return
    if imputer.method == ADAPTIVE:
        predict_missing(&imputer.associators, feed, solver.pull)
        return
    # A stream of complete rows never pays for the inversion.
    if imputer.gaussian.is_inverted[0] or find_precision(&imputer.gaussian, solver):
        fill_missing(&imputer.gaussian, solver, feed)


cdef inline void write_filled(
    Imputer* imputer, Feed* feed, void* out, Py_ssize_t row
) noexcept nogil:
    """Store a filled row, with its fills held to the ranges. A column without values stays NaN."""
    cdef Py_ssize_t a, j
    cdef bint has_range = imputer.n_rows[0] >= MIN_RANGE_ROWS
    cdef double value, low, high
    cdef bint may_clip = imputer.method == GAUSSIAN and not is_in_range(imputer, feed.x)
    for a in range(feed.n_missing if may_clip else 0):
        j = feed.missing[a]
        value, low, high = feed.x[j], imputer.low[j], imputer.high[j]
        if not low <= value <= high and imputer.gaussian.explained[j] < DETERMINED:
            if has_range or value < low >= 0:  # an amount must not turn negative
                feed.x[j] = min(max(value, low), high)
    if imputer.n_known[0] < imputer.d and imputer.method != ADAPTIVE:
        for a in range(feed.n_missing):
            if not imputer.is_known[feed.missing[a]]:
                feed.x[feed.missing[a]] = NAN
    write_row(feed, out, row)


cdef inline void refill(
    Imputer* imputer, Solver* solver, Feed* feed, const Py_ssize_t* missing, Py_ssize_t n_missing
) noexcept nogil:
    cdef Py_ssize_t a
    for a in range(n_missing):
        feed.x[missing[a]] = NAN
    list_missing(feed)
    fill_row(imputer, solver, feed)


cdef inline void add_amplified(Imputer* imputer, Solver* solver, Feed* feed) noexcept nogil:
    """Add a filled row, with its rare columns' departures from the forecast amplified.

    Fills only repeat the model, so a rare or late column would otherwise be outvoted by its own.
    """
    cdef Py_ssize_t j, n_missing = feed.n_missing
    cdef double* x = feed.x
    cdef double* filled = solver.saved
    cdef Py_ssize_t* missing = <Py_ssize_t*>(solver.saved + imputer.width)
    memcpy(filled, x, imputer.d * sizeof(double))
    memcpy(missing, feed.missing, n_missing * sizeof(Py_ssize_t))
    for j in range(imputer.d):
        x[j] = NAN if gain(imputer, j) > 1 else x[j]
    refill(imputer, solver, feed, missing, n_missing)
    for j in range(imputer.d):
        x[j] += (filled[j] - x[j]) * gain(imputer, j)
    refill(imputer, solver, feed, missing, n_missing)
    if not has_stopped(&solver.watch):
        add_row(&imputer.pending, &imputer.gaussian, solver, feed)
    memcpy(x, filled, imputer.d * sizeof(double))


cdef inline void fill_and_learn(Imputer* imputer, Solver* solver, Feed* feed) noexcept nogil:
    """Fill `feed.x` from the rows before it, then learn from it, unless Ctrl-C comes first."""
    cdef bint learns = can_learn_from(imputer, feed)
    if learns and imputer.n_known[0] < imputer.d:
        start_columns(imputer, feed)
    learns = learns and admit_row(imputer, feed.x)
    fill_row(imputer, solver, feed)
    if not learns or has_stopped(&solver.watch):
        return
    imputer.n_rows[0] += 1
    if imputer.method == ADAPTIVE:
        correct_associators(&imputer.associators, feed, 1 - 1 / memory_length(imputer))
        return
    if imputer.has_rare[0]:
        add_amplified(imputer, solver, feed)
    else:
        add_row(&imputer.pending, &imputer.gaussian, solver, feed)
    if has_stopped(&solver.watch):
        return
    # An inversion costs as much as d rows, so the model takes rows in by groups.
    if imputer.pending.count[0] >= min(max(32.0, 2.0 * imputer.d), imputer.gaussian.weight[0] / 8):
        absorb_pending(imputer)
