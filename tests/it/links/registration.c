/* Memory that changes between long messages, on two ranks over verbs. Each argument names a case; with none,
   all run. A case that fails says so and the rest go on. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define LEN (128 << 10)
#define RW (PROT_READ | PROT_WRITE)
#define CHECK(condition) \
    ((condition) ? (void)0 : (void)(failures++, fprintf(stderr, "rank %d, %s: %s\n", rank, __func__, #condition)))

static int rank, failures;
static char *plain;

/* With OLD_KERNEL set, libibverbs cannot learn that the kernel copies pinned pages at a fork. */
int socket(int domain, int type, int protocol) {
    if (domain == 16 /* AF_NETLINK */ && protocol == NETLINK_RDMA && getenv("OLD_KERNEL"))
        return errno = EPROTONOSUPPORT, -1;
    return syscall(SYS_socket, domain, type, protocol);
}

static char *map(size_t len, int protection, int flags, int file) {
    char *memory = mmap(NULL, len, protection, flags | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
    if (memory == MAP_FAILED) perror("mmap"), exit(1);
    return memory;
}

static long pinned_kib(void) {
    char line[256];
    long kib = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "VmPin: %ld", &kib);
    fclose(status);
    return kib;
}

static int mappings(void) {
    int lines = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int byte; (byte = fgetc(maps)) != EOF;) lines += byte == '\n';
    fclose(maps);
    return lines;
}

static int holds(const char *memory, size_t len, char value) {
    return memory[0] == value && memcmp(memory, memory + 1, len - 1) == 0;
}

/* Rank `from` sends its memory as it is, and the other rank says whether it got `value`. */
static int carries(int from, char *memory, size_t len, char value) {
    if (rank == from) return MPI_Send(memory, len, MPI_CHAR, !rank, 0, MPI_COMM_WORLD) == MPI_SUCCESS;
    MPI_Recv(memory, len, MPI_CHAR, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return holds(memory, len, value);
}

/* Rank 0 fills its memory and sends it into rank 1's. */
static int moves(char *memory, size_t len, char value) {
    if (rank == 0) memset(memory, value, len);
    return carries(0, memory, len, value);
}

static int succeeded(pid_t child) {
    int status;
    return waitpid(child, &status, 0) == child && status == 0;
}

static void truncated_file(void) {
    for (int sharing = MAP_SHARED; sharing <= MAP_PRIVATE; sharing++) {
        int file = memfd_create("buffer", 0);
        char *memory = map(LEN, RW, sharing, file);
        for (char value = 1; value <= 2; value++) {
            CHECK(ftruncate(file, 0) == 0 && ftruncate(file, LEN) == 0);
            CHECK(moves(memory, LEN, value));
        }
        CHECK(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, LEN) == 0);
        CHECK(moves(memory, LEN, 3));
    }
}

static void pages_removed_by_a_child(void) {
    char *memory = map(LEN, RW, MAP_SHARED, -1);
    CHECK(moves(memory, LEN, 1));
    pid_t child = fork();
    if (child == 0) _exit(madvise(memory, LEN, MADV_REMOVE));
    CHECK(succeeded(child));
    CHECK(moves(memory, LEN, 2));
}

/* The file is in the current directory, whose file system should be one that writes pages back. */
static void file_on_disk(void) {
    int file = open(rank ? "received" : "sent", O_RDWR | O_CREAT, 0600);
    CHECK(ftruncate(file, LEN) == 0);
    char *memory = map(LEN, RW, MAP_SHARED, file);
    CHECK(moves(memory, LEN, 1));
    CHECK(moves(memory, LEN, 2));
    CHECK(munmap(memory, LEN) == 0 && read(file, plain, LEN) == LEN && holds(plain, LEN, 2));
}

static void once_read_only(void) {
    char *untouched = map(LEN, rank ? RW : PROT_READ, MAP_PRIVATE, -1);
    CHECK(carries(0, untouched, LEN, 0));
    CHECK(mprotect(untouched, LEN, RW) == 0);
    CHECK(moves(untouched, LEN, 1));
    if (rank == 1) memset(untouched, 2, LEN);
    CHECK(carries(1, untouched, LEN, 2));
}

