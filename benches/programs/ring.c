/* ring HOW STEPS HEAP_MIB BYTES: each rank trades a halo with both neighbours in every step.
   HOW is waitall, waitany (which also reads a timer), test (which rewrites the whole heap), or allreduce. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
  const char *how = argv[1];
  long steps = atol(argv[2]), cells = atol(argv[3]) * (1 << 17) + 16;
  int bytes = atoi(argv[4]), rank, ranks;
  long *field = malloc(cells * sizeof *field), *in[2], *out[2];
  double waited[2] = {0, 0};
  for (long cell = 0; cell < cells; cell++) field[cell] = cell;
  for (int side = 0; side < 2; side++) in[side] = calloc(1, bytes), out[side] = calloc(1, bytes);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (long step = 0; step < steps; step++) {
    MPI_Request requests[4];
    int neighbours[2] = {(rank + ranks - 1) % ranks, (rank + 1) % ranks};
    for (int side = 0; side < 2; side++) *out[side] = step + rank;
    for (int side = 0; side < 2; side++)
      MPI_Irecv(in[side], bytes, MPI_BYTE, neighbours[side], side, MPI_COMM_WORLD, &requests[side]);
    for (int side = 0; side < 2; side++)
      MPI_Isend(out[side], bytes, MPI_BYTE, neighbours[!side], side, MPI_COMM_WORLD, &requests[2 + side]);
    for (int nth = 0, side; nth < 2 && !strcmp(how, "waitany"); nth++) {
      MPI_Waitany(2, requests, &side, MPI_STATUS_IGNORE);
      waited[side] += MPI_Wtime();
    }
    for (int done = strcmp(how, "test"); !done;) MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    field[step * 521 % cells] += *in[0] + *in[1];
    for (long cell = strcmp(how, "test") ? cells : 1; cell < cells; cell++) field[cell] += field[cell - 1] & 3;
    if (!strcmp(how, "allreduce")) MPI_Allreduce(MPI_IN_PLACE, field, 1, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
  }
  MPI_Finalize();
  return waited[0] < 0;
}
