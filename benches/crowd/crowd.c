/* The work of main.rs through the MPI C interface. Rank 0 prints one number. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int rank, ranks;

static void expect(int holds) {
    if (!holds) MPI_Abort(MPI_COMM_WORLD, 1);
}

static double token(void) {
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks, count = 0;
    if (rank > 0) MPI_Recv(&count, 1, MPI_INT, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    count++;
    MPI_Send(&count, 1, MPI_INT, next, 0, MPI_COMM_WORLD);
    if (rank == 0) MPI_Recv(&count, 1, MPI_INT, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    expect(rank > 0 || count == ranks);
    return 0;
}

/* Nanoseconds for every rank to exchange with both of its neighbours on a ring. */
static double halo(int bytes, int rounds) {
    int peers[2] = {(rank + 1) % ranks, (rank + ranks - 1) % ranks};
    unsigned char *out = malloc(2 * bytes), *in = malloc(2 * bytes);
    double start = 0;
    for (int round = -rounds / 10; round < rounds; round++) {
        MPI_Request requests[4];
        MPI_Status statuses[4];
        if (round == 0) MPI_Barrier(MPI_COMM_WORLD), start = MPI_Wtime();
        memset(out, round + rank, 2 * bytes);
        for (int side = 0; side < 2; side++)
            MPI_Irecv(in + side * bytes, bytes, MPI_BYTE, peers[side], 1 - side, MPI_COMM_WORLD, &requests[side]);
        for (int side = 0; side < 2; side++)
            MPI_Isend(out + side * bytes, bytes, MPI_BYTE, peers[side], side, MPI_COMM_WORLD, &requests[2 + side]);
        MPI_Waitall(4, requests, statuses);
        for (int side = 0; side < 2; side++) {
            unsigned char due = round + peers[side];
            expect(in[side * bytes] == due && in[(side + 1) * bytes - 1] == due);
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return (MPI_Wtime() - start) / rounds * 1e9;
}

static void tick(int signal) { (void)signal; }

/* Nanoseconds for each half of a round trip. */
static double ping_pong(int rounds) {
    double start = MPI_Wtime();
    for (long count = 0, got; count < 2L * rounds; count++)
        if (count % 2 == rank)
            MPI_Send(&count, 1, MPI_LONG, 1 - rank, 0, MPI_COMM_WORLD);
        else {
            MPI_Recv(&got, 1, MPI_LONG, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            expect(got == count);
        }
    return (MPI_Wtime() - start) / rounds / 2 * 1e9;
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* The median ratio of a ping-pong's time with SIGPROF at 1 kHz to its time without. */
static double profiled(int rounds, int pairs) {
    struct sigaction action = {.sa_handler = tick};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF};
    struct itimerspec on = {{0, 1000000}, {0, 1000000}}, off = {0};
    double *ratios = malloc(pairs * sizeof *ratios);
    timer_t timer;
    expect(!sigaction(SIGPROF, &action, NULL) && !timer_create(CLOCK_MONOTONIC, &event, &timer));
    for (int pair = 0; pair < pairs; pair++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double calm = ping_pong(rounds);
        timer_settime(timer, 0, &on, NULL);
        ratios[pair] = ping_pong(rounds) / calm;
        timer_settime(timer, 0, &off, NULL);
    }
    qsort(ratios, pairs, sizeof *ratios, ascending);
    return ratios[pairs / 2];
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    expect(argc == 4);
    int a = atoi(argv[2]), b = atoi(argv[3]);
    double result = !strcmp(argv[1], "halo") ? halo(a, b) : !strcmp(argv[1], "profiled") ? profiled(a, b) : token();
    if (rank == 0) printf("%f\n", result);
    MPI_Finalize();
    return 0;
}
