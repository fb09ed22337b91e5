/* Calls that MPI forbids, or that Rendez does not support, return their class of error. */
#include "check.h"

#define FAILS(class, call) CHECK((call) == MPI_ERR_##class)

static void bad_arguments_are_refused(void) {
    int x = 0, y;
    MPI_Datatype loose;
    MPI_Comm comm, stale, world = WORLD;
    MPI_Group group;
    MPI_Request request = 12345;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Type_contiguous(1, MPI_INT, &loose);
    MPI_Comm_dup(WORLD, &comm), stale = comm, MPI_Comm_free(&comm);
    MPI_Comm_group(WORLD, &group);
    FAILS(BUFFER, MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD));
    FAILS(COUNT, MPI_Send(&x, -1, MPI_INT, 0, 0, WORLD));
    FAILS(TYPE, MPI_Send(&x, 1, MPI_DATATYPE_NULL, 0, 0, WORLD));
    FAILS(TYPE, MPI_Send(&x, 1, loose, 0, 0, WORLD));
    FAILS(RANK, MPI_Send(&x, 1, MPI_INT, size, 0, WORLD));
    FAILS(RANK, MPI_Send(&x, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD));
    FAILS(TAG, MPI_Send(&x, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD));
    FAILS(COMM, MPI_Send(&x, 1, MPI_INT, 0, 0, stale));
    FAILS(COMM, MPI_Barrier(MPI_COMM_NULL));
    FAILS(COMM, MPI_Comm_free(&world));
    FAILS(BUFFER, MPI_Bsend(&x, 1, MPI_INT, 0, 0, WORLD));
    FAILS(ARG, MPI_Irecv(&x, 1, MPI_INT, 0, 0, WORLD, NULL));
    FAILS(REQUEST, MPI_Wait(&request, IGNORE));
    FAILS(ROOT, MPI_Bcast(&x, 1, MPI_INT, -1, WORLD));
    FAILS(OP, MPI_Allreduce(&x, &y, 1, MPI_FLOAT, MPI_BXOR, WORLD));
    FAILS(BUFFER, MPI_Allreduce(&x, &x, 1, MPI_INT, MPI_SUM, WORLD));
    FAILS(RANK, MPI_Group_incl(group, 2, (int[]){1, 1}, &group));
    FAILS(TOPOLOGY, MPI_Cartdim_get(WORLD, &x));
    FAILS(DIMS, MPI_Dims_create(7, 2, (int[]){2, 0}));
    FAILS(ARG, MPI_Type_create_hvector(1 << 30, 1, 1L << 60, MPI_INT, &loose));
    FAILS(TRUNCATE, MPI_Pack(&x, 1, MPI_INT, &y, 3, &x, WORLD));
}

static void a_truncated_receive_stops_at_its_room(void) {
    int out[2] = {1, 2}, in[2] = {0, 0};
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Isend(out, 2, MPI_INT, next, 0, WORLD, &requests[0]);
    MPI_Irecv(in, 1, MPI_INT, previous, 0, WORLD, &requests[1]);
    FAILS(IN_STATUS, MPI_Waitall(2, requests, statuses));
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[1].MPI_ERROR == MPI_ERR_TRUNCATE && in[0] == 1 && in[1] == 0);
}

static int heard;
static void hear(MPI_Comm *comm, int *code, ...) { heard = *code; }

static void an_unsupported_call_names_itself_to_the_handler(void) {
    char text[MPI_MAX_ERROR_STRING];
    int len;
    MPI_Errhandler handler;
    MPI_Win window;
    MPI_Comm_create_errhandler(hear, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Errhandler_free(&handler);
    FAILS(UNSUPPORTED_OPERATION, MPI_Win_create(text, 1, 1, MPI_INFO_NULL, WORLD, &window));
    MPI_Error_string(heard, text, &len);
    CHECK(strstr(text, "MPI_Win_create: Rendez does not support one-sided communication"));
}

TESTS(bad_arguments_are_refused, a_truncated_receive_stops_at_its_room, an_unsupported_call_names_itself_to_the_handler)
