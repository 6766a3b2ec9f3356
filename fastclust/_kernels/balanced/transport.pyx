"""Bring every cluster's size within its limits at the least cost: a transportation problem.

The method is successive shortest paths (Ahuja, Magnanti and Orlin, Network Flows, 1993), with one
node for each cluster. Each row stays with a centre of the lowest cost + price throughout, so the
labels are optimal for the sizes that they have. A path leads from a cluster with too many rows to
one with too few, and one row moves along each of its edges. Dijkstra's search finds the cheapest
path, and the nodes that it passed raise their prices by what they lacked of its length.

A cluster's quota is the size that it aims at, between the limits. A last node, the sink, stands
for the sum of the quotas: an edge to it raises a quota by one, and an edge from it lowers one.
"""

cimport numpy as cnp
from libc.math cimport INFINITY
from libcpp.algorithm cimport pop_heap, push_heap
from libcpp.vector cimport vector

from ..base.arrays cimport bind, reserve
from ..base.interrupt cimport Flag, Watch, open_watch, raise_if_stopped, should_stop
from ..base.source cimport open_source
from ..base.vec cimport lowest_bit, real
from ..distance.block cimport Block, tile_rows
from ..distance.scan cimport Scan, open_scan
from .cluster_graph cimport (
    SPARE_BOUNDS, SPARE_EDGES, Cluster, Edge, Graph, Keyed, bound_moves, choose_edges,
    count_border_tiles, drop_departed, list_new_rows, move_cost, raise_unlisted_cost, refill_edge,
    rows_below, top_move, widen_border,
)

cnp.import_array()

cdef enum Stage:  # how far the present search has taken a node
    OPEN
    SETTLED  # its distance is final
    RENEWED  # and its edges were chosen anew
    EXHAUSTED  # and every move of its border was tried, with an edge or without

cdef enum:
    INNER_ROWS = -1
    UNLISTED_EDGES = -2

cdef struct Node:
    Py_ssize_t quota
    Py_ssize_t excess  # size - quota; for the sink, the sum of the quotas - the number of rows
    Stage stage
    Py_ssize_t bound  # the one in the queue: one of the two above, or the number of an edge
    double distance
    Py_ssize_t parent  # the last step of the best path so far: from where, which row, at what cost
    Py_ssize_t row
    double cost

cdef cppclass Search:
    Graph graph
    vector[Node] nodes
    Py_ssize_t* size_min  # for each cluster
    Py_ssize_t* size_max
    vector[Keyed] queue  # a heap of (-distance, node); ~node says to look deeper into a cluster
    vector[Py_ssize_t] reached
    Py_ssize_t end  # of the best path so far
    double length
    Watch watch


cdef inline void enqueue(Search* search, double distance, Py_ssize_t entry) noexcept nogil:
    if distance < search.length:
        search.queue.push_back(Keyed(-distance, entry))
        push_heap(search.queue.begin(), search.queue.end())


