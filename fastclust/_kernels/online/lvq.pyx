"""Learning vector quantisation: six rules in one loop, and the distances to each class.

Each rule pulls right prototypes toward the row by w += rate (x - w), and pushes wrong ones away.
LVQ1, OLVQ1, LVQ2.1 and LVQ3 are Kohonen's (1990, 1992). GLVQ (Sato and Yamada, 1995) descends
sigmoid((a - b) / (a + b)), where a and b are the squared distances to the nearest right and wrong
prototypes. GMLVQ also learns the metric: see gmlvq.pxd. docs/internals/lvq.md says how they differ
from the textbook forms.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, exp, fabs
from libc.stdint cimport int32_t

from ..base.arrays cimport bind, reserve, round_up
from ..base.parallel cimport run_tasks, useful_threads
from ..base.power cimport Exponent, as_exponent, power
from ..base.source cimport Source, open_source
from ..base.vec cimport (
    VECTOR_BYTES, Mask, Vec, less, load, maximum, real, splat, store, total, where
)
from ..distance.exact cimport DOUBLE_LANES
from .codebook cimport (
    Codebook, group_size, in_lane_of, is_in_range, move_unit, nearest_unit, open_codebook,
    present, read_units, reserve_by_unit, score_units, unit_score,
)
from .gmlvq cimport (
    Projection, add_gradient, apply_gradient, open_projection, read_matrix, renew_image,
    score_images,
)
from .row_loop cimport (
    Feed, Schedule, Step, feed_rows, open_schedule, plan_steps, run_steps, stage_of, weigh,
)

cnp.import_array()

cdef enum:  # in the order of RULES in _core/online/lvq.py
    LVQ1
    OLVQ1
    LVQ21
    LVQ3
    GLVQ
    GMLVQ

cdef double LONGEST_MATRIX_STEP = 0.1  # the matrix has norm 1; longer steps make it oscillate

cdef struct Rule:
    int number
    double window  # the least ratio of the two nearest squared distances
    double epsilon
    double push_limit  # a prototype with a higher score is pushed no further
    double pull_limit  # beyond this score a pull fades, so that a wild row drags no prototype away
    double steepness
    double typical_score
    double matrix_rate  # as a share of the prototypes' rate
    Py_ssize_t matrix_period

cdef cppclass Model[T]:
    Codebook[T] book
    Projection[T] space
    Codebook[T]* searched  # the book, or its images under GMLVQ
    bint has_missing
    int32_t* classes  # by prototype

    # Training.
    Rule rule
    Schedule schedule
    int32_t* targets
    double* own_rates
    T* class_lanes
    T* excluded
    T* excluded_too

    # Measuring.
    Py_ssize_t n_classes
    Exponent sharpness
    double* class_scores
    int32_t* winners
    double* out


cdef inline bint score_row(Model[real]* model, const real* x) noexcept nogil:
    if not present(&model.book, x, model.has_missing):
        return False
    if model.searched == &model.book:
        score_units(&model.book)
    else:
        score_images(&model.space, x)
    return True


cdef inline void pull(Model[real]* model, Py_ssize_t unit, double rate) noexcept nogil:
    cdef double score = unit_score(&model.book, unit)
    if score > model.rule.pull_limit > 0:
        rate *= model.rule.pull_limit / score
    move_unit(&model.book, unit, <real>rate)


cdef inline void pull_or_push(Model[real]* model, Py_ssize_t unit, double rate) noexcept nogil:
    """A push grows with the distance, so where classes overlap it has to end somewhere."""
    if unit_score(&model.book, unit) > model.rule.push_limit:
        pull(model, unit, max(0.0, rate))
    else:
        move_unit(&model.book, unit, <real>rate)


cdef inline void move_nearest(Model[real]* model, Py_ssize_t number, double rate) noexcept nogil:
    cdef Py_ssize_t unit = nearest_unit(&model.book, <real*>NULL)
    cdef bint is_right = model.classes[unit] == model.targets[number]
    if model.rule.number == OLVQ1:
        rate = weigh(&model.schedule, model.own_rates[unit], number)
        model.own_rates[unit] = min(
            model.own_rates[unit] / (1 + rate if is_right else 1 - rate), model.schedule.rates[0]
        )
    if is_right:  # a predicted branch lets the move start before the class is loaded
        pull(model, unit, rate)
    else:
        pull_or_push(model, unit, -rate)


cdef inline void move_two_nearest(Model[real]* model, int32_t target, double rate) noexcept nogil:
    cdef Codebook[real]* book = &model.book
    cdef Py_ssize_t second, first = nearest_unit(book, <real*>NULL)
    cdef real* lanes = model.excluded + first - first % group_size(book)
    store(lanes, in_lane_of(book, first, <real>INFINITY))
    second = nearest_unit(book, model.excluded)
    store(lanes, splat(<real>0))
    if second < 0:
        return
    if (model.classes[first] == target) != (model.classes[second] == target):
        if unit_score(book, first) > model.rule.window * unit_score(book, second):
            rate = rate if model.classes[first] == target else -rate
            pull_or_push(model, first, rate)
            pull_or_push(model, second, -rate)
    elif model.rule.number == LVQ3 and model.classes[first] == target:
        pull(model, first, model.rule.epsilon * rate)
        pull(model, second, model.rule.epsilon * rate)


cdef inline void widen_margin(Model[real]* model, int32_t target, double rate) noexcept nogil:
    """Step down the sigmoid of (near - far) / (near + far), the right and wrong class's scores."""
    cdef Codebook[real]* book = model.searched
    cdef Py_ssize_t g, right, wrong, size = group_size(book)
    cdef Vec[real] difference, zero = splat(<real>0), infinity = splat(<real>INFINITY)
    cdef Mask[real] is_right
    cdef double near, far, both, tail
    for g in range(book.n_groups):
        difference = load(model.class_lanes + g * size) - splat(<real>target)
        is_right = less(difference * difference, splat(<real>0.5))
        store(model.excluded + g * size, where(is_right, zero, infinity))
        store(model.excluded_too + g * size, where(is_right, infinity, zero))
    right, wrong = nearest_unit(book, model.excluded), nearest_unit(book, model.excluded_too)
    if right < 0 or wrong < 0:
        return
    near, far = unit_score(book, right), unit_score(book, wrong)
    both = near + far
    if not both > 0:
        return
    near, far = near / both, far / both
    tail = exp(-model.rule.steepness * fabs(near - far))
    rate *= 4 * tail / ((1 + tail) * (1 + tail))
    # The gradient has the factor 1 / both. Scaled by a typical score, it suits any unit of measure.
    rate *= min(1.0, model.rule.typical_score / both)
    if rate < 1e-12:  # moves nothing, but could bring slow subnormals
        return
    if model.rule.number == GMLVQ:
        add_gradient(&model.space, right, model.rule.matrix_rate * rate * far, both)
        add_gradient(&model.space, wrong, -model.rule.matrix_rate * rate * near, both)
    move_unit(&model.book, right, <real>(rate * far))
    move_unit(&model.book, wrong, <real>(-rate * near))
    if model.rule.number == GMLVQ:
        renew_image(&model.space, right)
        renew_image(&model.space, wrong)


