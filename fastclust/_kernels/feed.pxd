"""Rows one at a time as padded float64, for methods that work through them in order."""

from libc.math cimport fabs
from libc.string cimport memset

from .arrays cimport bind, reserve, round_up
from .source cimport ROW_PADDING, Source

cdef enum:
    FEED_ROWS = 32
    PAD = 8  # doubles in the widest vector. Saved state has one layout on every instruction set

cdef struct Feed:
    const Source* source
    const void* fetched[FEED_ROWS]
    void* buffer
    Py_ssize_t start
    Py_ssize_t stop
    double* x  # the current row, then zeros up to a multiple of PAD
    Py_ssize_t* gaps  # its missing columns, in order
    Py_ssize_t n_gaps


cdef inline double* reserve_zeros(list owner, Py_ssize_t count) except NULL:
    return <double*>memset(reserve(owner, count * sizeof(double)), 0, count * sizeof(double))


cdef inline int open_feed(Feed* feed, const Source* source, list owner) except -1:
    cdef Py_ssize_t d = source.n_features, width = round_up(d, PAD)
    feed.source, feed.start, feed.stop = source, 0, 0
    feed.buffer = reserve(owner, min(<Py_ssize_t>FEED_ROWS, source.n_rows) * d * 8 + ROW_PADDING)
    feed.x = reserve_zeros(owner, 2 * width)
    feed.gaps = <Py_ssize_t*>(feed.x + width)
    return 0


cdef inline const void* stored_row(Feed* feed, Py_ssize_t row) noexcept nogil:
    if not feed.start <= row < feed.stop:
        feed.start, feed.stop = row, min(row + FEED_ROWS, feed.source.n_rows)
        feed.source.fetch(feed.source, row, NULL, feed.stop - row, feed.fetched, feed.buffer)
    return feed.fetched[row - feed.start]


cdef inline void list_gaps(Feed* feed) noexcept nogil:
    cdef Py_ssize_t j, n_gaps = 0, d = feed.source.n_features
    cdef const double* x = feed.x
    cdef Py_ssize_t* gaps = feed.gaps
    for j in range(d):
        gaps[n_gaps] = j
        n_gaps += x[j] != x[j]
    feed.n_gaps = n_gaps


cdef inline bint read_row(Feed* feed, Py_ssize_t row) noexcept nogil:
    """Set `x` and `gaps`. Return False if a value is infinite, or sums of squares could be."""
    cdef const void* values = stored_row(feed, row)
    cdef Py_ssize_t j, n_huge = 0, d = feed.source.n_features
    cdef double* x = feed.x
    if feed.source.is_double:
        for j in range(d):
            x[j] = (<const double*>values)[j]
    else:
        for j in range(d):
            x[j] = (<const float*>values)[j]
    for j in range(d):
        n_huge += fabs(x[j]) > 1e140
    list_gaps(feed)
    return n_huge == 0


cdef inline bint is_readable(Feed* feed) noexcept nogil:
    """Check every row first, so that a bad one leaves a model as it was."""
    cdef Py_ssize_t row
    for row in range(feed.source.n_rows):
        if not read_row(feed, row):
            return False
    return True


cdef inline void write_row(const Feed* feed, void* out, Py_ssize_t row) noexcept nogil:
    """Store `x` as a row of an array of the source's computing type."""
    cdef Py_ssize_t j, d = feed.source.n_features
    cdef const double* x = feed.x
    if feed.source.is_double:
        for j in range(d):
            (<double*>out)[row * d + j] = x[j]
    else:
        for j in range(d):
            (<float*>out)[row * d + j] = <float>x[j]


cdef inline void* bind_rows(array, const Source* source) except? NULL:
    """Point at an array for `write_row`, or at NULL for None."""
    cdef float* singles
    cdef double* doubles
    if source.is_double:
        bind(&doubles, array, source.n_rows * source.n_features)
        return doubles
    bind(&singles, array, source.n_rows * source.n_features)
    return singles


cdef inline Py_ssize_t rows_per_task(Py_ssize_t d, Py_ssize_t n_units) noexcept nogil:
    """Return how many rows take some milliseconds at most, even if half of each is missing."""
    return 1 + <Py_ssize_t>(1e8 / (d * (d * (d / 8.0 + 2) + 4.0 * n_units) + 1000))
