"""Delivers rows of any numeric type, byte order and layout as float32 or float64.

Kernels fetch a block of rows at a time through source.pxd. Rows that already lie in the computing
type are used where they are; the others are converted into the caller's buffer, so no table is
ever copied whole.
"""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)
from libc.string cimport memcpy, memset

from .arrays cimport bind, reserve, round_up
from .parallel cimport run_tasks, useful_threads
from .source cimport ROW_PADDING, Csr, Source
from .vec cimport VECTOR_BYTES, Vec, load_columns, prefetch_far, real, store

cnp.import_array()

cdef enum:
    STRIP_ROWS = 256
    TASK_VALUES = 1 << 14  # that one task of `take` copies

cdef struct Half:
    uint16_t bits

ctypedef fused stored:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    Half
    float
    double

cdef struct Run:  # equally spaced values of one type
    const char* data
    Py_ssize_t stride
    int size
    char kind
    bint is_swapped

cdef struct Storage:
    Run row  # an array's first row
    Py_ssize_t row_stride
    const char* last_in_place  # rows that start later lack the padding; NULL if all need converting
    Csr csr  # `starts` is NULL for dense data
    Run* columns  # set where columns are the faster way through the data

cdef struct Gather:
    const Source* source
    Py_ssize_t* ids
    Py_ssize_t count
    Py_ssize_t task_rows
    float* singles  # the output, in one of the two types
    double* doubles


cdef inline float from_half(uint32_t half) noexcept nogil:
    cdef uint32_t exponent = half & 0x7C00U
    cdef uint32_t is_subnormal = exponent == 0, is_special = exponent == 0x7C00U
    # Moves the exponent's bias from 15 to 127. A subnormal gets a leading 1, taken off below.
    cdef uint32_t bits = ((half & 0x7FFFU) << 13) + ((112 + 112 * is_special + is_subnormal) << 23)
    cdef uint32_t leading_bits = is_subnormal * (113 << 23)
    cdef float value, leading
    memcpy(&value, &bits, 4)
    memcpy(&leading, &leading_bits, 4)
    value -= leading
    memcpy(&bits, &value, 4)
    bits |= (half & 0x8000U) << 16
    memcpy(&value, &bits, 4)
    return value


cdef inline void convert_one(const char* data, stored* _type, real* out) noexcept nogil:
    cdef stored value
    memcpy(&value, data, sizeof(stored))
    if stored is Half:
        out[0] = from_half(value.bits)
    else:
        out[0] = <real>value


cdef void convert_values(
    Run run, stored* tag, const Py_ssize_t* ids, Py_ssize_t count, real* out, Py_ssize_t out_step
) noexcept nogil:
    cdef Py_ssize_t i
    cdef size_t byte
    cdef const char* data
    cdef char swapped[8]
    if ids == NULL and not run.is_swapped and run.stride == sizeof(stored) and out_step == 1:
        for i in range(count):  # the compiler vectorises this loop
            convert_one(run.data + i * sizeof(stored), tag, out + i)
        return
    for i in range(count):
        data = run.data + (ids[i] if ids else i) * run.stride
        if run.is_swapped:
            for byte in range(sizeof(stored)):
                swapped[byte] = data[sizeof(stored) - 1 - byte]
            data = swapped
        convert_one(data, tag, out + i * out_step)


cdef void convert(
    Run run, const Py_ssize_t* ids, Py_ssize_t count, real* out, Py_ssize_t step
) noexcept nogil:
    if run.kind == b"f":
        if run.size == 2:
            convert_values(run, <Half*>NULL, ids, count, out, step)
        elif run.size == 4:
            convert_values(run, <float*>NULL, ids, count, out, step)
        else:
            convert_values(run, <double*>NULL, ids, count, out, step)
    elif run.kind == b"i":
        if run.size == 1:
            convert_values(run, <int8_t*>NULL, ids, count, out, step)
        elif run.size == 2:
            convert_values(run, <int16_t*>NULL, ids, count, out, step)
        elif run.size == 4:
            convert_values(run, <int32_t*>NULL, ids, count, out, step)
        else:
            convert_values(run, <int64_t*>NULL, ids, count, out, step)
    elif run.size == 1:
        convert_values(run, <uint8_t*>NULL, ids, count, out, step)
    elif run.size == 2:
        convert_values(run, <uint16_t*>NULL, ids, count, out, step)
    elif run.size == 4:
        convert_values(run, <uint32_t*>NULL, ids, count, out, step)
    else:
        convert_values(run, <uint64_t*>NULL, ids, count, out, step)


