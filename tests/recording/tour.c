/* For three ranks: communicators, collectives, persistent requests, probes, a cancel, and a window. */
#include <mpi.h>

int main(int argc, char **argv) {
  int rank, flag, index, in[12] = {0}, out[12] = {0}, counts[] = {1, 2, 3}, places[] = {0, 4, 8};
  MPI_Comm world = MPI_COMM_WORLD, reversed, pair;
  MPI_Request requests[2];
  MPI_Status status, statuses[2];
  MPI_Message message;
  MPI_Win window;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(world, &rank);

  /* Rank 0 of the reversed communicator is rank 2 of the world. */
  MPI_Comm_split(world, 0, -rank, &reversed);
  MPI_Comm_split(world, rank / 2, 0, &pair);
  if (rank == 2) MPI_Ssend(out, 3, MPI_INT, 2, 5, reversed);
  if (rank == 0) MPI_Recv(in, 12, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, reversed, MPI_STATUS_IGNORE);

  MPI_Bcast(out, 4, MPI_INT, 0, reversed);
  MPI_Allreduce(out, in, 2, MPI_INT, MPI_SUM, pair);
  MPI_Reduce(out, in, 2, MPI_INT, MPI_MAX, 1, world);
  MPI_Gatherv(out, rank + 1, MPI_INT, in, counts, places, MPI_INT, 2, world);
  MPI_Scatterv(out, counts, places, MPI_INT, in, rank + 1, MPI_INT, 0, world);
  MPI_Allgather(out, 2, MPI_INT, in, 2, MPI_INT, world);
  MPI_Scan(out, in, 1, MPI_INT, MPI_SUM, world);
  MPI_Ialltoall(out, 1, MPI_INT, in, 1, MPI_INT, world, &requests[0]);
  MPI_Wait(&requests[0], MPI_STATUS_IGNORE);

  MPI_Recv_init(in, 1, MPI_INT, (rank + 2) % 3, 1, world, &requests[0]);
  MPI_Send_init(out, 1, MPI_INT, (rank + 1) % 3, 1, world, &requests[1]);
  MPI_Startall(2, requests);
  MPI_Waitall(2, requests, statuses);
  MPI_Startall(2, requests);
  MPI_Waitany(2, requests, &index, &status);
  do MPI_Testall(2, requests, &flag, statuses); while (!flag);
  MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);

  MPI_Isend(out, 2, MPI_INT, (rank + 2) % 3, 2, world, &requests[0]);
  do MPI_Improbe(MPI_ANY_SOURCE, 2, world, &flag, &message, &status); while (!flag);
  MPI_Mrecv(in, 2, MPI_INT, &message, &status);
  MPI_Wait(&requests[0], &status);
  MPI_Irecv(in, 1, MPI_INT, 0, 99, world, &requests[0]);
  MPI_Cancel(&requests[0]);
  MPI_Wait(&requests[0], &status);
  MPI_Sendrecv(out, 1, MPI_INT, MPI_PROC_NULL, 0, in, 1, MPI_INT, MPI_PROC_NULL, 0, world, &status);

  void *base;
  MPI_Win_allocate(8, 1, MPI_INFO_NULL, world, &base, &window);
  MPI_Win_free(&window);
  MPI_Finalize();
  return 0;
}
