/* Times patterns of traffic between two ranks, through MPI's C interface.
 *
 *     traffic FLOOR_FILE SAMPLES PATTERN:BYTES:WINDOW...
 *
 * Prints "row ns floor floor" for each sample: the number of its argument, the time of one round of the
 * pattern, and the time for a store to reach the other processor just before and just after it. That floor
 * is timed through FLOOR_FILE, which holds 256 zeros.
 *
 * Sending and receiving use separate buffers. The halos write and read every byte in each round. The other
 * patterns are those of the OSU and Intel MPI benchmarks, which send the same bytes again, except that here
 * the first and last item of a message change in each round, and the receiver checks them. */
#include "sample.h"
#include <mpi.h>

#define WORLD MPI_COMM_WORLD

enum { WINDOW_MAX = 64 };

static int peer;
/* How many messages a rank receives at once. Each has a buffer of its own, as MPI requires. */
static int window;
static char *outgoing, *incoming;
static MPI_Request requests[2 * WINDOW_MAX];
static MPI_Status statuses[2 * WINDOW_MAX];

static void require(int is_right) {
    if (is_right) return;
    fprintf(stderr, "a message has wrong contents\n");
    MPI_Abort(WORLD, 1);
}

static void stamp(char *message, long bytes, int round) { message[0] = message[bytes - 1] = (char)round; }

static void expect(const char *message, long bytes, int round) {
    require(message[0] == (char)round && message[bytes - 1] == (char)round);
}

/* osu_latency, and IMB's PingPong. A round is there and back. */
static void ping_pong(long bytes, int round) {
    for (int sender = 0; sender < 2; sender++)
        if (rank == sender) {
            stamp(outgoing, bytes, round);
            MPI_Send(outgoing, bytes, MPI_BYTE, peer, 0, WORLD);
        } else {
            MPI_Recv(incoming, bytes, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
            expect(incoming, bytes, round);
        }
}

static void stream(long bytes, int round, int sends, int receives) {
    int count = 0;
    stamp(outgoing, bytes, round);
    for (int i = 0; receives && i < window; i++)
        MPI_Irecv(incoming + i * bytes, bytes, MPI_BYTE, peer, 0, WORLD, &requests[count++]);
    for (int i = 0; sends && i < window; i++)
        MPI_Isend(outgoing, bytes, MPI_BYTE, peer, 0, WORLD, &requests[count++]);
    MPI_Waitall(count, requests, statuses);
    for (int i = 0; receives && i < window; i++) expect(incoming + i * bytes, bytes, round);
}

/* osu_bw, and IMB's Uniband. */
static void one_way(long bytes, int round) {
    stream(bytes, round, rank == 0, rank == 1);
    if (rank == 0) MPI_Recv(NULL, 0, MPI_BYTE, peer, 1, WORLD, MPI_STATUS_IGNORE);
    else MPI_Send(NULL, 0, MPI_BYTE, peer, 1, WORLD);
}

/* osu_bibw, and IMB's Biband. */
static void both_ways(long bytes, int round) { stream(bytes, round, 1, 1); }

/* IMB's Sendrecv. */
static void sendrecv(long bytes, int round) {
    stamp(outgoing, bytes, round);
    MPI_Sendrecv(outgoing, bytes, MPI_BYTE, peer, 0, incoming, bytes, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
    expect(incoming, bytes, round);
}

/* Each rank writes its faces, exchanges them, and reads all of its neighbour's. */
static void halo(long bytes, int round) {
    int faces = window;
    for (int face = 0; face < faces; face++)
        MPI_Irecv(incoming + face * bytes, bytes, MPI_BYTE, peer, face, WORLD, &requests[face]);
    for (int face = 0; face < faces; face++) {
        memset(outgoing + face * bytes, round, bytes);
        MPI_Isend(outgoing + face * bytes, bytes, MPI_BYTE, peer, face, WORLD, &requests[faces + face]);
    }
    MPI_Waitall(2 * faces, requests, statuses);
    require(incoming[0] == (char)round && !memcmp(incoming, incoming + 1, faces * bytes - 1));
}

static void barrier(long bytes, int round) { MPI_Barrier(WORLD); }

/* The ranks take turns as the root, as in IMB. */
static void bcast(long bytes, int round) {
    char *data = rank == round % 2 ? outgoing : incoming;
    if (data == outgoing) stamp(data, bytes, round);
    MPI_Bcast(data, bytes, MPI_BYTE, round % 2, WORLD);
    expect(data, bytes, round);
}

/* With a root of -1, every rank gets the sums. */
static void sum(long bytes, int round, int root) {
    int count = bytes / sizeof(double);
    double *own = (double *)outgoing, *sums = (double *)incoming;
    own[0] = own[count - 1] = round + rank;
    if (root < 0) MPI_Allreduce(own, sums, count, MPI_DOUBLE, MPI_SUM, WORLD);
    else MPI_Reduce(own, sums, count, MPI_DOUBLE, MPI_SUM, root, WORLD);
    require(root == peer || (sums[0] == 2 * round + 1 && sums[count - 1] == 2 * round + 1));
}

static void reduce(long bytes, int round) { sum(bytes, round, round % 2); }
static void allreduce(long bytes, int round) { sum(bytes, round, -1); }

static void allgather(long bytes, int round) {
    stamp(outgoing, bytes, round);
    MPI_Allgather(outgoing, bytes, MPI_BYTE, incoming, bytes, MPI_BYTE, WORLD);
    expect(incoming + peer * bytes, bytes, round);
}

static void alltoall(long bytes, int round) {
    stamp(outgoing + peer * bytes, bytes, round);
    MPI_Alltoall(outgoing, bytes, MPI_BYTE, incoming, bytes, MPI_BYTE, WORLD);
    expect(incoming + peer * bytes, bytes, round);
}

static const struct {
    const char *name;
    Pattern *run;
} patterns[] = {
    {"ping-pong", ping_pong}, {"one-way", one_way},     {"both-ways", both_ways}, {"sendrecv", sendrecv},
    {"halo", halo},           {"halo-of-four", halo},   {"barrier", barrier},     {"bcast", bcast},
    {"reduce", reduce},       {"allreduce", allreduce}, {"allgather", allgather}, {"alltoall", alltoall},
};

static void meet(void) { MPI_Barrier(WORLD); }

int main(int argc, char **argv) {
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    if (ranks != 2 || argc < 3) MPI_Abort(WORLD, 2);
    peer = 1 - rank;
    outgoing = malloc(BUFFER_BYTES);
    incoming = malloc(BUFFER_BYTES);
    begin_sampling(argv[1], incoming);
    for (int row = 3; row < argc; row++) {
        char *name = strtok(argv[row], ":");
        long bytes = atol(strtok(NULL, ":"));
        window = atoi(strtok(NULL, ":"));
        fill(outgoing, 2 * bytes);
        for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
            if (!strcmp(name, patterns[i].name)) sample(row - 3, patterns[i].run, bytes, atoi(argv[2]), meet);
    }
    fflush(stdout);
    MPI_Finalize();
    return 0;
}
