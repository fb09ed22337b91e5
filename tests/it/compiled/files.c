/* Programs that use files. The first argument names one. */
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define CASE(name) if (!strcmp(argv[1], #name))

static int rank, ranks;

static void put(const char *name, const char *mode, int number) {
  FILE *file = fopen(name, mode);
  assert(file);
  fprintf(file, "%d\n", number);
  fclose(file);
}

static int get(const char *name) {
  int number = -1;
  FILE *file = fopen(name, "r");
  if (file && fscanf(file, "%d", &number)) fclose(file);
  return number;
}

/* Rank 0 hears from the others in any order, and gives each to `heard`. */
static void gather(void (*heard)(int)) {
  if (rank > 0) MPI_Send(&rank, 1, MPI_INT, 0, 0, WORLD);
  for (int left = ranks - 1, from; rank == 0 && left > 0; left--) {
    MPI_Recv(&from, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
    heard(from);
  }
}

static int input, count, *mapped;

static void rotate(int from) {
  assert(get("state") == 7 + count++ && !rename("state", "backup"));
  put("state", "w", 7 + count);
}

static void read_on(int from) {
  char digit;
  assert(read(input, &digit, 1) == 1 && digit == '1' + count++);
}

static void add_in_place(int from) { assert(++*mapped == '1' + ++count); }

static void log_sender(int from) { put("log", "a", from); }

static char senders[8];

static void write_sender(int from) { senders[count] = '0' + from, assert(write(input, &senders[count++], 1) == 1); }

static void write_if_reversed(int from) {
  if (count++ == 0 && from == ranks - 1) write_sender(from);
}

int main(int argc, char **argv) {
  input = open("digits", O_RDWR);
  CASE(before_init) put("state", "w", 0);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &ranks);
  CASE(rotates) gather(rotate);
  CASE(reads_on) gather(read_on);
  CASE(maps) {
    if (rank == 0) mapped = mmap(NULL, 4, PROT_READ | PROT_WRITE, MAP_SHARED, input, 0), *mapped = '1';
    gather(add_in_place);
  }
  CASE(shells) if (rank == 0) assert(!system("rm digits && echo 1 > state"));
  CASE(logs) {
    gather(log_sender);
    if (rank == 0) assert(get("log") == 1);
  }
  CASE(reads_back) {
    char written[8] = "";
    gather(write_sender);
    if (rank == 0) assert(pread(input, written, count, 0) == count && !strcmp(written, senders));
  }
  CASE(reads_back_mapped) {
    char *bytes = mmap(NULL, 4, PROT_READ, MAP_PRIVATE, rank == 0 && write(input, "", 0) == 0 ? input : -1, 0);
    gather(write_sender);
    assert(rank > 0 || !memcmp(bytes, senders, count));
  }
  CASE(writes_in_one_order) {
    gather(write_if_reversed);
    if (rank == 1) assert(get("digits") == 1234);
  }
  CASE(hands_over) {
    if (rank == 0) put("note", "w", 5);
    MPI_Barrier(WORLD);
    assert(get("note") == 5);
  }
  /* The root of a broadcast need not wait for the others. */
  CASE(hands_over_by_bcast) {
    if (rank == 1) put("note", "w", 5);
    MPI_Bcast(&count, 1, MPI_INT, 0, WORLD);
    if (rank == 0) assert(get("note") == 5);
  }
  CASE(reads_too_late) {
    if (rank == 0) assert(get("state") == 7);
    if (rank == 1) put("state", "w", 8);
  }
  CASE(all_make_folder) assert(!mkdir("out", 0777) || errno == EEXIST);
  CASE(connects) {
    struct sockaddr_un address = {AF_UNIX, "server"};
    connect(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)&address, sizeof address);
  }
  CASE(announces) {
    char path[32] = "";
    if (rank == 0 && readlink("/proc/self", path, sizeof path - 1) > 0) put(argv[2], "w", atoi(path)), pause();
  }
  MPI_Finalize();
}
