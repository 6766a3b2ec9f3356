"""Passes of the imputer: along a stream, over a whole table, and to fill without learning."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals

from ..base.arrays cimport reserve
from ..base.interrupt cimport has_stopped, open_watch, raise_if_stopped
from ..base.parallel cimport Task, run_tasks, useful_threads
from ..base.source cimport Source, open_source
from ..online.row_loop cimport (
    Feed, bind_rows, is_readable, open_feed, read_row, reserve_zeros, rows_per_task,
)
from .associators cimport Associators
from .first_values cimport FIRST_VALUES
from .imputer cimport (
    ADAPTIVE, GAUSSIAN, Imputer, Method, absorb_pending, can_learn_from, fill_and_learn, fill_row,
    imputer_size, is_in_range, is_wild, open_imputer, start_columns, widen_range, write_filled,
)
from .gaussian cimport (
    BLOCK_ROWS, Gaussian, Solver, Sums, absorb, add_row, find_precision, finish_sums, merge_sums,
    open_solver, place_sums, sums_size,
)

cnp.import_array()

cdef enum:
    MAX_PARTS = 64
    PARTS_BYTES = 32 << 20
    MIN_SPAN = 256

cdef struct Worker:
    Feed feed
    Solver solver
    bint has_failed
    char own_cache_line[64]

cdef struct Job:
    Imputer imputer
    Worker* workers
    int n_threads
    Py_ssize_t n_rows
    Py_ssize_t span  # rows in a task
    Py_ssize_t n_spans
    Py_ssize_t first_span
    Sums* parts
    Gaussian* judge  # unless NULL, `start` skips the rows that are wild under it
    void* out


cdef int open_job(Job* job, model, rows, out, int n_threads, list owner) except -1:
    cdef const Source* source = open_source(rows)
    cdef Py_ssize_t thread, n = source.n_rows, d = source.n_features
    if d != model.n_features:
        raise ValueError(f"X has {d} features, but the model has {model.n_features}.")
    job.n_rows, job.first_span = n, 0
    job.judge = NULL
    job.span = min(rows_per_task(d, 0), max(<Py_ssize_t>MIN_SPAN, (n - 1) // MAX_PARTS + 1))
    job.n_spans = (n - 1) // job.span + 1
    job.n_threads = useful_threads(n_threads, job.n_spans, <double>n * d * (d + 16))
    job.workers = <Worker*>reserve(owner, job.n_threads * sizeof(Worker))
    job.out = bind_rows(out, source)
    open_imputer(&job.imputer, model, &job.workers.solver, owner)
    for thread in range(job.n_threads):
        job.workers[thread].has_failed = False
        open_feed(&job.workers[thread].feed, source, owner)
        if thread:
            open_solver(&job.workers[thread].solver, job.imputer.width, owner)
            open_watch(
                &job.workers[thread].solver.watch, job.workers.solver.watch.has_raised, False
            )
    return 0


cdef int invert_interruptibly(Imputer* imputer, Solver* solver) except -1:
    with nogil:
        find_precision(&imputer.gaussian, solver)
    return raise_if_stopped(&solver.watch)


cdef int run_spans(Task run, Job* job, Py_ssize_t n_spans, int n_threads) except -1:
    run_tasks(run, job, n_spans, n_threads)
    return raise_if_stopped(&job.workers.solver.watch)


def state_size(Method method, Py_ssize_t n_features):
    return imputer_size(method, n_features)


cdef void learn_span(void* context, Py_ssize_t span, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t row
    for row in range(span * job.span, min((span + 1) * job.span, job.n_rows)):
        if has_stopped(&job.workers.solver.watch):
            return
        read_row(&job.workers.feed, row)
        fill_and_learn(&job.imputer, &job.workers.solver, &job.workers.feed)
        if job.out:
            write_filled(&job.imputer, &job.workers.feed, job.out, row)


def learn(model, rows, out):
    """Fill each row into `out`, if given, and learn from it. Return False for unusable values."""
    cdef Job job
    cdef list owner = []
    open_job(&job, model, rows, out, 1, owner)
    if not is_readable(&job.workers.feed):
        return False
    run_spans(learn_span, &job, job.n_spans, 1)
    return True


cdef void fill_span(void* context, Py_ssize_t span, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Worker* worker = job.workers + thread
    cdef Py_ssize_t row
    for row in range(span * job.span, min((span + 1) * job.span, job.n_rows)):
        if has_stopped(&worker.solver.watch):
            return
        worker.has_failed |= not read_row(&worker.feed, row)
        fill_row(&job.imputer, &worker.solver, &worker.feed)
        write_filled(&job.imputer, &worker.feed, job.out, row)


def fill(model, rows, out, int n_threads):
    """Fill each row into `out`, leaving the model as it is. Return False for unusable values."""
    cdef Job job
    cdef list owner = []
    cdef Py_ssize_t thread
    model = up_to_date(model)
    open_job(&job, model, rows, out, n_threads, owner)
    run_spans(fill_span, &job, job.n_spans, job.n_threads)
    for thread in range(job.n_threads):
        if job.workers[thread].has_failed:
            return False
    return True


cdef void moments_span(void* context, Py_ssize_t span, int thread) noexcept nogil:
    """Add to the count, the sum and the sum of squares of each column's observed values."""
    cdef Job* job = <Job*>context
    cdef Imputer* imputer = &job.imputer
    cdef Feed* feed = &job.workers.feed
    cdef Py_ssize_t row, j
    cdef double deviation
    for row in range(span * job.span, min((span + 1) * job.span, job.n_rows)):
        job.workers.has_failed |= not read_row(feed, row)
        if not can_learn_from(imputer, feed) or job.judge and is_wild(job.judge, feed.x):
            continue
        if imputer.n_known[0] < imputer.d:
            start_columns(imputer, feed)
        if imputer.method == GAUSSIAN and not is_in_range(imputer, feed.x):
            widen_range(imputer, feed.x)
        imputer.n_rows[0] += 1
        for j in range(feed.n_missing):
            feed.x[feed.missing[j]] = imputer.gaussian.mean[feed.missing[j]]
            imputer.gaussian.observed[feed.missing[j]] -= 1
        for j in range(imputer.d):
            deviation = feed.x[j] - imputer.gaussian.mean[j]
            imputer.pending.linear[j] += deviation
            imputer.pending.block[j] += deviation * deviation


