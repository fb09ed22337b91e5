/* Programs that use sessions. The argument names one, and the first is correct. */
#include "check.h"

static MPI_Session start(MPI_Group *all) {
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", all);
    MPI_Group_rank(*all, &rank), MPI_Group_size(*all, &size);
    return session;
}

static MPI_Comm from_group(MPI_Group group, const char *tag) {
    MPI_Comm comm;
    MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    return comm;
}

/* Rank 0 is one side, and the others are the other. Only the leaders say who the other side is. */
static void sum_across(MPI_Group all) {
    MPI_Group sides[2];
    MPI_Comm across;
    int sum;
    MPI_Group_incl(all, 1, (int[]){0}, &sides[0]), MPI_Group_excl(all, 1, (int[]){0}, &sides[1]);
    MPI_Intercomm_create_from_groups(sides[rank > 0], 0, rank < 2 ? sides[rank == 0] : MPI_GROUP_NULL, 0, "across",
                                     MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &across);
    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, across);
    CHECK(sum == (rank == 0 ? size - 1 : 1));
    MPI_Comm_free(&across), MPI_Group_free(&sides[0]), MPI_Group_free(&sides[1]);
}

/* Two communicators with one group and one tag keep their messages apart. */
static void use(MPI_Group all) {
    MPI_Comm comms[2] = {from_group(all, "same"), from_group(all, "same")};
    MPI_Request requests[2];
    MPI_Message message = MPI_MESSAGE_NO_PROC;
    int values[2] = {0, 1}, got;
    for (int i = 0; i < 2; i++) MPI_Isend(&values[i], 1, MPI_INT, (rank + 1) % size, 0, comms[i], &requests[i]);
    for (int i = 2; i--;) MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, comms[i], IGNORE), CHECK(got == i);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Mrecv(&got, 1, MPI_INT, &message, IGNORE);
    MPI_Comm_free(&comms[0]), MPI_Comm_disconnect(&comms[1]);
    sum_across(all);
    MPI_Group_free(&all);
}

static int phase(void) {
    int initialized, finalized;
    MPI_Initialized(&initialized), MPI_Finalized(&finalized);
    return initialized + finalized;
}

/* One session ends before MPI_Init, and another outlasts MPI_Finalize. */
static void correct(void) {
    MPI_Group all;
    MPI_Session session = start(&all);
    use(all);
    MPI_Session_finalize(&session);
    CHECK(session == MPI_SESSION_NULL && phase() == 0);
    MPI_Init(NULL, NULL);
    session = start(&all);
    MPI_Finalize();
    use(all);
    MPI_Session_finalize(&session);
    CHECK(phase() == 2);
    if (rank == 0) puts("ok");
}

static int handled;
static void note(MPI_Session *session, int *code, ...) { handled = *code; }

static void handlers(void) {
    MPI_Errhandler handler;
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_create_errhandler(note, &handler);
    MPI_Session_init(MPI_INFO_NULL, handler, &session);
    CHECK(MPI_Group_from_session_pset(session, "mpi://none", &group) == MPI_ERR_ARG && handled == MPI_ERR_ARG);
    CHECK(!MPI_Session_call_errhandler(session, MPI_ERR_OTHER) && handled == MPI_ERR_OTHER);
    CHECK(MPI_Comm_create_from_group(MPI_GROUP_NULL, "", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm) == MPI_ERR_GROUP);
    MPI_Session_finalize(&session);
    MPI_Errhandler_free(&handler);
}

int main(int argc, char **argv) {
#define IS(name) !strcmp(argv[1], name)
    if (IS("correct")) return correct(), 0;
    if (IS("handlers")) return handlers(), 0;
    MPI_Group all, again;
    MPI_Session sessions[2] = {start(&all), start(&again)};
    MPI_Comm comms[2] = {from_group(all, IS("tags") && rank ? "other" : "first"), from_group(again, "second")};
    if (IS("world")) MPI_Barrier(WORLD);
    if (IS("weights")) MPI_Dist_graph_create(comms[0], 0, NULL, NULL, NULL, rank ? MPI_UNWEIGHTED : MPI_WEIGHTS_EMPTY,
                                             MPI_INFO_NULL, 0, &(MPI_Comm){0});
    if (IS("stale")) MPI_Session_finalize(&sessions[0]), MPI_Barrier(comms[0]);
    if (IS("edges")) { /* Rank 0 takes its sources to be in ascending order. */
        int sources[64];
        MPI_Comm graph;
        MPI_Dist_graph_create(comms[0], 1, &rank, (int[]){1}, (int[]){0}, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
        MPI_Neighbor_allgather(&rank, 1, MPI_INT, sources, 1, MPI_INT, graph), MPI_Comm_free(&graph);
        CHECK(rank > 0 || sources[0] == 0);
    }
    for (int i = 0; i < 2; i++) IS("disconnected") ? MPI_Comm_disconnect(&comms[i]) : MPI_Comm_free(&comms[i]);
    MPI_Group_free(&all), MPI_Group_free(&again);
    int first = (IS("crossed") || IS("disconnected")) && rank == 0;
    MPI_Session_finalize(&sessions[first]);
    if (!(IS("unfinished") && rank == 0)) MPI_Session_finalize(&sessions[!first]);
    if (IS("late")) MPI_Type_dup(MPI_INT, &(MPI_Datatype){0});
}
