/* buffers CASE [N]: uses and misuses of pending buffers, on two ranks that do the same. The tests find lines by their
   comments. With NO_KEYS in the environment, the program first takes the processor's protection keys for itself. */
#define _GNU_SOURCE
#include <assert.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define W MPI_COMM_WORLD
#define CASE(name) if (!strcmp(argv[1], name))

static int peer, zeros[1 << 18], global[64];
static volatile int sink;
static MPI_Request request;

static void receive(void *buffer, int count, MPI_Datatype type) {
  MPI_Irecv(buffer, count, type, peer, 0, W, &request); /* receives */
}

static void answer(int count) {
  MPI_Send(zeros, count, MPI_INT, peer, 0, W);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void send(const void *buffer, int count) {
  MPI_Isend(buffer, count, MPI_INT, peer, 0, W, &request); /* sends */
}

static void take(int count) {
  MPI_Recv(zeros, count, MPI_INT, peer, 0, W, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static int *place(int kind, int *local) {
  int *mapped = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  int *places[] = {local, global, calloc(64, sizeof(int)), mapped};
  return places[kind];
}

static MPI_Datatype vector(int count, int length, int stride) {
  MPI_Datatype type;
  MPI_Type_vector(count, length, stride, MPI_INT, &type);
  MPI_Type_commit(&type);
  return type;
}

static void send_local(int index) {
  int local[4096] = {0};
  send(local + index, 1);
}

static void *touch(void *neighbour) {
  int ends[2];
  assert(!pipe(ends) && write(ends[1], neighbour, 4) == 4 && read(ends[0], neighbour, 4) == 4);
  return 0;
}

static void on_signal(int number) { global[1] = number; }

static void add(void *in, void *inout, int *count, MPI_Datatype *type) {
  for (int i = 0; i < *count; i++) ((int *)inout)[i] += ((int *)in)[i];
}

int main(int argc, char **argv) {
  while (getenv("NO_KEYS") && pkey_alloc(0, 0) > 0) {}
  int n = argc > 2 ? atoi(argv[2]) : 0, local[64] = {0};
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(W, &peer);
  peer ^= 1;

  CASE("reads") {
    int *buffer = place(n, local);
    buffer[9] = 5;
    receive(buffer + 8, 2, MPI_INT);
    for (int i = 0; i < 3; i++) sink = buffer[9]; /* reads */
    assert(sink == 5);
    answer(2);
    assert(buffer[9] == 0);
  }
  CASE("rewrites") {
    int *buffer = place(n, local);
    send(buffer + 8, 2);
    buffer[8] = 0; /* rewrites */
    take(2);
  }
  CASE("neighbours") {
    int *buffer = place(n, local);
    for (int round = 0; round < 3; round++) {
      receive(buffer + 8, 2, MPI_INT);
      buffer[7] += buffer[10]++;
      answer(2);
      send(buffer + 8, 2);
      buffer[7] += buffer[8];
      take(2);
    }
    assert(buffer[7] == 3 && buffer[10] == 3);
  }
  CASE("strided") {
    MPI_Datatype column = vector(8, 1, 8);
    receive(global, 1, column);
    for (int i = 0; i < 64; i++) if (i % 8) global[i]++;
    if (n) sink = global[40]; /* reads a column */
    answer(8);
    MPI_Type_free(&column);
  }
  CASE("copies") {
    int *from = calloc(n, sizeof(int)), *to = calloc(n, sizeof(int));
    from[n - 1] = 5;
    receive(from + n / 2 + 1, 1, MPI_INT);
    memcpy(to, from, n * sizeof(int)); /* copies */
    assert(to[n - 1] == 5);
    answer(1);
  }
  CASE("strings") {
    char *text = calloc(1024, 1), copy[512];
    receive(text + 512, 4, MPI_INT);
    for (int length = 0; length < 200; length += 13) {
      char *start = memset(text + 511 - length, 'a', length);
      assert(strlen(start) == length && !strchr(start, 'b') && !memchr(start, 'b', length) && !strrchr(start, 'b'));
      assert(!strcmp(strcpy(copy, start), start) && !memcmp(copy, start, length + 1) && strspn(start, "a") == length);
    }
    if (n) sink = strlen(text + 512); /* measures */
    answer(4);
  }
  CASE("system_calls") {
    receive(local, 1, MPI_INT);
    struct rusage usage;
    assert(!getrusage(RUSAGE_SELF, &usage));
    touch(local + 1);
    if (n) sink = local[0]; /* reads after a system call */
    answer(1);
  }
  CASE("writes_out") {
    int ends[2];
    assert(!pipe(ends));
    receive(global, 1, MPI_INT);
    assert(write(ends[1], global, 8) == 8); /* writes out */
    answer(1);
  }
  CASE("others_run") {
    struct sigaction action = {.sa_handler = on_signal};
    sigfillset(&action.sa_mask);
    sigaction(SIGUSR1, &action, 0);
    for (int round = 0; round < 4; round++) {
      pthread_t thread;
      MPI_Request second;
      receive(global, 1, MPI_INT);
      MPI_Isend(local, 1, MPI_INT, peer, 0, W, &second);
      if (round == 0) assert(!raise(SIGUSR1) && global[1] == SIGUSR1);
      if (round == 1) assert(system("exit 3") == 3 << 8);
      if (round >= 2) assert(!pthread_create(&thread, 0, touch, global + 1) && !pthread_join(thread, 0));
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      MPI_Wait(&second, MPI_STATUS_IGNORE);
    }
  }
  CASE("reduces") {
    MPI_Op op;
    MPI_Op_create(add, 1, &op);
    local[0] = 2;
    MPI_Iallreduce(MPI_IN_PLACE, local, 1, MPI_INT, op, W, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    assert(local[0] == 4);
    MPI_Op_free(&op);
  }
  CASE("in_place") {
    MPI_Ireduce_scatter_block(MPI_IN_PLACE, global, 2, MPI_INT, MPI_SUM, W, &request); /* scatters */
    sink = global[3];
    if (n) global[3] = 0; /* changes an operand */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  CASE("busy") {
    /* The neighbour uses up the budget before the fault. */
    int *buffer = calloc(1 << 18, sizeof(int));
    send(buffer + 1, 1 << 17);
    for (int i = 0; i < 1000000; i++) ((volatile int *)buffer)[0]++;
    buffer[n] = 1; /* writes late */
    take(1 << 17);
  }
  CASE("many") {
    /* More buffers than there are keys, which are used as they complete. */
    MPI_Request requests[40];
    int *buffers[40];
    for (int i = 0; i < 40; i++) buffers[i] = calloc(1500, sizeof(int));
    for (int round = 0; round < 2; round++) {
      for (int i = 0; i < 40; i++) MPI_Irecv(buffers[i], 1500, MPI_INT, peer, i, W, requests + i);
      for (int i = 0; i < 40; i++) MPI_Send(zeros, 1500, MPI_INT, peer, i, W);
      for (int i = 0; i < 40; i++) {
        if (n && round && i == 37) sink = buffers[i][3]; /* reads one of many */
        MPI_Wait(requests + i, MPI_STATUS_IGNORE);
        buffers[i][0] = buffers[i][1499];
      }
    }
  }
  CASE("one_order") {
    MPI_Request requests[2];
    int first;
    for (int i = 0; i < 2; i++) MPI_Irecv(global + i, 1, MPI_INT, peer, i, W, requests + i);
    for (int i = 0; i < 2; i++) MPI_Send(zeros, 1, MPI_INT, peer, i, W);
    MPI_Waitany(2, requests, &first, MPI_STATUS_IGNORE);
    sink = global[n < 2 ? n : first]; /* assumes an order */
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  }
  CASE("frees") {
    int *buffer = calloc(4, sizeof(int));
    receive(buffer, 4, MPI_INT);
    free(buffer); /* frees */
    int *next = calloc(4, sizeof(int));
    next[0] = 5;
    answer(4);
    assert(next[0] == 5);
  }
  CASE("freed") {
    int *buffer = malloc(1 << 20);
    free(buffer);
    send(buffer + 100000, 1);
    take(1);
  }
  CASE("overruns") {
    receive(malloc(10 * sizeof(int)), n, MPI_INT);
    answer(1);
  }
  CASE("returns") {
    send_local(n); /* calls */
    take(1);
  }
  CASE("overlaps") {
    MPI_Datatype column = vector(7, 1, 8);
    receive(global, 1, column);
    MPI_Send(global + n, 1, column, peer, 0, W); /* sends a column */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Type_free(&column);
  }
  CASE("overlapping_type") {
    MPI_Datatype type = vector(2, 2, 1);
    if (n) receive(global, 1, type), answer(4);
    else MPI_Isend(global, 1, type, peer, 0, W, &request), take(4);
    MPI_Type_free(&type);
  }
  CASE("constant") {
    static const int constant[2] = {1, 2};
    send(constant, 2);
    sink = constant[1];
    take(2);
  }
  CASE("freed_request") {
    send(global, 1);
    MPI_Request_free(&request);
    if (n) global[0] = 0; /* reuses */
    MPI_Recv(local, 1, MPI_INT, peer, 0, W, MPI_STATUS_IGNORE);
    MPI_Sendrecv(0, 0, MPI_INT, peer, 1, 0, 0, MPI_INT, peer, 1, W, MPI_STATUS_IGNORE);
    global[0] = 1;
  }
  /* The peer's message says that the send is over only if it follows the peer's receive. */
  CASE("frees_after_reply") {
    MPI_Request receiving;
    MPI_Irecv(local, 1, MPI_INT, peer, 0, W, &receiving);
    send(global, 1);
    if (n != 1) MPI_Wait(&receiving, MPI_STATUS_IGNORE);
    MPI_Sendrecv(0, 0, MPI_INT, peer, 1, 0, 0, MPI_INT, peer, 1, W, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    global[0] = 1; /* reuses after a reply */
    MPI_Wait(&receiving, MPI_STATUS_IGNORE);
    MPI_Barrier(W);
    assert(n != 2);
  }
  CASE("tests_for_reply") {
    MPI_Request first;
    MPI_Isend(global, 1, MPI_INT, peer, 0, W, &first);
    MPI_Isend(0, 0, MPI_INT, peer, 1, W, &request);
    MPI_Request_free(&first);
    if (n) global[0] = 0;
    MPI_Recv(local, 1, MPI_INT, peer, 0, W, MPI_STATUS_IGNORE);
    MPI_Recv(0, 0, MPI_INT, peer, 1, W, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    receive(local, 1, MPI_INT);
    MPI_Send(zeros, 1, MPI_INT, peer, 0, W);
    for (int is_done = 0; !is_done;) MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    global[0] = 1;
  }
  CASE("both_ways") {
    MPI_Isendrecv(global, 1, MPI_INT, peer, 0, global + 1, 1, MPI_INT, peer, 0, W, &request);
    global[n] = 0; /* writes either */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  char *pool = 0;
  CASE("attaches") {
    MPI_Buffer_attach(pool = malloc(1000), 1000); /* attaches */
    if (n) pool[500] = 0; /* writes to the pool */
  }
  MPI_Finalize();
  free(pool);
  return 0;
}
