"""The rules that fuse supports, which lie as [classifier, class, row] with rows in the lanes.

They are the weighted mean, product and vote, Sugeno's fuzzy integral (1974) and Chen's fuzzy TOPSIS
(2000). docs/internals/classifiers.md gives the formulas. `h` holds the supports of one vector of
rows.
"""

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from ..base.arrays cimport bind, reserve
from ..base.parallel cimport run_tasks, useful_threads
from ..base.power cimport binary_log, two_to
from ..base.vec cimport (
    VECTOR_BYTES, Vec, less, load, maximum, minimum, muladd, real, root, splat, store,
    store_integers, where,
)
from .shares cimport write_lanes

cnp.import_array()

cdef enum:
    SPAN = 1024  # rows in a thread's task

cdef enum Rule:
    MEAN, PRODUCT, VOTE, SUGENO, TOPSIS, DECIDE

RULES = {"mean": MEAN, "product": PRODUCT, "vote": VOTE, "sugeno": SUGENO, "topsis": TOPSIS}

cdef struct Job:
    Rule rule
    Py_ssize_t n_voters
    Py_ssize_t n_classes
    Py_ssize_t n_rows
    const void* supports
    const double* importances
    double interaction  # Sugeno's lambda
    Py_ssize_t n_benefits  # TOPSIS: the later classifiers give distances
    void* out
    int32_t* labels
    char** scratch


cdef inline Vec[real] read_lanes(const real* values, Py_ssize_t count) noexcept nogil:
    cdef real room[16]
    if count * sizeof(real) >= VECTOR_BYTES:
        return load(values)
    store(&room[0], splat(<real>1))
    memcpy(room, values, count * sizeof(real))
    return load(&room[0])


cdef inline Vec[real] first_largest(const Vec[real]* values, Py_ssize_t count) noexcept nogil:
    cdef Vec[real] best = values[0], label = splat(<real>0)
    cdef Py_ssize_t c
    for c in range(1, count):
        label = where(less(best, values[c]), splat(<real>c), label)
        best = maximum(best, values[c])
    return label


cdef inline void weigh(const Job* job, const Vec[real]* h, Vec[real]* scores) noexcept nogil:
    """The weighted mean of the supports, of their logarithms, or of the votes."""
    cdef Py_ssize_t e, c, k = job.n_classes
    cdef Vec[real] term, vote, top = splat(<real>-INFINITY), zero = splat(<real>0)
    for c in range(k):
        scores[c] = zero
    for e in range(job.n_voters):
        vote = first_largest(h + e * k, k) if job.rule == VOTE else zero
        for c in range(k):
            term = h[e * k + c]
            if job.rule == PRODUCT:  # one classifier's 0 is no veto
                term = binary_log(maximum(term, splat(<real>1e-6)))
            elif job.rule == VOTE:
                term = vote - splat(<real>c)
                term = where(less(term * term, splat(<real>0.5)), splat(<real>1), zero)
            scores[c] = muladd(term, splat(<real>job.importances[e]), scores[c])
    if job.rule == PRODUCT:
        for c in range(k):
            top = maximum(top, scores[c])
        for c in range(k):
            scores[c] = two_to(scores[c] - top)


cdef inline void integrate(const Job* job, const Vec[real]* h, Vec[real]* scores) noexcept nogil:
    """Sugeno's integral. A set's measure does not depend on its order, so nothing is sorted."""
    cdef Py_ssize_t c, e, other, k = job.n_classes
    cdef Vec[real] measure, joined
    cdef double g
    for c in range(k):
        scores[c] = splat(<real>0)
        for e in range(job.n_voters):
            measure = splat(<real>0)
            for other in range(job.n_voters):
                g = job.importances[other]
                joined = muladd(measure, splat(<real>(1 + job.interaction * g)), splat(<real>g))
                measure = where(less(h[other * k + c], h[e * k + c]), measure, joined)
            scores[c] = maximum(scores[c], minimum(h[e * k + c], measure))


