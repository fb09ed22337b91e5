/* What the hardware allows: the time for each of a stream of messages between two processors, with no protocol.
 *
 *     limit FLOOR_FILE SAMPLES WAY:BYTES:WINDOW...
 *
 * Prints what traffic.c does. The messages go into WINDOW buffers in turn, in one of these ways:
 *     cached     through a ring, by ordinary stores
 *     streamed   through a ring, by non-temporal stores where the processor has them
 *     direct     by one copy between shared buffers, of which each processor does half. The source never
 *                changes, so nothing crosses between their caches. */
#define _GNU_SOURCE
#include "sample.h"
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __x86_64__
#include <emmintrin.h>
#endif

enum { SLOT_BYTES = 32 << 10, SLOTS = 16 };

static int window;
static char *outgoing, *incoming;
/* Rank 0 counts the slots that it has filled, and rank 1 those that it has emptied. */
static struct {
    struct { _Alignas(128) atomic_long value; } counts[2];
    char slots[SLOTS][SLOT_BYTES];
} *ring;

static void *map_shared(size_t bytes) { return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0); }

static void *stream_to(void *to, const void *from, size_t bytes) {
#ifdef __x86_64__
    for (size_t i = 0; i < (bytes + 63) / 64 * 4; i++) _mm_stream_si128((__m128i *)to + i, _mm_loadu_si128((__m128i *)from + i));
    _mm_sfence();
    return to;
#else
    return memcpy(to, from, bytes);
#endif
}

static void through_ring(long bytes, int round, void *(*write_slot)(void *, const void *, size_t)) {
    static long own, others;
    for (long at = 0; at < bytes; at += SLOT_BYTES) {
        long len = bytes - at < SLOT_BYTES ? bytes - at : SLOT_BYTES;
        while (own >= others + (rank == 0 ? SLOTS : 0)) others = ring->counts[1 - rank].value;
        if (rank == 0) write_slot(ring->slots[own % SLOTS], outgoing + at, len);
        else memcpy(incoming + round % window * bytes + at, ring->slots[own % SLOTS], len);
        atomic_store_explicit(&ring->counts[rank].value, ++own, memory_order_release);
    }
}

static void cached(long bytes, int round) { through_ring(bytes, round, memcpy); }
static void streamed(long bytes, int round) { through_ring(bytes, round, stream_to); }

static void direct(long bytes, int round) {
    memcpy(incoming + round % window * bytes + rank * bytes / 2, outgoing + rank * bytes / 2, bytes / 2);
}

static void meet(void) { bounce_a_store(2); }

/* Binds this process to the processor whose place among those that it may use is its rank. */
static void bind_to_processor(void) {
    cpu_set_t allowed, one = {0};
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int cpu = 0, place = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && place++ == rank) CPU_SET(cpu, &one);
    if (sched_setaffinity(0, sizeof one, &one)) perror("it needs two processors"), exit(2);
}

int main(int argc, char **argv) {
    outgoing = map_shared(BUFFER_BYTES), incoming = map_shared(BUFFER_BYTES), ring = map_shared(sizeof *ring);
    fill(outgoing, BUFFER_BYTES);
    rank = fork() == 0;
    bind_to_processor();
    begin_sampling(argv[1], incoming);
    for (int row = 3; row < argc; row++) {
        char *way = strtok(argv[row], ":");
        long bytes = atol(strtok(NULL, ":"));
        window = atoi(strtok(NULL, ":"));
        Pattern *run = !strcmp(way, "direct") ? direct : !strcmp(way, "cached") ? cached : streamed;
        sample(row - 3, run, bytes, atoi(argv[2]), meet);
    }
    wait(NULL);
    return 0;
}
