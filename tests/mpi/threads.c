/* The calls that any thread may make at any time, made by two threads while the main one uses MPI. */
#include "check.h"
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { ROUNDS = 20000 };
static atomic_int running = 2;

static void *bystander(void *unused) {
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int flag = 0, number, other;
    MPI_Info info;
    while (!flag) MPI_Initialized(&flag), sched_yield();
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(!MPI_Finalized(&flag) && !flag);
        CHECK(!MPI_Is_thread_main(&flag) && !flag);
        CHECK(!MPI_Query_thread(&number) && number == MPI_THREAD_FUNNELED);
        CHECK(!MPI_Get_version(&number, &other) && !MPI_Get_library_version(text, &number));
        CHECK(!MPI_Error_class(MPI_ERR_TAG, &number) && !MPI_Error_string(number, text, &other));
        CHECK(!MPI_Info_create(&info) && !MPI_Info_set(info, "key", "value"));
        CHECK(!MPI_Info_get(info, "key", 9, text, &flag) && !strcmp(text, "value") && !MPI_Info_free(&info));
        CHECK(MPI_Wtime() > 0);
    }
    running--;
    return unused;
}

int main(void) {
    pthread_t threads[2];
    int level, value = 0;
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, bystander, NULL);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    while (running) {
        CHECK(!MPI_Sendrecv_replace(&value, 1, MPI_INT, 0, 0, 0, 0, MPI_COMM_SELF, IGNORE));
        CHECK(MPI_Send(&value, -1, MPI_INT, 0, 0, WORLD) == MPI_ERR_COUNT);
    }
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    MPI_Finalize();
    puts("ok");
}
