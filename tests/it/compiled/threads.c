/* Programs in which several threads call MPI. The first argument names one, and the second may name a cure. */
#define _GNU_SOURCE
#include <assert.h>
#include <mpi.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <threads.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, size, peer;
static const char *cure = "";
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static atomic_int flag, total;
static MPI_Comm comms[4];
static MPI_Request request;

static int is(const char *name) { return !strcmp(cure, name); }
static void send(int value, int to, int tag) { MPI_Send(&value, 1, MPI_INT, to, tag, WORLD); }

static int receive(int from, int tag) {
    int value;
    MPI_Recv(&value, 1, MPI_INT, from, tag, WORLD, IGNORE);
    return value;
}

static void (*work)(int);
static void *start(void *number) { return work((long)number), NULL; }

static void on_threads(int count, void (*function)(int)) {
    pthread_t threads[count];
    work = function;
    if (is("openmp") || is("critical")) {
#pragma omp parallel for num_threads(count)
        for (int i = 0; i < count; i++) function(i);
        return;
    }
    for (long i = 0; i < count; i++) pthread_create(&threads[i], NULL, start, (void *)i);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

/* Another thread may take the message between the probe and the receive. */
static void probe_and_receive(void) {
    int values[2], count;
    MPI_Status status;
    MPI_Message message;
    if (is("mprobe")) MPI_Mprobe(0, 0, WORLD, &message, &status);
    else MPI_Probe(0, 0, WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    if (is("mprobe")) MPI_Mrecv(values, count, MPI_INT, &message, IGNORE);
    else MPI_Recv(values, count, MPI_INT, 0, 0, WORLD, IGNORE);
    total += count;
}

static void take_one(int thread) {
    if (is("mutex")) pthread_mutex_lock(&mutex);
    if (is("critical")) {
#pragma omp critical
        probe_and_receive();
    } else probe_and_receive();
    if (is("mutex")) pthread_mutex_unlock(&mutex);
}

static void probe_race(void) {
    int values[2] = {0};
    if (rank == 0) for (int count = 1; count <= 2; count++) MPI_Send(values, count, MPI_INT, 1, 0, WORLD);
    else on_threads(2, take_one), assert(total == 3);
}

/* Both threads may see the one message, and one then waits for ever. */
static void poll_for_one(int thread) {
    for (int found = 0; !flag;) {
        if (is("mutex")) pthread_mutex_lock(&mutex);
        MPI_Iprobe(0, 0, WORLD, &found, IGNORE);
        if (found) receive(0, 0), flag = 1;
        if (is("mutex")) pthread_mutex_unlock(&mutex);
    }
}

static void iprobe_race(void) { rank == 0 ? send(0, 1, 0) : on_threads(2, poll_for_one); }

/* Each thread has a tag or a communicator of its own, so their order does not matter. */
static void exchange(int thread) {
    for (int round = 0; round < 3; round++) {
        int in, sum, is_done = 0;
        MPI_Request sending;
        MPI_Isend(&thread, 1, MPI_INT, peer, thread, WORLD, &sending);
        MPI_Probe(peer, thread, WORLD, IGNORE);
        in = receive(peer, thread);
        while (!is_done) MPI_Test(&sending, &is_done, IGNORE);
        MPI_Allreduce(&in, &sum, 1, MPI_INT, MPI_SUM, comms[thread]);
        assert(sum == size * thread);
    }
}

static void apart(void) {
    for (int i = 0; i < 4; i++) MPI_Comm_dup(WORLD, &comms[i]);
    on_threads(4, exchange);
    for (int i = 0; i < 4; i++) MPI_Comm_free(&comms[i]);
}

/* A thread that waits for a message lets its sibling send, however late that is; unless it holds a lock that is needed. */
static void receive_or_send(int thread) {
    int locks = is("locked") && rank == 0;
    if (thread == 0 && is("late")) sleep(60);
    if (locks) pthread_mutex_lock(&mutex);
    thread == 0 ? send(0, peer, 0) : (void)receive(peer, 0);
    if (locks) pthread_mutex_unlock(&mutex);
}

static void siblings(void) {
    if (rank == 1 && is("locked")) send(receive(0, 0), 0, 0);
    else on_threads(2, receive_or_send);
}

static void receive_own_tag(int thread) { receive(peer, thread); }
static void all_receive(void) { on_threads(2, receive_own_tag); }

/* Messages of different threads are in no order. */
static void send_own_number(int thread) { send(thread, 1, is("any_tag") ? thread : 0); }

static void send_order(void) {
    int tag = is("any_tag") ? MPI_ANY_TAG : 0;
    if (rank == 0) return on_threads(3, send_own_number);
    int first = receive(0, tag), second = receive(0, tag), third = receive(0, tag);
    assert(is("any_order") ? first + second + third == 3 : !(first == 1 && second == 0));
}

/* The threads' replies may reach the wrong thread. */
static void ask(int thread) {
    send(thread, 0, 0);
    assert(receive(0, is("tags") ? thread : 0) == thread);
}

static void replies(void) {
    if (rank == 1) return on_threads(2, ask);
    for (int i = 0; i < 2; i++) {
        int asker = receive(MPI_ANY_SOURCE, 0);
        send(asker, 1, is("tags") ? asker : 0);
    }
}

static void barrier(int thread) { MPI_Barrier(WORLD); }
static void one_communicator(void) { on_threads(2, barrier); }

static void wait_for_request(int thread) {
    MPI_Request own = request;
    if (thread == 1 && is("general")) MPI_Grequest_complete(own);
    else MPI_Wait(&own, IGNORE);
}

static void one_request(void) {
    if (is("general")) MPI_Grequest_start(NULL, NULL, NULL, NULL, &request);
    else MPI_Irecv(NULL, 0, MPI_INT, peer, 0, WORLD, &request);
    on_threads(2, wait_for_request);
}

/* A progress thread serves the main one through a condition variable, until it is told to stop. */
static void *serve(void *unused) {
    for (int found; !flag; usleep(1000)) {
        MPI_Iprobe(peer, 0, WORLD, &found, IGNORE);
        if (!found) continue;
        int value = receive(peer, 0);
        pthread_mutex_lock(&mutex);
        total += value;
        pthread_cond_signal(&changed);
        pthread_mutex_unlock(&mutex);
    }
    return NULL;
}

static void progress_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, serve, NULL);
    for (int i = 0; i < 2; i++) send(1, peer, 0);
    pthread_mutex_lock(&mutex);
    while (total < (is("never") ? 3 : 2) && !is("hasty")) pthread_cond_wait(&changed, &mutex);
    pthread_mutex_unlock(&mutex);
    flag = 1;
    pthread_join(thread, NULL);
}

