/* The calls that make communicators. Each is logged as a barrier on its parent, and then the new members. */

/* The group's members by their ranks in the world, and frees it. */
static void put_group(MPI_Group group, int size) {
    MPI_Group world;
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    for (int rank = 0, in_world; rank < size; rank++) {
        PMPI_Group_translate_ranks(group, 1, &rank, world, &in_world);
        put(in_world == MPI_UNDEFINED ? UINT64_MAX : (uint64_t)in_world);
    }
    PMPI_Group_free(&world), PMPI_Group_free(&group);
}

/* Logs `comm` as having the members of `like`, which may be asked about already. */
static void define_like(MPI_Comm comm, MPI_Comm like) {
    int inter, size, remote_size = 0;
    MPI_Group group;
    if (comm == MPI_COMM_NULL) return;
    PMPI_Comm_test_inter(like, &inter), PMPI_Comm_size(like, &size);
    if (inter) PMPI_Comm_remote_size(like, &remote_size);
    if (!reserve((uint64_t)size + (uint64_t)remote_size + 32)) return;
    uint64_t *record = begin(OP_MEMBERS, 0);
    put_pair(context(comm), size);
    PMPI_Comm_group(like, &group), put_group(group, size);
    if (inter) PMPI_Comm_remote_group(like, &group), put_group(group, remote_size);
    commit(record);
}

static void define_communicator(MPI_Comm comm) { define_like(comm, comm); }

/* `parent` is the first argument, and `made` the one that points to the result. */
#define CREATOR(name, lower, op, made) \
    WRAP(name, lower, WORDS) { \
        if (!ENTER(op, name, 0)) return (int)FORWARD("PMPI_" #name); \
        put_pair(context((MPI_Comm)(uintptr_t)a), BLOCKING | BARRIER << 8), put(0), commit(entered); \
        int error = (int)FORWARD("PMPI_" #name); \
        if (!error) define_communicator(*(MPI_Comm *)made); \
        return file < 0 ? (leave(), error) : RETURN(error, 1, ); \
    }

CREATOR(Comm_dup, comm_dup, OP_COLLECTIVE, b)
CREATOR(Comm_dup_with_info, comm_dup_with_info, OP_COLLECTIVE, c)
CREATOR(Comm_create, comm_create, OP_COLLECTIVE, c)
CREATOR(Comm_split, comm_split, OP_COLLECTIVE, d)
CREATOR(Comm_split_type, comm_split_type, OP_COLLECTIVE, e)
CREATOR(Cart_create, cart_create, OP_COLLECTIVE, f)
CREATOR(Cart_sub, cart_sub, OP_COLLECTIVE, c)
CREATOR(Graph_create, graph_create, OP_COLLECTIVE, f)
CREATOR(Dist_graph_create, dist_graph_create, OP_COLLECTIVE, i)
CREATOR(Dist_graph_create_adjacent, dist_graph_create_adjacent, OP_COLLECTIVE, j)
/* These wait for ranks other than their parent's, so only what they make is modelled. */
CREATOR(Comm_create_group, comm_create_group, OP_UNMODELLED, d)
CREATOR(Intercomm_create, intercomm_create, OP_UNMODELLED, f)
CREATOR(Intercomm_merge, intercomm_merge, OP_UNMODELLED, c)

WRAP(Comm_idup, comm_idup, MPI_Comm comm, MPI_Comm *made, MPI_Request *request) {
    if (!ENTER(OP_COLLECTIVE, Comm_idup, 0)) return REAL(Comm_idup)(comm, made, request);
    put_pair(context(comm), IMMEDIATE | BARRIER << 8), put(0), commit(entered);
    int error = REAL(Comm_idup)(comm, made, request);
    if (!error) define_like(*made, comm);
    return file < 0 ? (leave(), error) : RETURN(error, 1, put_request(request));
}
