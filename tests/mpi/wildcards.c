/* Every rank streams messages of mixed sizes and modes to rank 0, which takes them with a seeded mix of wildcards,
 * named receives, probes, matched probes, cancels and buffers that are too short. Each sender's must come in order. */
#include "check.h"

#define ROOM 150000
#define WINDOW 6
#ifndef MESSAGES
#define MESSAGES 300
#endif

static int size_of(int sender, int number) {
    static const int sizes[] = {8, 8, 8, 0, 100, 8, 3000, 20000, 8, 65536, ROOM};
    return sizes[(number * 7 + sender * 3 + number / 11) % 11];
}

static char byte_of(int sender, int number, int at) { return (char)(sender * 31 + number * 7 + at % 251); }

static char buffers[WINDOW][ROOM + 1];
static int received[64], left;

/* A message's tag is its number. */
static void took(const char *buffer, int room, int result, MPI_Status *status) {
    int sender = status->MPI_SOURCE, number = received[sender]++, len = size_of(sender, number), count, class;
    CHECK(status->MPI_TAG == number);
    MPI_Error_class(result, &class);
    CHECK(class == (len > room ? MPI_ERR_TRUNCATE : MPI_SUCCESS) && buffer[room] == 'x');
    left--;
    if (len > room) return;
    MPI_Get_count(status, MPI_BYTE, &count);
    CHECK(count == len);
    for (int at = 0; at < len; at++) CHECK(buffer[at] == byte_of(sender, number, at));
}

static void receive_several(void) {
    MPI_Request requests[WINDOW];
    int rooms[WINDOW], count = 1 + rand() % WINDOW, named = 1 + rand() % (size - 1), cancelled;
    if (count > left) count = left;
    for (int i = 0; i < count; i++) {
        rooms[i] = rand() % 8 ? ROOM : rand() % 4000;
        buffers[i][rooms[i]] = 'x';
        int from = received[named] + count <= MESSAGES && rand() % 3 == 0 ? named : MPI_ANY_SOURCE;
        MPI_Irecv(buffers[i], rooms[i], MPI_BYTE, from, MPI_ANY_TAG, WORLD, &requests[i]);
    }
    if (rand() % 3 == 0) MPI_Cancel(&requests[rand() % count]);
    for (int i = 0; i < count; i++) {
        MPI_Status status;
        int result = MPI_Wait(&requests[i], &status);
        MPI_Test_cancelled(&status, &cancelled);
        if (!cancelled) took(buffers[i], rooms[i], result, &status);
    }
}

static void probe_and_receive(void) {
    MPI_Status status;
    MPI_Message message;
    int found = 0, len, is_matched = rand() % 2;
    if (is_matched) MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, &status);
    while (!is_matched && !found) MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &status);
    MPI_Get_count(&status, MPI_BYTE, &len);
    buffers[0][len] = 'x';
    int result = is_matched ? MPI_Mrecv(buffers[0], len, MPI_BYTE, &message, &status)
                          : MPI_Recv(buffers[0], len, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG, WORLD, &status);
    took(buffers[0], len, result, &status);
}

static void streams(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK(size <= 64);
    srand(rank + 1);
    for (left = rank ? 0 : (size - 1) * MESSAGES; left > 0;) rand() % 4 ? receive_several() : probe_and_receive();
    for (int number = 0; rank && number < MESSAGES; number++) {
        int len = size_of(rank, number);
        for (int at = 0; at < len; at++) buffers[0][at] = byte_of(rank, number, at);
        CHECK((rand() % 6 ? MPI_Send : MPI_Ssend)(buffers[0], len, MPI_BYTE, 0, number, WORLD) == MPI_SUCCESS);
    }
}

TESTS(streams)