/* One thread waits for another's call in a way that the C library does not see, or only after many sleeps. */
static pthread_barrier_t both;
static int ends[2];

static void wait_for_sibling(int thread) {
    char byte = 0;
    if (thread == 1) {
        for (int i = 0; i < 5000 && is("sleeps"); i++) usleep(100);
        MPI_Barrier(WORLD);
        flag = 1;
        assert(write(ends[1], &byte, 1) == 1);
    }
    if (is("barrier")) pthread_barrier_wait(&both);
    if (thread == 1) return;
    if (is("pipe")) assert(read(ends[0], &byte, 1) == 1);
    while (!flag) if (!is("spin")) sched_yield();
    MPI_Barrier(WORLD);
}

static void waits(void) {
    assert(pipe(ends) == 0);
    pthread_barrier_init(&both, NULL, 2);
    on_threads(2, wait_for_sibling);
}

/* One test need not find the message. */
static void test_once(int thread) {
    int value = 0, is_done;
    MPI_Request receiving;
    MPI_Irecv(&value, 1, MPI_INT, peer, thread, WORLD, &receiving);
    send(1, peer, thread);
    MPI_Test(&receiving, &is_done, IGNORE);
    assert(is_done == is("succeeds"));
    MPI_Wait(&receiving, IGNORE);
}

static void single_test(void) { on_threads(2, test_once); }

/* The second thread's receive comes first only if its send is buffered. */
static void send_then_receive(int thread) {
    if (thread == 1) send(0, 0, 1);
    assert(receive(0, 0) == thread);
}

