/* Sends, receives, probes and the calls that complete them. */

#define MESSAGE int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm
#define PASS buffer, count, type, rank, tag, comm

#define SEND(name, lower, mode) \
    WRAP(name, lower, const void *buffer, MESSAGE) { \
        if (!ENTER(OP_SEND, name, 0)) return REAL(name)(PASS); \
        put_message(comm, BLOCKING | mode << 8, rank, tag, count, type); \
        return CALL(REAL(name)(PASS), ); \
    }
#define STARTING(name, lower, op, how) \
    WRAP(name, lower, void *buffer, MESSAGE, MPI_Request *request) { \
        if (!ENTER(op, name, 0)) return REAL(name)(PASS, request); \
        put_message(comm, how, rank, tag, count, type); \
        return CALL(REAL(name)(PASS, request), put_request(request)); \
    }
#define SENDS(name, lower, immediate, mode) \
    SEND(name, lower, mode) \
    STARTING(immediate, i##lower, OP_SEND, IMMEDIATE | mode << 8) \
    STARTING(name##_init, lower##_init, OP_SEND, PERSISTENT | mode << 8)

SENDS(Send, send, Isend, STANDARD)
SENDS(Ssend, ssend, Issend, SYNCHRONOUS)
SENDS(Bsend, bsend, Ibsend, BUFFERED)
SENDS(Rsend, rsend, Irsend, READY)
STARTING(Irecv, irecv, OP_RECV, IMMEDIATE)
STARTING(Recv_init, recv_init, OP_RECV, PERSISTENT)

WRAP(Recv, recv, void *buffer, MESSAGE, MPI_Status *status) {
    if (!ENTER(OP_RECV, Recv, 0)) return REAL(Recv)(PASS, status);
    OWN_STATUS(status);
    put_message(comm, BLOCKING, rank, tag, count, type);
    return CALL(REAL(Recv)(PASS, status), put_status(status));
}

WRAP(Sendrecv, sendrecv, const void *buffer, int count, MPI_Datatype type, int to, int tag, void *into, int room,
     MPI_Datatype into_type, int from, int wanted, MPI_Comm comm, MPI_Status *status) {
#define ARGUMENTS buffer, count, type, to, tag, into, room, into_type, from, wanted, comm, status
    if (!ENTER(OP_SENDRECV, Sendrecv, 0)) return REAL(Sendrecv)(ARGUMENTS);
    OWN_STATUS(status);
    put_message(comm, BLOCKING, to, tag, count, type), put_message(comm, BLOCKING, from, wanted, room, into_type);
    return CALL(REAL(Sendrecv)(ARGUMENTS), put_status(status));
#undef ARGUMENTS
}

WRAP(Sendrecv_replace, sendrecv_replace, void *buffer, int count, MPI_Datatype type, int to, int tag, int from,
     int wanted, MPI_Comm comm, MPI_Status *status) {
#define ARGUMENTS buffer, count, type, to, tag, from, wanted, comm, status
    if (!ENTER(OP_SENDRECV, Sendrecv_replace, 0)) return REAL(Sendrecv_replace)(ARGUMENTS);
    OWN_STATUS(status);
    put_message(comm, BLOCKING, to, tag, count, type), put_message(comm, BLOCKING, from, wanted, count, type);
    return CALL(REAL(Sendrecv_replace)(ARGUMENTS), put_status(status));
#undef ARGUMENTS
}

#define PROBE(name, how, found, claim, ...) \
    if (!ENTER(OP_PROBE, name, 0)) return REAL(name)(rank, tag, comm, __VA_ARGS__); \
    OWN_STATUS(status); \
    put_pair(context(comm), how), put_pair(peer(rank), wild(tag)), put(0), commit(entered); \
    int error = REAL(name)(rank, tag, comm, __VA_ARGS__); \
    return RETURN(error, found, (put_status(status), put(claim)))
#define SOUGHT int rank, int tag, MPI_Comm comm
enum { CLAIMS = 1 << 8 };

WRAP(Probe, probe, SOUGHT, MPI_Status *status) { PROBE(Probe, BLOCKING, 1, 0, status); }
WRAP(Iprobe, iprobe, SOUGHT, int *flag, MPI_Status *status) { PROBE(Iprobe, IMMEDIATE, *flag, 0, flag, status); }
WRAP(Mprobe, mprobe, SOUGHT, MPI_Message *message, MPI_Status *status) {
    PROBE(Mprobe, BLOCKING | CLAIMS, 1, HANDLE(*message), message, status);
}
WRAP(Improbe, improbe, SOUGHT, int *flag, MPI_Message *message, MPI_Status *status) {
    PROBE(Improbe, IMMEDIATE | CLAIMS, *flag, HANDLE(*message), flag, message, status);
}

WRAP(Mrecv, mrecv, void *buffer, int count, MPI_Datatype type, MPI_Message *message, MPI_Status *status) {
    if (!ENTER(OP_CLAIMED, Mrecv, 0)) return REAL(Mrecv)(buffer, count, type, message, status);
    OWN_STATUS(status);
    put(BLOCKING), put(HANDLE(*message)), put(bytes(count, type));
    return CALL(REAL(Mrecv)(buffer, count, type, message, status), put_status(status));
}

WRAP(Imrecv, imrecv, void *buffer, int count, MPI_Datatype type, MPI_Message *message, MPI_Request *request) {
    if (!ENTER(OP_CLAIMED, Imrecv, 0)) return REAL(Imrecv)(buffer, count, type, message, request);
    put(IMMEDIATE), put(HANDLE(*message)), put(bytes(count, type));
    return CALL(REAL(Imrecv)(buffer, count, type, message, request), put_request(request));
}

static inline void put_requests(int count, const MPI_Request *requests) {
    for (int i = 0; i < count; i++) put_request(requests + i);
}

/* Room for statuses that the program ignores. Only one thread at a time is in a logged call. */
static MPI_Status *statuses_for(int count, MPI_Status *given) {
    static MPI_Status *own;
    static int capacity;
    if (given != MPI_STATUSES_IGNORE) return given;
    if (count >= capacity && !(own = realloc(own, sizeof *own * (size_t)(capacity = count + 16)))) abort();
    return own;
}

/* A wait or a test, after which `done` statuses are filled, the ith for the request at `index`. */
#define WAIT(name, form, quorum, count, found, done, index, ...) \
    if (!ENTER(OP_WAIT, name, 5 * (uint64_t)(count > 0 ? count : 0))) return REAL(name)(__VA_ARGS__); \
    statuses = statuses_for(count, statuses); \
    put_pair(form, quorum), put_requests(count, requests), commit(entered); \
    int error = REAL(name)(__VA_ARGS__); \
    return RETURN(error, found, for (int i = 0; i < (done); i++) put((uint64_t)(index)), put_status(statuses + i))
#define DEFINED(number) ((number) != MPI_UNDEFINED)
#define ONE MPI_Request *requests
#define MANY int count, MPI_Request *requests

WRAP(Wait, wait, ONE, MPI_Status *statuses) { WAIT(Wait, BLOCKING, ALL, 1, 1, 1, 0, requests, statuses); }
WRAP(Test, test, ONE, int *flag, MPI_Status *statuses) {
    WAIT(Test, IMMEDIATE, ALL, 1, *flag, 1, 0, requests, flag, statuses);
}
WRAP(Waitall, waitall, MANY, MPI_Status *statuses) {
    WAIT(Waitall, BLOCKING, ALL, count, 1, count, i, count, requests, statuses);
}
WRAP(Testall, testall, MANY, int *flag, MPI_Status *statuses) {
    WAIT(Testall, IMMEDIATE, ALL, count, *flag, count, i, count, requests, flag, statuses);
}
WRAP(Waitany, waitany, MANY, int *index, MPI_Status *statuses) {
    WAIT(Waitany, BLOCKING, ANY, count, 1, DEFINED(*index), *index, count, requests, index, statuses);
}
WRAP(Testany, testany, MANY, int *index, int *flag, MPI_Status *statuses) {
    WAIT(Testany, IMMEDIATE, ANY, count, *flag, DEFINED(*index), *index, count, requests, index, flag, statuses);
}
WRAP(Waitsome, waitsome, MANY, int *done, int *indices, MPI_Status *statuses) {
    WAIT(Waitsome, BLOCKING, SOME, count, 1, DEFINED(*done) * *done, indices[i], count, requests, done, indices, statuses);
}
WRAP(Testsome, testsome, MANY, int *done, int *indices, MPI_Status *statuses) {
    WAIT(Testsome, IMMEDIATE, SOME, count, *done, DEFINED(*done) * *done, indices[i], count, requests, done, indices, statuses);
}

#define ON_REQUESTS(name, op, count, ...) \
    if (!ENTER(op, name, 2 * (uint64_t)(count > 0 ? count : 0))) return REAL(name)(__VA_ARGS__); \
    put_requests(count, requests); \
    return CALL(REAL(name)(__VA_ARGS__), )

WRAP(Start, start, ONE) { ON_REQUESTS(Start, OP_START, 1, requests); }
WRAP(Startall, startall, MANY) { ON_REQUESTS(Startall, OP_START, count, count, requests); }
WRAP(Request_free, request_free, ONE) { ON_REQUESTS(Request_free, OP_FREE, 1, requests); }
WRAP(Cancel, cancel, ONE) {
    has_cancelled = 1;
    ON_REQUESTS(Cancel, OP_CANCEL, 1, requests);
}
