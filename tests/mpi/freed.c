/* Receives that are freed while they are active, which MPI advises against. */
#include "check.h"

static void freed_requests_still_deliver(void) {
    static int out[200], in[200];
    MPI_Datatype type = every_other(2);
    for (int i = 0; i < 200; i += 4) {
        MPI_Request request;
        out[i + 2] = i + 1;
        MPI_Irecv(&in[i], 1, type, previous, 0, WORLD, &request);
        MPI_Request_free(&request);
        MPI_Issend(&out[i], 1, type, next, 0, WORLD, &request);
        MPI_Request_free(&request);
    }
    /* The first answer says that the data has left, and the second that it has all been taken. */
    for (int i = 0; i < 2; i++) {
        MPI_Request request;
        MPI_Irecv(NULL, 0, MPI_INT, previous, 1, WORLD, &request);
        MPI_Ssend(NULL, 0, MPI_INT, next, 1, WORLD);
        MPI_Wait(&request, IGNORE);
    }
    for (int i = 0; i < 200; i += 4) CHECK(in[i + 2] == i + 1);
    MPI_Type_free(&type);
}

TESTS(freed_requests_still_deliver)
