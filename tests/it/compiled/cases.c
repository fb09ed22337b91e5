/* Small programs for the checker, one to a function. Usage: cases NAME [NUMBER] */
#define _GNU_SOURCE
#include <assert.h>
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, ranks, number, x, y, flag;
static MPI_Request request, other;
static MPI_Status status;
static cpu_set_t processors;

static void send_to(int peer) { MPI_Send(&rank, 1, MPI_INT, peer, 0, WORLD); }

static int take_from(int peer) {
  int value;
  MPI_Recv(&value, 1, MPI_INT, peer, 0, WORLD, IGNORE);
  return value;
}

/* Rank 0 gets true if the last rank's message comes first, and the others get false. */
static int last_came_first(void) {
  if (rank != 0) return send_to(0), 0;
  int first = take_from(MPI_ANY_SOURCE);
  for (int i = 2; i < ranks; i++) take_from(MPI_ANY_SOURCE);
  return first == ranks - 1;
}

/* Rank 1 sends one message, for which rank 0 has `request`. True on rank 0. */
static int awaiting(void) {
  if (rank == 1) send_to(0);
  if (rank == 0) MPI_Irecv(&x, 1, MPI_INT, 1, 0, WORLD, &request);
  return rank == 0;
}

static void race(void) { last_came_first(); }
static void aborts(void) { if (last_came_first()) MPI_Abort(WORLD, 3); }
static void crashes(void) { if (last_came_first()) *(volatile int *)8 = 0; }
static void exits(void) { if (last_came_first()) exit(4); }
static void leaves_early(void) { if (last_came_first()) exit(0); }
static void computes(void) { if (last_came_first()) for (volatile int spin = 1; spin;); }
static void opens_window(void) { MPI_Win window; MPI_Win_create(&x, 4, 4, MPI_INFO_NULL, WORLD, &window); }
static void bad_rank(void) { send_to(ranks); }
static void late_call(void) { MPI_Finalize(); MPI_Barrier(WORLD); }
static void unwaited(void) { awaiting(); }
static void unfreed(void) { MPI_Comm copy; MPI_Comm_dup(WORLD, &copy); }

static void truncates(void) {
  int two[2] = {0};
  if (rank == 1) MPI_Send(two, 2, MPI_INT, 0, 0, WORLD);
  if (rank == 0) take_from(1);
}

