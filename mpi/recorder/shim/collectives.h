/* Collectives. Each logs its shape and what this rank sends: one size, or one for each member. */

static int size_of(MPI_Comm comm) {
    int size = 0;
    if (comm != MPI_COMM_NULL) PMPI_Comm_size(comm, &size);
    return size;
}

static int rank_in(MPI_Comm comm) {
    int rank = 0;
    PMPI_Comm_rank(comm, &rank);
    return rank;
}

/* Which arguments count on an intercommunicator differs, so none is read there. */
static int is_plain(MPI_Comm comm) {
    int inter = 1;
    if (comm != MPI_COMM_NULL) PMPI_Comm_test_inter(comm, &inter);
    return !inter;
}

#define LOGGED(name, form, shape, root, sizes, fields, ...) \
    if (file < 0 || !ENTER(OP_COLLECTIVE, name, size_of(comm))) return REAL(name)(__VA_ARGS__); \
    put_pair(context(comm), form | shape << 8), put((uint64_t)(root)); \
    if (is_plain(comm)) { sizes; } \
    return CALL(REAL(name)(__VA_ARGS__), fields)
#define LIST(...) __VA_ARGS__
#define COLLECTIVE(name, immediate, lower, shape, root, sizes, parameters, arguments) \
    WRAP(name, lower, LIST parameters) { LOGGED(name, BLOCKING, shape, root, sizes, , LIST arguments); } \
    WRAP(immediate, i##lower, LIST parameters, MPI_Request *request) { \
        LOGGED(immediate, IMMEDIATE, shape, root, sizes, put_request(request), LIST arguments, request); \
    }

#define EACH(size) for (int i = 0, members = size_of(comm); i < members; i++) put(size)
#define IN_PLACE (from == MPI_IN_PLACE)
#define AT_ROOT (rank_in(comm) == root)
#define FROM const void *from, int count, MPI_Datatype type
#define FROM_EACH const void *from, const int *counts, const int *places, MPI_Datatype type
#define INTO void *into, int room, MPI_Datatype into_type
#define INTO_EACH void *into, const int *rooms, const int *into_places, MPI_Datatype into_type
#define REDUCTION const void *from, void *into, int count, MPI_Datatype type, MPI_Op op

COLLECTIVE(Barrier, Ibarrier, barrier, BARRIER, 0, , (MPI_Comm comm), (comm))
COLLECTIVE(Bcast, Ibcast, bcast, BCAST, root, put(bytes(count, type)),
           (void *buffer, int count, MPI_Datatype type, int root, MPI_Comm comm), (buffer, count, type, root, comm))
COLLECTIVE(Reduce, Ireduce, reduce, REDUCE, root, put(bytes(count, type)),
           (REDUCTION, int root, MPI_Comm comm), (from, into, count, type, op, root, comm))
COLLECTIVE(Allreduce, Iallreduce, allreduce, ALLREDUCE, 0, put(bytes(count, type)),
           (REDUCTION, MPI_Comm comm), (from, into, count, type, op, comm))
COLLECTIVE(Scan, Iscan, scan, SCAN, 0, put(bytes(count, type)),
           (REDUCTION, MPI_Comm comm), (from, into, count, type, op, comm))
COLLECTIVE(Exscan, Iexscan, exscan, SCAN, 0, put(bytes(count, type)),
           (REDUCTION, MPI_Comm comm), (from, into, count, type, op, comm))
COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, reduce_scatter_block, ALLTOALL, 0, put(bytes(count, type)),
           (REDUCTION, MPI_Comm comm), (from, into, count, type, op, comm))
COLLECTIVE(Reduce_scatter, Ireduce_scatter, reduce_scatter, ALLTOALL, 0, EACH(bytes(counts[i], type)),
           (const void *from, void *into, const int *counts, MPI_Datatype type, MPI_Op op, MPI_Comm comm),
           (from, into, counts, type, op, comm))
COLLECTIVE(Gather, Igather, gather, GATHER, root, put(IN_PLACE ? 0 : bytes(count, type)),
           (FROM, INTO, int root, MPI_Comm comm), (from, count, type, into, room, into_type, root, comm))
COLLECTIVE(Gatherv, Igatherv, gatherv, GATHER, root, put(IN_PLACE ? 0 : bytes(count, type)),
           (FROM, INTO_EACH, int root, MPI_Comm comm), (from, count, type, into, rooms, into_places, into_type, root, comm))
COLLECTIVE(Scatter, Iscatter, scatter, SCATTER, root, if (AT_ROOT) put(bytes(count, type)),
           (FROM, INTO, int root, MPI_Comm comm), (from, count, type, into, room, into_type, root, comm))
COLLECTIVE(Scatterv, Iscatterv, scatterv, SCATTER, root, if (AT_ROOT) EACH(bytes(counts[i], type)),
           (FROM_EACH, INTO, int root, MPI_Comm comm), (from, counts, places, type, into, room, into_type, root, comm))
COLLECTIVE(Allgather, Iallgather, allgather, ALLGATHER, 0, put(bytes(room, into_type)),
           (FROM, INTO, MPI_Comm comm), (from, count, type, into, room, into_type, comm))
COLLECTIVE(Allgatherv, Iallgatherv, allgatherv, ALLGATHER, 0, put(bytes(rooms[rank_in(comm)], into_type)),
           (FROM, INTO_EACH, MPI_Comm comm), (from, count, type, into, rooms, into_places, into_type, comm))
COLLECTIVE(Alltoall, Ialltoall, alltoall, ALLTOALL, 0, put(bytes(room, into_type)),
           (FROM, INTO, MPI_Comm comm), (from, count, type, into, room, into_type, comm))
COLLECTIVE(Alltoallv, Ialltoallv, alltoallv, ALLTOALL, 0,
           EACH(IN_PLACE ? bytes(rooms[i], into_type) : bytes(counts[i], type)),
           (FROM_EACH, INTO_EACH, MPI_Comm comm), (from, counts, places, type, into, rooms, into_places, into_type, comm))
COLLECTIVE(Alltoallw, Ialltoallw, alltoallw, ALLTOALL, 0,
           EACH(IN_PLACE ? bytes(rooms[i], into_types[i]) : bytes(counts[i], types[i])),
           (const void *from, const int *counts, const int *places, const MPI_Datatype *types, void *into,
            const int *rooms, const int *into_places, const MPI_Datatype *into_types, MPI_Comm comm),
           (from, counts, places, types, into, rooms, into_places, into_types, comm))
