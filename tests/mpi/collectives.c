/* Collectives, operations, communicators and topologies. */
#include "check.h"

static void sums_are_right_short_long_and_in_place(void) {
    for (int count = 3; count <= LONG; count += LONG - 3) {
        int *own = numbers(count, rank), *total = numbers(count, 0), last = count - 1;
        MPI_Allreduce(own, total, count, MPI_INT, MPI_SUM, WORLD);
        for (int i = 0; i < count; i++) CHECK(total[i] == size * i + size * (size - 1) / 2);
        MPI_Exscan(own, total, count, MPI_INT, MPI_SUM, WORLD);
        CHECK(rank == 0 || total[last] == rank * last + rank * (rank - 1) / 2);
        MPI_Allreduce(MPI_IN_PLACE, own, count, MPI_INT, MPI_MAX, WORLD);
        for (int i = 0; i < count; i++) CHECK(own[i] == size - 1 + i);
    }
}

static void pairs_and_long_doubles_reduce(void) {
    struct { double value; int index; } pairs[2] = {{rank % 2, rank}, {-rank, rank}};
    long double product = 1 + 0x1p-60L * (rank == 1), least = rank - 0.5L;
    MPI_Allreduce(MPI_IN_PLACE, pairs, 2, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
    CHECK(pairs[0].value == 1 && pairs[0].index == 1 && pairs[1].index == 0);
#ifdef __x86_64__
    MPI_Allreduce(MPI_IN_PLACE, &product, 1, MPI_LONG_DOUBLE, MPI_PROD, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &least, 1, MPI_LONG_DOUBLE, MPI_MIN, WORLD);
    CHECK(product == 1 + 0x1p-60L && least == -0.5L);
#endif
}

/* Writes one number's digits after another's. An item is the number, a gap, and the power of ten above it. */
static void append(void *first, void *second, int *count, MPI_Datatype *type) {
    int *left = first, *right = second;
    for (int i = 0; i < *count; i++, left += 3, right += 3) right[0] += left[0] * right[2], right[2] *= left[2];
}

static void an_operation_that_does_not_commute_keeps_its_order(void) {
    int own[3] = {rank + 1, 0, 10}, all[3] = {0, -1, 0}, digits = 0;
    MPI_Datatype type = every_other(2);
    MPI_Op op;
    MPI_Op_create(append, 0, &op);
    for (int i = 0; i <= rank; i++) digits = 10 * digits + i + 1;
    MPI_Scan(own, all, 1, type, op, WORLD);
    CHECK(all[0] == digits && all[1] == -1);
    MPI_Reduce(own, all, 1, type, op, size - 1, WORLD);
    CHECK(all[0] == digits);
    MPI_Bcast(&digits, 1, MPI_INT, size - 1, WORLD);
    MPI_Allreduce(own, all, 1, type, op, WORLD);
    CHECK(all[0] == digits);
    MPI_Op_free(&op);
    MPI_Type_free(&type);
}

static void blocks_go_where_their_displacements_say(void) {
    int *ones = numbers(size, 0), *backwards = numbers(size, 0), *all = numbers(size, 10 * rank), mine;
    for (int i = 0; i < size; i++) ones[i] = 1, backwards[i] = size - 1 - i;
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, 1, MPI_INT, WORLD);
    for (int i = 0; i < size; i++) CHECK(all[i] == 10 * i + rank);
    MPI_Reduce_scatter(all, &mine, ones, MPI_INT, MPI_MAX, WORLD);
    CHECK(mine == 10 * rank + size - 1);
    MPI_Allgatherv(&rank, 1, MPI_INT, all, ones, backwards, MPI_INT, WORLD);
    CHECK(memcmp(all, backwards, size * sizeof *all) == 0);
    MPI_Scatter(all, 1, MPI_INT, &mine, 1, MPI_INT, 1, WORLD);
    MPI_Gatherv(&mine, 1, MPI_INT, rank == 2 ? all : NULL, ones, backwards, MPI_INT, 2, WORLD);
    for (int i = 0; i < size && rank == 2; i++) CHECK(all[i] == i);
}

static void a_repeated_call_sees_new_data_and_a_handles_new_meaning(void) {
    for (int round = 0; round < 4; round++) {
        MPI_Comm comm;
        int members, value, sum;
        MPI_Comm_split(WORLD, rank % (round + 1), 0, &comm);
        MPI_Comm_size(comm, &members);
        for (value = 1; value <= 3; value++) {
            MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, comm);
            CHECK(sum == value * members);
        }
        MPI_Comm_free(&comm);
    }
}

