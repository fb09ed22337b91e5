/* The MPI calls of a test program, with the filling and checking of their buffers. */

#define _GNU_SOURCE
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef long long num;
typedef unsigned long long word;

enum { ANY = -1, INTACT = -1, GUARD_BYTES = 16, BLANK = 0xa5 };
/* An operation blocks; or is cancelled at once, and made again if that succeeds; or joins a group of requests. */
enum { BLOCKING = -1, CANCELLING = -2 };
enum mode { STANDARD, SYNCHRONOUS, BUFFERED };
enum probe { NO_PROBE, PROBE, IPROBE, MPROBE, IMPROBE };
enum completion { WAITALL, WAITANY, WAITSOME, TESTALL, TESTANY, TESTSOME, CANCEL };
enum collective { BARRIER, BCAST, REDUCE, ALLREDUCE, GATHER, SCATTER, ALLGATHER, ALLTOALL, SCAN, REDUCE_SCATTER };
enum reduction { SUM, MAX, ORDERED };

/* One request that a call completed, or the message that it probed. `source` is ANY if there is no message. */
struct result { num call, index, receive, comm, source, tag, size, cancelled, value, damaged_at; };

/* The including file takes each result and each error. */
static void report(struct result result);
static void fail(const char *function, const char *why);

static MPI_Comm comms[3];
static int rank, ranks;
/* How many calls have returned, and how many receives have started. A loop that polls is one call. */
static _Atomic num calls;
static num receives;
/* It goes into every message, so that bytes left over from an earlier program are never the right ones. */
static word salt;

static void count_call(void) { calls++; }

static void checked(const char *function, int code) {
  char text[MPI_MAX_ERROR_STRING];
  int length;
  if (code != MPI_SUCCESS) MPI_Error_string(code, text, &length), fail(function, text);
}
#define CALL(function, ...) checked(#function, function(__VA_ARGS__))

static void *resized(void *memory, num count, size_t each) {
  if (!(memory = realloc(memory, (size_t)count * each + 1))) perror("realloc"), exit(2);
  return memory;
}

/* A message starts with its value, and each later word depends on that and on its own position. */
static word word_at(word value, num at) { return at ? (value + salt + 1) * 0x9e3779b97f4a7c15u + (word)at * 0x100000001b3u : value; }

static void fill(unsigned char *bytes, num size, word value) {
  for (num at = 0; at < size / 8; at++) memcpy(bytes + 8 * at, &(word){word_at(value, at)}, 8);
  memcpy(bytes + size / 8 * 8, &(word){word_at(value, size / 8)}, (size_t)size % 8);
}

/* The offset of the first wrong byte in a buffer of `length` that should hold `size` bytes of a message. */
static num first_flaw(const unsigned char *bytes, num size, num length, word value) {
  num at = 0;
  while (at + 8 <= size && !memcmp(bytes + at, &(word){word_at(value, at / 8)}, 8)) at += 8;
  for (; at < size; at++)
    if (bytes[at] != ((unsigned char *)&(word){word_at(value, at / 8)})[at % 8]) return at;
  for (; at < length; at++)
    if (bytes[at] != BLANK) return at;
  return INTACT;
}

struct operation {
  enum { OVER, SENDING, RECEIVING, COLLECTIVE } use;
  /* `bytes` lies in `memory`. A collective has its output there, as `blocks` of `size` bytes each. */
  unsigned char *memory, *bytes;
  num size, blocks, receive, comm;
};

static struct group { int count; MPI_Request *requests; struct operation *operations; } *groups;
static num group_count;

static struct group *group_at(num number) {
  for (; group_count <= number; group_count++)
    groups = resized(groups, group_count + 1, sizeof *groups), groups[group_count] = (struct group){0};
  return &groups[number];
}

/* Adds an operation to a group, and returns the place for its request. */
static MPI_Request *join(num number, struct operation operation) {
  struct group *group = group_at(number);
  group->requests = resized(group->requests, group->count + 1, sizeof(MPI_Request));
  group->operations = resized(group->operations, group->count + 1, sizeof operation);
  group->operations[group->count] = operation;
  return &group->requests[group->count++];
}