def start(model, rows, judge=None):
    """Give a fresh Gaussian the columns' means, variances and ranges. Return False for bad values.

    Rows are left out if they are wild under `judge`, a model that was started on them all.
    """
    cdef Job job
    cdef Imputer other
    cdef Solver solver
    cdef list owner = []
    cdef Py_ssize_t j
    cdef double shift, count
    cdef Imputer* imputer = &job.imputer
    open_job(&job, model, rows, None, 1, owner)
    if judge is not None:
        open_imputer(&other, judge, &solver, owner)
        job.judge = &other.gaussian
    run_tasks(moments_span, &job, job.n_spans, 1)
    for j in range(imputer.d):
        imputer.gaussian.observed[j] += imputer.n_rows[0]
        count = max(imputer.gaussian.observed[j], 1.0)
        shift = imputer.pending.linear[j] / count
        imputer.gaussian.mean[j] += shift
        imputer.gaussian.covariance[j * imputer.width + j] = (
            imputer.pending.block[j] / count - shift * shift
        )
        imputer.pending.linear[j] = 0
    invert_interruptibly(imputer, &job.workers.solver)
    return not job.workers.has_failed


def has_wild_values(model):
    """Say whether either end of some column's range is wild."""
    cdef Imputer imputer
    cdef Solver solver
    open_imputer(&imputer, model, &solver, [])
    return is_wild(&imputer.gaussian, imputer.low) or is_wild(&imputer.gaussian, imputer.high)


