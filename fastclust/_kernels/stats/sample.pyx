"""Draws an importance sample by stratified sampling, with no array of probabilities.

Of `size` draws, a row with weight w and cost c in a cluster of weight W is due

    size * w * (c / (2 * total cost) + 1 / (4 * total weight) + 1 / (4 * k * W))

for k clusters: the sensitivity bound of Bachem, Lucic and Krause (2017), with simpler factors.
A drawn row gets the weight w / due, so that weighted sums stay unbiased.
"""

cimport numpy as cnp
from libc.stdint cimport int32_t

import numpy as np

from ..base.arrays cimport bind
from ..base.parallel cimport run_tasks, useful_threads

cnp.import_array()

cdef enum:
    SPAN_ROWS = 16384
    MAX_SPANS = 64

cdef struct Job:
    int32_t* labels
    double* costs
    double* weights
    Py_ssize_t n_rows, n_spans, n_clusters
    double* totals  # by span: its cost, then each cluster's weight, that of the label -1 first

    double* rates  # by cluster: the draws that a unit of weight is due
    double cost_rate
    # By span, first in it and then before it: the rows that are due a whole draw, and the others'
    # dues. The draws lie at fixed points of that running sum.
    Py_ssize_t* n_certain
    double* reached
    double* points
    Py_ssize_t* n_passed  # by span: the points before it

    Py_ssize_t* ids
    double* shares


cdef inline Py_ssize_t first_row(const Job* job, Py_ssize_t span) noexcept nogil:
    return job.n_rows * span // job.n_spans


cdef inline double weight_of(const Job* job, Py_ssize_t i) noexcept nogil:
    return job.weights[i] if job.weights else 1


cdef inline double due_to(const Job* job, Py_ssize_t i) noexcept nogil:
    return weight_of(job, i) * (job.rates[job.labels[i]] + job.cost_rate * job.costs[i])


cdef void add_totals(void* shared, Py_ssize_t span, int _thread) noexcept nogil:
    cdef Job job = (<Job*>shared)[0]
    cdef double* totals = job.totals + span * (job.n_clusters + 2)
    cdef double cost = 0
    cdef Py_ssize_t i
    for i in range(first_row(&job, span), first_row(&job, span + 1)):
        totals[2 + job.labels[i]] += weight_of(&job, i)
        cost += weight_of(&job, i) * job.costs[i]
    totals[0] = cost


cdef void add_dues(void* shared, Py_ssize_t span, int _thread) noexcept nogil:
    cdef Job job = (<Job*>shared)[0]
    cdef Py_ssize_t i, n_certain = 0
    cdef double due, reached = 0
    for i in range(first_row(&job, span), first_row(&job, span + 1)):
        due = due_to(&job, i)
        if due < 1:
            reached += due
        else:
            n_certain += 1
    job.n_certain[span + 1], job.reached[span + 1] = n_certain, reached


cdef void draw_span(void* shared, Py_ssize_t span, int _thread) noexcept nogil:
    cdef Job job = (<Job*>shared)[0]
    cdef Py_ssize_t i, point = job.n_passed[span], stop = job.n_passed[span + 1]
    cdef Py_ssize_t place = point + job.n_certain[span]
    cdef double due, share, reached = 0, before = job.reached[span]
    for i in range(first_row(&job, span), first_row(&job, span + 1)):
        due = due_to(&job, i)
        share = weight_of(&job, i) if due >= 1 else 0  # it stands for itself
        if due < 1:
            reached += due
            while point < stop and job.points[point] < before + reached:
                point += 1
                share += weight_of(&job, i) / due
        if share:
            job.ids[place], job.shares[place] = i, share
            place += 1


def draw(labels, costs, weights, Py_ssize_t n_clusters, uniforms, int n_threads):
    """Return about one row for each of `uniforms`, and the weights that make them stand for all.

    Half the draws follow the rows' costs, a quarter their weights, and a quarter are shared
    equally among the clusters. Each run of rows that is due one draw gets one.
    """
    cdef Job job
    cdef Py_ssize_t n = len(labels), size = len(uniforms)
    cdef Py_ssize_t n_spans = min(n // <Py_ssize_t>SPAN_ROWS + 1, <Py_ssize_t>MAX_SPANS)
    job.n_rows, job.n_spans, job.n_clusters = n, n_spans, n_clusters
    n_threads = useful_threads(n_threads, n_spans, 5.0 * n)
    bind(&job.labels, labels, n)
    bind(&job.costs, costs, n)
    bind(&job.weights, weights, n)

    by_span = np.zeros((n_spans, n_clusters + 2))
    bind(&job.totals, by_span, n_spans * (n_clusters + 2))
    run_tasks(add_totals, &job, n_spans, n_threads)
    totals, rates = by_span.sum(axis=0), np.zeros(n_clusters + 1)
    used = np.flatnonzero(totals[2:])
    masses = totals[2:][used]
    rates[used + 1] = size / 4.0 * (1 / masses.sum() + 1 / (len(used) * masses))
    job.cost_rate = size / 2.0 / totals[0] if totals[0] > 1e-300 else 0
    bind(&job.rates, rates, n_clusters + 1)
    job.rates += 1  # the label -1 comes first

    n_certain, reached = np.zeros(n_spans + 1, np.intp), np.zeros(n_spans + 1)
    bind(&job.n_certain, n_certain, n_spans + 1)
    bind(&job.reached, reached, n_spans + 1)
    run_tasks(add_dues, &job, n_spans, n_threads)
    n_certain.cumsum(out=n_certain)
    points = np.arange(size) + uniforms
    n_passed = points.searchsorted(reached.cumsum(out=reached))
    bind(&job.points, points, size)
    bind(&job.n_passed, n_passed, n_spans + 1)

    cdef Py_ssize_t room = size + job.n_certain[n_spans]
    ids, shares = np.empty(room, np.intp), np.zeros(room)
    bind(&job.ids, ids, room)
    bind(&job.shares, shares, room)
    run_tasks(draw_span, &job, n_spans, n_threads)
    return ids[shares > 0], shares[shares > 0]
