/* A tree of clerks: each rank takes its children's ledgers in any order, and passes up one that records the
   order. No two match orders leave the root in the same state. Match orders: the product of the factorials
   of the numbers of children. Usage: ledger CHILDREN */
#include <assert.h>
#include <mpi.h>
#include <stdlib.h>

enum { RANKS_MAX = 64 };

int main(int argc, char **argv) {
  int me, n, entries = 1, ledger[RANKS_MAX] = {0};
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &me);
  MPI_Comm_size(MPI_COMM_WORLD, &n);
  assert(n <= RANKS_MAX);
  int children = atoi(argv[1]);
  ledger[0] = me;
  for (int child = me * children + 1; child <= (me + 1) * children && child < n; child++) {
    int count;
    MPI_Status status;
    MPI_Recv(ledger + entries, RANKS_MAX - entries, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    assert(ledger[entries] == status.MPI_SOURCE);
    entries += count;
  }
  if (me == 0) assert(entries == n);
  else MPI_Send(ledger, entries, MPI_INT, (me - 1) / children, 0, MPI_COMM_WORLD);
  MPI_Finalize();
  return 0;
}