cdef void sum_span(void* context, Py_ssize_t part, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Worker* worker = job.workers + thread
    cdef Py_ssize_t row, span = job.first_span + part
    for row in range(span * job.span, min((span + 1) * job.span, job.n_rows)):
        read_row(&worker.feed, row)
        if can_learn_from(&job.imputer, &worker.feed) and (
            not job.imputer.gaussian.shrinks or is_in_range(&job.imputer, worker.feed.x)
        ):
            fill_row(&job.imputer, &worker.solver, &worker.feed)
            add_row(job.parts + part, &job.imputer.gaussian, &worker.solver, &worker.feed)


cdef int sum_rows(Job* job, list owner) except -1:
    """Fill each row, and add it to the pending sums."""
    cdef Py_ssize_t part, width = job.imputer.width, size = sums_size(width)
    cdef Py_ssize_t n_parts = min(job.n_spans, MAX_PARTS, max(2, PARTS_BYTES // (8 * size)))
    n_parts = min(n_parts, 2 + job.n_rows // (4 * width))  # a merge costs as much as `width` rows
    job.parts = <Sums*>reserve(owner, n_parts * sizeof(Sums))
    for part in range(n_parts):
        place_sums(job.parts + part, reserve_zeros(owner, size), width)
    while job.first_span < job.n_spans:
        run_spans(sum_span, job, n_parts, job.n_threads)
        PyErr_CheckSignals()
        job.first_span += n_parts
    with nogil:
        for part in range(n_parts):
            finish_sums(job.parts + part, width)
            merge_sums(&job.imputer.pending, job.parts + part, width)
    return 0


def improve(model, rows, int n_threads):
    """Take one step of expectation-maximisation on checked rows, and return its size."""
    cdef Job job
    cdef list owner = []
    cdef double change
    open_job(&job, model, rows, None, n_threads, owner)
    sum_rows(&job, owner)
    with nogil:
        change = absorb(&job.imputer.gaussian, &job.imputer.pending, 0)
    invert_interruptibly(&job.imputer, &job.workers.solver)
    return change


def add_rows(model, rows, bint has_missing, int n_threads):
    """Add checked rows to the pending sums, filled under the model's mean and covariance."""
    cdef Job job
    cdef list owner = []
    open_job(&job, model, rows, None, n_threads, owner)
    job.imputer.gaussian.shrinks = False
    if has_missing:
        invert_interruptibly(&job.imputer, &job.workers.solver)
    sum_rows(&job, owner)


def unknown_columns(model):
    """Return the numbers of the columns that have had no value to learn from."""
    cdef Imputer imputer
    cdef Solver solver
    open_imputer(&imputer, model, &solver, [])
    return [j for j in range(imputer.d) if not imputer.is_known[j]]


def up_to_date(model):
    """Return the model, or a copy of it that has taken in its pending rows."""
    cdef Imputer imputer
    cdef Solver solver
    cdef list owner = []
    open_imputer(&imputer, model, &solver, owner)
    if imputer.method == ADAPTIVE or (
        imputer.gaussian.is_inverted[0] and not imputer.pending.count[0]
    ):
        return model
    model = model._replace(state=model.state.copy())
    open_imputer(&imputer, model, &solver, owner)
    if imputer.pending.count[0]:
        absorb_pending(&imputer)
    invert_interruptibly(&imputer, &solver)
    return model


def layout(model):
    """Return the (offset, shape) of each part of the state, by its name in a saved model."""
    cdef Imputer imputer
    cdef Solver solver
    open_imputer(&imputer, model, &solver, [])
    cdef double* base = imputer.n_rows
    cdef Associators* associators = &imputer.associators
    cdef Gaussian* gaussian = &imputer.gaussian
    cdef Sums* pending = &imputer.pending
    cdef Py_ssize_t n_first = FIRST_VALUES
    line, square = (imputer.d,), (imputer.d, imputer.d)
    shared = {
        "n_rows_learnt": (imputer.n_rows - base, ()),
        "n_known_columns": (imputer.n_known - base, ()),
        "is_known": (imputer.is_known - base, line),
    }
    if imputer.method == ADAPTIVE:
        return shared | {
            "mean": (associators.mean - base, line),
            "observed": (associators.observed - base, line),
            "coefficients": (associators.weights - base, square),
            "intercepts": (associators.intercepts - base, line),
            "energies": (associators.energies - base, line),
        }
    return shared | {
        "has_rare_columns": (imputer.has_rare - base, ()),
        "n_wild_rows": (imputer.n_wild - base, ()),
        "low": (imputer.low - base, line),
        "high": (imputer.high - base, line),
        "n_first_values": (imputer.n_first - base, line),
        "first_values": (imputer.first_values - base, (imputer.d, n_first), n_first),
        "first_counts": (imputer.first_counts - base, (imputer.d, n_first), n_first),
        "weight": (gaussian.weight - base, ()),
        "mean": (gaussian.mean - base, line),
        "observed": (gaussian.observed - base, line),
        "covariance": (gaussian.covariance - base, square),
        "is_inverted": (gaussian.is_inverted - base, ()),
        "scale": (gaussian.scale - base, line),
        "inverse_scale": (gaussian.inverse_scale - base, line),
        "explained": (gaussian.explained - base, line),
        "score_limit": (gaussian.score_limit - base, line),
        "precision": (gaussian.precision - base, square),
        "n_pending": (pending.count - base, ()),
        "pending_observed": (pending.observed - base, line),
        "pending_sum": (pending.linear - base, line),
        "pending_products": (pending.products - base, square),
        "pending_rows": (pending.block - base, (<Py_ssize_t>BLOCK_ROWS, imputer.d)),
    }
