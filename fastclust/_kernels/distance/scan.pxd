"""One threaded pass over all rows, in spans whose bounds do not depend on the thread count.

A kernel opens a scan, gives it a function that handles one span, and merges in span order
whatever the spans produce.
"""

from libc.stdint cimport int32_t

from ..base.arrays cimport reserve, round_up
from ..base.parallel cimport run_tasks, useful_threads
from ..base.source cimport ROW_PADDING, Source, is_sparse, open_source, values_per_row
from ..base.vec cimport VECTOR_BYTES, real
from .block cimport Block
from .centers cimport SPARE_CENTERS, Centers, open_centers, pack_centers

cdef enum:
    L1_BYTES = 24 * 1024  # the parts of those caches that a block may count on
    L2_BYTES = 192 * 1024
    MAX_BLOCK_ROWS = 256
    SPAN_CYCLES = 400000

cdef struct Span:
    Py_ssize_t index
    Py_ssize_t start
    Py_ssize_t stop

cdef cppclass Scan[T]:
    const Source* source
    Centers[T] centers
    Block[T]** blocks  # one for each thread
    int n_threads
    Py_ssize_t capacity
    Py_ssize_t span_rows
    Py_ssize_t n_spans
    void* visit


cdef inline Py_ssize_t block_capacity(Py_ssize_t d, Py_ssize_t k, Py_ssize_t size) noexcept nogil:
    """Keep a block in L1, unless the centres are so large that more rows should share a reading."""
    cdef Py_ssize_t tile = 2 * VECTOR_BYTES // 4, rows = L1_BYTES // ((2 * d + k + 8) * size)
    if k * d * size > L1_BYTES:
        rows = min(L2_BYTES // (d * size), max(4 * L2_BYTES // (k * size), d // 2))
    return max(tile, min(rows, MAX_BLOCK_ROWS) // tile * tile)


cdef inline void* carve(char** memory, Py_ssize_t n_bytes) noexcept nogil:
    memory[0] += round_up(n_bytes, 64)
    return memory[0] - round_up(n_bytes, 64)


cdef inline int open_blocks(
    Scan[real]* scan, Py_ssize_t n_scores, Py_ssize_t scratch_bytes, list owner
) except -1:
    """Give each thread a block with room for `n_scores` scores a row, and scratch memory."""
    cdef Py_ssize_t rows = scan.capacity
    cdef Py_ssize_t width = 0 if is_sparse(scan.source) else round_up(scan.source.n_features, 4)
    cdef Py_ssize_t column = rows * sizeof(real), tile = 2 * VECTOR_BYTES // sizeof(real)
    cdef Py_ssize_t panel_bytes = column * width if n_scores else 0
    cdef Py_ssize_t size = column * (width + n_scores) + panel_bytes + scratch_bytes
    cdef Block[real]* block
    cdef char* memory
    cdef int thread
    cdef Py_ssize_t observed_bytes = 16 * width if scan.source.has_missing else 0
    size += sizeof(Block[real]) + 7 * 8 * rows + observed_bytes + 14 * 64
    scan.blocks = <Block[real]**>reserve(owner, scan.n_threads * sizeof(void*))
    for thread in range(scan.n_threads):
        memory = <char*>reserve(owner, size)
        block = scan.blocks[thread] = <Block[real]*>carve(&memory, sizeof(Block[real]))
        block.source, block.centers, block.capacity = scan.source, &scan.centers, rows
        block.n_unusable, block.n_ahead, block.tile_scores = 0, 0, n_scores * tile
        block.screen = block.tree = NULL
        block.rows = <const real**>carve(&memory, rows * sizeof(void*))
        block.scales = <double*>carve(&memory, rows * 8) if scan.source.is_cosine else NULL
        block.sizes = <Py_ssize_t*>carve(&memory, rows * 8) if width == 0 else NULL
        block.labels = <int32_t*>carve(&memory, rows * 4)
        block.norms = <real*>carve(&memory, column)
        block.best = <real*>carve(&memory, column)
        block.second = <real*>carve(&memory, column)
        block.panel = <real*>carve(&memory, panel_bytes)
        block.scores = <real*>carve(&memory, column * n_scores)
        block.buffer = <real*>carve(&memory, column * width + ROW_PADDING)
        block.observed = <double*>carve(&memory, observed_bytes)
        block.scratch = carve(&memory, scratch_bytes)
    return 0


cdef inline void plan_scan(Scan[real]* scan, Py_ssize_t k, int n_threads) noexcept nogil:
    """Size blocks and spans for work that compares each row with k centres."""
    cdef Py_ssize_t n = scan.source.n_rows, d = values_per_row(scan.source)
    cdef Py_ssize_t tile = 2 * VECTOR_BYTES // 4  # screening has float32's tiles in both types
    cdef double row_cycles = 4 + (d + 3.0) * (k + 6) * sizeof(real) / (2 * VECTOR_BYTES)
    cdef Py_ssize_t rows = <Py_ssize_t>(<double>SPAN_CYCLES / row_cycles)
    # Small inputs get at least 8 spans, large ones at most 4096 or as many as Ctrl-C needs.
    rows = max(min(rows, n // 8), min(n // 4096, 100 * rows), 1)
    scan.capacity = min(block_capacity(d, k, sizeof(real)), round_up(max(n, 1), tile))
    scan.span_rows = round_up(round_up(rows, scan.capacity), 64)  # whole words of a row bitmap
    scan.n_spans = (n + scan.span_rows - 1) // scan.span_rows
    scan.n_threads = useful_threads(n_threads, scan.n_spans, n * row_cycles)


cdef inline int open_packed_scan(
    Scan[real]* scan, int n_threads, Py_ssize_t scratch_bytes, list owner
) except -1:
    """Finish opening a scan whose source is set and whose centres are packed."""
    plan_scan(scan, scan.centers.count, n_threads)
    return open_blocks(scan, scan.centers.count + SPARE_CENTERS, scratch_bytes, owner)


cdef inline int open_scan(
    Scan[real]* scan, object rows, object centers, int n_threads, Py_ssize_t scratch_bytes,
    list owner,
) except -1:
    """Prepare to score rows against centres. `owner` keeps the memory alive."""
    scan.source = open_source(rows)
    open_centers(&scan.centers, scan.source, centers, owner)
    pack_centers(&scan.centers, owner)
    return open_packed_scan(scan, n_threads, scratch_bytes, owner)


cdef inline int open_exact_scan(
    Scan[real]* scan, object rows, object centers, int n_threads, list owner
) except -1:
    """Prepare for fetch_rows and exact_score alone, which costs next to nothing."""
    scan.source = open_source(rows)
    open_centers(&scan.centers, scan.source, centers, owner)
    plan_scan(scan, 1, n_threads)
    return open_blocks(scan, 0, 0, owner)


cdef inline void visit_span(Scan[real]* scan, Py_ssize_t index, int thread) noexcept nogil:
    cdef Py_ssize_t start = index * scan.span_rows
    if scan.blocks[thread].n_unusable and not scan.source.has_missing:
        return  # the caller will raise, or try again with NaN allowed
    (<void (*)(Block[real]*, Span) noexcept nogil>scan.visit)(
        scan.blocks[thread], Span(index, start, min(start + scan.span_rows, scan.source.n_rows))
    )


cdef inline void visit_float_span(void* scan, Py_ssize_t index, int thread) noexcept nogil:
    visit_span(<Scan[float]*>scan, index, thread)


cdef inline void visit_double_span(void* scan, Py_ssize_t index, int thread) noexcept nogil:
    visit_span(<Scan[double]*>scan, index, thread)


cdef inline Py_ssize_t run_scan(Scan[real]* scan, void* visit, void* job) except -1:
    """Call visit(Block[real]*, Span) on every span. Return 0 if every row was usable."""
    cdef Py_ssize_t n_unusable = 0
    cdef int thread
    scan.visit = visit
    for thread in range(scan.n_threads):
        scan.blocks[thread].job = job
    if real is float:
        run_tasks(visit_float_span, scan, scan.n_spans, scan.n_threads)
    else:
        run_tasks(visit_double_span, scan, scan.n_spans, scan.n_threads)
    for thread in range(scan.n_threads):
        n_unusable += scan.blocks[thread].n_unusable
    return n_unusable
