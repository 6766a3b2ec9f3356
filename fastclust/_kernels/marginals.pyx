"""Gaussian densities of rows with gaps.

Each lane factorises the covariance of its own row's observed features: a missing feature gets a
row and a column of the identity, and so drops out.
"""

cimport numpy as cnp

from .arrays cimport bind, reserve
from .parallel cimport run_tasks, useful_threads
from .power cimport binary_log
from .vec cimport VECTOR_BYTES, Vec, is_number, load, muladd, root, splat, store, where

cnp.import_array()

cdef enum:
    LANES = VECTOR_BYTES // 8
    GROUP = 8  # rows in a task

cdef struct Job:
    Py_ssize_t n_rows
    Py_ssize_t n_features
    Py_ssize_t n_classes
    double* columns
    double* means
    double* covariances
    double* out
    Vec[double]** scratch


cdef inline Vec[double] dot(Vec[double]* a, Vec[double]* b, Py_ssize_t n) noexcept nogil:
    cdef Vec[double] total = splat(<double>0)
    cdef Py_ssize_t i
    for i in range(n):
        total = muladd(a[i], b[i], total)
    return total


cdef inline Vec[double] deviance(
    const Job* job, Py_ssize_t first, Py_ssize_t c, Vec[double]* whitened
) noexcept nogil:
    """Return the log determinant plus the squared Mahalanobis distance, by Cholesky's method."""
    cdef Py_ssize_t i, j, d = job.n_features
    cdef Vec[double]* inverses = whitened + d  # of the diagonal, or 0 for a missing feature
    cdef Vec[double]* factor = whitened + 2 * d
    cdef Vec[double]* line
    cdef double* covariance
    cdef Vec[double] x, pivot, zero = splat(<double>0), one = splat(<double>1), logs = zero
    for i in range(d):
        line, covariance = factor + i * (i - 1) // 2, job.covariances + (c * d + i) * d
        for j in range(i):
            line[j] = (splat(covariance[j]) - dot(line, factor + j * (j - 1) // 2, j)) * inverses[j]
        x = load(<double*>job.columns + i * job.n_rows + first) - splat(job.means[c * d + i])
        pivot = where(is_number(x), splat(covariance[i]) - dot(line, line, i), one)
        inverses[i] = where(is_number(x), one / root(pivot), zero)
        whitened[i] = where(is_number(x), (x - dot(line, whitened, i)) * inverses[i], zero)
        logs = logs + binary_log(pivot)
    return muladd(logs, splat(<double>0.6931471805599453), dot(whitened, whitened, d))


cdef void score_group(void* argument, Py_ssize_t group, int thread) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef Py_ssize_t c, v, first
    for v in range(GROUP // LANES):
        first = group * GROUP + v * LANES
        for c in range(job.n_classes):
            store(job.out + c * job.n_rows + first, deviance(job, first, c, job.scratch[thread]))


def deviances(columns, means, covariances, out, int n_threads):
    """Fill out[class, row] from columns[feature, row], whose rows number a multiple of 8."""
    cdef Job job
    cdef list owner = []
    cdef Py_ssize_t d = len(columns), n = columns.shape[1], k = len(means)
    cdef int thread
    job.n_rows, job.n_features, job.n_classes = n, d, k
    bind(&job.columns, columns, d * n)
    bind(&job.means, means, k * d)
    bind(&job.covariances, covariances, k * d * d)
    bind(&job.out, out, k * n)
    n_threads = useful_threads(n_threads, n // GROUP, n * k * d * (d * d / 32.0 + 4))
    job.scratch = <Vec[double]**>reserve(owner, n_threads * sizeof(void*))
    for thread in range(n_threads):
        job.scratch[thread] = <Vec[double]*>reserve(owner, d * (d + 3) // 2 * VECTOR_BYTES)
    run_tasks(score_group, &job, n // GROUP, n_threads)
