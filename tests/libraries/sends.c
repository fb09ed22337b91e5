/* Says of an MPI library which sends complete before their receives start.
 *
 * usage: mpirun -n 2 sends FILE EXPERIMENT...
 *
 * FILE has 4,096 zero bytes, through which the two ranks meet outside MPI. An EXPERIMENT is RECEIVER,CALL,SIZE,COUNT:
 * rank 0 makes COUNT sends of SIZE bytes with CALL, which is `send` or `isend` (and a wait). Meanwhile the RECEIVER is
 *   away       rank 1, outside MPI;
 *   polling    rank 1, which makes progress but has posted no receive;
 *   self       rank 0 itself, on MPI_COMM_WORLD;
 *   singleton  rank 0 itself, on MPI_COMM_SELF.
 * The program prints the library's version, and then `completes` or `waits` for each experiment.
 */
#include <fcntl.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* A send waits if it has polled for so much processor time, which a busy machine does not shorten. */
#define PATIENCE_S 0.1

static struct {
  atomic_int sender_pid, meetings[2], completed, waited;
} *shared;
static char out[1 << 17], in[1 << 17];
static int rank;

static double seconds(clockid_t clock) {
  struct timespec now;
  if (clock_gettime(clock, &now)) abort();
  return now.tv_sec + now.tv_nsec * 1e-9;
}

/* A barrier that makes no progress in MPI. */
static void meet(void) {
  int mine = ++shared->meetings[rank];
  while (shared->meetings[1 - rank] < mine) usleep(100);
}

static void send_to_self(MPI_Comm comm, int size) {
  MPI_Request request;
  int complete = 0;
  double start = seconds(CLOCK_PROCESS_CPUTIME_ID);
  MPI_Isend(out, size, MPI_CHAR, 0, 0, comm, &request);
  while (!complete && seconds(CLOCK_PROCESS_CPUTIME_ID) < start + PATIENCE_S) MPI_Test(&request, &complete, MPI_STATUS_IGNORE);
  shared->waited = !complete;
  MPI_Recv(in, size, MPI_CHAR, 0, 0, comm, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void send_to_peer(int blocking, int size, int count) {
  for (int i = 0; i < count; i++, shared->completed++) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (blocking) MPI_Send(out, size, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
    else MPI_Isend(out, size, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
}

/* Receives only once the sends have all completed, or one of them waits. */
static void receive_late(int polls, int size, int count) {
  clockid_t sender;
  if (clock_getcpuclockid(shared->sender_pid, &sender)) abort();
  double sender_start = seconds(sender), own_start = seconds(CLOCK_PROCESS_CPUTIME_ID);
  while (shared->completed < count && !shared->waited) {
    int found;
    if (polls) MPI_Iprobe(0, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    else usleep(100);
    shared->waited = seconds(sender) > sender_start + PATIENCE_S &&
                     (!polls || seconds(CLOCK_PROCESS_CPUTIME_ID) > own_start + PATIENCE_S) && shared->completed < count;
  }
  for (int i = 0; i < count; i++) MPI_Recv(in, size, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
  char version[MPI_MAX_LIBRARY_VERSION_STRING], receiver[16], call[16];
  int length, size, count;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0);
  if (shared == MAP_FAILED) abort();
  if (rank == 0) {
    shared->sender_pid = getpid();
    MPI_Get_library_version(version, &length);
    printf("%.*s\n", (int)strcspn(version, ",\n"), version);
  }
  for (int i = 2; i < argc; i++) {
    if (sscanf(argv[i], "%15[a-z],%15[a-z],%d,%d", receiver, call, &size, &count) != 4 || size > (int)sizeof out) abort();
    int polls = !strcmp(receiver, "polling"), to_peer = polls || !strcmp(receiver, "away");
    meet();
    if (to_peer && rank == 0) send_to_peer(!strcmp(call, "send"), size, count);
    else if (to_peer) receive_late(polls, size, count);
    else if (rank == 0) send_to_self(strcmp(receiver, "self") ? MPI_COMM_SELF : MPI_COMM_WORLD, size);
    meet();
    if (rank == 0) {
      puts(shared->waited ? "waits" : "completes");
      shared->completed = shared->waited = 0;
    }
    /* Each rank handles what the other has left in its queues. */
    for (int round = 0; round < 2; round++) MPI_Barrier(MPI_COMM_WORLD);
  }
  MPI_Finalize();
}
