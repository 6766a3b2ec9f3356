"""The one OpenMP loop: numbered tasks, shared among threads, with Ctrl-C between them."""

from cython.parallel cimport prange, threadid

cdef extern from "Python.h":
    int run_signal_handlers "PyErr_CheckSignals"()

cdef extern from "<chrono>" nogil:
    long long milliseconds """std::chrono::duration_cast<std::chrono::milliseconds>(
        std::chrono::steady_clock::now().time_since_epoch()).count"""()

cdef extern from "<atomic>" nogil:
    cppclass Counter "std::atomic<Py_ssize_t>":
        Py_ssize_t fetch_add(Py_ssize_t)
        void store(Py_ssize_t)

ctypedef void (*Task)(void* job, Py_ssize_t task, int thread) noexcept nogil

cdef enum:
    SIGNAL_INTERVAL_MS = 50
    CYCLES_PER_THREAD = 30000  # less work than this does not repay waking a thread


cdef inline int useful_threads(int n_threads, Py_ssize_t n_tasks, double cycles) noexcept nogil:
    cdef double repaid = cycles / <double>CYCLES_PER_THREAD
    return <int>max(1.0, min(<double>n_threads, <double>n_tasks, repaid))


cdef inline int take_tasks(
    Task run, void* job, Py_ssize_t n_tasks, Counter* next_task, int thread
) noexcept nogil:
    """Run tasks until none is left. Return 1 if a signal handler raised."""
    cdef long long checked = milliseconds()
    cdef Py_ssize_t task = next_task.fetch_add(1)
    while task < n_tasks:
        run(job, task, thread)
        if thread == 0 and milliseconds() - checked > SIGNAL_INTERVAL_MS:
            with gil:
                if run_signal_handlers() != 0:
                    next_task.store(n_tasks)
                    return 1
            checked = milliseconds()
        task = next_task.fetch_add(1)
    return 0


cdef inline int run_tasks(Task run, void* job, Py_ssize_t n_tasks, int n_threads) except -1:
    """Call run(job, task, thread) for each task, without the GIL. Keep a task under 0.1 s."""
    cdef Counter next_task
    cdef int _member, interrupted = 0
    next_task.store(0)
    with nogil:
        if n_threads == 1:
            interrupted = take_tasks(run, job, n_tasks, &next_task, 0)
        else:
            for _member in prange(n_threads, num_threads=n_threads, schedule="static"):
                interrupted += take_tasks(run, job, n_tasks, &next_task, threadid())
    return -1 if interrupted else 0