cdef inline void sort_voters(Vec[real]* h, Py_ssize_t count, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t done, e
    cdef Vec[real] low
    for done in range(1, count):
        for e in range(count - done):
            low = minimum(h[e * k], h[(e + 1) * k])
            h[(e + 1) * k] = maximum(h[e * k], h[(e + 1) * k])
            h[e * k] = low


cdef inline void add_criterion(
    Vec[real]* h, Py_ssize_t count, Py_ssize_t k, bint is_cost, real weight, Vec[real]* from_worst,
    Vec[real]* from_best,
) noexcept nogil:
    """Add the vertex distances of the triangular numbers (least, median, most) of some voters."""
    cdef Py_ssize_t c, v
    cdef Vec[real] tiny = splat(<real>1e-30), bound = splat(<real>(INFINITY if is_cost else 0))
    cdef Vec[real] vertices[3]
    cdef Vec[real] value, low, high
    for c in range(k):
        sort_voters(h + c, count, k)
        bound = minimum(bound, h[c]) if is_cost else maximum(bound, h[(count - 1) * k + c])
    bound = maximum(bound, tiny)
    for c in range(k):
        vertices[0], vertices[2] = h[c], h[(count - 1) * k + c]
        vertices[1] = (h[(count - 1) // 2 * k + c] + h[count // 2 * k + c]) * splat(<real>0.5)
        low = high = splat(<real>0)
        for v in range(3):
            value = bound / maximum(vertices[v], tiny) if is_cost else vertices[v] / bound
            value = maximum(value * splat(weight), splat(<real>1e-15))  # no subnormal square
            low = muladd(value, value, low)
            value = splat(<real>1) - value
            high = muladd(value, value, high)
        from_worst[c] = from_worst[c] + root(low)
        from_best[c] = from_best[c] + root(high)


cdef inline void rank_alternatives(const Job* job, Vec[real]* h, Vec[real]* scores) noexcept nogil:
    """Chen's fuzzy TOPSIS. A criterion weighs its voters' mean importance."""
    cdef Py_ssize_t c, e, first, count, k = job.n_classes
    cdef double weight
    cdef int is_cost
    for c in range(2 * k):
        scores[c] = splat(<real>0)
    for is_cost in range(2):
        first = job.n_benefits if is_cost else 0
        count = job.n_voters - first if is_cost else job.n_benefits
        weight = 0
        for e in range(count):
            weight += job.importances[first + e] / count
        if count:
            add_criterion(h + first * k, count, k, is_cost, <real>weight, scores, scores + k)
    for c in range(k):
        scores[c] = scores[c] / (scores[c] + scores[k + c])


cdef inline void fuse_span(const Job* job, Vec[real]* h, Py_ssize_t span) noexcept nogil:
    cdef Py_ssize_t c, k = job.n_classes, n = job.n_rows, i = span * SPAN, stop = min(i + SPAN, n)
    cdef Py_ssize_t lanes = VECTOR_BYTES // sizeof(real)
    cdef Vec[real]* scores = h + job.n_voters * k
    cdef Vec[real] total
    cdef int32_t labels[16]
    while i < stop:
        for c in range(job.n_voters * k):
            h[c] = read_lanes(<const real*>job.supports + c * n + i, n - i)
        if job.rule == DECIDE:
            store_integers(&labels[0], first_largest(h, k))
            memcpy(job.labels + i, labels, 4 * min(lanes, n - i))
        else:
            if job.rule == SUGENO:
                integrate(job, h, scores)
            elif job.rule == TOPSIS:
                rank_alternatives(job, h, scores)
            else:
                weigh(job, h, scores)
            total = splat(<real>0)
            for c in range(k):
                scores[c] = maximum(splat(<real>1e-30), scores[c])  # no support at all is a tie
                total = total + scores[c]
            for c in range(k):
                write_lanes(<real*>job.out + c * n + i, scores[c] / total, n - i)
        i += lanes


cdef void fuse_floats(void* job, Py_ssize_t span, int thread) noexcept nogil:
    fuse_span(<Job*>job, <Vec[float]*>(<Job*>job).scratch[thread], span)


cdef void fuse_doubles(void* job, Py_ssize_t span, int thread) noexcept nogil:
    fuse_span(<Job*>job, <Vec[double]*>(<Job*>job).scratch[thread], span)


cdef int run(real* values, Job* job, supports, out, int n_threads) except -1:
    cdef Py_ssize_t size = job.n_classes * job.n_rows, n_spans = (job.n_rows + SPAN - 1) // SPAN
    cdef list owner = []
    cdef int thread
    bind(&values, supports, job.n_voters * size)
    job.supports = values
    bind(&values, out, size)
    job.out = values
    n_threads = useful_threads(n_threads, n_spans, 0.5 * job.n_voters * size)
    job.scratch = <char**>reserve(owner, n_threads * sizeof(char*))
    for thread in range(n_threads):
        job.scratch[thread] = <char*>reserve(owner, (job.n_voters + 2) * job.n_classes * 64)
    if real is float:
        return run_tasks(fuse_floats, job, n_spans, n_threads)
    else:
        return run_tasks(fuse_doubles, job, n_spans, n_threads)


cdef int dispatch(Job* job, supports, out, int n_threads) except -1:
    job.n_voters, job.n_classes, job.n_rows = supports.shape
    if supports.itemsize == 8:
        return run(<double*>NULL, job, supports, out, n_threads)
    return run(<float*>NULL, job, supports, out, n_threads)


def fuse(rule, supports, importances, double interaction, int n_benefits, out, int n_threads):
    """Fill out[class, row] with the rule's scores, scaled to sum to 1 in each row."""
    cdef Job job
    cdef double* weights = NULL
    bind(&weights, importances, len(supports))
    job.rule, job.importances, job.interaction = RULES[rule], weights, interaction
    job.n_benefits = min(n_benefits, len(supports))
    dispatch(&job, supports, out, n_threads)


def decide(supports, labels, int n_threads):
    """Fill `labels` with each row's first class of the largest supports[class, row]."""
    cdef Job job
    job.rule = DECIDE
    bind(&job.labels, labels, <Py_ssize_t>supports.shape[1])
    dispatch(&job, supports[None], None, n_threads)
