/* Timing a pattern on two processes, between two measurements of the floor. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { BUFFER_BYTES = 32 << 20, FLOOR_ROUNDS = 200, SAMPLE_NS = 1500000 };

/* One round of some traffic. */
typedef void Pattern(long bytes, int round);

static int rank;
/* Each process writes the words of its own pair of cache lines. */
static struct {
    atomic_long count, rounds;
    char padding[112];
} *shared;

static double now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

/* Gives a buffer numbers that differ from each other, and from those of any earlier row. */
static void fill(char *buffer, long bytes) {
    static long count;
    for (long i = 0; i < bytes / 8; i++) ((double *)buffer)[i] = ++count * 1.1;
}

static void begin_sampling(const char *floor_file, char *incoming) {
    static char output[1 << 20];
    shared = mmap(NULL, 2 * sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, open(floor_file, O_RDWR), 0);
    if (shared == MAP_FAILED) perror(floor_file), exit(2);
    memset(incoming, 1, BUFFER_BYTES);
    /* The launcher stays asleep until the end. */
    setvbuf(stdout, output, _IOFBF, sizeof output);
}

static void bounce_a_store(int rounds) {
    static long count;
    for (int i = 0; i < rounds; i++) {
        count++;
        if (rank == 0) atomic_store_explicit(&shared[0].count, count, memory_order_release);
        while (atomic_load_explicit(&shared[1 - rank].count, memory_order_acquire) < count) {}
        if (rank == 1) atomic_store_explicit(&shared[1].count, count, memory_order_release);
    }
}

/* The time for a store to reach the other processor. */
static double floor_ns(void) {
    bounce_a_store(2);
    double start = now_ns();
    bounce_a_store(FLOOR_ROUNDS);
    return (now_ns() - start) / FLOOR_ROUNDS / 2;
}

/* Takes samples of about SAMPLE_NS each. The runs that find their length also warm up. `meet` is a barrier
 * after which neither process needs the other to make progress. */
static void sample(int row, Pattern *run, long bytes, int samples, void (*meet)(void)) {
    static int round;
    long rounds = 2;
    for (int is_warm = 0; samples > 0;) {
        meet();
        double before = floor_ns(), start = now_ns();
        for (int i = 0; i < rounds; i++) run(bytes, round++);
        double ns = now_ns() - start;
        meet();
        if (rank == 0) shared[0].rounds = is_warm || ns > SAMPLE_NS ? rounds : 2 * rounds;
        double after = floor_ns();
        if (is_warm && rank == 0) printf("%d %.1f %.1f %.1f\n", row, ns / rounds, before, after);
        samples -= is_warm;
        is_warm = shared[0].rounds == rounds;
        rounds = shared[0].rounds;
    }
}
