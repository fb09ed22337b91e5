/* Several threads of each rank are in MPI at once. With an argument, the job hangs or only seems to. */
#include "check.h"
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { THREADS = 3, ROUNDS = 20 };
static MPI_Comm comms[THREADS];
static MPI_Request general;
static atomic_int total, has_asked;

static void on_threads(int count, void *(*work)(void *)) {
    pthread_t threads[THREADS];
    for (long i = 0; i < count; i++) pthread_create(&threads[i], NULL, work, (void *)i);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static void *exchange(void *number) {
    int tag = (long)number, sum, *out = numbers(LONG, rank + tag), *in = numbers(LONG, 0);
    for (int round = 0; round < ROUNDS; round++) {
        int count = round % 4 ? 1 : LONG;
        MPI_Comm copy;
        MPI_Sendrecv(out, count, MPI_INT, next, tag, in, count, MPI_INT, previous, tag, WORLD, IGNORE);
        CHECK(in[count - 1] == previous + tag + count - 1);
        MPI_Comm_dup(comms[tag], &copy);
        MPI_Allreduce(&tag, &sum, 1, MPI_INT, MPI_SUM, copy);
        CHECK(sum == tag * size);
        MPI_Comm_free(&copy);
    }
    return NULL;
}

/* The first thread can finish its sends only if the others receive meanwhile. */
static void *share_messages(void *number) {
    for (int i = 0; i < (number ? ROUNDS : ROUNDS * (THREADS - 1)); i++) {
        int value;
        MPI_Message message;
        if (!number) {
            MPI_Ssend(&i, 1, MPI_INT, next, 0, WORLD);
            continue;
        }
        MPI_Mprobe(MPI_ANY_SOURCE, 0, WORLD, &message, IGNORE);
        MPI_Mrecv(&value, 1, MPI_INT, &message, IGNORE);
        total += value;
    }
    return NULL;
}

static void *complete_general(void *number) {
    MPI_Request request = general;
    if (number) usleep(2000), MPI_Grequest_complete(request);
    else MPI_Wait(&request, IGNORE);
    return NULL;
}

/* A callback may wait for another thread's call. */
static void add_once_asked(void *in, void *inout, int *count, MPI_Datatype *type) {
    for (has_asked = -1; has_asked != 1;) usleep(100);
    *(int *)inout += *(int *)in;
}

static void *reduce_or_ask(void *number) {
    int one = 1, sum = 1;
    MPI_Op op;
    if (number) {
        while (has_asked != -1) usleep(100);
        MPI_Comm_size(WORLD, &sum);
        has_asked = 1;
        return NULL;
    }
    MPI_Op_create(add_once_asked, 1, &op);
    MPI_Reduce_local(&one, &sum, 1, MPI_INT, op);
    CHECK(sum == 2);
    MPI_Op_free(&op);
    return NULL;
}

static void *send_late(void *number) {
    if (number) usleep(700000), MPI_Send(NULL, 0, MPI_INT, next, 0, WORLD);
    else MPI_Recv(NULL, 0, MPI_INT, previous, 0, WORLD, IGNORE);
    return NULL;
}

static void *receive_only(void *number) {
    MPI_Recv(NULL, 0, MPI_INT, previous, 7, WORLD, IGNORE);
    return NULL;
}

int main(int argc, char **argv) {
    int level, messages = ROUNDS * (THREADS - 1);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    CHECK(level == MPI_THREAD_MULTIPLE);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    if (argc > 1) {
        on_threads(2, strcmp(argv[1], "late") ? receive_only : send_late);
        return MPI_Finalize();
    }
    for (int i = 0; i < THREADS; i++) MPI_Comm_dup(WORLD, &comms[i]);
    on_threads(THREADS, exchange);
    on_threads(THREADS, share_messages);
    CHECK(total == messages * (messages - 1) / 2);
    MPI_Grequest_start(NULL, NULL, NULL, NULL, &general);
    on_threads(2, complete_general);
    on_threads(2, reduce_or_ask);
    MPI_Finalize();
    if (rank == 0) puts("ok");
}
