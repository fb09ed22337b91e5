/* A ring in which each rank takes its two neighbours' cells in either order, step after step.
   Match orders: 2^(N*S). Usage: halo S */
#include <assert.h>
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int me, n;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &me);
  MPI_Comm_size(MPI_COMM_WORLD, &n);
  int left = (me + n - 1) % n, right = (me + 1) % n, cell = me;
  for (int step = 0; step < atoi(argv[1]); step++) {
    int halo[2];
    MPI_Request requests[4];
    MPI_Status statuses[4];
    for (int i = 0; i < 2; i++) MPI_Irecv(&halo[i], 1, MPI_INT, MPI_ANY_SOURCE, step, MPI_COMM_WORLD, &requests[i]);
    MPI_Isend(&cell, 1, MPI_INT, left, step, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(&cell, 1, MPI_INT, right, step, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, statuses);
    assert(statuses[0].MPI_SOURCE + statuses[1].MPI_SOURCE == left + right);
    cell += halo[0] + halo[1];
  }
  MPI_Finalize();
  return 0;
}
