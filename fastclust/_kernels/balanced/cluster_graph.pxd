"""The graph over clusters, whose edge from a to b is the cheapest move of a row from a to b.

A move costs weight * (squared distance to b - squared distance to a). Listing every move would
take rows x clusters of memory, so three things are left out, each behind a lower bound that tells
a search when it has to look:

- the rows that are far from every border, behind `lowest_margin`;
- all but the cheapest few moves of an edge, behind `Edge.limit`;
- all but the cheapest few edges of a cluster, behind `unlisted_cost`.

Prices only rise while the graph is in use, so a bound that includes a price stays true.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libcpp.algorithm cimport nth_element, pop_heap, push_heap, reverse, sort
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from ..base.vec cimport (
    Vec, lane_bits, least, less, load, lowest_bit, maximum, minimum, real, splat, store,
)
from ..distance.block cimport Block, exact_score, fetch_rows, lanes, score_of, tile_rows
from ..distance.centers cimport largest_finite, roundoff, smallest_normal
from ..distance.score cimport score_rows, score_slack

cdef enum:
    MAX_TILE = 32
    # These trade memory, and time spent on moves that are never made, against looking again.
    FIRST_ROWS = 32
    FIRST_MOVES = 2
    REFILL_GROWTH = 8
    MIN_EDGES = 12
    ROWS_PER_EDGE = 256
    SPARE_EDGES = 1 << 18
    SPARE_BOUNDS = 1 << 22

ctypedef pair[double, Py_ssize_t] Keyed  # a cost or a margin, and whose it is

cdef cppclass Edge:
    int32_t target
    Py_ssize_t capacity
    double cheapest  # no move along the edge costs less
    double limit  # no move that `moves` lacks costs less
    vector[Keyed] moves  # a heap of (-cost, row); a row may have left since

cdef cppclass Cluster:
    Keyed* inner  # (margin, row) for the rows that the graph leaves out
    Py_ssize_t n_inner
    double lowest_margin
    double first_price  # at which the margins were measured
    vector[Py_ssize_t] border  # the other rows; some have left, and some come back and stand twice
    Py_ssize_t n_listed  # how many of `border` the edges have seen
    vector[Edge] edges
    double unlisted_cost  # bounds a move's cost + its target's price, where there is no edge
    vector[double] unlisted  # by target, without its price; empty once SPARE_BOUNDS are used up

cdef cppclass Graph:
    Py_ssize_t k
    const double* weights
    double* prices
    int32_t* labels
    vector[Cluster] clusters
    Py_ssize_t n_spare_edges
    Py_ssize_t n_spare_bounds
    vector[Keyed] scratch
    # Set by bound_moves, for one tile of rows.
    const Py_ssize_t* tile
    double own_costs[MAX_TILE]
    vector[double] cheapest  # for each target


cdef inline double weight_of(Graph* graph, Py_ssize_t row) noexcept nogil:
    return graph.weights[row] if graph.weights else 1


cdef inline void fetch_tile(
    Graph* graph, Block[real]* block, Py_ssize_t a, Py_ssize_t first
) noexcept nogil:
    """Fetch a tile of a's border rows from `first` on, and their costs where they are."""
    cdef vector[Py_ssize_t]* border = &graph.clusters[a].border
    cdef Py_ssize_t i
    graph.tile = border.data() + first
    fetch_rows(block, 0, graph.tile, min(tile_rows(block), <Py_ssize_t>border.size() - first))
    for i in range(block.count):
        graph.own_costs[i] = weight_of(graph, graph.tile[i]) * exact_score(block, i, a)


cdef inline double move_cost(
    Graph* graph, Block[real]* block, Py_ssize_t i, Py_ssize_t b
) noexcept nogil:
    return weight_of(graph, graph.tile[i]) * exact_score(block, i, b) - graph.own_costs[i]


