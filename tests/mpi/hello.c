/* A small correct program, for tests of how jobs start. Each rank passes its number to the next. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, size, heard, sum;
    MPI_Request sent;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Isend(&rank, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD, &sent);
    MPI_Recv(&heard, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&sent, MPI_STATUS_IGNORE);
    MPI_Reduce(&heard, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("%d ranks heard %d in all\n", size, sum);
    return MPI_Finalize();
}