cdef inline double affordable(Search* search, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """Return the cost below which a move from a to b gives a better path."""
    if search.nodes[b].stage != OPEN:
        return -INFINITY
    return (min(search.nodes[b].distance, search.length) - search.nodes[a].distance) - (
        search.graph.prices[b] - search.graph.prices[a]
    )


cdef inline void relax(
    Search* search, Py_ssize_t a, Py_ssize_t b, Py_ssize_t row, double cost
) noexcept nogil:
    cdef Node* node = &search.nodes[b]
    cdef double step = cost + (search.graph.prices[b] - search.graph.prices[a])
    cdef double distance = search.nodes[a].distance + max(step, 0.0)  # below 0 by rounding alone
    if node.stage == OPEN and distance < min(node.distance, search.length):
        if node.distance == INFINITY:
            search.reached.push_back(b)
        node.distance, node.parent, node.row, node.cost = distance, a, row, cost
        if node.excess < 0:
            search.end, search.length = b, distance
        enqueue(search, distance, b)


cdef inline void follow_edges(Search* search, Block[real]* block, Py_ssize_t a) noexcept nogil:
    """Relax a's edges, and queue the lowest of its bounds for when the search gets that far."""
    cdef Graph* graph = &search.graph
    cdef Cluster* cluster = &graph.clusters[a]
    cdef Node* node = &search.nodes[a]
    cdef Edge* edge
    cdef Py_ssize_t e, row
    if cluster.edges.empty() and cluster.border.size():
        choose_edges(graph, block, a)
    list_new_rows(graph, block, a)
    cdef double lowest = cluster.lowest_margin + cluster.first_price
    node.bound = INNER_ROWS
    if node.stage != EXHAUSTED and cluster.unlisted_cost < lowest:
        lowest, node.bound = cluster.unlisted_cost, UNLISTED_EDGES
    for e in range(<Py_ssize_t>cluster.edges.size()):
        edge = &cluster.edges[e]
        if edge.cheapest < affordable(search, a, edge.target):
            row = top_move(graph, a, edge)
            if row >= 0:
                relax(search, a, edge.target, row, edge.cheapest)
            elif edge.limit + graph.prices[edge.target] < lowest:
                lowest, node.bound = edge.limit + graph.prices[edge.target], e
    enqueue(search, node.distance + max(lowest - graph.prices[a], 0.0), ~a)


cdef inline void try_every_move(Search* search, Block[real]* block, Py_ssize_t a) noexcept nogil:
    cdef Graph* graph = &search.graph
    cdef Py_ssize_t tile, b, i
    cdef unsigned long long near
    drop_departed(graph, a)
    for tile in range(count_border_tiles(graph, block, a)):
        bound_moves(graph, block, a, tile * tile_rows(block))
        for b in range(graph.k):
            if graph.cheapest[b] < affordable(search, a, b):
                near = rows_below(block, b, affordable(search, a, b))
                while near:
                    i, near = lowest_bit(near), near & (near - 1)
                    relax(search, a, b, graph.tile[i], move_cost(graph, block, i, b))


cdef inline void look_deeper(Search* search, Block[real]* block, Py_ssize_t a) noexcept nogil:
    """The search has reached a bound of the graph, so bring in what lies behind it."""
    cdef Node* node = &search.nodes[a]
    if node.bound >= 0:
        refill_edge(&search.graph, block, a, &search.graph.clusters[a].edges[node.bound])
    elif node.bound == INNER_ROWS:
        widen_border(&search.graph, a)
        node.stage = SETTLED
    elif raise_unlisted_cost(&search.graph, a):
        return
    elif node.stage == SETTLED:
        choose_edges(&search.graph, block, a)
        node.stage = RENEWED
    else:
        try_every_move(search, block, a)
        node.stage = EXHAUSTED


cdef inline bint find_path(Search* search, Block[real]* block, Py_ssize_t source) noexcept nogil:
    """Find the cheapest path from `source` to a node that lacks rows, and raise the prices."""
    cdef Py_ssize_t a, b, sink = search.graph.k
    search.length, search.nodes[source].distance = INFINITY, 0
    search.reached.assign(1, source)
    search.queue.assign(1, Keyed(0, source))
    while search.queue.size() and -search.queue[0].first < search.length:
        a = search.queue[0].second
        pop_heap(search.queue.begin(), search.queue.end())
        search.queue.pop_back()
        if a < 0:
            if should_stop(&search.watch):
                return False
            look_deeper(search, block, ~a)
            follow_edges(search, block, ~a)
        elif search.nodes[a].stage == OPEN:
            search.nodes[a].stage = SETTLED
            if a != sink:
                if search.nodes[a].quota < search.size_max[a]:
                    relax(search, a, sink, -1, 0)
                follow_edges(search, block, a)
            for b in range(sink if a == sink else 0):
                if search.nodes[b].quota > search.size_min[b]:
                    relax(search, sink, b, -1, 0)
    for a in search.reached:
        if search.nodes[a].stage != OPEN:
            search.graph.prices[a] += max(search.length - search.nodes[a].distance, 0.0)
        search.nodes[a].stage, search.nodes[a].distance = OPEN, INFINITY
    return search.length < INFINITY


cdef inline void move_along_path(Search* search, Py_ssize_t source) noexcept nogil:
    cdef Graph* graph = &search.graph
    cdef Py_ssize_t a, b = search.end, sink = graph.k
    search.nodes[source].excess -= 1
    search.nodes[b].excess += 1
    while b != source:
        a = search.nodes[b].parent
        if a == sink or b == sink:
            search.nodes[min(a, b)].quota += 1 if b == sink else -1
            graph.prices[min(a, b)] = graph.prices[sink]  # They differ by rounding alone.
        else:
            graph.labels[search.nodes[b].row] = b
            graph.clusters[b].border.push_back(search.nodes[b].row)
        b = a


cdef inline bint can_repeat_path(Search* search, Py_ssize_t source) noexcept nogil:
    """Find rows that take the same path at the same cost, as equal rows do."""
    cdef Graph* graph = &search.graph
    cdef Py_ssize_t a, e, b = search.end, sink = graph.k
    cdef Node* node
    cdef Edge* edge
    cdef bint is_open = search.nodes[source].excess > 0 and search.nodes[b].excess < 0
    while is_open and b != source:
        node = &search.nodes[b]
        a, is_open = node.parent, False
        if b == sink:
            is_open = search.nodes[a].quota < search.size_max[a]
        elif a == sink:
            is_open = node.quota > search.size_min[b]
        else:
            for e in range(<Py_ssize_t>graph.clusters[a].edges.size()):
                edge = &graph.clusters[a].edges[e]
                if edge.target == b:
                    node.row = top_move(graph, a, edge)
                    is_open = node.row >= 0 and edge.cheapest <= node.cost
        b = a
    return is_open


cdef bint balance(Search* search, Block[real]* block) noexcept nogil:
    """The nodes with rows to spare take turns, which keeps the paths short."""
    cdef Py_ssize_t source
    cdef bint is_balanced = False
    while not is_balanced:
        is_balanced = True
        for source in range(search.graph.k + 1):
            if search.nodes[source].excess > 0:
                if should_stop(&search.watch) or not find_path(search, block, source):
                    return False
                move_along_path(search, source)
                while can_repeat_path(search, source):
                    move_along_path(search, source)
                is_balanced = False
    return True


cdef void open_clusters(
    Search* search, const double* margins, Keyed* inner, Py_ssize_t n_rows
) noexcept nogil:
    """Sort the rows by cluster, and give each cluster the quota that its price implies."""
    cdef Graph* graph = &search.graph
    cdef Py_ssize_t row, a, size, sink = graph.k
    cdef Cluster* cluster
    cdef Node* node
    graph.n_spare_edges, graph.n_spare_bounds = SPARE_EDGES, SPARE_BOUNDS
    graph.clusters.resize(sink)
    graph.cheapest.resize(sink)
    search.nodes.assign(sink + 1, Node(0, 0, OPEN, 0, INFINITY, 0, 0, 0))
    for row in range(n_rows):
        if graph.labels[row] >= 0:
            search.nodes[graph.labels[row]].excess += 1
    for a in range(sink):
        cluster, node, size = &graph.clusters[a], &search.nodes[a], search.nodes[a].excess
        cluster.inner, cluster.n_inner, cluster.n_listed = inner, 0, 0
        cluster.lowest_margin, cluster.first_price = 0, graph.prices[a]
        cluster.unlisted_cost = INFINITY
        inner += size
        node.quota = max(search.size_min[a], min(size, search.size_max[a]))
        if graph.prices[a] > graph.prices[sink]:
            node.quota = search.size_max[a]
        elif graph.prices[a] < graph.prices[sink]:
            node.quota = search.size_min[a]
        node.excess -= node.quota
        search.nodes[sink].excess -= node.excess
    for row in range(n_rows):
        if graph.labels[row] >= 0:
            cluster = &graph.clusters[graph.labels[row]]
            cluster.inner[cluster.n_inner] = Keyed(margins[row], row)
            cluster.n_inner += 1


cdef int run(real* _type, Search* search, rows, centers, const double* margins) except -1:
    cdef Scan[real] scan
    cdef list owner = []
    cdef Flag has_raised
    cdef bint is_balanced
    open_scan(&scan, rows, centers, 1, 0, owner)
    cdef Keyed* inner = <Keyed*>reserve(owner, scan.source.n_rows * sizeof(Keyed))
    open_watch(&search.watch, &has_raised, True)
    with nogil:
        open_clusters(search, margins, inner, scan.source.n_rows)
        is_balanced = balance(search, scan.blocks[0])
    raise_if_stopped(&search.watch)
    return is_balanced


def repair(rows, weights, centers, prices, labels, margins, size_min, size_max):
    """Update the `labels` of priced.assign, and `prices`, whose last is the sink's.

    Return False if the limits cannot be met at a finite cost.
    """
    cdef Search search
    cdef double* values
    cdef Py_ssize_t n = open_source(rows).n_rows
    search.graph.k = len(centers)
    bind(&search.size_min, size_min, len(centers))
    bind(&search.size_max, size_max, len(centers))
    bind(&values, weights, n)
    search.graph.weights = values
    bind(&search.graph.prices, prices, len(centers) + 1)
    bind(&search.graph.labels, labels, n)
    bind(&values, margins, n)
    if open_source(rows).is_double:
        return bool(run(<double*>NULL, &search, rows, centers, values))
    return bool(run(<float*>NULL, &search, rows, centers, values))
