/* Neighbourhood collectives. Each logs how many destinations it has, and then a rank and a size for each destination
 * and each source. Between two ranks, blocks match in the order logged. */

struct topology { int kind, sources, destinations; };

static struct topology topology_of(MPI_Comm comm) {
    struct topology found = {MPI_UNDEFINED, 0, 0};
    int weighted;
    if (file < 0 || inside || comm == MPI_COMM_NULL) return found;
    PMPI_Topo_test(comm, &found.kind);
    if (found.kind == MPI_CART) PMPI_Cartdim_get(comm, &found.sources), found.sources *= 2;
    if (found.kind == MPI_GRAPH) PMPI_Graph_neighbors_count(comm, rank_in(comm), &found.sources);
    found.destinations = found.sources;
    if (found.kind == MPI_DIST_GRAPH)
        PMPI_Dist_graph_neighbors_count(comm, &found.sources, &found.destinations, &weighted);
    return found;
}

struct neighbours { int *sources, *destinations; };

/* The lists last until the next call. Only one thread at a time is in a logged call. */
static struct neighbours neighbours_in(MPI_Comm comm, struct topology topology) {
    static int *ranks, capacity;
    int count = topology.sources + topology.destinations;
    if (count >= capacity && !(ranks = realloc(ranks, sizeof *ranks * (size_t)(capacity = count + 16)))) abort();
    struct neighbours found = {ranks, topology.kind == MPI_DIST_GRAPH ? ranks + topology.sources : ranks};
    if (topology.kind == MPI_CART)
        for (int i = 0; i < topology.sources; i += 2) PMPI_Cart_shift(comm, i / 2, 1, ranks + i, ranks + i + 1);
    if (topology.kind == MPI_GRAPH) PMPI_Graph_neighbors(comm, rank_in(comm), topology.sources, ranks);
    if (topology.kind == MPI_DIST_GRAPH)
        PMPI_Dist_graph_neighbors(comm, topology.sources, found.sources, MPI_UNWEIGHTED, topology.destinations,
                                  found.destinations, MPI_UNWEIGHTED);
    return found;
}

/* `given` and `taken` are the sizes of the ith blocks. Both ways along a short Cartesian ring lead to one rank, which
 * expects first what was sent upwards. */
#define WITH_NEIGHBOURS(form, given, taken) \
    struct topology topology = topology_of(comm); \
    ENTER(OP_COLLECTIVE, 2 * (topology.sources + topology.destinations)); \
    struct neighbours neighbours = neighbours_in(comm, topology); \
    put_pair(context(comm), form | NEIGHBOURS << 8), put((uint64_t)topology.destinations); \
    for (int nth = 0; nth < topology.destinations; nth++) { \
        int i = topology.kind == MPI_CART ? nth ^ 1 : nth; \
        put_neighbour(neighbours.destinations[i], given); \
    } \
    for (int i = 0; i < topology.sources; i++) put_neighbour(neighbours.sources[i], taken); \
    FINISH(1, RESULT_OF_##form)
#define put_neighbour(rank, size) put_pair(peer(rank), 0), put((rank) == MPI_PROC_NULL ? 0 : (size))