cdef inline void bound_moves(
    Graph* graph, Block[real]* block, Py_ssize_t a, Py_ssize_t first
) noexcept nogil:
    """Fetch a tile, and turn its scores into lower bounds on the costs of its rows' moves."""
    cdef real weights[MAX_TILE]
    cdef real own[MAX_TILE]
    cdef real* scores
    cdef Py_ssize_t i, lane, b, v, n = lanes(block)
    cdef double u = roundoff(block.scores)
    cdef Vec[real] slack[2]
    cdef Vec[real] cost[2]
    cdef Vec[real] factor = splat(<real>(1 - block.centers.relative_error - 8 * u))
    cdef Vec[real] largest = splat(largest_finite(block.scores)), zero = splat(<real>0)
    fetch_tile(graph, block, a, first)
    score_rows(block)
    for lane in range(2 * n):
        i = lane if lane < block.count else 0
        weights[lane] = <real>weight_of(graph, graph.tile[i])
        own[lane] = <real>(graph.own_costs[i] * (1 + 4 * u) + smallest_normal(block.scores))
    for v in range(2):
        slack[v] = score_slack(block, v * n)
    for b in range(graph.k):
        scores = block.scores + 2 * n * b
        for v in range(2):  # a score that overflowed to NaN counts as 0
            cost[v] = maximum(minimum(largest, load(scores + v * n)) * factor - slack[v], zero)
            cost[v] = cost[v] * load(&weights[v * n]) - load(&own[v * n])
            store(scores + v * n, cost[v])
        store(block.best, least(minimum(cost[0], cost[1])))
        graph.cheapest[b] = block.best[0]
    graph.cheapest[a] = INFINITY


cdef inline unsigned long long rows_below(
    Block[real]* block, Py_ssize_t b, double limit
) noexcept nogil:
    """After bound_moves, return a bit for each row whose move to b may cost less than `limit`."""
    cdef Vec[real] bound = splat(<real>limit)
    cdef unsigned long long low = lane_bits(~less(bound, load(score_of(block, 0, b))))
    cdef unsigned long long high = lane_bits(~less(bound, load(score_of(block, lanes(block), b))))
    return (low | high << lanes(block)) & ((1ULL << block.count) - 1)


cdef inline void offer_move(Edge* edge, double cost, Py_ssize_t row) noexcept nogil:
    if not cost < edge.limit:
        return
    edge.cheapest = min(edge.cheapest, cost)
    edge.moves.push_back(Keyed(-cost, row))
    push_heap(edge.moves.begin(), edge.moves.end())
    if <Py_ssize_t>edge.moves.size() >= 2 * edge.capacity:
        sort(edge.moves.begin(), edge.moves.end())
        reverse(edge.moves.begin(), edge.moves.end())  # still a heap
        edge.limit = -edge.moves[edge.capacity].first
        edge.moves.resize(edge.capacity)


cdef inline void drop_departed(Graph* graph, Py_ssize_t a) noexcept nogil:
    """Keep in a's border only the rows that are still in a. The edges must have seen them all."""
    cdef vector[Py_ssize_t]* border = &graph.clusters[a].border
    cdef Py_ssize_t row, count = 0
    for row in border[0]:
        border[0][count] = row
        count += graph.labels[row] == a
    border.resize(count)
    graph.clusters[a].n_listed = count


cdef inline Py_ssize_t count_border_tiles(
    Graph* graph, Block[real]* block, Py_ssize_t a
) noexcept nogil:
    return (graph.clusters[a].border.size() + tile_rows(block) - 1) // tile_rows(block)


cdef inline Py_ssize_t top_move(Graph* graph, Py_ssize_t a, Edge* edge) noexcept nogil:
    """Return the row of the cheapest listed move, or -1, and bring `edge.cheapest` up to date."""
    while edge.moves.size() and graph.labels[edge.moves[0].second] != a:
        pop_heap(edge.moves.begin(), edge.moves.end())
        edge.moves.pop_back()
    edge.cheapest = -edge.moves[0].first if edge.moves.size() else edge.limit
    return edge.moves[0].second if edge.moves.size() else -1


cdef inline void refill_edge(
    Graph* graph, Block[real]* block, Py_ssize_t a, Edge* edge
) noexcept nogil:
    """List more moves for an edge that has used up its own."""
    cdef Py_ssize_t i, tile
    drop_departed(graph, a)
    edge.limit, edge.capacity = INFINITY, REFILL_GROWTH * edge.capacity
    for tile in range(count_border_tiles(graph, block, a)):
        fetch_tile(graph, block, a, tile * tile_rows(block))
        for i in range(block.count):
            offer_move(edge, move_cost(graph, block, i, edge.target), graph.tile[i])


