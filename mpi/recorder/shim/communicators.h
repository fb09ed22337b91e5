/* The calls that make and free communicators. Each is logged as a collective, with the new members if there are any. */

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

/* Logs a handle as having the members of `like`, which may be asked about already. */
static void define_handle(int handle, MPI_Comm like) {
    int inter, size, remote_size = 0;
    MPI_Group group;
    PMPI_Comm_test_inter(like, &inter), PMPI_Comm_size(like, &size);
    if (inter) PMPI_Comm_remote_size(like, &remote_size);
    if (!reserve((uint64_t)size + (uint64_t)remote_size + 32)) return;
    uint64_t *record = begin(OP_MEMBERS, 0);
    put_pair(handle, size);
    PMPI_Comm_group(like, &group), put_group(group, size);
    if (inter) PMPI_Comm_remote_group(like, &group), put_group(group, remote_size);
    commit(record);
}

static void define_like(MPI_Comm comm, MPI_Comm like) {
    if (comm != MPI_COMM_NULL) define_handle(context(comm), like);
}

static void define_communicator(MPI_Comm comm) { define_like(comm, comm); }

/* The new communicator's members are a record of their own, between the entry and the return. */
#define LOG_CREATION(form, shape, parent, made, like, fields) \
    ENTER(OP_COLLECTIVE, 0); \
    put_pair(context(parent), form | shape << 8), put(0), commit(entered); \
    int error = PASS_ON; \
    if (!error) define_like(*made, like); \
    if (file < 0) return leave(), error; \
    RETURN(error, 1, fields)
/* The shape is BARRIER if each member's result depends on the arguments of all. */
#define CREATE(shape, parent, made) LOG_CREATION(BLOCKING, shape, parent, made, *made, )
#define START_DUP LOG_CREATION(IMMEDIATE, NO_DATA, comm, newcomm, comm, put_request(request))

/* A free is logged before it is made, so that the calls of the attributes' callbacks are logged too. */
#define FREE_COMMUNICATOR \
    if (!comm || *comm == MPI_COMM_NULL) return PASS_ON; \
    ENTER(OP_COLLECTIVE, 0); \
    put_pair(context(*comm), BLOCKING | NO_DATA << 8), put(0), commit(entered); \
    returned(returning(SUCCEEDED)); \
    return PASS_ON