static void truncates_at_wait(void) {
  int two[2] = {0};
  MPI_Request request;
  if (rank == 1) MPI_Send(two, 2, MPI_INT, 0, 7, WORLD);
  if (rank != 0) return;
  MPI_Irecv(two, 1, MPI_INT, MPI_ANY_SOURCE, 7, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void other_type(void) {
  float value;
  if (rank == 1) send_to(0);
  if (rank == 0) MPI_Recv(&value, 1, MPI_FLOAT, 1, 0, WORLD, IGNORE);
}

static void other_order(void) { rank ? MPI_Barrier(WORLD) : MPI_Bcast(&x, 1, MPI_INT, 0, WORLD); }
static void other_root(void) { MPI_Bcast(&x, 1, MPI_INT, rank, WORLD); }
static void other_op(void) { MPI_Allreduce(&x, &y, 1, MPI_INT, rank ? MPI_SUM : MPI_MAX, WORLD); }
static void other_count(void) { int two[2] = {0}; MPI_Bcast(two, rank ? 2 : 1, MPI_INT, 0, WORLD); }

static void other_own(void) {
  int all[2];
  float own = 0;
  if (rank == 0) MPI_Gather(&own, 1, MPI_FLOAT, all, 1, MPI_INT, 0, WORLD);
  if (rank != 0) MPI_Gather(&x, 1, MPI_INT, all, 1, MPI_INT, 0, WORLD);
}

static void overlaps_itself(void) { int all[3] = {0}; MPI_Allreduce(all, all + 1, 2, MPI_INT, MPI_SUM, WORLD); }

static void changes_buffer(void) {
  if (rank == 0) take_from(1);
  if (rank == 1) MPI_Isend(&x, 1, MPI_INT, 0, 0, WORLD, &request), x++, MPI_Wait(&request, IGNORE);
}

static void overlaps(void) {
  if (awaiting()) MPI_Recv(&x, 1, MPI_INT, 1, 0, WORLD, IGNORE), MPI_Wait(&request, IGNORE);
  if (rank == 1) send_to(0);
}

/* It hangs only if the broadcast synchronises. */
static void sends_after_bcast(void) {
  if (rank == 1) take_from(0);
  MPI_Bcast(&x, 1, MPI_INT, 0, WORLD);
  if (rank == 0) send_to(1);
}

/* It hangs only if the messages have not left the buffers. */
static void detaches_first(void) {
  static char space[1024];
  void *address;
  MPI_Buffer_attach(space, sizeof space);
  MPI_Bsend(&rank, 1, MPI_INT, (rank + 1) % ranks, 0, WORLD);
  if (number) take_from(MPI_ANY_SOURCE);
  MPI_Buffer_detach(&address, &x);
  if (!number) take_from(MPI_ANY_SOURCE);
}

/* It hangs only if freeing synchronises. */
static void sends_after_free(void) {
  MPI_Comm copy;
  MPI_Comm_dup(WORLD, &copy);
  if (rank == 1) take_from(0);
  MPI_Comm_free(&copy);
  if (rank == 0) send_to(1);
}

/* Rank 2 can be first only if it leaves an allreduce of so many items before rank 0 enters it. */
static void overtakes_allreduce(void) {
  if (rank == 1) send_to(0);
  if (rank == 0) assert(take_from(MPI_ANY_SOURCE) == 1);
  MPI_Allreduce(&x, &y, number, MPI_INT, MPI_SUM, WORLD);
  if (rank == 2) send_to(0);
  if (rank == 0) take_from(MPI_ANY_SOURCE);
}

static void between_groups(void) {
  MPI_Comm half, both;
  MPI_Comm_split(WORLD, rank % 2, 0, &half);
  MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 0, &both);
  MPI_Reduce(&rank, &x, 1, MPI_INT, MPI_SUM, rank % 2 ? 0 : rank ? MPI_PROC_NULL : MPI_ROOT, both);
  assert(rank != 0 || x == 1 + 3);
  MPI_Comm_free(&both), MPI_Comm_free(&half);
}

/* Rank 1 attaches `number` bytes for two messages, twice over. */
static void buffers_two(void) {
  static char space[1024];
  void *address;
  for (int round = 0; round < 2; round++) {
    MPI_Buffer_attach(space, round ? number : sizeof space);
    for (int i = 0; i < 2; i++) rank ? MPI_Bsend(&x, 1, MPI_INT, 0, 0, WORLD) : take_from(1);
    MPI_Buffer_detach(&address, &y);
  }
}

static void bsends_in_vain(void) {
  static char space[1024];
  MPI_Buffer_attach(space, sizeof space);
  MPI_Barrier(WORLD);
  if (rank == 1) MPI_Bsend(&x, 1, MPI_INT, 0, 0, WORLD);
}

static void cancels_and_frees(void) {
  MPI_Irecv(&x, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
  MPI_Cancel(&request), MPI_Request_free(&request);
}

static void picks_among_finished(void) {
  MPI_Request both[2];
  if (rank != 0) return send_to(0);
  MPI_Irecv(&x, 1, MPI_INT, 1, 0, WORLD, &both[0]), MPI_Irecv(&y, 1, MPI_INT, 2, 0, WORLD, &both[1]);
  while (!flag) MPI_Request_get_status(both[0], &flag, IGNORE);
  MPI_Waitany(2, both, &flag, IGNORE);
  assert(flag == 0);
  MPI_Wait(&both[1], IGNORE);
}

static void collectives(void) {
  MPI_Comm half;
  int all[16], size, index;
  MPI_Comm_split(WORLD, rank % 2, -rank, &half);
  MPI_Comm_size(half, &size);
  MPI_Allgather(&rank, 1, MPI_INT, all, 1, MPI_INT, half);
  assert(all[size - 1] == rank % 2);
  MPI_Scan(&rank, &x, 1, MPI_INT, MPI_SUM, WORLD);
  assert(x == rank * (rank + 1) / 2);
  MPI_Request both[2];
  MPI_Iallreduce(&rank, &y, 1, MPI_INT, MPI_MAX, WORLD, &both[0]);
  MPI_Ibarrier(half, &both[1]);
  for (int i = 0; i < 2; i++) MPI_Waitany(2, both, &index, IGNORE);
  assert(y == ranks - 1);
  MPI_Comm_free(&half);
}

static void frees_send(void) {
  if (rank == 0) assert(take_from(1) + take_from(1) == 2);
  for (int i = 0; rank == 1 && i < 2; i++) {
    MPI_Isend(&rank, 1, MPI_INT, 0, 0, WORLD, &other);
    MPI_Request_free(&other);
  }
}

static void polls(void) { if (awaiting()) while (!flag) usleep(1000000), MPI_Test(&request, &flag, IGNORE); }
static void polls_in_vain(void) { if (rank == 0) while (!flag) MPI_Iprobe(1, 0, WORLD, &flag, &status); }
static void polls_after_open(void) { close(open("/dev/null", O_RDONLY)), polls(); }

/* It counts its polls up to `number`, in the midst of memory that is otherwise never used. */
static void polls_beside_plenty(void) {
  char *count = (char *)calloc(1, 1 << 29) + (1 << 28);
  if (awaiting()) while (!flag) *count += *count < number, MPI_Test(&request, &flag, IGNORE);
  assert(*count < 4);
}

static void counts_polls(void) {
  if (awaiting()) for (y = 0; !flag; y++) MPI_Test(&request, &flag, IGNORE);
  assert(number == 0 || y < number);
}

static void counts_in_vain(void) { if (rank == 0) for (; !flag; y++) MPI_Iprobe(1, 0, WORLD, &flag, IGNORE); }
static void works_and_peeks(void) { for (y = 0; y < number; y++) MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &flag, IGNORE); }

static void times_out(void) {
  time_t start = time(NULL);
  if (awaiting()) while (!flag) MPI_Test(&request, &flag, IGNORE), assert(time(NULL) - start < 60);
}

static void gives_up(void) {
  if (!awaiting()) return;
  for (int tries = 0; tries < 100 && !flag; tries++) MPI_Test(&request, &flag, IGNORE);
  assert(flag);
}

/* The two orders leave the same memory, and differ only in a file's offset. */
static void hides_state(void) {
  int file = open("cases.c", O_RDONLY);
  for (int i = 1; rank == 0 && i < ranks; i++) {
    MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &status);
    lseek(file, i * status.MPI_SOURCE, SEEK_CUR);
  }
  if (rank != 0) MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
  memset(&status, 0, sizeof status);
  MPI_Barrier(WORLD);
  assert(lseek(file, 0, SEEK_CUR) != number);
}

