/* Programs that rely on what MPI leaves open, or whose ranks disagree. The first argument names one, and the second
   picks its form. A third, `cured`, makes it right. */
#include <assert.h>
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, size, form, cured;

static void send_int(int value, int to, int tag, MPI_Comm comm) { MPI_Send(&value, 1, MPI_INT, to, tag, comm); }

static int receive_int(int from, int tag, MPI_Comm comm) {
    int value;
    MPI_Recv(&value, 1, MPI_INT, from, tag, comm, IGNORE);
    return value;
}

static MPI_Info hint(const char *key) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, cured ? "false" : "true");
    return info;
}

/* The tag is the form. Cured, only rank 0 asks for the bound. */
static void uses_a_tag(void) {
    int tag = form, *bound, found;
    if (cured && rank == 0) MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &found), tag = *bound;
    MPI_Bcast(&tag, 1, MPI_INT, 0, WORLD);
    if (rank) send_int(0, 0, tag, WORLD);
    else receive_int(1, tag, WORLD);
}

/* Form 0 has two sends with one tag, 1 has two receives, 2 has many sends, and 3 has two tags and a wildcard. */
static void starts_all(void) {
    int values[8] = {0, 1, 2, 3, 4, 5, 6, 7}, count = form == 2 ? 8 : 2, starter = form == 1 ? 0 : 1;
    MPI_Request requests[8];
    for (int i = 0; i < count; i++) {
        int tag = cured || form == 3 ? i : 0;
        if (rank == starter && rank) MPI_Send_init(&values[i], 1, MPI_INT, 0, tag, WORLD, &requests[i]);
        else if (rank == starter) MPI_Recv_init(&values[i], 1, MPI_INT, 1, tag, WORLD, &requests[i]);
        else if (rank) send_int(i, 0, tag, WORLD);
        else values[i] = receive_int(1, cured ? tag : MPI_ANY_TAG, WORLD);
    }
    if (rank == starter) {
        MPI_Startall(count, requests);
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < count; i++) MPI_Request_free(&requests[i]);
    }
    assert(values[0] == 0);
}

/* The hint is given by MPI_Comm_dup_with_info, MPI_Comm_set_info or MPI_Comm_idup_with_info. */
static void allows_overtaking(void) {
    MPI_Info info = hint("mpi_assert_allow_overtaking"), used;
    MPI_Comm comm;
    MPI_Request requests[2];
    int values[2] = {0, 1}, length, found;
    if (form == 0) MPI_Comm_dup_with_info(WORLD, info, &comm);
    if (form == 1) MPI_Comm_dup(WORLD, &comm), MPI_Comm_set_info(comm, info);
    if (form == 2) MPI_Comm_idup_with_info(WORLD, info, &comm, requests), MPI_Wait(requests, IGNORE);
    MPI_Comm_get_info(comm, &used);
    MPI_Info_get_valuelen(used, "mpi_assert_allow_overtaking", &length, &found);
    if (found == cured) exit(9);
    for (int i = 0; i < 2; i++) {
        if (rank) MPI_Isend(&values[i], 1, MPI_INT, 0, 0, comm, &requests[i]);
        else assert(receive_int(1, 0, comm) == i);
    }
    if (rank) MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Info_free(&info), MPI_Info_free(&used), MPI_Comm_free(&comm);
}

static void breaks_its_hint(void) {
    MPI_Info info = hint(form ? "mpi_assert_no_any_tag" : "mpi_assert_no_any_source");
    MPI_Comm_set_info(WORLD, info);
    MPI_Info_free(&info);
    if (rank) send_int(0, 0, 0, WORLD);
    else receive_int(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD);
}

/* Form 0 takes all ranks to share a host, and 1 takes the ranks of a host to be consecutive. */
static void splits_by_host(void) {
    MPI_Comm host;
    int place, count, first = rank, length;
    char own[MPI_MAX_PROCESSOR_NAME], firsts[MPI_MAX_PROCESSOR_NAME];
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &place), MPI_Comm_size(host, &count);
    MPI_Bcast(&first, 1, MPI_INT, 0, host);
    MPI_Get_processor_name(own, &length);
    strcpy(firsts, own);
    MPI_Bcast(firsts, sizeof firsts, MPI_CHAR, 0, WORLD);
    if ((first == 0) != !strcmp(own, firsts)) exit(9);
    assert(cured || (form ? rank == first + place : count == size));
    MPI_Comm_free(&host);
}

