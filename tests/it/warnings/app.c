/* Its argument picks the faults: "faults", "types", "endless", "race" or "fatal-race". */
#include <mpi.h>
#include <string.h>

static void exchange(int peer) {
    int out = 1;
    float in;
    MPI_Sendrecv(&out, 1, MPI_INT, peer, 0, &in, 1, MPI_FLOAT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void exchange_again(int peer) {
    float out = 1;
    int in;
    MPI_Sendrecv(&out, 1, MPI_FLOAT, peer, 0, &in, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void reuse(int peer) {
    int out = 1, in;
    MPI_Request request;
    MPI_Isend(&out, 1, MPI_INT, peer, 1, MPI_COMM_WORLD, &request);
    out = 2;
    MPI_Recv(&in, 1, MPI_INT, peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void race(int rank, int ranks, int is_fatal) {
    MPI_Status status;
    int value = 0;
    if (rank) MPI_Send(&value, 1, MPI_INT, 0, 2, MPI_COMM_WORLD);
    else for (int i = 1; i < ranks; i++) MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, &status);
    if (!rank && is_fatal && status.MPI_SOURCE == 1) MPI_Recv(&value, 1, MPI_INT, 1, 3, MPI_COMM_WORLD, &status);
}

static void vote_for_ever(void) {
    int one = 1, votes = 1;
    while (votes) MPI_Allreduce(&one, &votes, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (!strcmp(argv[1], "faults")) {
        exchange(rank ^ 1);
        reuse(rank ^ 1);
    } else if (!strcmp(argv[1], "types")) {
        exchange(rank ^ 1);
        exchange_again(rank ^ 1);
    } else if (!strcmp(argv[1], "endless")) {
        vote_for_ever();
    } else {
        race(rank, ranks, !strcmp(argv[1], "fatal-race"));
    }
    MPI_Finalize();
}
