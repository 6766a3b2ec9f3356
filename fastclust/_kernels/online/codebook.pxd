"""Units for the online rules, which take one row at a time and so put units in the vector lanes.

A step is `present`, `score_units`, `nearest_unit`, then `move_unit` or `move_group`. A group is one
vector of units. `present` lists the row's observed features and the rest visit only those, so rows
with missing values take the same path as complete ones.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset

from ..base.arrays cimport reserve
from ..base.vec cimport (
    VECTOR_BYTES, Mask, Vec, lane_bits, least, less, load, lowest_bit, maximum, minimum,
    muladd, real, root, splat, store, store_integers, where,
)
from ..distance.centers cimport MAX_CENTERS, roundoff, smallest_normal
from ..distance.exact cimport dot, inverse_length, squared_distance, squared_length

cdef cppclass Codebook[T]:
    Py_ssize_t count
    Py_ssize_t n_features
    Py_ssize_t n_groups
    bint is_cosine  # cosine: rows are scaled to length 1, and units again after each move
    T* values  # [group][feature][lane]
    T* padding  # by unit: 0, or infinity in the lanes past the last unit
    T* scores  # by unit: the squared distance over the observed features, not rescaled
    T* one_hot  # a 1, with a vector of zeros before it and the rest of one after
    T tolerance  # scores closer than this share are told apart in float64

    # Set by present.
    const T* row  # the observed values
    Py_ssize_t* offsets  # where their features lie in a group
    Py_ssize_t n_observed
    T* row_buffer
    double* unit_buffer  # for exact_unit_score


cdef inline Py_ssize_t group_size(Codebook[real]* _book) noexcept nogil:
    return VECTOR_BYTES // sizeof(real)


cdef inline real* group_values(Codebook[real]* book, Py_ssize_t group) noexcept nogil:
    return book.values + group * book.n_features * group_size(book)


cdef inline real* unit_values(Codebook[real]* book, size_t unit) noexcept nogil:
    """Locate a unit's first feature. The next is group_size further on."""
    cdef size_t size = group_size(book)
    return group_values(book, unit // size) + unit % size


cdef inline void write_unit(Codebook[real]* book, Py_ssize_t unit, const real* x) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(book.n_features):
        unit_values(book, unit)[j * group_size(book)] = x[j]


cdef inline void read_unit(Codebook[real]* book, Py_ssize_t unit, real* out) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(book.n_features):
        out[j] = unit_values(book, unit)[j * group_size(book)]


cdef inline void read_units(Codebook[real]* book, real* out) noexcept nogil:
    cdef Py_ssize_t unit
    for unit in range(book.count):
        read_unit(book, unit, out + unit * book.n_features)


cdef inline real* reserve_by_unit(Codebook[real]* book, list owner) except NULL:
    """Return a zero for each lane of each group."""
    cdef Py_ssize_t n_bytes = book.n_groups * <Py_ssize_t>VECTOR_BYTES
    return <real*>memset(reserve(owner, n_bytes), 0, n_bytes)


cdef inline int open_codebook(
    Codebook[real]* book, const real* units, Py_ssize_t count, Py_ssize_t d, bint is_cosine,
    list owner,
) except -1:
    """Copy units[count][d], which under cosine have length 1. `read_units` copies them back."""
    cdef Py_ssize_t i, size = group_size(book), n_groups = (count + size - 1) // size
    cdef Py_ssize_t n_bytes = n_groups * d * <Py_ssize_t>VECTOR_BYTES
    if not 0 < count <= MAX_CENTERS:
        raise ValueError(f"The number of units must be from 1 to {MAX_CENTERS:d}, not {count}.")
    book.count, book.n_features, book.n_groups, book.is_cosine = count, d, n_groups, is_cosine
    book.values = <real*>memset(reserve(owner, n_bytes), 0, n_bytes)
    book.padding, book.scores = reserve_by_unit(book, owner), reserve_by_unit(book, owner)
    book.one_hot = <real*>reserve(owner, 2 * VECTOR_BYTES) + size
    book.offsets = <Py_ssize_t*>reserve(owner, d * sizeof(Py_ssize_t))
    book.row_buffer = <real*>reserve(owner, d * sizeof(real))
    book.unit_buffer = <double*>reserve(owner, d * sizeof(double))
    book.n_observed = d
    book.tolerance = <real>((2 * d + 16) * roundoff(units))
    for i in range(count):
        write_unit(book, i, units + i * d)
    for i in range(count, n_groups * size):
        book.padding[i] = INFINITY
    for i in range(-size, size):
        book.one_hot[i] = i == 0
    for i in range(d):
        book.offsets[i] = i * size
    return 0


cdef inline bint present(Codebook[real]* book, const real* x, bint has_missing) noexcept nogil:
    """Make x the current row; `has_missing` is the same for all rows. Say whether it is usable.

    It is not with nothing observed, or under cosine with only zeros.
    """
    cdef Py_ssize_t j, n = book.n_features
    cdef real* buffer = book.row_buffer
    cdef Py_ssize_t* offsets = book.offsets
    cdef double scale = 1
    if has_missing:
        for j in range(book.n_features):  # the compiler vectorises this loop, but not the next
            buffer[j] = x[j]
            n -= x[j] != x[j]
        if min(n, book.n_observed) < book.n_features:  # this row or the last has gaps
            n = 0
            for j in range(book.n_features):
                buffer[n], offsets[n] = x[j], j * group_size(book)
                n += x[j] == x[j]
        x = buffer
    if book.is_cosine:  # the observed features get their share of length 1
        scale = inverse_length(x, n) * sqrt(<double>n / book.n_features)
        for j in range(n):
            buffer[j] = <real>(x[j] * scale)
        x = buffer
    book.row, book.n_observed = x, n
    return n > 0 and scale > 0


cdef inline bint is_angular(Codebook[real]* book) noexcept nogil:
    """Say whether the observed part of each unit must be brought to length 1 to be compared."""
    return book.is_cosine and book.n_observed < book.n_features


cdef inline Vec[real] add_square(Vec[real] sums, Vec[real] x, const real* units) noexcept nogil:
    x = x - load(units)
    return muladd(x, x, sums)


cdef inline void score_four_groups(Codebook[real]* book, Py_ssize_t first) noexcept nogil:
    """Score as score_group does, to the bit, so that equal units tie."""
    # The compiler would keep arrays of sums on the stack, which costs short rows a third more.
    cdef Py_ssize_t j, n = book.n_observed, size = group_size(book), stride = book.n_features * size
    cdef const real* values = group_values(book, first)
    cdef const real* at = book.padding + first * size
    cdef real* scores = book.scores + first * size
    cdef Vec[real] x, a = load(at), b = load(at + size)
    cdef Vec[real] c = load(at + 2 * size), d = load(at + 3 * size)
    cdef Vec[real] a2 = splat(<real>0), b2 = a2, c2 = a2, d2 = a2
    for j in range(n >> 1):
        x, at = splat(<real>book.row[2 * j]), values + book.offsets[2 * j]
        a, b = add_square(a, x, at), add_square(b, x, at + stride)
        c, d = add_square(c, x, at + 2 * stride), add_square(d, x, at + 3 * stride)
        x, at = splat(<real>book.row[2 * j + 1]), values + book.offsets[2 * j + 1]
        a2, b2 = add_square(a2, x, at), add_square(b2, x, at + stride)
        c2, d2 = add_square(c2, x, at + 2 * stride), add_square(d2, x, at + 3 * stride)
    if n & 1:
        x, at = splat(<real>book.row[n - 1]), values + book.offsets[n - 1]
        a, b = add_square(a, x, at), add_square(b, x, at + stride)
        c, d = add_square(c, x, at + 2 * stride), add_square(d, x, at + 3 * stride)
    store(scores, a + a2)
    store(scores + size, b + b2)
    store(scores + 2 * size, c + c2)
    store(scores + 3 * size, d + d2)


cdef inline void score_group(Codebook[real]* book, Py_ssize_t group) noexcept nogil:
    cdef Py_ssize_t j, n = book.n_observed
    cdef const real* values = group_values(book, group)
    cdef Vec[real] even = load(book.padding + group * group_size(book)), odd = splat(<real>0)
    for j in range(n >> 1):
        even = add_square(even, splat(<real>book.row[2 * j]), values + book.offsets[2 * j])
        odd = add_square(odd, splat(<real>book.row[2 * j + 1]), values + book.offsets[2 * j + 1])
    if n & 1:
        even = add_square(even, splat(<real>book.row[n - 1]), values + book.offsets[n - 1])
    store(book.scores + group * group_size(book), even + odd)


cdef inline void score_angles(Codebook[real]* book) noexcept nogil:
    cdef Py_ssize_t g, j, size = group_size(book)
    cdef Vec[real] unit, inner, squares, two = splat(<real>2)
    cdef Vec[real] share = splat(<real>(<double>book.n_observed / book.n_features))
    for g in range(book.n_groups):
        inner, squares = splat(<real>0), splat(smallest_normal(book.values))
        for j in range(book.n_observed):
            unit = load(group_values(book, g) + book.offsets[j])
            inner = muladd(splat(<real>book.row[j]), unit, inner)
            squares = muladd(unit, unit, squares)
        inner = maximum(splat(<real>0), two - two * inner / root(squares * share))
        store(book.scores + g * size, inner + load(book.padding + g * size))


cdef inline void score_units(Codebook[real]* book) noexcept nogil:
    """Set book.scores for the current row. Under cosine a score is 2 - 2 cos."""
    cdef Py_ssize_t g
    if is_angular(book):
        score_angles(book)
        return
    # Lone groups wait on their own sums, so they go first and the others fill the time.
    if book.n_groups & 3 == 3 and book.n_groups > 4:
        score_four_groups(book, book.n_groups - 4)
    else:
        for g in range(book.n_groups & ~3, book.n_groups):
            score_group(book, g)
    for g in range(book.n_groups >> 2):
        score_four_groups(book, 4 * g)


cdef inline double exact_unit_score(Codebook[real]* book, Py_ssize_t unit) noexcept nogil:
    """Return a unit's score in float64."""
    cdef const real* values = unit_values(book, unit)
    cdef Py_ssize_t j, n = book.n_observed
    cdef double* observed = book.unit_buffer
    for j in range(n):
        observed[j] = values[book.offsets[j]]
    if not is_angular(book):
        return squared_distance(book.row, 1, observed, n)
    cdef double squares = squared_length(observed, n) * n / book.n_features
    return 2 - 2 * dot(book.row, observed, n) / sqrt(squares) if squares else 2


cdef inline Py_ssize_t break_tie(
    Codebook[real]* book, const real* excluded, real limit
) noexcept nogil:
    cdef Py_ssize_t unit, winner = -1
    cdef double score, lowest = INFINITY
    for unit in range(book.count):
        if not (book.scores[unit] > limit or (excluded and excluded[unit])):
            score = exact_unit_score(book, unit)
            if score < lowest or winner < 0:
                winner, lowest = unit, score
    return winner


cdef inline Py_ssize_t nearest_unit(Codebook[real]* book, const real* excluded) noexcept nogil:
    """Return the unit that float64 finds nearest, the lowest on a tie, or -1 if all are excluded.

    `excluded` is NULL, or comes from reserve_by_unit and has infinity for the units to pass over.
    """
    cdef Py_ssize_t g, size = group_size(book)
    cdef Vec[real] score, lowest, limit, best = splat(<real>INFINITY), second = best
    cdef Vec[real] group = splat(<real>0), best_group = group
    cdef real floor = book.tolerance * 8 if is_angular(book) else (
        4 * book.n_features * smallest_normal(excluded)
    )
    cdef int32_t groups[16]
    cdef real limits[16]
    cdef unsigned near, lane
    for g in range(book.n_groups):
        score = load(book.scores + g * size)
        if excluded:
            score = score + load(excluded + g * size)
        best_group = where(less(score, best), group, best_group)
        second, best = minimum(maximum(best, score), second), minimum(score, best)
        group = group + splat(<real>1)
    store_integers(&groups[0], best_group)
    lowest = least(best)
    lane = lowest_bit(~lane_bits(less(lowest, best)))
    limit = muladd(lowest, splat(<real>(1 + book.tolerance)), splat(floor))
    near = lane_bits(~less(limit, best))
    if near & (near - 1) or lane_bits(~less(limit, second)):
        store(&limits[0], limit)
        return break_tie(book, excluded, limits[0])
    return groups[lane] * size + lane


cdef inline void normalise_group(
    Codebook[real]* book, Py_ssize_t group, Mask[real] chosen
) noexcept nogil:
    cdef Py_ssize_t j, size = group_size(book)
    cdef real* values = group_values(book, group)
    cdef Vec[real] scale, squares = splat(<real>0), one = splat(<real>1)
    for j in range(book.n_features):
        squares = muladd(load(values + j * size), load(values + j * size), squares)
    scale = where(chosen & less(splat(<real>0), squares), one / root(squares), one)
    for j in range(book.n_features):
        store(values + j * size, load(values + j * size) * scale)


cdef inline void move_group(Codebook[real]* book, Py_ssize_t group, Vec[real] rates) noexcept nogil:
    """Add rate * (row - unit) to each unit of a group. A rate of 0 leaves a unit's bits alone."""
    cdef Py_ssize_t j
    cdef real* values = group_values(book, group)
    cdef const real* row = book.row
    cdef Vec[real] unit, zero = splat(<real>0)
    for j in range(book.n_observed):
        unit = load(values + book.offsets[j])
        store(values + book.offsets[j], muladd(splat(<real>row[j]) - unit, rates, unit))
    if book.is_cosine:
        normalise_group(book, group, less(zero, rates) | less(rates, zero))


cdef inline Vec[real] in_lane_of(Codebook[real]* book, size_t unit, real value) noexcept nogil:
    """Return a vector with `value` in the unit's lane, and zeros."""
    cdef Vec[real] zero = splat(<real>0)
    return where(
        less(zero, load(book.one_hot - unit % <size_t>group_size(book))), splat(value), zero
    )


cdef inline void move_unit(Codebook[real]* book, size_t unit, real rate) noexcept nogil:
    """Add rate * (row - unit) to one unit."""
    # Whole vectors are stored: the next search would stall on loading what scalar stores wrote.
    move_group(book, unit // <size_t>group_size(book), in_lane_of(book, unit, rate))


cdef inline bint is_in_range(real score) noexcept nogil:
    """Say whether a score is clear of overflow and underflow."""
    return real is double or 1e-30 < score < 1e38


cdef inline double unit_score(Codebook[real]* book, Py_ssize_t unit) noexcept nogil:
    """Return a unit's score, for rows of any scale."""
    return book.scores[unit] if is_in_range(book.scores[unit]) else exact_unit_score(book, unit)
