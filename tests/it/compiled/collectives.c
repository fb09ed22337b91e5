/* Programs with collectives and communicators. The first argument names one, and the second is its number. */
#include <assert.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, size, number;

/* Every message is there before the first wildcard, which a library that goes by rank gives in the order of the
   communicator. With 1, the wildcards are probes. */
static void takes_by_rank(void) {
    MPI_Comm shuffled;
    int place;
    MPI_Comm_split(WORLD, 0, rank * 3 % size, &shuffled);
    MPI_Comm_rank(shuffled, &place);
    if (place) MPI_Send(NULL, 0, MPI_INT, 0, 0, shuffled);
    for (int from = size - 1; !place && from > 0; from--) MPI_Probe(from, 0, shuffled, IGNORE);
    for (int due = 1; !place && due < size; due++) {
        MPI_Status status;
        if (number) MPI_Probe(MPI_ANY_SOURCE, 0, shuffled, &status);
        MPI_Recv(NULL, 0, MPI_INT, number ? status.MPI_SOURCE : MPI_ANY_SOURCE, 0, shuffled, &status);
        assert(status.MPI_SOURCE == due);
    }
    MPI_Comm_free(&shuffled);
}

/* With over 1000, rank 0 prints its processor time in microseconds. */
static void many_open(void) {
    int *sums = malloc(number * sizeof *sums);
    MPI_Request *requests = malloc(number * sizeof *requests);
    for (int i = 0; i < number; i++) {
        sums[i] = i;
        MPI_Iallreduce(MPI_IN_PLACE, &sums[i], 1, MPI_INT, MPI_SUM, WORLD, &requests[i]);
    }
    for (int i = number - 1; i >= 0; i--) {
        MPI_Wait(&requests[i], IGNORE);
        assert(sums[i] == i * size);
    }
    if (rank == 0 && number > 1000) printf("%ld", (long)clock());
}

static void one_allreduce(void) {
    int sum;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    assert(sum == size * (size - 1) / 2);
}

static void alone(void) {
    int got = -1;
    MPI_Allreduce(&rank, &got, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
    assert(got == rank);
    MPI_Barrier(MPI_COMM_SELF);
    MPI_Sendrecv(&size, 1, MPI_INT, 0, 0, &got, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_SELF, IGNORE);
    assert(got == size);
}

/* Rank 0 is in a blocking probe while the others need it to pass a collective's data on. */
static void progresses_in_a_probe(void) {
    MPI_Request request;
    int sum = rank;
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
    if (rank == 0) MPI_Probe(size - 1, 0, WORLD, IGNORE), MPI_Recv(NULL, 0, MPI_INT, size - 1, 0, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE);
    if (rank == size - 1) MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    assert(sum == size * (size - 1) / 2);
}

/* Rank 2's message can win only if it leaves the reduce before rank 1 has entered. With 1, that is a barrier. */
static void leaves_a_reduce_early(void) {
    int sum;
    MPI_Status status;
    MPI_Request request;
    if (rank == 0) MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
    if (rank == 1) MPI_Ssend(NULL, 0, MPI_INT, 0, 0, WORLD);
    if (rank == 0) MPI_Wait(&request, &status), assert(status.MPI_SOURCE == 1);
    number ? MPI_Barrier(WORLD) : MPI_Reduce(&rank, &sum, 1, MPI_INT, MPI_SUM, 0, WORLD);
    if (rank == 2) MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    if (rank == 0) MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE);
}

/* Rank 0 waits for a message that no member of its communicator will send. */
static void waits_in_a_half(void) {
    MPI_Comm half;
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    if (rank == 0) MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, half, IGNORE);
    MPI_Barrier(half);
    MPI_Comm_free(&half);
}

/* The last rank against the others. */
static MPI_Comm two_groups(void) {
    MPI_Comm side, both;
    MPI_Comm_split(WORLD, rank == size - 1, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, rank == size - 1 ? 0 : size - 1, 9, &both);
    return both;
}

/* The rank with the number is the root, and the other does not take what it gives. */
static void ignores_the_root(void) {
    MPI_Bcast(&size, 1, MPI_INT, rank == number ? MPI_ROOT : MPI_PROC_NULL, two_groups());
}

/* The rank with the number waits for a root that is none. */
static void has_no_root(void) {
    MPI_Bcast(&size, 1, MPI_INT, rank == number ? 0 : MPI_PROC_NULL, two_groups());
}

/* The rank with the number lists a source that does not list it. */
static void has_a_one_sided_edge(void) {
    MPI_Comm graph;
    int other = 1 - rank, got;
    MPI_Dist_graph_create_adjacent(WORLD, rank == number, &other, MPI_UNWEIGHTED, 0, &other, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, &got, 1, MPI_INT, graph);
}

/* Rank 0 may leave once the other group has entered, and so send before rank 1 has. */
static void leaves_a_barrier_of_two_groups(void) {
    MPI_Comm both = two_groups();
    int found = 0;
    if (rank == 1) MPI_Iprobe(0, 0, WORLD, &found, IGNORE);
    assert(!found);
    MPI_Barrier(both);
    if (rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    if (rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, IGNORE);
}

/* It hangs if the root waits: in a broadcast of so many integers, or with -1 in the making of a persistent one. */
static void sends_after_its_broadcast(void) {
    MPI_Request request;
    if (rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, IGNORE);
    if (number < 0) MPI_Bcast_init(&size, 1, MPI_INT, 0, WORLD, MPI_INFO_NULL, &request);
    else MPI_Bcast(&size, number, MPI_INT, 0, WORLD);
    if (rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    number = argc > 2 ? atoi(argv[2]) : 0;
#define CASE(name) if (!strcmp(argv[1], #name)) return name(), MPI_Finalize();
    CASE(takes_by_rank) CASE(many_open) CASE(one_allreduce) CASE(alone) CASE(progresses_in_a_probe)
    CASE(leaves_a_reduce_early) CASE(waits_in_a_half) CASE(ignores_the_root) CASE(has_no_root) CASE(has_a_one_sided_edge)
    CASE(leaves_a_barrier_of_two_groups) CASE(sends_after_its_broadcast)
    return 2;
}
