/* Usage: programs NAME BYTES ROUNDS. Rank 0 prints "ns" and the nanoseconds of one round. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank, ranks, bytes;
static char *out, *in;

static void send_to(int to) { MPI_Send(out, bytes, MPI_BYTE, to, 0, MPI_COMM_WORLD); }

static int receive_from(int from) {
    MPI_Status status;
    MPI_Recv(in, bytes, MPI_BYTE, from, 0, MPI_COMM_WORLD, &status);
    return status.MPI_SOURCE;
}

/* One message goes round all the ranks. On two it is a ping-pong. */
static void token(void) {
    if (rank > 0) receive_from(rank - 1);
    send_to((rank + 1) % ranks);
    if (rank == 0) receive_from(ranks - 1);
}

static void halo(void) {
    int peers[2] = {(rank + 1) % ranks, (rank + ranks - 1) % ranks};
    MPI_Request requests[4];
    MPI_Status statuses[4];
    for (int side = 0; side < 2; side++)
        MPI_Irecv(in + side * bytes, bytes, MPI_BYTE, peers[side], 1 - side, MPI_COMM_WORLD, &requests[side]);
    for (int side = 0; side < 2; side++)
        MPI_Isend(out + side * bytes, bytes, MPI_BYTE, peers[side], side, MPI_COMM_WORLD, &requests[2 + side]);
    MPI_Waitall(4, requests, statuses);
}

static void allreduce(void) { MPI_Allreduce(out, in, bytes / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); }

/* Rank 0 answers requests from any source. */
static void farm(void) {
    if (rank > 0) send_to(0), receive_from(0);
    for (int served = 1; rank == 0 && served < ranks; served++) send_to(receive_from(MPI_ANY_SOURCE));
}

/* An iteration of a solver: some work, a halo exchange and a norm. */
static void solver(void) {
    static volatile double x = 1;
    for (int step = 0; step < 20000; step++) x = x * 0.5 + 1;
    halo();
    allreduce();
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*round)(void);
    } programs[] = {{"token", token}, {"halo", halo}, {"allreduce", allreduce}, {"farm", farm}, {"solver", solver}};
    void (*round)(void) = NULL;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (size_t i = 0; argc == 4 && i < sizeof programs / sizeof *programs; i++)
        if (!strcmp(argv[1], programs[i].name)) round = programs[i].round;
    if (!round) MPI_Abort(MPI_COMM_WORLD, 2);
    int rounds = atoi(argv[3]);
    bytes = atoi(argv[2]), out = calloc(2, bytes), in = calloc(2, bytes);
    for (int i = 0; i < rounds / 10; i++) round();
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int i = 0; i < rounds; i++) round();
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) printf("ns %f\n", (MPI_Wtime() - start) / rounds * 1e9);
    MPI_Finalize();
    return 0;
}
