/* Programs whose searches must stay small. The arguments are one's name, and its number of steps. */
#include <assert.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define CASE(name) if (!strcmp(argv[1], #name))

static int rank, ranks, steps;

enum completion { WAITALL, WAITANY, WAITSOME, TESTING, WILDCARDS };

/* Trades halos round a ring. The result says in which order they came. */
static int trade(enum completion how, int step, long *sum, double *timers) {
  int in[2], out = rank + step, order = 0;
  MPI_Request receives[2], sends[2];
  for (int side = 0; side < 2; side++) {
    int from = how == WILDCARDS ? MPI_ANY_SOURCE : (rank + ranks - 1 + 2 * side) % ranks;
    MPI_Irecv(&in[side], 1, MPI_INT, from, side, WORLD, &receives[side]);
  }
  for (int side = 0; side < 2; side++)
    MPI_Isend(&out, 1, MPI_INT, (rank + ranks + 1 - 2 * side) % ranks, side, WORLD, &sends[side]);
  for (int left = 2, count, sides[2], found; left > 0; left -= count) {
    count = 1, sides[0] = 2 - left;
    if (how == WAITANY) MPI_Waitany(2, receives, sides, MPI_STATUS_IGNORE);
    else if (how == WAITSOME) MPI_Waitsome(2, receives, &count, sides, MPI_STATUSES_IGNORE);
    else if (how == TESTING) do MPI_Test(&receives[sides[0]], &found, MPI_STATUS_IGNORE); while (!found);
    else MPI_Wait(&receives[sides[0]], MPI_STATUS_IGNORE);
    for (int nth = 0; nth < count; nth++) {
      *sum += in[sides[nth]], order = 2 * order + sides[nth];
      if (timers) timers[sides[nth]] += MPI_Wtime();
    }
  }
  MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
  return order;
}

static void halo(enum completion how, double *timers) {
  size_t bytes = 8 << 20;
  char *field = memset(malloc(bytes), 1, bytes);
  long sum = 0;
  for (int step = 0; step < steps; step++) {
    trade(how, step, &sum, timers);
    field[step * 4099 % bytes] = sum;
  }
}

/* Rank 0 takes a message from each of the others in every step, and remembers the whole order. */
static unsigned long collect(int *reversed) {
  unsigned long history = 0;
  for (int step = 0; step < steps; step++) {
    if (rank > 0) MPI_Send(&rank, 1, MPI_INT, 0, step, WORLD);
    for (int nth = 1, from; rank == 0 && nth < ranks; nth++) {
      MPI_Recv(&from, 1, MPI_INT, MPI_ANY_SOURCE, step, WORLD, MPI_STATUS_IGNORE);
      history = history * 31 + from, reversed[step] |= nth == 1 && from == ranks - 1;
    }
    MPI_Barrier(WORLD);
  }
  return history;
}

int main(int argc, char **argv) {
  static int reversed[1000];
  double timers[2] = {0};
  long sum = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &ranks);
  steps = atoi(argv[2]);
  CASE(waitall) halo(WAITALL, NULL);
  CASE(waitany) halo(WAITANY, NULL);
  CASE(timed_waitany) halo(WAITANY, timers);
  CASE(waitsome) halo(WAITSOME, NULL);
  CASE(testing) halo(TESTING, NULL);
  CASE(wildcards) halo(WILDCARDS, NULL);
  /* The order of an early step shows only at the end. */
  CASE(order_shows) {
    int order = trade(WAITANY, 0, &sum, NULL);
    halo(WAITANY, NULL);
    assert(rank != 1 || order == 1);
  }
  CASE(remembers) collect(reversed);
  /* A child's sleep takes real time. */
  CASE(starts_slowly) {
    if (rank == 0) assert(!system("sleep 6.1"));
    collect(reversed), halo(TESTING, NULL);
    assert(argc == 3);
  }
  /* Its snapshots outgrow their memory, and the search must still go back to any step. */
  CASE(rewrites) {
    size_t bytes = rank == 0 ? 4 << 20 : 0;
    long *field = malloc(bytes);
    int first = 0;
    for (int step = 0; step < steps; step++) {
      for (size_t at = 0; at < bytes / sizeof *field; at += 512) field[at] = at + step + ((long)step << 32);
      MPI_Status status;
      if (rank == 1 || rank == 2) MPI_Ssend(NULL, 0, MPI_INT, 0, step, WORLD);
      for (int nth = 0; rank == 0 && nth < 2; nth++) {
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, step, WORLD, &status);
        first |= step == steps / 2 && nth == 0 && status.MPI_SOURCE == 2;
      }
    }
    assert(!first && (!bytes || field[512] == 511 + steps + ((steps - 1L) << 32)));
  }
  CASE(fails_late) collect(reversed), assert(!reversed[steps - 1]);
  CASE(fails_twice_late) collect(reversed), assert(!(reversed[1] && reversed[steps - 1]));
  CASE(prints_order) {
    unsigned long history = collect(reversed);
    if (rank == 0) printf("took %g s\nhistory %lu\n", MPI_Wtime(), history);
  }
  CASE(prints_time) {
    collect(reversed);
    for (int readings = reversed[0]; readings > 0; readings--) MPI_Wtime();
    if (rank == 0) printf("took %g s\n", MPI_Wtime());
  }
  /* Two ranks trade for ever unless the third's message comes first. */
  CASE(trades_for_ever) {
    collect(reversed);
    MPI_Bcast(reversed, 1, MPI_INT, 0, WORLD);
    for (int in; reversed[0] && rank < 2;)
      MPI_Sendrecv(&rank, 1, MPI_INT, 1 - rank, 0, &in, 1, MPI_INT, steps > 1 ? MPI_ANY_SOURCE : 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
  }
  CASE(computes) for (volatile long count = 0; count < steps * 1000000L; count++);
  MPI_Finalize();
}
