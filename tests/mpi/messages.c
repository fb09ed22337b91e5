/* Point-to-point calls and requests. */
#include "check.h"

static void every_mode_arrives_short_and_long(void) {
    int (*modes[])(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *) = {
        MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    int room = LONG * sizeof(int) + MPI_BSEND_OVERHEAD, *out = numbers(LONG, rank), *in = numbers(LONG + 1, 0);
    void *attached = malloc(room), *detached;
    for (int mode = 0; mode < 4; mode++)
        for (int count = 1; count <= LONG; count += LONG - 1) {
            MPI_Request requests[2];
            MPI_Status statuses[2];
            MPI_Buffer_attach(attached, room);
            MPI_Irecv(in, LONG + 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[0]);
            MPI_Barrier(WORLD);
            modes[mode](out, count, MPI_INT, next, mode, WORLD, &requests[1]);
            MPI_Waitall(2, requests, statuses);
            CHECK(statuses[0].MPI_SOURCE == previous && statuses[0].MPI_TAG == mode);
            CHECK(counted(statuses, MPI_INT) == count && in[count - 1] == previous + count - 1);
            CHECK(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
            MPI_Buffer_detach(&detached, &room);
            CHECK(detached == attached);
        }
}

static void a_persistent_request_reads_its_buffer_at_each_start(void) {
    int out[4], in[4] = {0}, index;
    MPI_Datatype type = every_other(2);
    MPI_Request requests[2];
    MPI_Recv_init(in, 1, type, previous, 0, WORLD, &requests[0]);
    MPI_Send_init(out, 1, type, next, 0, WORLD, &requests[1]);
    MPI_Type_free(&type);
    for (int round = 1; round <= 3; round++) {
        out[0] = out[1] = out[2] = round;
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(in[0] == round && in[1] == 0 && in[2] == round);
    }
    MPI_Waitany(2, requests, &index, IGNORE);
    CHECK(index == MPI_UNDEFINED && requests[0] != MPI_REQUEST_NULL);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void a_matched_probe_keeps_its_message_from_later_receives(void) {
    int values[2] = {10, 11}, first, second;
    MPI_Request sends[2];
    MPI_Message message;
    MPI_Status status;
    for (int i = 0; i < 2; i++) MPI_Isend(&values[i], 1, MPI_INT, next, 0, WORLD, &sends[i]);
    MPI_Mprobe(previous, 0, WORLD, &message, &status);
    MPI_Recv(&second, 1, MPI_INT, previous, 0, WORLD, IGNORE);
    MPI_Mrecv(&first, 1, MPI_INT, &message, IGNORE);
    CHECK(first == 10 && second == 11 && counted(&status, MPI_INT) == 1 && message == MPI_MESSAGE_NULL);
    MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, IGNORE);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(&first, 1, MPI_INT, &message, &status);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG && counted(&status, MPI_INT) == 0);
}

static void a_failed_test_of_all_spends_no_request(void) {
    int flag, cancelled;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Isend(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
    MPI_Irecv(NULL, 0, MPI_DATATYPE_NULL, MPI_ANY_SOURCE, 99, WORLD, &requests[1]);
    MPI_Request_get_status(requests[0], &flag, IGNORE);
    CHECK(flag);
    MPI_Testall(2, requests, &flag, statuses);
    CHECK(!flag && requests[0] != MPI_REQUEST_NULL);
    MPI_Cancel(&requests[1]);
    MPI_Waitall(2, requests, statuses);
    MPI_Test_cancelled(&statuses[1], &cancelled);
    CHECK(cancelled);
}

static void a_freed_send_still_arrives(void) {
    static int out[3] = {1, 2, 3};
    int in[2];
    MPI_Datatype type = every_other(2);
    MPI_Request request;
    MPI_Issend(out, 1, type, next, 0, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Type_free(&type);
    MPI_Recv(in, 2, MPI_INT, previous, 0, WORLD, IGNORE);
    CHECK(in[0] == 1 && in[1] == 3);
}

static void replacing_sends_what_was_there_in_allocated_memory(void) {
    int *data;
    MPI_Alloc_mem(LONG * sizeof *data, MPI_INFO_NULL, &data);
    for (int i = 0; i < LONG; i++) data[i] = rank + i;
    MPI_Sendrecv_replace(data, LONG, MPI_INT, next, 0, previous, 0, WORLD, IGNORE);
    for (int i = 0; i < LONG; i++) CHECK(data[i] == previous + i);
    MPI_Free_mem(data);
}

static void blocking_calls_move_a_collective_along(void) {
    int sum;
    MPI_Request request;
    MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
    /* The last rank's sum needs later rounds of the first two, which are in a receive and a probe by then. */
    if (rank == 1) MPI_Probe(size - 1, 0, WORLD, IGNORE);
    if (rank < 2) MPI_Recv(NULL, 0, MPI_INT, size - 1, 0, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE);
    for (int to = 0; to < 2 && rank == size - 1; to++) MPI_Send(NULL, 0, MPI_INT, to, 0, WORLD);
    CHECK(sum == size * (size - 1) / 2);
}

static int freed;
static int query(void *state, MPI_Status *status) { return MPI_Status_set_elements(status, MPI_INT, *(int *)state); }
static int release(void *state) { return freed++, MPI_SUCCESS; }

static void a_generalized_request_calls_back(void) {
    int count = 7, flag;
    MPI_Request request;
    MPI_Status status;
    MPI_Grequest_start(query, release, NULL, &count, &request);
    MPI_Test(&request, &flag, &status);
    CHECK(!flag);
    MPI_Grequest_complete(request);
    MPI_Wait(&request, &status);
    CHECK(counted(&status, MPI_INT) == 7 && freed == 1);
}

TESTS(every_mode_arrives_short_and_long, a_persistent_request_reads_its_buffer_at_each_start,
      a_matched_probe_keeps_its_message_from_later_receives, a_failed_test_of_all_spends_no_request,
      a_freed_send_still_arrives, replacing_sends_what_was_there_in_allocated_memory,
      blocking_calls_move_a_collective_along, a_generalized_request_calls_back)
