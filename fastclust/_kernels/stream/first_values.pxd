"""A column's first distinct values, kept in order so that later ones can show which were wild.

The narrowest run that holds a majority of them is trusted (the shorth; Andrews and others, 1972).
"""

cdef enum:
    FIRST_VALUES = 16
    # A value is wild if it lies MIN_WIDTHS + EXTRA_WIDTHS / m^3 widths outside a run of m values.
    # A run of few is often narrow by chance.
    MIN_WIDTHS = 8
    EXTRA_WIDTHS = 1600

cdef struct Run:
    Py_ssize_t first
    Py_ssize_t last


cdef inline bint insert_distinct(double* values, Py_ssize_t count, double value) noexcept nogil:
    """Add a value to `count` sorted ones. Return False if it is among them."""
    cdef Py_ssize_t i, place = 0
    while place < count and values[place] < value:
        place += 1
    if place < count and values[place] == value:
        return False
    for i in range(count, place, -1):
        values[i] = values[i - 1]
    values[place] = value
    return True


cdef inline Run ordinary_run(const double* values, Py_ssize_t count) noexcept nogil:
    """Return the sorted values that are not wild."""
    cdef Py_ssize_t i, first = 0, steps = count // 2
    for i in range(count - steps):
        if values[i + steps] - values[i] < values[first + steps] - values[first]:
            first = i
    cdef double low = values[first], high = values[first + steps], size = steps + 1
    cdef double reach = (high - low) * (<double>MIN_WIDTHS + <double>EXTRA_WIDTHS / size ** 3)
    cdef Run run = Run(first, first + steps)
    while run.first > 0 and low - values[run.first - 1] <= reach:
        run.first -= 1
    while run.last + 1 < count and values[run.last + 1] - high <= reach:
        run.last += 1
    return run