cdef inline const real* column_strip(
    Run run, Py_ssize_t start, const Py_ssize_t* ids, Py_ssize_t count, real* buffer
) noexcept nogil:
    """Return some of a column's values side by side, in place if they lie so."""
    cdef Py_ssize_t line
    run.data += start * run.stride
    if ids == NULL and run.stride == run.size:
        for line in range((count * run.size + 63) // 64):  # too many streams for the hardware
            prefetch_far(run.data + count * run.size + 64 * line)
        if run.kind == b"f" and run.size == sizeof(real) and not run.is_swapped:
            if <size_t>run.data % sizeof(real) == 0:
                return <const real*>run.data
    convert(run, ids, count, buffer, 1)
    return buffer


cdef void interleave(
    const Run* columns, Py_ssize_t d, Py_ssize_t start, const Py_ssize_t* ids, Py_ssize_t count,
    real* out,
) noexcept nogil:
    """Turn at most STRIP_ROWS values of each column into rows, a vector of columns at a time."""
    cdef Py_ssize_t i, j, step, group, first, n = VECTOR_BYTES // sizeof(real)
    cdef Py_ssize_t width = 16 // sizeof(real)
    # With few columns a vector spills into the next rows, so the last rows go one by one.
    cdef Py_ssize_t steps = max(0, count - (n - 1) // d) // width
    cdef real buffers[16][STRIP_ROWS]
    cdef const real* strips[16]
    cdef Vec[real] rows[4]
    for group in range((d + n - 1) // n):
        first = max(0, min(group * n, d - n))
        for j in range(n):
            strips[j] = strips[0] if j >= d else column_strip(
                columns[first + j], start, ids, count, &buffers[j][0]
            )
        for step in range(steps):
            load_columns(&strips[0], step * width, rows)
            for i in range(width):
                store(out + (step * width + i) * d + first, rows[i])
        for i in range(steps * width, count):
            for j in range(min(n, d)):
                out[i * d + first + j] = strips[j][i]


cdef void copy_rows(
    const Source* source, Py_ssize_t start, const Py_ssize_t* ids, Py_ssize_t count, real* out
) noexcept nogil:
    cdef const Storage* storage = <const Storage*>source.storage
    cdef Py_ssize_t i, j, row, d = source.n_features
    cdef Run run = storage.row
    if storage.csr.starts:
        memset(out, 0, count * d * sizeof(real))
        for i in range(count):
            row = ids[i] if ids else start + i
            for j in range(storage.csr.starts[row], storage.csr.starts[row + 1]):
                out[i * d + storage.csr.columns[j]] = (<const real*>storage.csr.values)[j]
    elif storage.columns and d > 4:
        for i in range((count + STRIP_ROWS - 1) // STRIP_ROWS):
            row = i * STRIP_ROWS
            interleave(
                storage.columns, d, start if ids else start + row, ids + row if ids else NULL,
                min(count - row, <Py_ssize_t>STRIP_ROWS), out + row * d,
            )
    elif storage.columns:
        for j in range(d):
            run = storage.columns[j]
            run.data += start * run.stride
            convert(run, ids, count, out + j, d)
    elif ids == NULL and storage.row_stride == d * run.stride:
        run.data += start * storage.row_stride
        convert(run, NULL, count * d, out, 1)
    elif d <= 8:  # too short for a call per row
        run.stride = storage.row_stride
        for j in range(d):
            run.data = storage.row.data + start * storage.row_stride + j * storage.row.stride
            convert(run, ids, count, out + j, d)
    else:
        for i in range(count):
            run.data = storage.row.data + (ids[i] if ids else start + i) * storage.row_stride
            convert(run, NULL, d, out + i * d, 1)


cdef inline void point_evenly(
    const char* first, Py_ssize_t stride, Py_ssize_t count, const void** out
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = first + i * stride


cdef bint point_in_place(
    const Storage* storage, Py_ssize_t start, const Py_ssize_t* ids, Py_ssize_t count,
    const void** out,
) noexcept nogil:
    cdef const char* row
    cdef Py_ssize_t i
    if ids == NULL:
        point_evenly(storage.row.data + start * storage.row_stride, storage.row_stride, count, out)
        return max(<const char*>out[0], <const char*>out[count - 1]) <= storage.last_in_place
    for i in range(count):
        row = storage.row.data + ids[i] * storage.row_stride
        if row > storage.last_in_place:
            return False
        out[i] = row
    return True


cdef void fetch(
    const Source* source, Py_ssize_t start, const Py_ssize_t* ids, Py_ssize_t count,
    const void** out, void* buffer,
) noexcept nogil:
    cdef const Storage* storage = <const Storage*>source.storage
    if storage.last_in_place and point_in_place(storage, start, ids, count, out):
        return
    if source.is_double:
        copy_rows(source, start, ids, count, <double*>buffer)
    else:
        copy_rows(source, start, ids, count, <float*>buffer)
    point_evenly(<char*>buffer, source.n_features * (8 if source.is_double else 4), count, out)


cdef void gather_rows(void* shared, Py_ssize_t task, int _thread) noexcept nogil:
    cdef Gather* job = <Gather*>shared
    cdef Py_ssize_t first = task * job.task_rows, at = first * job.source.n_features
    cdef Py_ssize_t count = min(job.task_rows, job.count - first)
    if job.source.is_double:
        copy_rows(job.source, 0, job.ids + first, count, job.doubles + at)
    else:
        copy_rows(job.source, 0, job.ids + first, count, job.singles + at)


cdef Run along(cnp.ndarray array, int axis) noexcept:
    return Run(
        <const char*>cnp.PyArray_DATA(array), cnp.PyArray_STRIDE(array, axis),
        cnp.PyArray_ITEMSIZE(array), array.descr.kind, not cnp.PyArray_ISNOTSWAPPED(array),
    )


cdef class Reader:
    """Reads a 2-D array, a list of equally long 1-D columns, or a Csr of _core/data/sparse.py."""

    cdef Source source
    cdef Storage storage
    cdef list owned
    cdef readonly object capsule

    def __init__(
        self, data, Py_ssize_t n_rows, Py_ssize_t n_features, bint is_double, bint is_cosine
    ):
        self.owned = [data]
        self.source = Source(
            n_rows, n_features, is_double, is_cosine, False, fetch, &self.storage, NULL, 0, 0, NULL
        )
        self.capsule = PyCapsule_New(&self.source, NULL, NULL)
        if isinstance(data, list):
            self.describe_columns(data)
        elif isinstance(data, tuple):
            self.describe_csr(data)
        else:
            self.describe_array(data)

    @property
    def has_missing(self):
        return self.source.has_missing

    @has_missing.setter
    def has_missing(self, bint value):
        self.source.has_missing = value

    cdef int describe_columns(self, list columns) except -1:
        cdef Py_ssize_t j
        self.storage.columns = <Run*>reserve(self.owned, len(columns) * sizeof(Run))
        for j in range(len(columns)):
            self.storage.columns[j] = along(columns[j], 0)
        return 0

    cdef int describe_csr(self, csr) except -1:
        cdef Py_ssize_t i, longest = 0, n = self.source.n_rows, d = self.source.n_features
        cdef int32_t* columns
        cdef Py_ssize_t* starts
        bind(&starts, csr.starts, n + 1)
        bind(&columns, csr.columns, starts[n])
        for i in range(n):
            longest = max(longest, starts[i + 1] - starts[i])
        self.storage.csr = Csr(<const char*>cnp.PyArray_DATA(csr.values), columns, starts, longest)
        # Visiting only the stored values pays for wide rows that are under a quarter full.
        if d > 64 and 4 * starts[n] < <double>n * d:
            self.source.csr = &self.storage.csr
        return 0

    cdef int describe_array(self, cnp.ndarray array) except -1:
        cdef Py_ssize_t j, d = self.source.n_features, stride = cnp.PyArray_STRIDE(array, 0)
        cdef Run row = along(array, 1)
        if d == 1:
            row.stride = row.size
        self.storage.row, self.storage.row_stride = row, stride
        if row.stride == row.size:
            self.source.first_row, self.source.row_stride = row.data, stride
            self.source.row_bytes = d * row.size
        if (
            row.kind == b"f"
            and row.size == row.stride == (8 if self.source.is_double else 4)
            and cnp.PyArray_ISBEHAVED_RO(array)
        ):
            self.storage.last_in_place = (
                row.data + max(0, stride * (self.source.n_rows - 1))
                + d * row.size - round_up(d * row.size, ROW_PADDING)
            )
        elif abs(stride) < abs(row.stride):
            self.storage.columns = <Run*>reserve(self.owned, d * sizeof(Run))
            for j in range(d):
                self.storage.columns[j] = along(array, 0)
                self.storage.columns[j].data += j * row.stride
        return 0

    def take_stored(self, ids, cnp.ndarray values, columns):
        """Copy the stored values and columns of some sparse rows, whose numbers must be valid."""
        cdef Csr csr = self.storage.csr
        cdef Py_ssize_t i, start, size, done = 0, itemsize = 8 if self.source.is_double else 4
        cdef char* out = <char*>cnp.PyArray_DATA(values)
        cdef Py_ssize_t* numbers
        cdef int32_t* places
        bind(&numbers, ids, len(ids))
        bind(&places, columns, len(values))
        for i in range(len(ids)):
            start = csr.starts[numbers[i]]
            size = csr.starts[numbers[i] + 1] - start
            memcpy(out + done * itemsize, csr.values + start * itemsize, size * itemsize)
            memcpy(places + done, csr.columns + start, size * sizeof(int32_t))
            done += size

    def take(self, ids, out, int n_threads):
        """Copy the rows numbered in `ids` into `out`, in the computing type."""
        cdef Py_ssize_t i, count = len(ids), d = self.source.n_features
        cdef Gather job = Gather(&self.source, NULL, count, TASK_VALUES // (d + 1) + 1, NULL, NULL)
        cdef Py_ssize_t n_tasks = (count + job.task_rows - 1) // job.task_rows
        bind(&job.ids, ids, count)
        for i in range(count):
            if not 0 <= job.ids[i] < self.source.n_rows:
                raise IndexError(f"There is no row {job.ids[i]}.")
        if self.source.is_double:
            bind(&job.doubles, out, count * d)
        else:
            bind(&job.singles, out, count * d)
        n_threads = useful_threads(n_threads, n_tasks, count * (d + 50.0))
        run_tasks(gather_rows, &job, n_tasks, n_threads)