cdef void learn(
    Model[real]* model, const real* x, Py_ssize_t number, Py_ssize_t step
) noexcept nogil:
    cdef Schedule* schedule = &model.schedule
    cdef double rate = weigh(schedule, schedule.rates[stage_of(schedule, step)], number)
    cdef int32_t target = model.targets[number]
    if rate > 0 and score_row(model, x):
        if model.rule.number <= OLVQ1:
            move_nearest(model, number, rate)
        elif model.rule.number <= LVQ3:
            move_two_nearest(model, target, rate)
        else:
            widen_margin(model, target, rate)
    step += schedule.first_step + 1
    if model.rule.number == GMLVQ and step % model.rule.matrix_period == 0:
        apply_gradient(&model.space, LONGEST_MATRIX_STEP)


cdef inline void score_classes(Model[real]* model, Py_ssize_t winner, double* out) noexcept nogil:
    cdef Codebook[real]* book = model.searched
    cdef Py_ssize_t c, unit = 0
    cdef double nearest, lowest = unit_score(book, winner)
    cdef bint is_plain = is_in_range(book.scores[winner])
    for c in range(model.n_classes):
        out[c] = INFINITY
    while unit < book.count:  # a class's prototypes lie together
        c, nearest = model.classes[unit], INFINITY
        while unit < book.count and model.classes[unit] == c:
            nearest = min(nearest, book.scores[unit] if is_plain else unit_score(book, unit))
            unit += 1
        out[c] = min(out[c], nearest)
    for c in range(model.n_classes):  # rounding and ties must not hide the winner
        out[c] = max(out[c], lowest * (1 + 1e-12) + 1e-300)
    out[model.classes[winner]] = lowest