/* A ring, as a grid, a graph or a distributed graph. Form 3 only asks MPI_Cart_map. */
static void reorders(void) {
    MPI_Comm ring;
    int wraps = 1, place, ends[8], edges[16], own[2] = {(rank + size - 1) % size, (rank + 1) % size}, got[2];
    for (int i = 0; i < size; i++) ends[i] = 2 * i + 2, edges[2 * i] = (i + size - 1) % size, edges[2 * i + 1] = (i + 1) % size;
    if (form == 3) return MPI_Cart_map(WORLD, 1, &size, &wraps, &place), assert(cured || place == rank);
    if (form == 0) MPI_Cart_create(WORLD, 1, &size, &wraps, 1, &ring);
    if (form == 1) MPI_Graph_create(WORLD, size, ends, edges, 1, &ring);
    if (form == 2) MPI_Dist_graph_create_adjacent(WORLD, 2, own, own, 2, own, own, MPI_INFO_NULL, 1, &ring);
    MPI_Comm_rank(ring, &place);
    MPI_Neighbor_allgather(&place, 1, MPI_INT, got, 1, MPI_INT, ring);
    if (got[0] != (place + size - 1) % size || got[1] != (place + 1) % size) exit(9);
    assert(cured || place == rank);
    MPI_Comm_free(&ring);
}

/* The sum is 1 only if the two ranks other than the form are added first. Cured, no order rounds. */
static void rounds(void) {
    double large = cured ? 4 : 1e17, own = rank == form ? 1 : rank == (form + 1) % 3 ? large : -large, sum;
    MPI_Allreduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    assert(sum == cured);
}

static void keep_left(void *left, void *right, int *count, MPI_Datatype *type) { *(int *)right = *(int *)left; }
static void keep_right(void *left, void *right, int *count, MPI_Datatype *type) {}

static void claims_to_commute(void) {
    MPI_Op op;
    int first;
    MPI_Op_create(keep_left, !cured, &op);
    MPI_Allreduce(&rank, &first, 1, MPI_INT, op, WORLD);
    assert(first == 0);
    MPI_Op_free(&op);
}

/* Form 1 does not block. Cured, form 0 works in place and form 1 gives rank 0 no buffer. */
static void scans_exclusively(void) {
    int one = 1, before = cured && !form ? 1 : 0;
    MPI_Request request;
    if (form) MPI_Iexscan(&one, cured && !rank ? NULL : &before, 1, MPI_INT, MPI_SUM, WORLD, &request), MPI_Wait(&request, IGNORE);
    else MPI_Exscan(cured ? MPI_IN_PLACE : &one, &before, 1, MPI_INT, MPI_SUM, WORLD);
    assert(before == (rank ? rank : cured && !form));
}

/* The last form is a split, which needs every member's colour. */
static MPI_Comm made_from(MPI_Comm parent, int how) {
    MPI_Comm comm, grid;
    MPI_Group all;
    MPI_Request request;
    int yes = 1;
    MPI_Comm_group(parent, &all);
    if (how == 0) MPI_Comm_dup(parent, &comm);
    if (how == 1) MPI_Comm_idup(parent, &comm, &request), MPI_Wait(&request, IGNORE);
    if (how == 2) MPI_Comm_create(parent, all, &comm);
    if (how == 3) MPI_Comm_create_group(parent, all, 0, &comm);
    if (how == 4) MPI_Cart_create(parent, 1, &size, &yes, 0, &comm);
    if (how == 5) MPI_Cart_create(parent, 1, &size, &yes, 0, &grid), MPI_Cart_sub(grid, &yes, &comm);
    if (how == 6) MPI_Comm_split(parent, 0, 0, &comm);
    MPI_Group_free(&all);
    return comm;
}

static void takes_making_for_a_barrier(void) {
    if (rank == 1) assert(receive_int(MPI_ANY_SOURCE, 0, WORLD) == 2);
    if (rank == 2) send_int(2, 1, 0, WORLD);
    MPI_Comm comm = made_from(WORLD, form);
    if (rank == 0) send_int(0, 1, 0, WORLD);
    if (rank == 1) receive_int(MPI_ANY_SOURCE, 0, WORLD);
    MPI_Comm_free(&comm);
}

static void sends_after_making(void) {
    if (rank == 1) receive_int(0, 0, WORLD);
    made_from(WORLD, form);
    if (rank == 0) send_int(0, 1, 0, WORLD);
}

