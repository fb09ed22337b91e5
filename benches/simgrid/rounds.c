/* Collectives with wildcards. In each round rank 0 broadcasts a number, takes one answer from each other rank
   in any order, and compares their sum with an allreduce. Match orders: (N-1)!^R. Usage: rounds R */
#include <assert.h>
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int me, n;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &me);
  MPI_Comm_size(MPI_COMM_WORLD, &n);
  for (int round = 0; round < atoi(argv[1]); round++) {
    int factor = me == 0 ? round + 1 : 0, sum = 0, total;
    MPI_Bcast(&factor, 1, MPI_INT, 0, MPI_COMM_WORLD);
    int answer = factor * me;
    if (me != 0) MPI_Send(&answer, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    for (int i = 1; me == 0 && i < n; i++) {
      int theirs;
      MPI_Recv(&theirs, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      sum += theirs;
    }
    MPI_Allreduce(&answer, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    assert(me != 0 || sum == total);
  }
  MPI_Finalize();
  return 0;
}
