/* Render servers feed one compositor, which takes each frame from any of them.
   Usage: compositor [FRAMES]

       rendez sim -n 4 --profile openmpi-1.3-sm --set max_bypass=2 -- ./compositor 100

   On that profile server 1 is drained while the others wait. Under the simulator a sleep is virtual work. */
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

enum { BUFFERS = 2, FRAME_BYTES = 32 * 1024, RENDER_US = 5, COMPOSE_US = 20 };

static char frame[BUFFERS][FRAME_BYTES];

static void compose(int frames) {
  for (int f = 0; f < frames; f++) {
    MPI_Recv(frame[0], FRAME_BYTES, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    usleep(COMPOSE_US);
  }
}

/* A server cycles through its buffers, reusing one when its send is done. */
static void render(int frames) {
  MPI_Request slot[BUFFERS] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  MPI_Status statuses[BUFFERS];
  for (int f = 0; f < frames; f++) {
    MPI_Wait(&slot[f % BUFFERS], MPI_STATUS_IGNORE);
    usleep(RENDER_US);
    MPI_Isend(frame[f % BUFFERS], FRAME_BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &slot[f % BUFFERS]);
  }
  MPI_Waitall(BUFFERS, slot, statuses);
}

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int frames = argc > 1 ? atoi(argv[1]) : 4;
  if (rank == 0) compose((ranks - 1) * frames);
  else render(frames);
  MPI_Finalize();
  return 0;
}