/* A message on each of many related communicators, which are received in the opposite order. */
static void keeps_contexts_apart(void) {
    enum { COUNT = 42 };
    MPI_Comm comms[COUNT];
    MPI_Request requests[COUNT];
    int values[COUNT];
    for (int i = 0; i < COUNT; i++) comms[i] = made_from(i < 14 ? WORLD : comms[i < 21 ? i - 14 : i - 1], i % 7), values[i] = i;
    for (int i = 0; i < COUNT; i++) {
        if (rank) MPI_Isend(&values[i], 1, MPI_INT, 0, 0, comms[i], &requests[i]);
        else assert(receive_int(1, 0, comms[COUNT - 1 - i]) == COUNT - 1 - i);
    }
    if (rank) MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
}

/* Rank 0 waits for its exchange before it lets rank 1 receive. In form 1 it writes to the send buffer instead. */
static void exchanges(void) {
    int out = 0, in, index;
    MPI_Request request;
    if (rank) {
        send_int(0, 0, 0, WORLD);
        receive_int(0, 1, WORLD);
        receive_int(0, 0, WORLD);
        return;
    }
    MPI_Isendrecv(&out, 1, MPI_INT, 1, 0, &in, 1, MPI_INT, 1, 0, WORLD, &request);
    if (!cured && form == 0) MPI_Waitany(1, &request, &index, IGNORE);
    if (!cured && form == 1) out = 1;
    send_int(0, 1, 1, WORLD);
    MPI_Wait(&request, IGNORE);
}

/* Rank 1 gives another argument than the others. */
static void disagrees(void) {
    int odd = rank == 1 && !cured, value = 0, all[4] = {0}, dims[2] = {odd ? 1 : size, odd ? size : 1}, flags[2] = {0, odd};
    int order[2] = {odd, !odd}, ends[2] = {1, 2}, edges[2] = {1, odd}, no[2] = {0}, column[2] = {size, 1};
    MPI_Comm comm, half;
    MPI_Group world, group;
    MPI_Op op;
    MPI_Comm_group(WORLD, &world);
    switch (form) {
    case 0: MPI_Group_incl(world, 2, order, &group), MPI_Comm_create(WORLD, rank < 2 ? group : MPI_GROUP_EMPTY, &comm); break;
    case 1: MPI_Comm_create(WORLD, odd ? MPI_GROUP_EMPTY : world, &comm); break;
    case 2: MPI_Cart_create(WORLD, 2, dims, no, 0, &comm); break;
    case 3: MPI_Cart_create(WORLD, 2, column, flags, 0, &comm); break;
    case 4: MPI_Cart_create(WORLD, 2, column, no, odd, &comm); break;
    case 5: MPI_Graph_create(WORLD, 2, ends, edges, 0, &comm); break;
    case 6: MPI_Cart_create(WORLD, 2, column, no, 0, &comm), MPI_Cart_sub(comm, flags, &half); break;
    case 7: MPI_Allreduce(odd ? MPI_IN_PLACE : &rank, &value, 1, MPI_INT, MPI_SUM, WORLD); break;
    case 8: MPI_Allgather(odd ? MPI_IN_PLACE : &rank, 1, MPI_INT, all, 1, MPI_INT, WORLD); break;
    case 9: MPI_Op_create(odd ? keep_left : keep_right, 0, &op), MPI_Allreduce(&rank, &value, 1, MPI_INT, op, WORLD); break;
    case 10:
        MPI_Comm_split(WORLD, rank / 2, 0, &half);
        MPI_Intercomm_create(half, 0, WORLD, rank < 2 ? 2 : 0, 0, &comm);
        MPI_Intercomm_merge(comm, rank / 2 || odd, &half);
        break;
    /* These may differ. */
    case 11: MPI_Scan(odd ? MPI_IN_PLACE : &rank, &value, 1, MPI_INT, MPI_SUM, WORLD); break;
    case 12: MPI_Group_incl(world, 1, &rank, &group), MPI_Comm_create(WORLD, group, &comm); break;
    }
}

