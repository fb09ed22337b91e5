/* What the test programs share. Each runs on 3 ranks or more, and rank 0 prints "ok". */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(1)))
/* Long enough to go by rendezvous under every profile. */
#define LONG 100000

static int rank, size, next, previous;

static int *numbers(int count, int first) {
    int *all = malloc(count * sizeof *all);
    for (int i = 0; i < count; i++) all[i] = first + i;
    return all;
}

static int counted(const MPI_Status *status, MPI_Datatype type) {
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

static MPI_Datatype every_other(int count) {
    MPI_Datatype type;
    MPI_Type_vector(count, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

#define TESTS(...) \
    int main(void) { \
        void (*tests[])(void) = {__VA_ARGS__}; \
        MPI_Init(NULL, NULL); \
        MPI_Comm_rank(WORLD, &rank); \
        MPI_Comm_size(WORLD, &size); \
        next = (rank + 1) % size, previous = (rank + size - 1) % size; \
        for (size_t i = 0; i < sizeof tests / sizeof *tests; i++) tests[i](), MPI_Barrier(WORLD); \
        MPI_Finalize(); \
        if (rank == 0) puts("ok"); \
    }