cdef inline void share_out(
    double* scores, Py_ssize_t count, double lowest, Exponent sharpness, double* out
) noexcept nogil:
    """Put scores ** -sharpness in `out`, scaled to sum to 1. Infinity pads `scores` to vectors."""
    cdef Vec[double] ratio, zero = splat(<double>0), sums = zero
    cdef Vec[double] top = splat(max(lowest, 1e-320)), least_ratio = splat(1e-300)
    cdef Py_ssize_t v, c
    for v in range(round_up(count, DOUBLE_LANES) // DOUBLE_LANES):
        ratio = top / maximum(load(scores + v * DOUBLE_LANES), top)
        ratio = where(less(ratio, least_ratio), zero, power(maximum(ratio, least_ratio), sharpness))
        store(scores + v * DOUBLE_LANES, ratio)
        sums = sums + ratio
    cdef double scale = 1 / total(sums)
    for c in range(count):
        out[c] = scores[c] * scale


cdef void measure_row(
    Model[real]* model, const real* x, Py_ssize_t number, Py_ssize_t _step
) noexcept nogil:
    cdef Py_ssize_t c, count = model.n_classes
    cdef Py_ssize_t winner = -1
    cdef double* scores = model.class_scores
    if score_row(model, x):
        winner = nearest_unit(model.searched, <real*>NULL)
    if model.winners:
        model.winners[number] = <int32_t>winner
    elif winner < 0:
        for c in range(count):
            model.out[number * count + c] = NAN
    elif model.sharpness.value == 0:
        score_classes(model, winner, model.out + number * count)
    else:
        store(scores + round_up(count, DOUBLE_LANES) - DOUBLE_LANES, splat(<double>INFINITY))
        score_classes(model, winner, scores)
        share_out(
            scores, count, scores[model.classes[winner]], model.sharpness,
            model.out + number * count,
        )


cdef real* open_model(
    Model[real]* model, rows, prototypes, classes, matrix, list owner
) except NULL:
    cdef const Source* source = open_source(rows)
    cdef Py_ssize_t count = len(prototypes)
    cdef real* values
    bind(&values, prototypes, count * source.n_features)
    bind(&model.classes, classes, count)
    open_codebook(&model.book, values, count, source.n_features, False, owner)
    model.has_missing, model.searched = source.has_missing, &model.book
    if matrix is not None:
        open_projection(&model.space, &model.book, matrix, owner)
        model.searched = &model.space.images
    return values


cdef int run_training(
    real* values, batch, prototypes, classes, matrix, own_rates, Rule rule, rates
) except -1:
    cdef Model[real] model
    cdef list owner = []
    cdef Py_ssize_t unit, count = len(prototypes)
    values = open_model(&model, batch.rows, prototypes, classes, matrix, owner)
    if (rule.number == GMLVQ) != (matrix is not None):
        raise TypeError("GMLVQ alone has a matrix.")
    model.rule = rule
    open_schedule(&model.schedule, batch, rates)
    bind(&model.targets, batch.targets, open_source(batch.rows).n_rows)
    bind(&model.own_rates, own_rates, count)
    model.class_lanes = reserve_by_unit(&model.book, owner)
    model.excluded = reserve_by_unit(&model.book, owner)
    model.excluded_too = reserve_by_unit(&model.book, owner)
    for unit in range(count):
        model.class_lanes[unit] = model.classes[unit]
    cdef Py_ssize_t n_values = prototypes.size + (0 if matrix is None else 4 * matrix.size)
    run_steps(batch.rows, batch.order, batch.draws, <Step>learn[real], &model, n_values)
    read_units(&model.book, values)
    if matrix is not None:
        read_matrix(&model.space, matrix)
    return 0


def train(batch, prototypes, classes, matrix, own_rates, Rule rule, rates):
    """Update `prototypes`, OLVQ1's `own_rates` and GMLVQ's `matrix` by each row of the batch."""
    if open_source(batch.rows).is_double:
        run_training(<double*>NULL, batch, prototypes, classes, matrix, own_rates, rule, rates)
    else:
        run_training(<float*>NULL, batch, prototypes, classes, matrix, own_rates, rule, rates)


cdef int run_measuring(
    real* _type, rows, prototypes, classes, matrix, winners, out, double sharpness, int n_threads
) except -1:
    cdef list owner = []
    cdef Py_ssize_t thread, n_tasks = 0, n = open_source(rows).n_rows
    cdef Py_ssize_t n_classes = 0 if out is None else out.shape[1]
    cdef Py_ssize_t n_values = prototypes.size + (0 if matrix is None else matrix.size)
    cdef Model[real]* model
    if out is not None and not 0 <= classes.min() <= classes.max() < n_classes:
        raise ValueError("A prototype belongs to no class.")
    n_threads = useful_threads(n_threads, n // 1024 + 1, n * (n_values / 8.0 + 50))
    cdef Feed* feeds = <Feed*>reserve(owner, n_threads * sizeof(Feed))
    for thread in range(n_threads):  # a model holds its current row, so each thread needs one
        model = <Model[real]*>reserve(owner, sizeof(model[0]))
        open_model(model, rows, prototypes, classes, matrix, owner)
        model.n_classes, model.sharpness = n_classes, as_exponent(sharpness)
        model.class_scores = <double*>reserve(owner, n_classes * sizeof(double) + VECTOR_BYTES)
        bind(&model.winners, winners, n)
        bind(&model.out, out, n * n_classes)
        n_tasks = plan_steps(
            feeds + thread, rows, None, <Step>measure_row[real], model, n_values, owner
        )
    return run_tasks(feed_rows, feeds, n_tasks, n_threads)


def measure(rows, prototypes, classes, matrix, winners, out, double sharpness, int n_threads):
    """Put each row's nearest prototype in `winners`, or if that is None fill out[row, class].

    That gets the class's lowest score or, with a positive `sharpness`, its probability. A row with
    nothing observed gets -1 or NaN.
    """
    if open_source(rows).is_double:
        run_measuring(
            <double*>NULL, rows, prototypes, classes, matrix, winners, out, sharpness, n_threads
        )
    else:
        run_measuring(
            <float*>NULL, rows, prototypes, classes, matrix, winners, out, sharpness, n_threads
        )
