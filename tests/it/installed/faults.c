/* Faults for a library, through MPI's profiling interface. FAULT in the environment picks one. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

static int has(const char *fault) { return getenv("FAULT") && !strcmp(getenv("FAULT"), fault); }

int MPI_Recv(void *buffer, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Status *status) {
  int code = PMPI_Recv(buffer, count, type, source, tag, comm, status), size = 0;
  if (status != MPI_STATUS_IGNORE) PMPI_Get_count(status, MPI_BYTE, &size);
  if (has("damage") && size == (getenv("FAULT_SIZE") ? atoi(getenv("FAULT_SIZE")) : 157)) ((char *)buffer)[size - 1] ^= 1;
  return code;
}

int MPI_Send(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
  return has("loss") && count == 2 ? MPI_SUCCESS : PMPI_Send(buffer, count, type, to, tag, comm);
}
