/* The tests of a suite that is run through mpiexec. The first argument picks one. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Right only if a send is buffered, as it is in a real run. */
static void exchange_unsafely(int rank) {
    int theirs;
    MPI_Send(&rank, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
    MPI_Recv(&theirs, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Aborts if the largest tag is the least that MPI allows, as it never is in a real run. */
static void assume_large_tags(void) {
    int *largest, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &largest, &found);
    if (*largest < 100000) abort();
}

/* Each rank adds a line to the file `log`, in turn. */
static void log_surroundings(int rank, int size, const char *word) {
    int *application, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &application, &found);
    for (int turn = 0; turn < size; turn++) {
        if (turn == rank) {
            FILE *log = fopen("log", "a");
            fprintf(log, "%d %d %s %s\n", rank, *application, word, getenv("WORD"));
            fclose(log);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv) {
    int rank, size;
    char name[16] = "";
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0 && argc > 1) strncpy(name, argv[1], sizeof name - 1);
    if (rank == 0 && argc == 1 && scanf("%15s", name) != 1) return 9;
    if (rank == 0) printf("%d ranks: %s\n", size, name);
    MPI_Bcast(name, sizeof name, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (!strcmp(name, "unsafe")) exchange_unsafely(rank);
    if (!strcmp(name, "tags")) assume_large_tags();
    if (!strcmp(name, "log")) log_surroundings(rank, size, argv[2]);
    MPI_Finalize();
    return strcmp(name, "exit") ? 0 : atoi(argv[2]);
}
