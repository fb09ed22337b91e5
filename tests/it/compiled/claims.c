/* claims CASE [N]: programs that observe something which a verdict must explore or name. */
#define _GNU_SOURCE
#include <assert.h>
#include <mpi.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define CASE(name) if (!strcmp(argv[1], #name))

static int rank, size, number, flag;
static volatile sig_atomic_t has_rung;
static MPI_Request request;

static void ring(int signal) { has_rung = signal; }

static void give_up(int signal) {
  if (number == 0) exit(signal);
  if (number == 1) abort();
  if (number == 2) MPI_Abort(WORLD, signal);
  MPI_Finalize(), exit(signal);
}

static sigjmp_buf after_loop;

static void leave_loop(int signal) { siglongjmp(after_loop, signal); }

static long seconds_by_system_call(void) {
  struct sysinfo info;
  return number ? syscall(SYS_time, NULL) : (sysinfo(&info), info.uptime);
}

static void append(const char *text) {
  FILE *file = fopen("log", "a");
  fputs(text, file), fclose(file);
}

/* Rank 0 starts to receive a message from rank 1. True at rank 0. */
static int expects_message(void) {
  if (rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
  if (rank == 0) MPI_Irecv(NULL, 0, MPI_INT, 1, 0, WORLD, &request);
  return rank == 0;
}

static int *large, pipe_ends[2];

static void *write_when_told(void *unused) {
  assert(read(pipe_ends[0], &flag, 1) == 1);
  large[50000] = 1;
  return unused;
}

int main(int argc, char **argv) {
  number = argc > 2 ? atoi(argv[2]) : 0;
  CASE(appends_early) append("started\n");
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &flag), flag = 0;
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  CASE(appends_early) MPI_Barrier(WORLD);
  CASE(has_a_watchdog) {
    signal(SIGALRM, give_up), alarm(600);
    if (expects_message())
      while (!flag) MPI_Test(&request, &flag, IGNORE);
    MPI_Barrier(WORLD);
  }
  CASE(hangs_under_a_watchdog) {
    signal(SIGALRM, give_up), alarm(600);
    while (!flag) MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &flag, IGNORE);
  }
  CASE(times_out_before_its_watchdog) {
    double start = MPI_Wtime();
    signal(SIGALRM, give_up), alarm(120);
    while (MPI_Wtime() - start < 100) MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &flag, IGNORE);
  }
  CASE(jumps_out_of_its_loop) {
    signal(SIGALRM, leave_loop);
    if (!sigsetjmp(after_loop, 1))
      for (alarm(10);;) MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &flag, IGNORE);
    MPI_Barrier(WORLD);
  }
  CASE(saves_by_system_call) {
    long start = seconds_by_system_call();
    if (seconds_by_system_call() - start > 60) MPI_Barrier(WORLD);
  }
  CASE(knows_its_first_thread) assert(syscall(SYS_gettid) == getpid() && !tgkill(getpid(), gettid(), 0));
  CASE(writes_parts_out) {
    MPI_Irecv(&flag, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    assert(writev(1, (struct iovec[]){{&size, 1}, {&flag, 1}}, 2) == 2);
    MPI_Send(&size, 1, MPI_INT, 0, 0, MPI_COMM_SELF), MPI_Wait(&request, IGNORE);
  }
  CASE(takes_turns) for (int turn = 0; turn < size; turn++) {
    if (turn == rank) assert(!mkdir("folder", 0777) == !rank);
    MPI_Barrier(WORLD);
  }
  /* With an argument the ranks agree on whether to save. */
  CASE(saves_by_long_timer) {
    alarm(3600), signal(SIGALRM, ring);
    for (int step = 0; step < 3; step++) {
      int is_due = has_rung;
      MPI_Allreduce(&is_due, number ? &flag : &size, 1, MPI_INT, MPI_MAX, WORLD);
      if (number ? flag : is_due) MPI_Barrier(WORLD);
    }
  }
  CASE(is_killed_by_timer) alarm(600);
  /* It fails if the message comes in the attempt that the argument names. */
  CASE(tries_again) if (expects_message()) {
    int attempt = 0;
    for (; attempt < 5 && !flag; attempt += !flag)
      for (double start = MPI_Wtime(); !flag && MPI_Wtime() - start < 20000;) MPI_Test(&request, &flag, IGNORE);
    assert(attempt != number);
    MPI_Wait(&request, IGNORE);
  }
  /* Ranks 0 and 3 are in the same half, and make the same number of calls whatever their clocks show. */
  CASE(picks_tag_by_clock) {
    double start = MPI_Wtime();
    int tag = MPI_Wtime() - start > 1800;
    if (rank == 0) MPI_Ssend(NULL, 0, MPI_INT, 3, tag, WORLD);
    if (rank == 3) MPI_Recv(NULL, 0, MPI_INT, 0, tag, WORLD, IGNORE);
  }
  /* With an argument, rank 0 decides for all. */
  CASE(stops_after_a_day) {
    double start = MPI_Wtime();
    for (int step = 0; step < 10 && !flag; step++) {
      MPI_Allreduce(MPI_IN_PLACE, &step, 1, MPI_INT, MPI_MAX, WORLD);
      flag = MPI_Wtime() - start > 24 * 3600;
      if (number) MPI_Bcast(&flag, 1, MPI_INT, 0, WORLD);
    }
  }
  CASE(sets_a_timerfd) timerfd_settime(timerfd_create(CLOCK_MONOTONIC, 0), 0, &(struct itimerspec){{0}, {9}}, NULL);
  CASE(asks_a_files_time) if (rank == 0) append("saved\n"), stat("log", &(struct stat){0});
  CASE(only_writes_a_file) if (rank == 0) append("saved\n");
  CASE(runs_a_command) assert(!system("true"));
  CASE(joins_no_part) {
    MPI_Comm none;
    MPI_Comm_split(WORLD, MPI_UNDEFINED, 0, &none);
  }
  /* The neighbour uses up the budget of steps. Then the halo is 1: sent on, 2: printed, 3: branched on, or 4: saved. */
  CASE(reads_late) {
    static struct { volatile int busy; int halo, other; } near;
    MPI_Request requests[2];
    int copy = 0;
    MPI_Irecv(&near.other, 1, MPI_INT, 1 - rank, 1, WORLD, requests);
    MPI_Irecv(&near.halo, 1, MPI_INT, 1 - rank, 0, WORLD, requests + 1); /* receives the halo */
    while (near.busy < 100000) near.busy++;
    if (number == 1) copy = near.halo;
    if (number == 2) printf("%d\n", near.halo);
    if (number == 3 && near.halo) MPI_Barrier(MPI_COMM_SELF);
    if (number == 4 && rank == 1) append(near.halo ? "set\n" : "clear\n");
    MPI_Send(&copy, 1, MPI_INT, 1 - rank, 0, WORLD);
    MPI_Send(NULL, 0, MPI_INT, 1 - rank, 1, WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    printf("%d %d\n", near.halo, near.other);
  }
  /* The thread starts after the send, and writes after another call. */
  CASE(thread_writes_to_large_buffer) {
    pthread_t thread;
    large = calloc(100000, sizeof(int));
    assert(!pipe(pipe_ends));
    MPI_Isend(large, 100000, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    pthread_create(&thread, NULL, write_when_told, NULL);
    MPI_Recv(calloc(100000, sizeof(int)), 100000, MPI_INT, 0, 0, MPI_COMM_SELF, IGNORE);
    assert(write(pipe_ends[1], "", 1) == 1), pthread_join(thread, NULL);
    MPI_Wait(&request, IGNORE);
  }
  /* One send that needs buffering holds up rank 0 in either of two calls. */
  CASE(blocks_in_two_ways) {
    if (rank == 1) {
      for (int round = 0; round < 2; round++) {
        MPI_Send(NULL, 0, MPI_INT, 0, 1, WORLD);
        MPI_Ssend(NULL, 0, MPI_INT, 0, 2, WORLD);
      }
    } else {
      MPI_Recv(NULL, 0, MPI_INT, 1, 2, WORLD, IGNORE);
      MPI_Recv(NULL, 0, MPI_INT, 1, 1, WORLD, IGNORE);
      if (number) MPI_Probe(1, 2, WORLD, IGNORE);
      MPI_Recv(NULL, 0, MPI_INT, 1, 2, WORLD, IGNORE);
      MPI_Recv(NULL, 0, MPI_INT, 1, 1, WORLD, IGNORE);
    }
  }
  /* Rank 0 hangs. Rank 1 sends to it, or with an argument is first head to head with rank 2. */
  CASE(hangs) {
    if (rank == 0) MPI_Recv(NULL, 0, MPI_INT, 1, 9, WORLD, IGNORE);
    if (rank > 0 && number) MPI_Send(NULL, 0, MPI_INT, 3 - rank, 0, WORLD);
    if (rank > 0 && number) MPI_Recv(NULL, 0, MPI_INT, 3 - rank, 0, WORLD, IGNORE);
    if (rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    MPI_Barrier(WORLD);
  }
  MPI_Finalize();
}
