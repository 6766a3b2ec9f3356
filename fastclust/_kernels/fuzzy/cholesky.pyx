"""The inverse Cholesky factors of covariances: the lower triangular W with W C W' = I.

Gaussian elimination turns [C | I] into [D L' | L^-1], and W = D^(-1/2) L^-1. The two triangles
share one square. LAPACK would leave its own threads spinning during the pass that follows.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt

from ..base.arrays cimport bind
from ..base.parallel cimport run_tasks, useful_threads
from ..distance.exact cimport add_scaled

cnp.import_array()

cdef enum:
    STAGE_PRODUCTS = 1 << 26  # in one task, which Ctrl-C has to wait for

cdef struct Job:
    double* matrices
    Py_ssize_t size
    Py_ssize_t first  # the rows of this stage
    Py_ssize_t stop


cdef void eliminate_rows(void* pointer, Py_ssize_t c, int _thread) noexcept nogil:
    cdef Job* job = <Job*>pointer
    cdef Py_ssize_t i, p, d = job.size
    cdef double* matrix = job.matrices + c * d * d
    cdef double* row
    cdef const double* above
    cdef double factor, scale
    for i in range(job.first, job.stop):
        row = matrix + i * d
        for p in range(i):
            above = matrix + p * d
            factor = row[p] = -above[i] / above[p]
            add_scaled(row, above, factor, p)
            add_scaled(row + i, above + i, factor, d - i)
    for i in range(d if job.stop == d else 0):
        row = matrix + i * d
        scale = 1 / sqrt(row[i])
        for p in range(d):
            row[p] = row[p] * scale if p < i else scale if p == i else 0


def inverse_factors(covariances, int n_threads):
    """Return W for each matrix. It is not finite for one that is not positive definite."""
    cdef Job job
    cdef Py_ssize_t k = len(covariances), d = covariances.shape[1]
    factors = covariances.copy()
    bind(&job.matrices, factors, k * d * d)
    job.size, job.stop = d, 0
    while job.stop < d:
        job.first, job.stop = job.stop, min(d, job.stop + 1 + STAGE_PRODUCTS // (d * d))
        run_tasks(eliminate_rows, &job, k, useful_threads(n_threads, k, 0.2 * k * d * d * d))
        PyErr_CheckSignals()
    return factors