static void needs_buffering(void) {
    if (rank == 1) return on_threads(2, send_then_receive);
    MPI_Ssend(&rank, 1, MPI_INT, 1, 0, WORLD);
    receive(1, 1);
    send(1, 1, 0);
}

/* Only the first thread calls MPI. */
static void *compute(void *unused) { return usleep(1000), NULL; }

static void one_caller(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, compute, NULL);
    if (rank == 0 && !is("hangs")) send(0, 1, 0);
    else receive(peer, 0);
    pthread_join(thread, NULL);
}

static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static omp_lock_t omp_lock;
static mtx_t c11_mutex;

static void send_under_lock(int thread) {
    if (is("rwlock")) pthread_rwlock_wrlock(&rwlock), send(thread, 1, thread), receive(1, thread), pthread_rwlock_unlock(&rwlock);
    if (is("omp_lock")) omp_set_lock(&omp_lock), send(thread, 1, thread), receive(1, thread), omp_unset_lock(&omp_lock);
    if (is("c11")) mtx_lock(&c11_mutex), send(thread, 1, thread), receive(1, thread), mtx_unlock(&c11_mutex);
}

/* Only the middle one of three threads must not get the lock first. The sends alone do not compete. */
static void lock_order(void) {
    omp_init_lock(&omp_lock), mtx_init(&c11_mutex, mtx_plain);
    if (rank == 0) return on_threads(3, send_under_lock);
    MPI_Request requests[3];
    int values[3], thread;
    for (int i = 0; i < 3; i++) MPI_Irecv(&values[i], 1, MPI_INT, 0, i, WORLD, &requests[i]);
    for (int i = 0; i < 3; i++) MPI_Waitany(3, requests, &thread, IGNORE), assert(i > 0 || thread != 1), send(0, 0, thread);
}

/* Threads pair up only if they draw their tags in the same order in both ranks. */
static void draw_tag(int thread) {
    int tag = flag++;
    if (rank == 0) send(thread, 1, tag);
    else assert(receive(0, tag) == thread);
}

static void tickets(void) { on_threads(2, draw_tag); }

static void send_shared_variable(int thread) {
    static int shared;
    if (rank == 1) return (void)receive(0, thread);
    if (is("mutex")) pthread_mutex_lock(&mutex);
    shared = thread, MPI_Send(&shared, 1, MPI_INT, 1, thread, WORLD);
    if (is("mutex")) pthread_mutex_unlock(&mutex);
}

static void one_buffer(void) { on_threads(2, send_shared_variable); }

static MPI_File file;

/* The threads have one individual file pointer between them. */
static void seek_and_write(int thread) {
    MPI_Offset position;
    if (is("same_bytes")) return (void)MPI_File_write_at(file, 0, &thread, 1, MPI_INT, IGNORE);
    if (is("mutex")) pthread_mutex_lock(&mutex);
    MPI_File_seek(file, 8 * thread, MPI_SEEK_SET), MPI_File_write(file, &thread, 1, MPI_INT, IGNORE);
    MPI_File_get_position(file, &position), assert(position == 8 * thread + 4);
    if (is("mutex")) pthread_mutex_unlock(&mutex);
}

static void one_pointer(void) {
    if (rank == 1) return;
    MPI_File_open(MPI_COMM_SELF, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    on_threads(2, seek_and_write), MPI_File_close(&file);
}

int main(int argc, char **argv) {
#define CASE(name) {#name, name}
    struct { const char *name; void (*run)(void); } cases[] = {
        CASE(probe_race), CASE(iprobe_race), CASE(apart), CASE(siblings), CASE(all_receive), CASE(send_order),
        CASE(replies), CASE(one_communicator), CASE(one_request), CASE(progress_thread), CASE(waits),
        CASE(single_test), CASE(needs_buffering), CASE(one_caller), CASE(lock_order), CASE(tickets),
        CASE(one_buffer), CASE(one_pointer)};
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    assert(level == MPI_THREAD_MULTIPLE);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    peer = 1 - rank;
    if (argc > 2) cure = argv[2];
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (!strcmp(argv[1], cases[i].name)) return cases[i].run(), MPI_Finalize();
    return 2;
}
