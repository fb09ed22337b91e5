// Rank 1 sends to a wildcard at rank 0.
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>

template <class T> struct Mailbox {
  T value{};
  void post() { MPI_Send(&value, sizeof value, MPI_BYTE, 0, 3, MPI_COMM_WORLD); }
  void fetch() { MPI_Recv(&value, sizeof value, MPI_BYTE, MPI_ANY_SOURCE, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }
};

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  rank == 1 ? Mailbox<double>().post() : Mailbox<double>().fetch();
  MPI_Finalize();
}
