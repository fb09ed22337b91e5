/* Preloaded, it gives any MPI the fault that FAULT names, in the first two standard sends of each rank.
 * swap: the first is held back until the second has been sent. damage: the last byte of the first is changed. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

int PMPI_Send(const void *buffer, int bytes, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
  static char *first;
  static int sends, first_bytes;
  __typeof__(&PMPI_Send) send = (__typeof__(&PMPI_Send))dlsym(RTLD_NEXT, "PMPI_Send");
  int swaps = strcmp(getenv("FAULT"), "swap") == 0;
  if (++sends == 1) {
    first = memcpy(malloc(bytes), buffer, first_bytes = bytes);
    if (swaps) return MPI_SUCCESS;
    first[bytes - 1] ^= 1;
    return send(first, bytes, type, to, tag, comm);
  }
  int error = send(buffer, bytes, type, to, tag, comm);
  return sends == 2 && swaps ? send(first, first_bytes, type, to, tag, comm) : error;
}
