/* Sends, receives, probes and the calls that complete them. */

#define SEND(mode) \
    ENTER(OP_SEND, 0); \
    put_message(comm, BLOCKING | mode << 8, dest, tag, count, datatype); \
    FINISH(1, )
#define START_SEND(form, mode) \
    ENTER(OP_SEND, 0); \
    put_message(comm, form | mode << 8, dest, tag, count, datatype); \
    FINISH(1, put_request(request))

#define RECV \
    ENTER(OP_RECV, 0); \
    OWN_STATUS; \
    put_message(comm, BLOCKING, source, tag, count, datatype); \
    FINISH(1, put_status(status))
#define START_RECV(form) \
    ENTER(OP_RECV, 0); \
    put_message(comm, form, source, tag, count, datatype); \
    FINISH(1, put_request(request))

#define SENDRECV(sendcount, sendtype, recvcount, recvtype) \
    ENTER(OP_SENDRECV, 0); \
    OWN_STATUS; \
    put_message(comm, BLOCKING, dest, sendtag, sendcount, sendtype); \
    put_message(comm, BLOCKING, source, recvtag, recvcount, recvtype); \
    FINISH(1, put_status(status))

/* `found` says after the call whether there was a message, and `claim` is the handle of a matched probe's. */
#define LOG_PROBE(how, found, claim) \
    ENTER(OP_PROBE, 0); \
    OWN_STATUS; \
    put_pair(context(comm), how), put_pair(peer(source), wild(tag)), put(0); \
    FINISH(found, put_status(status), put(claim))
enum { CLAIMS = 1 << 8 };
#define PROBE(form, found) LOG_PROBE(form, found, 0)
#define MATCHED_PROBE(form, found) LOG_PROBE(form | CLAIMS, found, HANDLE(*message))

#define MATCHED_RECV \
    ENTER(OP_CLAIMED, 0); \
    OWN_STATUS; \
    put(BLOCKING), put(HANDLE(*message)), put(bytes(count, datatype)); \
    FINISH(1, put_status(status))
#define START_MATCHED_RECV \
    ENTER(OP_CLAIMED, 0); \
    put(IMMEDIATE), put(HANDLE(*message)), put(bytes(count, datatype)); \
    FINISH(1, put_request(request))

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
#define WAIT(form, quorum, count, requests, statuses, found, done, index) \
    ENTER(OP_WAIT, 5 * (uint64_t)(count > 0 ? count : 0)); \
    statuses = statuses_for(count, statuses); \
    put_pair(form, quorum), put_requests(count, requests); \
    FINISH(found, for (int i = 0; i < (done); i++) put((uint64_t)(index)), put_status(statuses + i))
#define WAIT_ONE(form, found) WAIT(form, ALL, 1, request, status, found, 1, 0)
enum { KEEPS_HANDLE = 1 << 8 };
#define GET_STATUS WAIT(IMMEDIATE | KEEPS_HANDLE, ALL, 1, &request, status, *flag, 1, 0)
#define WAIT_ALL(form, found) WAIT(form, ALL, count, requests, statuses, found, count, i)
#define WAIT_ANY(form, found) WAIT(form, ANY, count, requests, status, found, *index != MPI_UNDEFINED, *index)
#define WAIT_SOME(form, found) \
    WAIT(form, SOME, count, requests, statuses, found, *outcount == MPI_UNDEFINED ? 0 : *outcount, indices[i])

#define ON_REQUESTS(op, count, requests) \
    ENTER(op, 2 * (uint64_t)(count > 0 ? count : 0)); \
    put_requests(count, requests); \
    FINISH(1, )
#define CANCEL has_cancelled = 1; ON_REQUESTS(OP_CANCEL, 1, request)

#define ATTACH ENTER(OP_ATTACH, 0); put(ATTACHED_BYTES), put(MPI_BSEND_OVERHEAD); FINISH(1, )
#define DETACH ENTER(OP_DETACH, 0); FINISH(1, )
#ifdef MPI_BUFFER_AUTOMATIC
#define ATTACHED_BYTES (buffer == MPI_BUFFER_AUTOMATIC ? UINT64_MAX : (uint64_t)size)
#else
#define ATTACHED_BYTES (uint64_t)size
#endif