static void remapped(void) {
    size_t len = 4 * LEN;
    char *memory = map(len, RW, MAP_PRIVATE, -1);
    for (char value = 1; value <= 3; value++, len *= 2) {
        CHECK(moves(memory + LEN, LEN, value));
        char *grown = mremap(memory, len, 2 * len, MREMAP_MAYMOVE);
        CHECK(grown != MAP_FAILED);
        memory = grown == MAP_FAILED ? map(2 * len, RW, MAP_PRIVATE, -1) : grown;
    }
}

static void freed(void) {
    long before = pinned_kib();
    char *memory = map(8 * LEN, RW, MAP_PRIVATE, -1);
    CHECK(moves(memory, 8 * LEN, 1));
    CHECK(pinned_kib() == before + (8 * LEN >> 10));
    munmap(memory, 8 * LEN);
    CHECK(moves(plain, 1, 1));
    CHECK(pinned_kib() <= before);
}

static void many_buffers(void) {
    enum { COUNT = 24 };
    char *memory = map(2 * COUNT * LEN, RW, MAP_PRIVATE, -1);
    int before = mappings();
    for (int i = 0; i < COUNT; i++) CHECK(moves(memory + 2 * i * LEN, LEN, i));
    for (int i = 0; i < COUNT; i++) CHECK(moves(sbrk(2 * LEN), LEN, i));
    CHECK(mappings() < before + 5);
}

/* More than may be locked, if the limit is 12 MiB. */
static void much_memory(void) {
    for (int i = 0; i < 14; i++) CHECK(moves(map(8 * LEN, RW, MAP_PRIVATE, -1), 8 * LEN, i));
}

static int is_withheld_from_children(const char *memory) {
    char line[512];
    unsigned long start, end;
    int is_inside = 0, withheld = 0;
    FILE *smaps = fopen("/proc/self/smaps", "r");
    while (fgets(line, sizeof line, smaps)) {
        if (sscanf(line, "%lx-%lx", &start, &end) == 2) is_inside = start <= (size_t)memory && (size_t)memory < end;
        withheld |= is_inside && !strncmp(line, "VmFlags", 7) && strstr(line, " dc");
    }
    fclose(smaps);
    return withheld;
}

/* A child has the buffer of a finished transfer, and takes nothing from the parent's next one. */
static void forked(void) {
    char *memory = map(LEN, RW, MAP_PRIVATE, -1), signal;
    int until_sent[2];
    CHECK(pipe(until_sent) == 0 && moves(memory, LEN, 1));
    pid_t child = fork();
    if (child == 0) _exit(read(until_sent[0], &signal, 1) != 1 || !holds(memory, LEN, 1));
    CHECK(moves(memory, LEN, 2));
    CHECK(write(until_sent[1], "", 1) == 1 && succeeded(child));

    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) {
        MPI_Isend(memory, LEN, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
        CHECK(is_withheld_from_children(memory) == !!getenv("OLD_KERNEL"));
    } else {
        CHECK(carries(0, memory, LEN, 2));
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

#define CASE(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} CASES[] = {
    CASE(freed),    CASE(truncated_file), CASE(pages_removed_by_a_child), CASE(file_on_disk), CASE(once_read_only),
    CASE(remapped), CASE(many_buffers),   CASE(much_memory),              CASE(forked),
};

int main(int count, char **arguments) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    plain = map(LEN, RW, MAP_PRIVATE, -1);
    MPI_Barrier(MPI_COMM_WORLD);
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        int is_named = count == 1;
        for (int j = 1; j < count; j++) is_named |= !strcmp(arguments[j], CASES[i].name);
        if (is_named) CASES[i].run();
        if (is_named && rank == 0) printf("%s\n", CASES[i].name);
    }
    MPI_Finalize();
    return failures > 0;
}
