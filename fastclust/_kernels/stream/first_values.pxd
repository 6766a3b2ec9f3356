"""A column's first distinct values and their counts, kept so that later ones can expose wild ones.

The narrowest run that holds a majority of them is trusted (the shorth; Andrews and others, 1972).
"""

cdef enum:
    FIRST_VALUES = 16
    # A value is wild if it lies MIN_WIDTHS + EXTRA_WIDTHS / m^3 widths outside a run of m values.
    # A run of few is often narrow by chance.
    MIN_WIDTHS = 8
    EXTRA_WIDTHS = 1600

cdef struct Tally:
    double* values  # in rising order
    double* counts
    Py_ssize_t size

cdef struct Run:
    Py_ssize_t first
    Py_ssize_t last


cdef inline void add_value(Tally* tally, double value, double count) noexcept nogil:
    """Count a value. The tally must have room for a new one."""
    cdef Py_ssize_t i, place = 0
    while place < tally.size and tally.values[place] < value:
        place += 1
    if place == tally.size or tally.values[place] != value:
        for i in range(tally.size, place, -1):
            tally.values[i], tally.counts[i] = tally.values[i - 1], tally.counts[i - 1]
        tally.values[place], tally.counts[place] = value, 0
        tally.size += 1
    tally.counts[place] += count


cdef inline double count_between(
    const Tally* tally, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double count = 0
    for i in range(start, stop):
        count += tally.counts[i]
    return count


cdef inline Run ordinary_run(const Tally* tally, double max_wild) noexcept nogil:
    """Return the values that are not wild. At most `max_wild` cells are wild on either side."""
    cdef const double* values = tally.values
    cdef Py_ssize_t i, first = 0, size = tally.size, steps = size // 2
    for i in range(size - steps):
        if values[i + steps] - values[i] < values[first + steps] - values[first]:
            first = i
    cdef Run run = Run(first, first + steps)
    # More cells, or half of all, are a group of their own, such as the zeros beside amounts.
    max_wild = min(max_wild, (count_between(tally, 0, size) - 1) / 2)
    while run.first > 0 and count_between(tally, 0, run.first) > max_wild:
        run.first -= 1
    while run.last + 1 < size and count_between(tally, run.last + 1, size) > max_wild:
        run.last += 1
    cdef double low = values[run.first], high = values[run.last], length = run.last - run.first + 1
    cdef double reach = (high - low) * (<double>MIN_WIDTHS + <double>EXTRA_WIDTHS / length ** 3)
    while run.first > 0 and low - values[run.first - 1] <= reach:
        run.first -= 1
    while run.last + 1 < size and values[run.last + 1] - high <= reach:
        run.last += 1
    return run
