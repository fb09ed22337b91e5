/* Programs that leave requests or polling loops unfinished. Usage: completions CASE [NUMBER] */
#include <assert.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

static int rank, number, values[2];
static MPI_Request requests[2];

static void send_to(int peer, int tag) { MPI_Send(&rank, 1, MPI_INT, peer, tag, WORLD); }

static void receive_from(int peer, int tag) {
    int value;
    MPI_Recv(&value, 1, MPI_INT, peer, tag, WORLD, MPI_STATUS_IGNORE);
}

/* Rank 0 posts a receive for each of two senders, and completes perhaps only one, by the call that the number names. */
static void complete_some(void) {
    int place, places[2];
    if (rank > 0) return send_to(0, 0);
    for (int i = 0; i < 2; i++) MPI_Irecv(&values[i], 1, MPI_INT, i + 1, 0, WORLD, &requests[i]);
    if (number == 0) MPI_Waitany(2, requests, &place, MPI_STATUS_IGNORE);
    if (number == 1) MPI_Waitsome(2, requests, &place, places, MPI_STATUSES_IGNORE);
    if (number == 2) MPI_Testall(2, requests, &place, MPI_STATUSES_IGNORE);
}

static void cancels_the_rest(void) {
    complete_some();
    for (int i = 0; i < 2 && rank == 0; i++) {
        MPI_Status status;
        int is_cancelled;
        if (requests[i] == MPI_REQUEST_NULL) continue;
        MPI_Cancel(&requests[i]), MPI_Wait(&requests[i], &status), MPI_Test_cancelled(&status, &is_cancelled);
        assert(!is_cancelled);
    }
}

static void frees_the_rest(void) {
    complete_some();
    for (int i = 0; i < 2 && rank == 0; i++)
        if (requests[i] != MPI_REQUEST_NULL) MPI_Request_free(&requests[i]);
    number = values[0] + values[1];
}

/* Rank 2's message can come before the timeout only if its earlier send is buffered. */
static void polls_two_until_a_timeout(void) {
    if (rank == 2) return send_to(1, 0), send_to(0, 0);
    if (rank == 1) return receive_from(0, 0), receive_from(2, 0);
    int from_1 = 0, from_2 = 0, is_late = 0;
    for (double start = MPI_Wtime(); MPI_Wtime() - start < 1; is_late = 1) {
        MPI_Iprobe(1, 0, WORLD, &from_1, MPI_STATUS_IGNORE);
        MPI_Iprobe(2, 0, WORLD, &from_2, MPI_STATUS_IGNORE);
        if (from_1 || from_2) break;
    }
    assert(!(from_2 && is_late));
    send_to(1, 0), receive_from(2, 0);
}

/* One call polls without a limit in the first round, and ten times in the second. */
static void gives_up_in_the_second_round(void) {
    for (int round = 0; round < 2; round++) {
        if (rank == 1) {
            if (round == 1) receive_from(0, 0);
            send_to(0, 0);
            continue;
        }
        int found = 0;
        for (long polls = 0; !found && (round == 0 || polls < 10); polls++)
            MPI_Iprobe(1, 0, WORLD, &found, MPI_STATUS_IGNORE);
        if (round == 1) send_to(1, 0);
        receive_from(1, 0);
    }
}

/* After a timeout, rank 0 looks once more by the same kind of poll, which the number names. */
static void looks_after_a_timeout(void) {
    if (rank == 1) return send_to(0, 0);
    int found = 0, has_polled = 0;
    if (number) MPI_Irecv(values, 1, MPI_INT, 1, 0, WORLD, requests);
    for (double start = MPI_Wtime(); !found && MPI_Wtime() - start < 5; has_polled = 1)
        number ? MPI_Test(requests, &found, MPI_STATUS_IGNORE) : MPI_Iprobe(1, 0, WORLD, &found, MPI_STATUS_IGNORE);
    if (!found && has_polled) {
        number ? MPI_Test(requests, &found, MPI_STATUS_IGNORE) : MPI_Iprobe(1, 0, WORLD, &found, MPI_STATUS_IGNORE);
        assert(!found);
    }
    number ? MPI_Wait(requests, MPI_STATUS_IGNORE) : receive_from(1, 0);
}

/* Rank 0 polls for a message that never comes, and after a timeout for one that does. */
static void polls_for_another_after_a_timeout(void) {
    if (rank == 1) return send_to(0, 1);
    int found = 0;
    for (double start = MPI_Wtime(); MPI_Wtime() - start < 5;) MPI_Iprobe(1, 0, WORLD, &found, MPI_STATUS_IGNORE);
    while (!found) MPI_Iprobe(1, 1, WORLD, &found, MPI_STATUS_IGNORE);
    receive_from(1, 1);
}

/* Rank 0 writes down which request came first, and rank 1 reads that. */
static void passes_its_order_in_a_file(void) {
    complete_some();
    if (rank == 0) {
        FILE *file = fopen("order", "w");
        fputc(requests[0] == MPI_REQUEST_NULL, file), fclose(file);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Barrier(WORLD);
    if (rank == 1) assert(fgetc(fopen("order", "r")) == 1);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    number = argc > 2 ? atoi(argv[2]) : 0;
#define CASE(name) if (!strcmp(argv[1], #name)) return name(), MPI_Finalize();
    CASE(complete_some) CASE(cancels_the_rest) CASE(frees_the_rest) CASE(polls_two_until_a_timeout)
    CASE(gives_up_in_the_second_round) CASE(passes_its_order_in_a_file)
    CASE(looks_after_a_timeout) CASE(polls_for_another_after_a_timeout)
    return 2;
}