static void persistent_collectives_start_in_any_order(void) {
    int values[2];
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++) MPI_Bcast_init(&values[i], 1, MPI_INT, 0, WORLD, MPI_INFO_NULL, &requests[i]);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 2; i++) values[i] = rank ? -1 : 2 * round + i;
        for (int i = 0; i < 2; i++) MPI_Start(&requests[(rank + i) % 2]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(values[0] == 2 * round && values[1] == 2 * round + 1);
    }
}

static void overlapping_duplicates_keep_their_messages_apart(void) {
    MPI_Comm parents[2] = {WORLD}, children[2];
    MPI_Request requests[2];
    MPI_Comm_dup(WORLD, &parents[1]);
    for (int i = 0; i < 2; i++) MPI_Comm_idup(parents[(rank + i) % 2], &children[(rank + i) % 2], &requests[i]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    int values[2] = {0, 1}, got;
    for (int i = 0; i < 2; i++) MPI_Isend(&values[i], 1, MPI_INT, next, 0, children[i], &requests[i]);
    for (int i = 1; i >= 0; i--) MPI_Recv(&got, 1, MPI_INT, previous, 0, children[i], IGNORE), CHECK(got == i);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void two_groups_talk_and_merge(void) {
    MPI_Comm side, both, merged;
    int first = rank == 0, place, others, sum, *shares = numbers(size - 1, rank), *got = numbers(size, 0);
    MPI_Comm_split(WORLD, first, -rank, &side);
    MPI_Comm_rank(side, &place);
    CHECK(place == (first ? 0 : size - 1 - rank));
    MPI_Intercomm_create(side, 0, WORLD, first ? size - 1 : 0, 5, &both);
    MPI_Comm_remote_size(both, &others);
    MPI_Allreduce(&size, &sum, 1, MPI_INT, MPI_SUM, both);
    CHECK(others == (first ? size - 1 : 1) && sum == size * others);
    MPI_Reduce_scatter_block(shares, got, first ? size - 1 : 1, MPI_INT, MPI_MAX, both);
    CHECK(got[0] == (first ? size - 1 : place));
    MPI_Bcast(&sum, 1, MPI_INT, first ? 1 : place == 1 ? MPI_ROOT : MPI_PROC_NULL, both);
    CHECK(sum == size);
    MPI_Intercomm_merge(both, first, &merged);
    MPI_Comm_rank(merged, &place);
    CHECK(place == size - 1 - rank);
}

static void a_ring_of_one_is_its_own_neighbour_both_ways(void) {
    int dims[3] = {0, 0, 0}, periods[2] = {1, 0}, out[4] = {0, 1, rank, rank}, in[4] = {-1, -1, -1, -1};
    MPI_Comm grid;
    MPI_Dims_create(72, 3, dims);
    CHECK(dims[0] == 6 && dims[1] == 4 && dims[2] == 3);
    MPI_Cart_create(WORLD, 2, (int[]){1, size}, periods, 0, &grid);
    MPI_Neighbor_alltoall(out, 1, MPI_INT, in, 1, MPI_INT, grid);
    CHECK(in[0] == 1 && in[1] == 0 && in[2] == rank - 1 && in[3] == (next ? next : -1));
}

static int deleted;
static int note(MPI_Comm comm, int key, void *value, void *state) { return deleted += *(int *)value, MPI_SUCCESS; }

static void attributes_are_copied_and_deleted(void) {
    int key, found, five = 5, *value;
    MPI_Comm copy;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note, &key, NULL);
    MPI_Comm_set_attr(WORLD, key, &five);
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_delete_attr(WORLD, key);
    MPI_Comm_free_keyval(&key);
    MPI_Comm_free(&copy);
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &value, &found);
    CHECK(deleted == 10 && found && *value >= 32767);
}

TESTS(a_repeated_call_sees_new_data_and_a_handles_new_meaning,
      sums_are_right_short_long_and_in_place, pairs_and_long_doubles_reduce,
      an_operation_that_does_not_commute_keeps_its_order, blocks_go_where_their_displacements_say,
      persistent_collectives_start_in_any_order, overlapping_duplicates_keep_their_messages_apart,
      two_groups_talk_and_merge, a_ring_of_one_is_its_own_neighbour_both_ways, attributes_are_copied_and_deleted)
