/* Workers pass a growing halo round a ring, and then everybody sums a result. Once the halo is too large for the
   library to buffer, every worker waits for the next, and the last four ranks wait for them. */
#include <mpi.h>

enum { OBSERVERS = 4, HALO_BYTES_MAX = 1 << 20 };

static char out[HALO_BYTES_MAX], in[HALO_BYTES_MAX];

static void shift(int rank, int workers, int bytes) {
  MPI_Send(out, bytes, MPI_BYTE, (rank + 1) % workers, 7, MPI_COMM_WORLD);
  MPI_Recv(in, bytes, MPI_BYTE, (rank + workers - 1) % workers, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
  int rank, ranks, sum;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (rank < ranks - OBSERVERS) {
    shift(rank, ranks - OBSERVERS, 16);
    shift(rank, ranks - OBSERVERS, HALO_BYTES_MAX);
  }
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Finalize();
  return 0;
}
