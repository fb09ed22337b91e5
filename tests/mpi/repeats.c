/* Messages and reductions that are made again and again, with a few bytes changed each time. Two ranks with a processor
 * each then send deltas, try CMA, and reduce as they copy. */
#include "check.h"

static const int counts[] = {520, 3001, 8192, 8209, 50000, 300001};
enum { SIZES = sizeof counts / sizeof *counts, ROUNDS = 14 };

/* Changes from none to five items of a rank's numbers, in places that depend on the round. */
static void change(int *items, int count, int round) {
    for (int i = 0; i < round % 6; i++) items[i == 0 ? count - 1 : (round * 7919L + i * 104729L) % count] += round;
}

static void messages_have_their_latest_bytes(void) {
    for (int s = 0; s < SIZES; s++) {
        int count = counts[s], *own = numbers(count, rank), *expected = numbers(count, previous), *got = numbers(count, 0);
        for (int round = 0; round < ROUNDS; round++) {
            change(own, count, round), change(expected, count, round);
            memset(got, 0, count * sizeof *got);
            MPI_Sendrecv(own, count, MPI_INT, next, 0, got, count, MPI_INT, previous, 0, WORLD, IGNORE);
            CHECK(!memcmp(got, expected, count * sizeof *got));
        }
        free(own), free(expected), free(got);
    }
}

static void reductions_have_their_latest_operands(void) {
    for (int s = 0; s < SIZES; s++) {
        int count = counts[s], *own = numbers(count, rank), *common = numbers(count, 0), *sums = numbers(count, 0);
        for (int round = 0; round < ROUNDS; round++) {
            change(own, count, round), change(common, count, round);
            for (int form = 0; form < 4; form++) {
                int root = form < 2 ? rank : round % size;
                void *from = form % 2 && rank == root ? MPI_IN_PLACE : own;
                memcpy(sums, own, count * sizeof *sums);
                if (form < 2) MPI_Allreduce(from, sums, count, MPI_INT, MPI_SUM, WORLD);
                else MPI_Reduce(from, sums, count, MPI_INT, MPI_SUM, root, WORLD);
                for (int i = 0; rank == root && i < count; i++) CHECK(sums[i] == size * common[i] + size * (size - 1) / 2);
            }
        }
        free(own), free(common), free(sums);
    }
}

TESTS(messages_have_their_latest_bytes, reductions_have_their_latest_operands)
