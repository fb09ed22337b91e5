/* Rank 0 collects one report from each worker in each round. The reduction that ends a round need not
   synchronise, so a wildcard can take a fast worker's report of the next round.
   Usage: next_round [cured]

       rendez check -n 3 -- ./next_round */
#include <assert.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (int round = 0; round < 2; round++) {
    int tag = argc > 1 ? round : 0, total;
    if (rank != 0) MPI_Send(&round, 1, MPI_INT, 0, tag, MPI_COMM_WORLD);
    for (int reports = 1; rank == 0 && reports < ranks; reports++) {
      int theirs;
      MPI_Status status;
      MPI_Recv(&theirs, 1, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &status);
      printf("round %d: rank %d reports on round %d\n", round, status.MPI_SOURCE, theirs);
      assert(theirs == round);
    }
    MPI_Reduce(&rank, &total, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
  }
  MPI_Finalize();
  return 0;
}
