"""The nearest centre by the fastest exact means: a tree, screening, or all scores."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memset

from ..base.arrays cimport reserve
from ..base.source cimport is_sparse
from ..base.vec cimport BYTE_DOT_RATE, HAS_BYTE_DOT, VECTOR_BYTES, real
from .argmin cimport rank_centers, score_and_rank
from .block cimport Block, fetch_rows
from .centers cimport BOXED_CENTERS, Centers
from .pairs cimport Survivor, pair_cost
from .prefilter cimport Screen, screen_panel
from .quantize cimport WORDS, Codes, encode_centers
from .scan cimport Scan, open_scan
from .score cimport fill_panel, score_panel
from .tree cimport FAN, Tree, build_tree, search_tree

cdef enum:
    MIN_SCREENED_ROWS = 256  # fewer do not repay encoding the centres, or a trial
    MAX_SCREENED_FEATURES = 16384  # so that sums of byte products fit 31 bits
    MAX_TREE_FEATURES = 16
    TRIAL_RUNS = 8  # of four consecutive rows, which show whether a tree prunes


cdef inline double full_cost(Centers[real]* centers) noexcept nogil:
    """Estimate the time of all a row's scores, in float32 multiply-adds at the peak rate."""
    cdef double d = centers.n_features
    return sizeof(real) / 4 * (centers.count * (d + 5) + 10 * d)


cdef inline double screened_cost(Centers[real]* centers, double n_checks) noexcept nogil:
    cdef double d = centers.n_features
    cdef double pair = d / 4 + 9 if BYTE_DOT_RATE == 4 else d / 3 + 13
    cdef double fixed = centers.count * pair + 4 * sizeof(real) * d + 30 * WORDS
    return fixed + n_checks * pair_cost(centers.values, d)


cdef inline bint can_screen(Centers[real]* centers) noexcept nogil:
    cdef Py_ssize_t c
    cdef double largest = 0
    if not (
        HAS_BYTE_DOT
        and centers.is_expanded
        and not is_sparse(centers.source)
        and centers.n_features <= MAX_SCREENED_FEATURES
        and centers.floor_error < 1e24
        and 1.1 * screened_cost(centers, 1) < full_cost(centers)
    ):
        return False
    for c in range(centers.count):
        largest = max(largest, <double>centers.offsets[c])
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


cdef inline int open_screens(Scan[real]* scan, const Codes* codes, list owner) except -1:
    """Let an open scan screen, unless a trial shows that too many centres survive."""
    cdef Screen* screen
    cdef Py_ssize_t k = scan.centers.count
    cdef int thread
    for thread in range(scan.n_threads):
        scan.blocks[thread].screen = screen = <Screen*>reserve(owner, sizeof(Screen))
        screen.codes, screen.n_checks = codes[0], 0
        screen.listed, screen.n_listed = codes.everyone, k
        screen.words = <float*>reserve(owner, 2 * codes.n_words * VECTOR_BYTES)
        memset(screen.words, 0, 2 * codes.n_words * VECTOR_BYTES)
        screen.lanes = <int32_t*>reserve(owner, (k + 68) * sizeof(int32_t))
        screen.survivors = <Survivor*>reserve(owner, 2 * (k + 4) * sizeof(Survivor))
        screen.shortlist = screen.survivors + k + 4
    cdef bint prunes = scan.source.n_rows < MIN_SCREENED_ROWS or screening_prunes(scan)
    for thread in range(scan.n_threads):
        if prunes:  # one tile at a time stays in the nearest cache
            scan.blocks[thread].capacity = 2 * WORDS
        else:
            scan.blocks[thread].screen = NULL
    return 0


cdef inline double tree_cost(Centers[real]* centers, double n_visits) noexcept nogil:
    """Estimate the time of a row's search, in the unit of full_cost."""
    return n_visits * (14 * VECTOR_BYTES + 1.0 * sizeof(real) * FAN * centers.n_features)


cdef inline double flat_cost(Centers[real]* centers) noexcept nogil:
    """Estimate a row's time without a tree. Direct differences take two steps for each feature."""
    if not centers.is_expanded:
        return sizeof(real) / 4 * centers.count * (1.5 * centers.n_features + 3)
    return min(full_cost(centers), screened_cost(centers, 1) if HAS_BYTE_DOT else 1e300)


cdef inline bint can_use_tree(Centers[real]* centers, Py_ssize_t n_rows) noexcept nogil:
    """Building one takes about as long as 300 rows without it."""
    return (
        centers.n_features <= MAX_TREE_FEATURES
        and not (centers.source.is_cosine or centers.source.has_missing)
        and n_rows >= 4 * MIN_SCREENED_ROWS
        and centers.floor_error < INFINITY
        and tree_cost(centers, 2 + centers.n_features) < flat_cost(centers)
    )


cdef inline bint open_tree(Scan[real]* scan, Tree* tree) noexcept nogil:
    """Let an open scan use the tree, unless a trial on rows from all over finds it slower."""
    cdef Block[real]* block = scan.blocks[0]
    cdef Py_ssize_t run, thread, n_visits = 0, n_alike = 0, n = scan.source.n_rows
    cdef Py_ssize_t n_runs = min(<Py_ssize_t>TRIAL_RUNS, n // 128)
    cdef bint pays = scan.centers.n_features <= 4
    block.tree = tree
    for run in range(n_runs):
        fetch_rows(block, (2 * run + 1) * n // (2 * n_runs), NULL, 4)
        n_visits += search_tree(block)
        n_alike += block.labels[0] == block.labels[1] or block.labels[2] == block.labels[3]
    if n_runs:  # box.pxd is faster where consecutive rows are alike
        pays = not (pays and scan.centers.count <= BOXED_CENTERS and 4 * n_alike > n_runs)
        pays &= tree_cost(&scan.centers, n_visits / (4.0 * n_runs)) < flat_cost(&scan.centers)
    block.n_unusable = 0
    for thread in range(scan.n_threads):
        scan.blocks[thread].tree = tree if pays else NULL
    if pays:  # the spans were sized for far more work a row
        scan.span_rows *= max(1, min(16, scan.n_spans // 128))
        scan.n_spans = (n + scan.span_rows - 1) // scan.span_rows
    return pays


cdef inline int open_search(
    Scan[real]* scan, object rows, object centers, int n_threads, Py_ssize_t scratch_bytes,
    bint needs_scores, list owner,
) except -1:
    """Do open_scan, for a kernel that calls find_nearest.

    With `needs_scores`, it leaves a score or a lower bound for each centre of over four features.
    """
    cdef Codes codes
    cdef Tree* tree
    open_scan(scan, rows, centers, n_threads, scratch_bytes, owner)
    if not needs_scores and can_use_tree(&scan.centers, scan.source.n_rows):
        tree = <Tree*>reserve(owner, sizeof(Tree))
        build_tree(tree, &scan.centers, owner)
        if open_tree(scan, tree):
            return 0
    if scan.source.n_rows >= MIN_SCREENED_ROWS and can_screen(&scan.centers):
        encode_centers(&codes, &scan.centers, owner)
        open_screens(scan, &codes, owner)
    return 0


cdef inline void find_nearest(Block[real]* block) noexcept nogil:
    """Set block.labels, block.best and block.second for the fetched rows; see rank_centers."""
    if block.tree:
        search_tree(block)
        return
    if block.screen == NULL:
        score_and_rank(block)
        return
    fill_panel(block)
    if not screen_panel(block):
        score_panel(block)
        rank_centers(block)
