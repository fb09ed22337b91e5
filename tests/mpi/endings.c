/* Ends its job in the way that its argument names. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, size, level;
    char line[64] = "nothing\n";
#define IF(name) if (!strcmp(argv[1], name))
    IF("early") MPI_Barrier(MPI_COMM_WORLD);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    IF("input") fgets(line, sizeof line, stdin), printf("%d of %d at level %d read %s", rank, size, level, line);
    IF("send-first") MPI_Send(line, 8, MPI_CHAR, 1 - rank, 3, MPI_COMM_WORLD);
    IF("send-first") MPI_Recv(line, 8, MPI_CHAR, 1 - rank, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    IF("stuck") puts("got here"), MPI_Recv(line, 8, MPI_CHAR, 1 - rank, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    IF("fair") {
        /* Sends that end at once must not keep a wait for any request from seeing a receive. */
        MPI_Request requests[2];
        int index = 0;
        MPI_Irecv(line, 1, MPI_CHAR, 0, 0, MPI_COMM_SELF, &requests[1]);
        for (int round = 0; index == 0; round++) {
            MPI_Isend("x", 1, MPI_CHAR, 0, 0, MPI_COMM_SELF, &requests[0]);
            MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
            if (round == 3) return 1;
        }
    }
    IF("oldest") {
        /* Of sends that end at once, a wait for any gives the earliest. */
        MPI_Request requests[3];
        int order[3] = {1, 0, 2}, index;
        for (int i = 0; i < 3; i++) MPI_Isend("x", 1, MPI_CHAR, 0, 0, MPI_COMM_SELF, &requests[order[i]]);
        for (int i = 0; i < 3; i++) {
            MPI_Waitany(3, requests, &index, MPI_STATUS_IGNORE);
            if (index != order[i]) return 1;
        }
    }
    if (rank == size - 1) {
        /* These end the job although errors return. */
        if (!strcmp(argv[1], "spawn") || !strcmp(argv[1], "fence")) MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        IF("spawn") MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, NULL, MPI_ERRCODES_IGNORE);
        IF("fence") MPI_Win_fence(0, MPI_WIN_NULL);
        IF("abort") printf("last words"), MPI_Abort(MPI_COMM_WORLD, 42);
        IF("crash") raise(SIGKILL);
        IF("leave") return 0;
        IF("error") MPI_Send(line, 1, MPI_CHAR, 7, 0, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    IF("late-crash") if (rank == size - 1) raise(SIGKILL);
    if (!strncmp(argv[1], "late", 4)) sleep(60), puts("ran on");
    IF("status") return rank == 1 ? 5 : 0;
    return 0;
}