/* Buffers start at every alignment. */
static struct operation with_buffer(int use, num size) {
  unsigned char *memory = resized(NULL, size + 8 + GUARD_BYTES, 1);
  return (struct operation){use, memory, memset(memory + calls % 8, BLANK, (size_t)size + GUARD_BYTES), size, 0, -1, 0};
}

static struct result envelope(num index, MPI_Status *status) {
  struct result result = {calls, index, -1, 0, ANY, 0, 0, 0, 0, INTACT};
  int size;
  if (!status) return result;
  CALL(MPI_Get_count, status, MPI_BYTE, &size);
  result.source = status->MPI_SOURCE, result.tag = status->MPI_TAG, result.size = size;
  return result;
}

/* Reports an operation that has completed, and says whether it was cancelled. `status` may be NULL if it blocked. */
static int finish(struct operation *operation, num index, MPI_Status *status) {
  int cancelled = 0;
  if (operation->use == OVER) return 0;
  if (status && operation->use != COLLECTIVE) CALL(MPI_Test_cancelled, status, &cancelled);
  struct result result = envelope(index, operation->use == RECEIVING && !cancelled ? status : NULL);
  result.cancelled = cancelled, result.receive = operation->receive, result.comm = operation->comm;
  if (operation->use == RECEIVING) {
    num size = result.size < 0 || result.size > operation->size ? operation->size : result.size;
    memcpy(&result.value, operation->bytes, size < 8 ? (size_t)size : 8);
    result.damaged_at = first_flaw(operation->bytes, size, operation->size + GUARD_BYTES, (word)result.value);
  }
  /* Each word of a collective's block holds the same value. The result is a checksum of the blocks' values. */
  for (num block = 0; block < operation->blocks; block++) {
    const word *words = (const word *)(operation->bytes + block * operation->size);
    for (num at = 1; at < operation->size / 8; at++)
      if (words[at] != words[0]) result.damaged_at = block * operation->size + 8 * at;
    result.value = (num)((word)result.value * 0x2545f4914f6cdd1du + words[0]);
  }
  /* The buffer is the program's again, so a library that still reads it sends the wrong bytes. */
  if (operation->use == SENDING) explicit_bzero(operation->bytes, (size_t)operation->size);
  free(operation->memory), operation->use = OVER;
  report(result);
  return cancelled;
}

/* Cancels a request that has just started, waits for it, and says whether the cancel succeeded. */
static int cancel_at_once(struct operation *operation, MPI_Request *request) {
  MPI_Status status;
  count_call(), CALL(MPI_Cancel, request);
  count_call(), CALL(MPI_Wait, request, &status);
  int cancelled = finish(operation, 0, &status);
  return count_call(), cancelled;
}

#define EITHER(blocking, starting, ...) (request ? CALL(starting, __VA_ARGS__, request) : CALL(blocking, __VA_ARGS__))

static inline void do_send(num mode, num group, num to, num tag, num size, num value, num comm) {
  struct operation operation = with_buffer(SENDING, size);
  MPI_Request own, *request = group == BLOCKING ? NULL : group == CANCELLING ? &own : join(group, operation);
  fill(operation.bytes, size, (word)value);
#define MESSAGE operation.bytes, (int)size, MPI_BYTE, (int)to, (int)tag, comms[comm]
  if (mode == STANDARD) EITHER(MPI_Send, MPI_Isend, MESSAGE);
  if (mode == SYNCHRONOUS) EITHER(MPI_Ssend, MPI_Issend, MESSAGE);
  if (mode == BUFFERED) EITHER(MPI_Bsend, MPI_Ibsend, MESSAGE);
  if (group == BLOCKING) finish(&operation, 0, NULL);
  if (group != CANCELLING) count_call();
  else if (cancel_at_once(&operation, request)) do_send(mode, BLOCKING, to, tag, size, value, comm);
}