cdef inline void list_new_rows(Graph* graph, Block[real]* block, Py_ssize_t a) noexcept nogil:
    """Offer the moves of the rows that have joined a's border to its edges."""
    cdef Cluster* cluster = &graph.clusters[a]
    cdef Edge* edge
    cdef Py_ssize_t e, b, i
    cdef unsigned long long near
    while cluster.n_listed < <Py_ssize_t>cluster.border.size():
        bound_moves(graph, block, a, cluster.n_listed)
        cluster.n_listed += block.count
        for e in range(<Py_ssize_t>cluster.edges.size()):
            edge = &cluster.edges[e]
            if graph.cheapest[edge.target] < edge.limit:
                near = rows_below(block, edge.target, edge.limit)
                while near:
                    i, near = lowest_bit(near), near & (near - 1)
                    if score_of(block, i, edge.target)[0] < edge.limit:
                        offer_move(edge, move_cost(graph, block, i, edge.target), graph.tile[i])
            graph.cheapest[edge.target] = INFINITY
        for b in range(graph.k):
            cluster.unlisted_cost = min(cluster.unlisted_cost, graph.cheapest[b] + graph.prices[b])
        for b in range(<Py_ssize_t>cluster.unlisted.size()):
            cluster.unlisted[b] = min(cluster.unlisted[b], graph.cheapest[b])


cdef inline bint raise_unlisted_cost(Graph* graph, Py_ssize_t a) noexcept nogil:
    """Bring a's bound up to the present prices, and tell whether it rose.

    Neighbours' prices mostly rise together, and then the edges need not be chosen anew.
    """
    cdef Cluster* cluster = &graph.clusters[a]
    cdef double lowest = INFINITY
    cdef Py_ssize_t b
    if cluster.unlisted.empty():
        return False
    for b in range(graph.k):
        lowest = min(lowest, cluster.unlisted[b] + graph.prices[b])
    if not lowest > cluster.unlisted_cost:
        return False
    cluster.unlisted_cost = lowest
    return True


cdef inline void choose_edges(Graph* graph, Block[real]* block, Py_ssize_t a) noexcept nogil:
    """Give a the edges that are cheapest at the present prices, with no moves listed yet.

    A cluster that needs this again gets twice as many, while the graph has some to spare.
    """
    cdef Cluster* cluster = &graph.clusters[a]
    cdef vector[Keyed]* targets = &graph.scratch
    cdef Edge* edge
    drop_departed(graph, a)
    cdef Py_ssize_t b, tile, size = cluster.n_inner + cluster.border.size()
    cdef Py_ssize_t count = cluster.edges.size(), more = min(count, graph.n_spare_edges)
    graph.n_spare_edges -= more
    count = min(graph.k - 1, max(count + more, <Py_ssize_t>MIN_EDGES, size // ROWS_PER_EDGE))
    targets.clear()
    for b in range(graph.k):
        targets.push_back(Keyed(INFINITY, b))
    for tile in range(count_border_tiles(graph, block, a) if count < graph.k - 1 else 0):
        bound_moves(graph, block, a, tile * tile_rows(block))
        for b in range(graph.k):
            targets[0][b].first = min(targets[0][b].first, graph.cheapest[b] + graph.prices[b])
    targets.erase(targets.begin() + a)
    nth_element(targets.begin(), targets.begin() + count, targets.end())
    cluster.edges.resize(count)
    for b in range(count):
        edge = &cluster.edges[b]
        edge.target, edge.capacity = targets[0][b].second, FIRST_MOVES
        edge.cheapest = edge.limit = INFINITY
        edge.moves.clear()
    cluster.n_listed, cluster.unlisted_cost = 0, INFINITY
    graph.n_spare_bounds += cluster.unlisted.size()
    if graph.n_spare_bounds >= graph.k:
        cluster.unlisted.assign(graph.k, INFINITY)
        graph.n_spare_bounds -= graph.k


cdef inline void widen_border(Graph* graph, Py_ssize_t a) noexcept nogil:
    """About double a's border, by the inner rows of the lowest margins, as a sample finds them."""
    cdef Cluster* cluster = &graph.clusters[a]
    cdef vector[Keyed]* sample = &graph.scratch
    cdef Py_ssize_t i, count = 0, wanted = max(<size_t>FIRST_ROWS, cluster.border.size())
    cdef double cut = INFINITY, lowest = INFINITY
    cdef Keyed row
    if cluster.n_inner > 2 * wanted:
        sample.clear()
        for i in range(cluster.n_inner // (wanted // 2)):
            sample.push_back(cluster.inner[i * (wanted // 2)])
        nth_element(sample.begin(), sample.begin() + 1, sample.end())
        cut = sample[0][1].first
    for i in range(cluster.n_inner):
        row = cluster.inner[i]
        if row.first <= cut:
            cluster.border.push_back(row.second)
        else:
            cluster.inner[count], lowest = row, min(lowest, row.first)
            count += 1
    cluster.n_inner, cluster.lowest_margin = count, lowest
