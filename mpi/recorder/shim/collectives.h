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

/* `sizes` is a statement that puts them, with the help of the last three macros. */
#define COLLECTIVE(form, shape, root, sizes) \
    ENTER(OP_COLLECTIVE, file < 0 ? 0 : size_of(comm)); \
    put_pair(context(comm), form | shape << 8), put((uint64_t)(root)); \
    if (is_plain(comm)) { sizes; } \
    FINISH(1, RESULT_OF_##form)
#define RESULT_OF_BLOCKING
#define RESULT_OF_IMMEDIATE put_request(request)
#define RESULT_OF_PERSISTENT put_request(request)

#define EACH(size) for (int i = 0, members = size_of(comm); i < members; i++) put(size)
#define IN_PLACE (sendbuf == MPI_IN_PLACE)
#define AT_ROOT (rank_in(comm) == root)