static void grows_heap(void) {
  if (rank != 0) send_to(0);
  int *kept[16];
  for (int i = 1; rank == 0 && i < ranks; i++) {
    int sender = take_from(MPI_ANY_SOURCE);
    kept[sender] = calloc(50000, sender);
    assert(kept[sender][9999] == 0);
    kept[sender][9999] = sender;
  }
  for (int i = 1; rank == 0 && i < ranks; i++) assert(kept[i][9999] == i);
}

static void sends_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  if (rank == 1) MPI_Send(&now, sizeof now, MPI_BYTE, 0, 0, WORLD);
  if (rank == 0) MPI_Recv(&now, sizeof now, MPI_BYTE, 1, 0, WORLD, IGNORE);
}

static void seeds_by_time(void) { srand(time(NULL)), x = rand(), MPI_Bcast(&x, 1, MPI_INT, 0, WORLD); }

/* The checker keeps a rank on its own processor, which the program must never see. */
static void counts_processors(void) {
  cpu_set_t set;
  MPI_Barrier(WORLD);
  sched_getaffinity(0, sizeof set, &set);
  assert(CPU_EQUAL(&set, &processors));
}

static void tags_by_process(void) {
  if (rank == 1) MPI_Send(&x, 1, MPI_INT, 0, getpid() % 32768, WORLD);
  if (rank == 0) MPI_Recv(&x, 1, MPI_INT, 1, MPI_ANY_TAG, WORLD, IGNORE);
}

static void *stay(void *nothing) { return pause(), nothing; }

/* Rank 0 has a thread, so it is started again for the second order. With real files, it then uses another tag. */
static void tags_by_runs(void) {
  if (rank == 1) MPI_Recv(&x, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD, IGNORE);
  if (rank == 0) {
    pthread_t thread;
    int file = open("runs", O_WRONLY | O_CREAT | O_APPEND, 0666);
    assert(!pthread_create(&thread, NULL, stay, NULL) && write(file, "+", 1) == 1);
    MPI_Send(&x, 1, MPI_INT, 1, lseek(file, 0, SEEK_CUR), WORLD);
  }
  last_came_first();
  close(open("runs", O_WRONLY));
}

static void times(void) {
  double start = MPI_Wtime();
  if (rank == ranks - 1) sleep(100);
  MPI_Barrier(WORLD);
  if (rank == 0) printf("%.3f s\n", MPI_Wtime() - start);
}

#define CASE(name) {#name, name}
static const struct { const char *name; void (*run)(void); } cases[] = {
  CASE(race), CASE(aborts), CASE(crashes), CASE(exits), CASE(leaves_early), CASE(computes), CASE(opens_window),
  CASE(bad_rank), CASE(late_call), CASE(unwaited), CASE(unfreed), CASE(truncates), CASE(other_type),
  CASE(truncates_at_wait),
  CASE(other_order), CASE(other_root), CASE(other_op), CASE(other_count), CASE(changes_buffer), CASE(overlaps),
  CASE(sends_after_bcast), CASE(detaches_first), CASE(collectives), CASE(frees_send), CASE(polls),
  CASE(polls_in_vain), CASE(polls_after_open), CASE(counts_polls), CASE(gives_up), CASE(hides_state),
  CASE(grows_heap), CASE(sends_clock), CASE(tags_by_process), CASE(times), CASE(sends_after_free),
  CASE(overtakes_allreduce), CASE(between_groups), CASE(buffers_two), CASE(cancels_and_frees),
  CASE(picks_among_finished), CASE(other_own), CASE(overlaps_itself), CASE(counts_in_vain), CASE(works_and_peeks),
  CASE(times_out), CASE(seeds_by_time), CASE(counts_processors), CASE(bsends_in_vain), CASE(polls_beside_plenty),
  CASE(tags_by_runs),
};

int main(int argc, char **argv) {
  if (argc < 2) return puts("name a case"), 1;
  if (strcmp(argv[1], "early_call") == 0) MPI_Barrier(WORLD);
  sched_getaffinity(0, sizeof processors, &processors);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &ranks);
  number = argc > 2 ? atoi(argv[2]) : 0;
  size_t at = 0;
  while (strcmp(cases[at].name, argv[1]) != 0) at++;
  cases[at].run();
  MPI_Finalize();
  return 0;
}
