"""The perceptron: one epoch of its rule, and its responses, in float64."""

cimport numpy as cnp
from libc.stdint cimport int32_t

from .arrays cimport bind
from .exact cimport DOUBLE_LANES, add_scaled
from .source cimport open_source
from .steps cimport Step, run_steps
from .vec cimport Vec, load, muladd, real, splat, total, widen

cnp.import_array()

cdef struct Job:
    Py_ssize_t n_features
    Py_ssize_t n_neurons
    int32_t* targets
    double* weights  # [neuron][feature, then the bias]
    double* lags  # alike: each change times the steps before it, which gives the mean weights
    Py_ssize_t first_step
    Py_ssize_t n_errors
    double* responses


cdef inline double respond(const double* weights, const real* x, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t j, at
    cdef Vec[double] even = splat(<double>0), odd = even
    cdef double result = 0
    if d >= DOUBLE_LANES:
        for j in range(d // (2 * DOUBLE_LANES)):
            at = 2 * j * DOUBLE_LANES
            even = muladd(widen(x + at), load(weights + at), even)
            odd = muladd(widen(x + at + DOUBLE_LANES), load(weights + at + DOUBLE_LANES), odd)
        if d & DOUBLE_LANES:
            at = d & ~(2 * DOUBLE_LANES - 1)
            even = muladd(widen(x + at), load(weights + at), even)
        result = total(even + odd)
    for j in range(d & ~(DOUBLE_LANES - 1), d):
        result += weights[j] * x[j]
    return result + weights[d]


cdef inline void correct(
    Job* job, Py_ssize_t neuron, const real* x, double sign, Py_ssize_t step
) noexcept nogil:
    cdef Py_ssize_t d = job.n_features, at = neuron * (d + 1)
    cdef double lag = sign * (job.first_step + step)
    add_scaled(job.weights + at, x, sign, d)
    add_scaled(job.lags + at, x, lag, d)
    job.weights[at + d] += sign
    job.lags[at + d] += lag


cdef void learn(Job* job, const real* x, Py_ssize_t number, Py_ssize_t step) noexcept nogil:
    cdef Py_ssize_t neuron, answer = 0, d = job.n_features, target = job.targets[number]
    cdef double response, highest = respond(job.weights, x, d)
    if job.n_neurons == 1:
        if (highest >= 0) != target:
            correct(job, 0, x, 2 * target - 1, step)
            job.n_errors += 1
        return
    for neuron in range(1, job.n_neurons):
        response = respond(job.weights + neuron * (d + 1), x, d)
        answer = neuron if response > highest else answer
        highest = max(highest, response)
    if answer != target:
        correct(job, target, x, 1, step)
        correct(job, answer, x, -1, step)
        job.n_errors += 1


cdef void measure_row(Job* job, const real* x, Py_ssize_t number, Py_ssize_t _step) noexcept nogil:
    cdef Py_ssize_t neuron, d = job.n_features
    for neuron in range(job.n_neurons):
        job.responses[number * job.n_neurons + neuron] = respond(
            job.weights + neuron * (d + 1), x, d
        )


cdef int run(Job* job, rows, weights, Step for_float, Step for_double) except -1:
    cdef Step step = for_double if open_source(rows).is_double else for_float
    job.n_features, job.n_neurons = open_source(rows).n_features, len(weights)
    bind(&job.weights, weights, job.n_neurons * (job.n_features + 1))
    return run_steps(rows, None, None, step, job, weights.size)


def train(rows, targets, weights, lags, Py_ssize_t first_step):
    """Present the rows in order, and return the number of errors. One neuron has two classes."""
    cdef Job job
    job.first_step, job.n_errors = first_step, 0
    bind(&job.targets, targets, open_source(rows).n_rows)
    bind(&job.lags, lags, <Py_ssize_t>weights.size)
    run(&job, rows, weights, <Step>learn[float], <Step>learn[double])
    return job.n_errors


def measure(rows, weights, responses):
    """Fill responses[row, neuron]."""
    cdef Job job
    bind(&job.responses, responses, open_source(rows).n_rows * len(weights))
    run(&job, rows, weights, <Step>measure_row[float], <Step>measure_row[double])
