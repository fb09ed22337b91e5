/* Programs that are slow for one reason each, which the argument names. They need 3 ranks or more. The comment at the
 * end of a line names the cause that a report is to find there. They sleep in place of computing. */
#include <mpi.h>
#include <string.h>
#include <unistd.h>

enum { LARGE = 1 << 20, ROUNDS = 4 };
static char buffer[LARGE];
static int rank, ranks;

static void work(int ms) { usleep(1000 * (unsigned)ms); }

static void sum(void) {
    double value = 1;
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

/* Both sums go through one wrapper, and only the second waits. */
static void imbalance(void) {
    for (int round = 0; round < ROUNDS; round++) {
        work(20);
        sum();
        work(rank == 2 ? 250 : 20);
        sum(); /* imbalance */
    }
}

static void late_receiver(void) {
    for (int round = 0; round < ROUNDS; round++) {
        if (rank == 0) {
            MPI_Send(buffer, LARGE, MPI_CHAR, 1, 0, MPI_COMM_WORLD); /* late_receiver */
        } else if (rank == 1) {
            work(250);
            MPI_Recv(buffer, LARGE, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
}

/* The receivers spin in a loop of tests. */
static void late_sender(void) {
    for (int round = 0; round < ROUNDS; round++) {
        if (rank == 0) {
            work(250);
            for (int to = 1; to < ranks; to++) MPI_Send(buffer, 8, MPI_CHAR, to, 0, MPI_COMM_WORLD);
            continue;
        }
        MPI_Request request;
        MPI_Irecv(buffer, 8, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &request);
        for (int done = 0; !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE); /* late_sender */
    }
}

/* The server takes the lowest of the requests that are complete, so the last rank's question waits for all of rank 1's. */
static void starved_sender(void) {
    enum { QUESTIONS = 40 };
    int last = ranks - 1;
    if (rank == 1)
        for (int i = 0; i < QUESTIONS; i++) MPI_Send(buffer, 8, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
    if (rank == last) MPI_Sendrecv(buffer, 8, MPI_CHAR, 0, 0, buffer + 8, 8, MPI_CHAR, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank != 0) return;
    MPI_Request requests[2];
    work(100);
    MPI_Irecv(buffer, 8, MPI_CHAR, 1, 0, MPI_COMM_WORLD, requests);
    MPI_Irecv(buffer + 8, 8, MPI_CHAR, last, 0, MPI_COMM_WORLD, requests + 1);
    for (int served = 0, asked = 1, which; served <= QUESTIONS; served++) {
        MPI_Waitany(2, requests, &which, MPI_STATUS_IGNORE); /* starved_sender */
        work(25);
        if (which == 1) MPI_Send(buffer, 8, MPI_CHAR, last, 1, MPI_COMM_WORLD);
        else if (asked++ < QUESTIONS) MPI_Irecv(buffer, 8, MPI_CHAR, 1, 0, MPI_COMM_WORLD, requests);
    }
}

static void flood(void) {
    enum { MESSAGES = 2000 };
    if (rank != 0) {
        for (int i = 0; i < MESSAGES; i++) MPI_Send(buffer, 64, MPI_CHAR, 0, 0, MPI_COMM_WORLD); /* flood */
        return;
    }
    for (int i = 0; i < MESSAGES * (ranks - 1); i++) {
        MPI_Recv(buffer, 64, MPI_CHAR, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (i % 8 == 0) work(1);
    }
}

int main(int count, char **words) {
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (count != 2 || ranks < 3) MPI_Abort(MPI_COMM_WORLD, 2);
    if (!strcmp(words[1], "imbalance")) imbalance();
    if (!strcmp(words[1], "late_receiver")) late_receiver();
    if (!strcmp(words[1], "late_sender")) late_sender();
    if (!strcmp(words[1], "starved_sender")) starved_sender();
    if (!strcmp(words[1], "flood")) flood();
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
