/* MPI_Isendrecv, under each way of completing it. */
#include "check.h"

/* The long send ends only once the next rank has received it, and its buffer is then overwritten. */
static void one_request_covers_a_send_and_a_receive(void) {
    for (int way = 0; way < 5; way++) {
        int *out = numbers(LONG, rank), *in = numbers(LONG, 0), word = -1, index = 1, done = 0;
        MPI_Request requests[2] = {MPI_REQUEST_NULL}, other;
        MPI_Status statuses[2];
        MPI_Isend(&rank, 1, MPI_INT, next, 1, WORLD, &other);
        MPI_Isendrecv(out, LONG, MPI_INT, next, 2, &word, 1, MPI_INT, previous, 1, WORLD, &requests[1]);
        MPI_Wait(&other, IGNORE);
        MPI_Irecv(in, LONG, MPI_INT, previous, 2, WORLD, &other);
        if (way == 0) MPI_Wait(&requests[1], statuses);
        if (way == 1) MPI_Waitany(2, requests, &index, statuses);
        if (way == 2) MPI_Waitsome(2, requests, &done, &index, statuses);
        while (way == 3 && !done) MPI_Testany(2, requests, &index, &done, statuses);
        while (way == 4 && !done) MPI_Testall(1, &requests[1], &done, statuses);
        CHECK(index == 1 && requests[1] == MPI_REQUEST_NULL && word == previous);
        CHECK(statuses[0].MPI_SOURCE == previous && counted(statuses, MPI_INT) == 1);
        memset(out, 0, LONG * sizeof *out);
        MPI_Wait(&other, IGNORE);
        CHECK(in[LONG - 1] == previous + LONG - 1);
        MPI_Isendrecv_replace(in, LONG, MPI_INT, previous, 3, next, 3, WORLD, &other);
        MPI_Wait(&other, IGNORE);
        CHECK(in[LONG - 1] == rank + LONG - 1);
        MPI_Isendrecv(out, 1, MPI_INT, MPI_PROC_NULL, 0, in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &other);
        MPI_Wait(&other, statuses);
        CHECK(statuses[0].MPI_SOURCE == MPI_PROC_NULL);
        free(out), free(in);
    }
}

TESTS(one_request_covers_a_send_and_a_receive)
