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

/* The new communicator's members are a record of their own, between the entry and the return. */
#define LOG_CREATION(op, form, parent, made, like, fields) \
    ENTER(op, 0); \
    put_pair(context(parent), form | BARRIER << 8), put(0), commit(entered); \
    int error = PASS_ON; \
    if (!error) define_like(*made, like); \
    if (file < 0) return leave(), error; \
    RETURN(error, 1, fields)
#define CREATE(op, parent, made) LOG_CREATION(op, BLOCKING, parent, made, *made, )
#define START_DUP LOG_CREATION(OP_COLLECTIVE, IMMEDIATE, comm, newcomm, comm, put_request(request))