/* After a probe, it receives the message that was found. */
static inline void do_recv(num probe, num group, num from, num tag, num room, num comm) {
  int source = from == ANY ? MPI_ANY_SOURCE : (int)from, wanted = tag == ANY ? MPI_ANY_TAG : (int)tag, found = 0;
  MPI_Status status;
  MPI_Message message;
  if (probe == PROBE) CALL(MPI_Probe, source, wanted, comms[comm], &status);
  if (probe == MPROBE) CALL(MPI_Mprobe, source, wanted, comms[comm], &message, &status);
  while (probe == IPROBE && !found) CALL(MPI_Iprobe, source, wanted, comms[comm], &found, &status);
  while (probe == IMPROBE && !found) CALL(MPI_Improbe, source, wanted, comms[comm], &found, &message, &status);
  if (probe != NO_PROBE) report(envelope(0, &status)), count_call(), source = status.MPI_SOURCE, wanted = status.MPI_TAG;

  struct operation operation = with_buffer(RECEIVING, room);
  operation.receive = receives++, operation.comm = comm;
  MPI_Request own, *request = group == BLOCKING ? NULL : group == CANCELLING ? &own : join(group, operation);
#define BUFFER operation.bytes, (int)room, MPI_BYTE
  if (probe >= MPROBE) request ? CALL(MPI_Imrecv, BUFFER, &message, request) : CALL(MPI_Mrecv, BUFFER, &message, &status);
  else if (request) CALL(MPI_Irecv, BUFFER, source, wanted, comms[comm], request);
  else CALL(MPI_Recv, BUFFER, source, wanted, comms[comm], &status);
  if (group == BLOCKING) finish(&operation, 0, &status);
  if (group != CANCELLING) count_call();
  else if (cancel_at_once(&operation, request)) receives--, do_recv(NO_PROBE, BLOCKING, from, tag, room, comm);
}

/* An operation that is associative, and does not commute. */
static void combine_in_order(void *firsts, void *seconds, int *count, MPI_Datatype *type) {
  word *first = firsts, *second = seconds;
  (void)type;
  for (int i = 0; i < *count; i++) second[i] = first[i] % 2 == 0 ? first[i] + second[i] : first[i] - second[i];
}

/* `size` is the length of a block, in whole words. Input block `j` is filled with `value + j`. */
static inline void do_collective(num kind, num group, num root, num reduction, num size, num value, num comm) {
  static MPI_Op ordered;
  static int has_ordered;
  if (!has_ordered++) CALL(MPI_Op_create, combine_in_order, 0, &ordered);
  MPI_Op op = reduction == SUM ? MPI_SUM : reduction == MAX ? MPI_MAX : ordered;
  word *in = resized(NULL, 2 * ranks, (size_t)size), *out = in + ranks * size / 8;
  for (num at = 0; at < ranks * size / 8; at++) in[at] = (word)(value + at / (size / 8)), out[at] = (word)at;
  if (kind == BCAST && rank == root) out = in;
  int has_none = kind == BARRIER || ((kind == REDUCE || kind == GATHER) && rank != root);
  num blocks = has_none ? 0 : kind == GATHER || kind == ALLGATHER || kind == ALLTOALL ? ranks : 1;
  struct operation operation = {COLLECTIVE, (unsigned char *)in, (unsigned char *)out, size, blocks, -1, comm};
  MPI_Request *request = group == BLOCKING ? NULL : join(group, operation);
#define BLOCKS in, (int)size, MPI_BYTE, out, (int)size, MPI_BYTE
#define NUMBERS in, out, (int)size / 8, MPI_LONG_LONG, op
  if (kind == BARRIER) EITHER(MPI_Barrier, MPI_Ibarrier, comms[comm]);
  if (kind == BCAST) EITHER(MPI_Bcast, MPI_Ibcast, out, (int)size, MPI_BYTE, (int)root, comms[comm]);
  if (kind == REDUCE) EITHER(MPI_Reduce, MPI_Ireduce, NUMBERS, (int)root, comms[comm]);
  if (kind == ALLREDUCE) EITHER(MPI_Allreduce, MPI_Iallreduce, NUMBERS, comms[comm]);
  if (kind == GATHER) EITHER(MPI_Gather, MPI_Igather, BLOCKS, (int)root, comms[comm]);
  if (kind == SCATTER) EITHER(MPI_Scatter, MPI_Iscatter, BLOCKS, (int)root, comms[comm]);
  if (kind == ALLGATHER) EITHER(MPI_Allgather, MPI_Iallgather, BLOCKS, comms[comm]);
  if (kind == ALLTOALL) EITHER(MPI_Alltoall, MPI_Ialltoall, BLOCKS, comms[comm]);
  if (kind == SCAN) EITHER(MPI_Scan, MPI_Iscan, NUMBERS, comms[comm]);
  if (kind == REDUCE_SCATTER) EITHER(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, NUMBERS, comms[comm]);
  if (!request) finish(&operation, 0, NULL);
  count_call();
}