/* The two ends differ in the last of 600 fields. Form 1 is a broadcast. */
static void differs_late(void) {
    enum { COUNT = 600 };
    static double data[COUNT];
    int lengths[COUNT];
    MPI_Aint offsets[COUNT];
    MPI_Datatype types[COUNT], type;
    for (int i = 0; i < COUNT; i++) lengths[i] = 1, offsets[i] = 8 * i, types[i] = i % 3 ? MPI_INT : MPI_SHORT;
    if (rank && !cured) types[COUNT - 1] = MPI_FLOAT;
    MPI_Type_create_struct(COUNT, lengths, offsets, types, &type);
    MPI_Type_commit(&type);
    if (form) MPI_Bcast(data, 1, type, 1, WORLD);
    else if (rank) MPI_Send(data, 1, type, 0, 0, WORLD);
    else MPI_Recv(data, 1, type, 1, 0, WORLD, IGNORE);
    MPI_Type_free(&type);
}

static void takes_bytes(void) {
    int value = 0;
    MPI_Datatype bytes = cured ? MPI_PACKED : MPI_BYTE;
    if (form) MPI_Bcast(&value, rank ? 1 : sizeof value, rank ? MPI_INT : bytes, 1, WORLD);
    else if (rank) send_int(0, 0, 0, WORLD);
    else MPI_Recv(&value, sizeof value, bytes, 1, 0, WORLD, IGNORE);
}

static void *second_thread(void *unused) {
    int is_main;
    MPI_Is_thread_main(&is_main);
    if (!cured) MPI_Comm_size(WORLD, &size);
    return NULL;
}

/* The form is the thread level. */
static void calls_from_a_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, second_thread, NULL);
    pthread_join(thread, NULL);
}

static void *sends_late(void *unused) {
    usleep(1000);
    send_int(0, 0, 0, WORLD);
    return NULL;
}

/* The main thread waits for a message that only a call at the same time can send. */
static void calls_from_two_threads(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, sends_late, NULL);
    receive_int(0, 0, WORLD);
    pthread_join(thread, NULL);
}

static void lists_a_request_twice(void) {
    MPI_Request requests[2];
    int index;
    MPI_Isend(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, requests);
    requests[1] = cured ? MPI_REQUEST_NULL : requests[0];
    MPI_Waitany(2, requests, &index, IGNORE);
}

static void frees_nothing(void) {
    MPI_Comm comm;
    MPI_Request request;
    MPI_Info info;
    for (int i = 0; i < 3; i++) MPI_Comm_dup(WORLD, &comm);
    MPI_Send_init(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    MPI_Start(&request), MPI_Wait(&request, IGNORE);
    MPI_Info_create(&info);
}

/* A message is too long. Form 1 learns of it from MPI_Waitall. Cured, the error is returned. */
static void is_truncated(void) {
    MPI_Request request;
    MPI_Status status;
    if (cured) MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank) return send_int(0, 0, 0, WORLD);
    if (form == 0) return assert(MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, IGNORE) == MPI_ERR_TRUNCATE);
    MPI_Irecv(NULL, 0, MPI_INT, 1, 0, WORLD, &request);
    assert(MPI_Waitall(1, &request, &status) == MPI_ERR_IN_STATUS && status.MPI_ERROR == MPI_ERR_TRUNCATE);
}

/* Takes so many messages in any order. */
static void completes_in_any_order(void) {
    MPI_Request requests[16];
    int index;
    for (int i = 0; i < form; i++) {
        if (rank) MPI_Isend(NULL, 0, MPI_INT, 0, i, WORLD, &requests[i]);
        else MPI_Irecv(NULL, 0, MPI_INT, 1, i, WORLD, &requests[i]);
    }
    if (rank) MPI_Waitall(form, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; !rank && i < form; i++) MPI_Waitany(form, requests, &index, IGNORE);
}

int main(int argc, char **argv) {
    int provided;
    form = atoi(argv[2]), cured = argc > 3;
    MPI_Init_thread(&argc, &argv, strstr(argv[1], "thread") ? form : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
#define CASE(name) if (!strcmp(argv[1], #name)) return name(), MPI_Finalize();
    CASE(uses_a_tag) CASE(starts_all) CASE(allows_overtaking) CASE(breaks_its_hint) CASE(splits_by_host) CASE(reorders)
    CASE(rounds) CASE(claims_to_commute) CASE(scans_exclusively) CASE(takes_making_for_a_barrier) CASE(sends_after_making)
    CASE(keeps_contexts_apart) CASE(exchanges) CASE(disagrees) CASE(differs_late) CASE(takes_bytes)
    CASE(calls_from_a_thread) CASE(lists_a_request_twice) CASE(frees_nothing) CASE(is_truncated)
    CASE(completes_in_any_order) CASE(calls_from_two_threads)
    return 2;
}
