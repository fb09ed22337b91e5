/* Prints the processor time of one MPI call, in nanoseconds: the least of several batches in which a rank
   exchanges messages with itself. */
#include <mpi.h>
#include <stdio.h>
#include <time.h>

enum { BATCHES = 15, ROUNDS = 40000, CALLS_PER_ROUND = 3 };

static double now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int argc, char **argv) {
  double out = 0, in, least = 1e18;
  MPI_Request request;
  MPI_Init(&argc, &argv);
  for (int batch = 0; batch < BATCHES; batch++) {
    double start = now_ns();
    for (int round = 0; round < ROUNDS; round++) {
      MPI_Irecv(&in, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
      MPI_Send(&out, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    double each = (now_ns() - start) / ROUNDS / CALLS_PER_ROUND;
    least = each < least ? each : least;
  }
  printf("%.1f\n", least);
  MPI_Finalize();
  return 0;
}