/* One wait or test of a group. It returns how many requests it completed, or -1 if a test found none complete. */
static int complete_some(struct group *group, num how) {
  static const char *const names[] = {"MPI_Waitall", "MPI_Waitany", "MPI_Waitsome", "MPI_Testall", "MPI_Testany", "MPI_Testsome"};
  int count = group->count, found = 1, done = count, code, *indices = resized(NULL, count + 1, sizeof(int));
  MPI_Status *statuses = memset(resized(NULL, count + 1, sizeof(MPI_Status)), 0, (size_t)(count + 1) * sizeof(MPI_Status));
  for (int i = 0; i < count; i++) indices[i] = i;
  if (how == WAITALL) code = MPI_Waitall(count, group->requests, statuses);
  else if (how == TESTALL) code = MPI_Testall(count, group->requests, &found, statuses);
  else if (how == WAITANY) code = MPI_Waitany(count, group->requests, indices, statuses), done = indices[0] != MPI_UNDEFINED;
  else if (how == TESTANY) code = MPI_Testany(count, group->requests, indices, &found, statuses), done = indices[0] != MPI_UNDEFINED;
  else code = (how == WAITSOME ? MPI_Waitsome : MPI_Testsome)(count, group->requests, &done, indices, statuses), found = done != 0;
  for (int i = 0; code != MPI_SUCCESS && i < count; i++)
    if (statuses[i].MPI_ERROR != MPI_ERR_PENDING) checked(names[how], statuses[i].MPI_ERROR);
  checked(names[how], code);
  if (!found || done == MPI_UNDEFINED) done = 0;
  for (int i = 0; i < done; i++) {
    if (done > count || indices[i] < 0 || indices[i] >= count) fail(names[how], "it gave an index that is not in the list");
    finish(&group->operations[indices[i]], indices[i], &statuses[i]);
  }
  free(indices), free(statuses);
  return found ? done : -1;
}

/* Completes all the requests of a group, by calling one function for as long as that takes. */
static inline void do_complete(num how, num number) {
  struct group *group = group_at(number);
  for (int i = 0; how == CANCEL && i < group->count; i++, count_call()) CALL(MPI_Cancel, &group->requests[i]);
  int is_some = how == WAITSOME || how == TESTSOME, done = 1;
  for (int left = how == WAITANY || how == TESTANY ? group->count : 1; is_some ? done > 0 : left-- > 0; count_call())
    while ((done = complete_some(group, how == CANCEL ? WAITALL : how)) < 0) continue;
  group->count = 0;
}

static int a_test_has_succeeded;

static inline void do_test(num number) { a_test_has_succeeded |= complete_some(group_at(number), TESTALL) >= 0, count_call(); }

static inline void do_pause(num microseconds) {
  struct timespec left = {microseconds / 1000000, microseconds % 1000000 * 1000};
  while (nanosleep(&left, &left)) continue;
  count_call();
}

static inline void do_attach(num size) { CALL(MPI_Buffer_attach, resized(NULL, size, 1), (int)size), count_call(); }

static inline void do_detach(void) {
  void *space;
  int size;
  CALL(MPI_Buffer_detach, &space, &size);
  explicit_bzero(space, (size_t)size), free(space), report(envelope(0, NULL)), count_call();
}
