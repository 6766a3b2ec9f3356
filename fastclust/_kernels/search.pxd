"""The nearest centre by the fastest exact means: screening where it pays, else all scores."""

from libc.string cimport memset

from .arrays cimport reserve
from .block cimport Block, fetch_rows
from .centers cimport Centers
from .codes cimport WORDS, Codes, encode_centers
from .pairs cimport Survivor, pair_cost
from .rank cimport rank_centers, score_and_rank
from .scan cimport Scan, open_scan
from .score cimport fill_panel, score_panel
from .screen cimport Screen, screen_panel
from .source cimport is_sparse
from .vec cimport BYTE_DOT_LIMIT, HAS_BYTE_DOT, VECTOR_BYTES, real

cdef enum:
    MIN_SCREENED_ROWS = 256  # fewer do not repay encoding the centres
    MAX_SCREENED_FEATURES = 16384  # so that sums of byte products fit 31 bits


cdef inline double full_cost(Centers[real]* centers) noexcept nogil:
    """Estimate the time of all a row's scores, in float32 multiply-adds at the peak rate."""
    cdef double d = centers.n_features
    return sizeof(real) / 4 * (centers.count * (d + 5) + 10 * d)


cdef inline double screened_cost(Centers[real]* centers, double n_checks) noexcept nogil:
    cdef double d = centers.n_features, rate = 4 if BYTE_DOT_LIMIT == 255 else 2
    cdef double fixed = centers.count * (d / rate + 9) + 4 * sizeof(real) * d + 30 * WORDS
    return fixed + n_checks * pair_cost(centers.values, d)


cdef inline bint can_screen(Scan[real]* scan) noexcept nogil:
    cdef Py_ssize_t c
    cdef double largest = 0
    if not (
        HAS_BYTE_DOT
        and scan.centers.is_expanded
        and not is_sparse(scan.source)
        and scan.source.n_rows >= MIN_SCREENED_ROWS
        and scan.source.n_features <= MAX_SCREENED_FEATURES
        and scan.centers.floor_error < 1e24
        and 1.1 * screened_cost(&scan.centers, 1) < full_cost(&scan.centers)
    ):
        return False
    for c in range(scan.centers.count):
        largest = max(largest, <double>scan.centers.offsets[c])
    return 1e-18 < largest < 1e24  # the bounds are in float32


cdef inline bint screening_prunes(Scan[real]* scan) noexcept nogil:
    """Try it on rows from all over. The verdict must not depend on the threads."""
    cdef Block[real]* block = scan.blocks[0]
    cdef Py_ssize_t ids[32]
    cdef Py_ssize_t i, count = min(32, block.capacity)
    for i in range(count):
        ids[i] = (2 * i + 1) * scan.source.n_rows // (2 * count)
    fetch_rows(block, 0, ids, count)
    fill_panel(block)
    if not screen_panel(block):
        return False
    cdef double n_checks = (<Screen*>block.screen).n_checks / <double>count
    return screened_cost(&scan.centers, n_checks) < full_cost(&scan.centers)


cdef inline int open_search(
    Scan[real]* scan, object rows, object centers, int n_threads, Py_ssize_t scratch_bytes,
    list owner,
) except -1:
    """Do open_scan, for a kernel that calls find_nearest and reads no other score."""
    cdef Codes codes
    cdef Screen* screen
    cdef int thread
    open_scan(scan, rows, centers, n_threads, scratch_bytes, owner)
    if not can_screen(scan):
        return 0
    encode_centers(&codes, &scan.centers, owner)
    for thread in range(scan.n_threads):
        scan.blocks[thread].screen = screen = <Screen*>reserve(owner, sizeof(Screen))
        screen.codes, screen.n_checks = codes, 0
        screen.words = <float*>reserve(owner, 2 * codes.n_words * VECTOR_BYTES)
        memset(screen.words, 0, 2 * codes.n_words * VECTOR_BYTES)
        screen.survivors = <Survivor*>reserve(owner, len(centers) * sizeof(Survivor))
    if not screening_prunes(scan):
        for thread in range(scan.n_threads):
            scan.blocks[thread].screen = NULL
    return 0


cdef inline void find_nearest(Block[real]* block) noexcept nogil:
    """Set block.labels, block.best and block.second for the fetched rows; see rank_centers."""
    if block.screen == NULL:
        score_and_rank(block)
        return
    fill_panel(block)
    if not screen_panel(block):
        score_panel(block)
        rank_centers(block)
