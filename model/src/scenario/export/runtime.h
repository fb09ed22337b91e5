#define _POSIX_C_SOURCE 200809L
#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* What every exported scenario needs: its values, arrays and statuses, and its calls in MPI's terms. */

typedef long long num;
#define ANY LLONG_MIN
#define NONE (LLONG_MIN + 1)
enum { UNDEFINED = -1, NO_PROCESS = -1 };
enum mode { STANDARD, SYNCHRONOUS, BUFFERED, READY };
enum quorum { ALL, ONE, SOME };

static int rank;

/* `rendez record` listens to these levels of MPI_Pcontrol, which MPI libraries ignore. */
enum { RENDEZ_VALUE = 0x525a, RENDEZ_ASK, RENDEZ_STATEMENT, RENDEZ_NOTE };
enum note { NOTE_FILE, NOTE_TITLE, NOTE_PROPERTIES, NOTE_ROLE, NOTE_STATEMENT, NOTE_VIOLATION, NOTE_UNSTAMPED };
enum property { ASSERTION, INTEGRITY, USAGE };
static int recorded;

static inline void note(enum note kind, num first, num second, num third, const char *text) {
  if (recorded) MPI_Pcontrol(RENDEZ_NOTE, (num)kind, first, second, third, text);
}

/* The scenario's statement that is being run. Statements are numbered from 1. */
static struct { int number, line; const char *text; } statement = {0, 0, scenario};

static inline void at(int number, int line, int column, const char *text) {
  static char noted[STATEMENTS + 1] = {1};
  statement.number = number, statement.line = line, statement.text = text;
  if (!recorded) return;
  if (!noted[number]) note(NOTE_STATEMENT, number, line, column, text), noted[number] = 1;
  MPI_Pcontrol(RENDEZ_STATEMENT, (num)number);
}

static inline void fail(const char *why) {
  if (statement.number) fprintf(stderr, "rank %d: line %d: %s: %s\n", rank, statement.line, statement.text, why);
  else fprintf(stderr, "rank %d: %s: %s\n", rank, statement.text, why);
  MPI_Abort(MPI_COMM_WORLD, 1);
  exit(1);
}

/* As `fail`, for a violation that a recording should report. */
static inline void violate(enum property property, const char *why) {
  note(NOTE_VIOLATION, statement.number, property, 0, why), fail(why);
}

static inline void *resize(void *memory, num count, size_t each) {
  if (!(memory = realloc(memory, (size_t)count * each + 1))) fail("out of memory");
  return memory;
}

static inline num modulo(num a, num b) {
  if (b == 0) fail("division by zero");
  return a % b < 0 ? a % b + llabs(b) : a % b;
}
static inline num quotient(num a, num b) { num rest = modulo(a, b); return (a - rest) / b; }
static inline num min(num a, num b) { return a < b ? a : b; }
static inline num max(num a, num b) { return a > b ? a : b; }

/* Past its end, an array reads as its blank. */
struct array { num blank, len, capacity, *at; };

static inline num load(const struct array *array, num index) {
  if (index < 0) fail("an index is negative");
  return index < array->len ? array->at[index] : array->blank;
}

static inline void store(struct array *array, num index, num value) {
  if (index < 0) fail("an index is negative");
  if (index >= array->capacity) array->at = resize(array->at, array->capacity = 2 * index + 4, sizeof(num));
  while (array->len <= index) array->at[array->len++] = array->blank;
  array->at[index] = value;
}

/* The result of the last call: the requests that it completed, and the status of the last of them. */
struct status { num source, tag, size, value, cancelled, index; };
static const struct status blank = {ANY, ANY, 0, 0, 0, UNDEFINED};
static struct { num found, count; int len, capacity; struct status last, *done; struct array values; } reply;

static inline void answer(int found) {
  reply.found = found, reply.count = found ? UNDEFINED : 0, reply.len = 0, reply.last = blank, reply.values.len = 0;
}

static inline int completed(num index) {
  for (int i = 0; i < reply.len; i++)
    if (reply.done[i].index == index) return 1;
  return 0;
}

/* An operation in progress. The scenario's requests are positions in `slots`. */
struct slot {
  enum { FREE, SENDING, RECEIVING, COLLECTIVE } use;
  MPI_Request request;
  MPI_Message message;
  void *buffer;
  /* A collective's output: where it starts in the buffer, its blocks, their length, and whether they go to `values`. */
  char *output;
  num blocks, block_len;
  int gathers;
};
static struct slot **slots;
static int slot_count;

static inline int bytes(num size) {
  if (size < 0 || size > INT_MAX) fail("a size does not fit an int");
  return (int)size;
}

static inline num open_slot(int use, num size) {
  int at = 0;
  while (at < slot_count && slots[at]->use != FREE) at++;
  if (at == slot_count) {
    slots = resize(slots, ++slot_count, sizeof *slots);
    slots[at] = resize(NULL, 1, sizeof **slots);
  }
  slots[at]->use = use, slots[at]->buffer = resize(NULL, bytes(size), 1);
  return at;
}

/* A message holds a `word` in its first 8 bytes. Each later byte follows from that and from `stamp`, and the receiver
 * checks it. A stamp is the message's number between its two ranks, by which a recording tells equal messages apart. */
typedef unsigned long long bits;
struct contents { bits word; unsigned char stamp; };

static inline unsigned char byte_of(struct contents contents, num at) {
  return (unsigned char)(at < 8 ? contents.word >> 8 * at : contents.word + contents.stamp + (bits)(at + at / 251));
}

static inline void fill(unsigned char *buffer, num size, struct contents contents) {
  for (num at = 0; at < size; at++) buffer[at] = byte_of(contents, at);
}

/* Tells `rendez record` what is sent next, or was just received. */
static inline void annotate(struct contents contents) {
  if (recorded) MPI_Pcontrol(RENDEZ_VALUE, (num)(contents.word + ((bits)contents.stamp << 56)));
}

/* A message of 8 bytes or fewer must hold both its value and its stamp in its word:
 * - If the scenario's values are all among `values`, the word is the stamp times VALUE_CODES plus the value's index.
 * - Otherwise a word of 8 bytes holds a small value as MARK, 8 bits of stamp and 24 of value.
 * - Any other word is the value itself. */
enum { MARK = 0x5a2be1c7, SMALL = 1 << 23 };

static inline bits word_for(num value, bits stamp, num size) {
  static int warned;
  if (VALUE_CODES > 0) {
    bits code = sizeof values / sizeof *values - 1;
    while (code > 0 && values[code] != value) code--;
    return stamp * VALUE_CODES + code;
  }
  if (size == 8 && value >= -SMALL && value < SMALL) return (bits)MARK << 32 | (stamp & 0xff) << 24 | (bits)(value + SMALL);
  if (size == 8 && (bits)value >> 32 == MARK) fail("a message with this value needs more than 8 bytes");
  if (size > 0 && size <= 8 && !warned) note(NOTE_UNSTAMPED, 0, 0, 0, ""), warned = 1;
  return (bits)value;
}

static inline num value_of(bits word, num size) {
  if (size == 0) return 0;
  if (VALUE_CODES > 0) return values[word % (sizeof values / sizeof *values)];
  return size == 8 && word >> 32 == MARK ? (num)(word & 0xffffff) - SMALL : (num)word;
}

/* Without a recording nobody reads the stamps, and counting would keep a loop from ever repeating its state. */
static inline void write_message(unsigned char *buffer, num size, num value, num to) {
  static unsigned sent[RANKS];
  bits stamp = recorded && to >= 0 && to < RANKS ? ++sent[to] + (bits)rank * 0x9e3779b1 : 0;
  struct contents contents = {word_for(value, stamp, size), size > 8 ? (unsigned char)stamp : 0};
  if (size < 8) contents.word &= ((bits)1 << 8 * size) - 1;
  fill(buffer, size, contents), annotate(contents);
}

/* Checks a message that has been received, and returns its value. */
static inline num read_message(const unsigned char *buffer, num size) {
  struct contents contents = {0, 0};
  for (num at = 0; at < size && at < 8; at++) contents.word |= (bits)buffer[at] << 8 * at;
  if (size > 8) contents.stamp = (unsigned char)(buffer[8] - byte_of(contents, 8));
  annotate(contents);
  for (num at = 9; at < size; at++)
    if (buffer[at] != byte_of(contents, at)) violate(INTEGRITY, "a message's bytes were damaged");
  return value_of(contents.word, size);
}

static inline struct status envelope(MPI_Status *given) {
  struct status status = blank;
  int size;
  if (given->MPI_SOURCE == MPI_PROC_NULL) return status.source = NONE, status;
  MPI_Get_count(given, MPI_BYTE, &size);
  status.source = given->MPI_SOURCE, status.tag = given->MPI_TAG, status.size = size;
  return status;
}

/* Adds a request that is complete to the reply, and frees it. `given` is NULL after a blocking send or collective. */
static inline void finish(num request, int index, MPI_Status *given) {
  struct slot *slot = slots[request];
  struct status status = blank;
  int cancelled = 0;
  if (given && slot->use != COLLECTIVE) MPI_Test_cancelled(given, &cancelled);
  if (!cancelled) status.source = NONE;
  if (!cancelled && slot->use == RECEIVING && (status = envelope(given)).source != NONE)
    status.value = read_message(slot->buffer, status.size);
  for (num block = 0; slot->use == COLLECTIVE && block < slot->blocks; block++) {
    num value;
    memcpy(&value, slot->output + block * slot->block_len, sizeof value);
    if (slot->gathers) store(&reply.values, block, value);
    else status.value = value;
  }
  status.cancelled = cancelled != 0, status.index = index;
  free(slot->buffer), slot->use = FREE;
  if (reply.len == reply.capacity) reply.done = resize(reply.done, reply.capacity = 2 * reply.len + 4, sizeof status);
  reply.done[reply.len++] = reply.last = status, reply.count = reply.len;
}

static MPI_Comm communicators[sizeof contexts / sizeof *contexts];

static inline MPI_Comm plain_comm(num context) {
  for (size_t i = 0; i < sizeof contexts / sizeof *contexts; i++)
    if (contexts[i] == context) return communicators[i];
  fail("this `comm` is not in the list of contexts at the top of the file");
  return MPI_COMM_NULL;
}

/* A variable that holds a communicator has its position in `splits`. */
static MPI_Comm *splits;
static num split_count, last_split;

static inline MPI_Comm split_comm(num position) {
  if (position == NONE) violate(USAGE, "uses a communicator that is null");
  return splits[position];
}

static inline int rank_in(MPI_Comm comm) { int own; return MPI_Comm_rank(comm, &own), own; }
static inline int size_of(MPI_Comm comm) { int size; return MPI_Comm_size(comm, &size), size; }

static inline void do_split(num color, num key, MPI_Comm comm) {
  MPI_Comm made;
  MPI_Comm_split(comm, color == UNDEFINED ? MPI_UNDEFINED : (int)color, (int)key, &made);
  last_split = made == MPI_COMM_NULL ? NONE : split_count++;
  if (last_split != NONE) splits = resize(splits, split_count, sizeof made), splits[last_split] = made;
}

static inline int peer(num who) { return who == ANY ? MPI_ANY_SOURCE : who == NONE ? MPI_PROC_NULL : (int)who; }
static inline int tag_of(num tag) { return tag == ANY ? MPI_ANY_TAG : (int)tag; }
static inline num room_of(num room) { return room == ENOUGH ? ROOM : room; }

/* Each call returns its request, which matters only if the call does not block. */
#define EITHER(call, starting, ...) \
  (blocks ? call(__VA_ARGS__) : starting(__VA_ARGS__, &slots[request]->request))

static inline num after(int blocks, num request, MPI_Status *status) {
  answer(1);
  if (blocks) finish(request, 0, status);
  return request;
}

static inline num do_send(int blocks, enum mode mode, num to, num tag, num size, num value, MPI_Comm comm) {
  num request = open_slot(SENDING, size);
  write_message(slots[request]->buffer, size, value, to);
#define MESSAGE slots[request]->buffer, bytes(size), MPI_BYTE, peer(to), (int)tag, comm
  if (mode == STANDARD) EITHER(MPI_Send, MPI_Isend, MESSAGE);
  if (mode == SYNCHRONOUS) EITHER(MPI_Ssend, MPI_Issend, MESSAGE);
  if (mode == BUFFERED) EITHER(MPI_Bsend, MPI_Ibsend, MESSAGE);
  if (mode == READY) EITHER(MPI_Rsend, MPI_Irsend, MESSAGE);
  return after(blocks, request, NULL);
}

static inline num do_recv(int blocks, num from, num tag, num room, MPI_Comm comm) {
  MPI_Status status;
  num request = open_slot(RECEIVING, room_of(room));
#define PATTERN slots[request]->buffer, bytes(room_of(room)), MPI_BYTE, peer(from), tag_of(tag), comm
  blocks ? MPI_Recv(PATTERN, &status) : MPI_Irecv(PATTERN, &slots[request]->request);
  /* Some libraries leave the source of a null receive unset when it is waited for. */
  if (from == NONE) slots[request]->use = SENDING;
  return after(blocks, request, &status);
}

static inline void do_sendrecv(num to, num from, num tag, num wanted, num size, num room, num value, MPI_Comm comm) {
  MPI_Status status;
  num out = open_slot(SENDING, size), in = open_slot(RECEIVING, room_of(room));
  write_message(slots[out]->buffer, size, value, to);
  MPI_Sendrecv(slots[out]->buffer, bytes(size), MPI_BYTE, peer(to), (int)tag, slots[in]->buffer, bytes(room_of(room)),
               MPI_BYTE, peer(from), tag_of(wanted), comm, &status);
  answer(1), finish(out, 0, NULL), finish(in, 1, &status);
}

/* Returns the claim, if it makes one. */
static inline num do_probe(int blocks, int claims, num from, num tag, MPI_Comm comm) {
  MPI_Status status;
  MPI_Message message;
  int found = 1;
#define SOUGHT peer(from), tag_of(tag), comm
  if (!claims || from == NONE) blocks ? MPI_Probe(SOUGHT, &status) : MPI_Iprobe(SOUGHT, &found, &status);
  else blocks ? MPI_Mprobe(SOUGHT, &message, &status) : MPI_Improbe(SOUGHT, &found, &message, &status);
  answer(found != 0);
  if (!found) return NONE;
  reply.last = envelope(&status);
  if (!claims || from == NONE) return NO_PROCESS;
  num claim = open_slot(RECEIVING, 0);
  return slots[claim]->message = message, claim;
}

static inline num do_mrecv(int blocks, num claim, num room) {
  MPI_Status status;
  if (claim == NONE) violate(USAGE, "receives a message that the matched probe did not find, or that was received before");
  if (claim == NO_PROCESS) return do_recv(blocks, NONE, 0, 0, MPI_COMM_WORLD);
  struct slot *slot = slots[claim];
#define CLAIMED slot->buffer, bytes(room_of(room)), MPI_BYTE, &slot->message
  slot->buffer = resize(slot->buffer, bytes(room_of(room)), 1);
  blocks ? MPI_Mrecv(CLAIMED, &status) : MPI_Imrecv(CLAIMED, &slot->request);
  return after(blocks, claim, &status);
}

/* Opens a collective with so many blocks of input and of output. Input block `j` starts with `value + j`. */
static inline num open_collective(num size, num value, num inputs, num outputs, int gathers) {
  num outputs_start = (inputs * bytes(size) + 7) / 8 * 8, len = outputs_start + outputs * size;
  num request = open_slot(COLLECTIVE, len);
  struct slot *slot = slots[request];
  char *buffer = memset(slot->buffer, 0, (size_t)len);
  for (num block = 0; block < inputs; block++) memcpy(buffer + block * size, &(num){value + block}, sizeof value);
  slot->output = buffer + outputs_start, slot->blocks = outputs, slot->block_len = size, slot->gathers = gathers;
  return request;
}

/* The operation `ordered`, which does not commute. */
static inline void combine_in_order(void *firsts, void *seconds, int *count, MPI_Datatype *type) {
  unsigned long long *first = firsts, *second = seconds;
  (void)type;
  for (int i = 0; i < *count; i++) second[i] = first[i] % 2 == 0 ? first[i] + second[i] : first[i] - second[i];
}

static int has_ordered;
static MPI_Op ordered;

static inline MPI_Op op_of(num op) {
  if (op == 3 && !has_ordered) has_ordered = 1, MPI_Op_create(combine_in_order, 0, &ordered);
  return op == 0 ? MPI_SUM : op == 1 ? MPI_MIN : op == 2 ? MPI_MAX : ordered;
}

#define INPUT slots[request]->buffer
#define OUTPUT slots[request]->output
#define BLOCKS INPUT, bytes(size), MPI_BYTE, OUTPUT, bytes(size), MPI_BYTE
#define NUMBERS bytes(size) / 8, MPI_LONG_LONG, op_of(op)

static inline num do_barrier(int blocks, MPI_Comm comm) {
  num request = open_collective(8, 0, 0, 0, 0);
  EITHER(MPI_Barrier, MPI_Ibarrier, comm);
  return after(blocks, request, NULL);
}

/* For a collective that works in place, the one block of input is the output too. */
static inline num open_in_place(num size, num value) {
  num request = open_collective(size, value, 1, 0, 0);
  OUTPUT = INPUT, slots[request]->blocks = 1;
  return request;
}

static inline num do_bcast(int blocks, num root, num value, num size, MPI_Comm comm) {
  num request = open_in_place(size, value);
  EITHER(MPI_Bcast, MPI_Ibcast, OUTPUT, bytes(size), MPI_BYTE, (int)root, comm);
  return after(blocks, request, NULL);
}

static inline num do_reduce(int blocks, num root, num value, num op, num size, MPI_Comm comm) {
  num request = open_collective(size, value, 1, rank_in(comm) == root, 0);
  EITHER(MPI_Reduce, MPI_Ireduce, INPUT, OUTPUT, NUMBERS, (int)root, comm);
  return after(blocks, request, NULL);
}

static inline num do_allreduce(int blocks, num value, num op, num size, MPI_Comm comm) {
  num request = open_in_place(size, value);
  EITHER(MPI_Allreduce, MPI_Iallreduce, MPI_IN_PLACE, OUTPUT, NUMBERS, comm);
  return after(blocks, request, NULL);
}

static inline num do_gather(int blocks, num root, num value, num size, MPI_Comm comm) {
  num request = open_collective(size, value, 1, rank_in(comm) == root ? size_of(comm) : 0, 1);
  EITHER(MPI_Gather, MPI_Igather, BLOCKS, (int)root, comm);
  return after(blocks, request, NULL);
}

static inline num do_scatter(int blocks, num root, num value, num size, MPI_Comm comm) {
  num request = open_collective(size, value, rank_in(comm) == root ? size_of(comm) : 0, 1, 0);
  EITHER(MPI_Scatter, MPI_Iscatter, BLOCKS, (int)root, comm);
  return after(blocks, request, NULL);
}

static inline num do_allgather(int blocks, num value, num size, MPI_Comm comm) {
  num request = open_collective(size, value, 1, size_of(comm), 1);
  EITHER(MPI_Allgather, MPI_Iallgather, BLOCKS, comm);
  return after(blocks, request, NULL);
}

static inline num do_alltoall(int blocks, num value, num size, MPI_Comm comm) {
  num request = open_collective(size, value, size_of(comm), size_of(comm), 1);
  EITHER(MPI_Alltoall, MPI_Ialltoall, BLOCKS, comm);
  return after(blocks, request, NULL);
}

static inline num do_scan(int blocks, num value, num op, num size, MPI_Comm comm) {
  num request = open_collective(size, value, 1, 1, 0);
  EITHER(MPI_Scan, MPI_Iscan, INPUT, OUTPUT, NUMBERS, comm);
  return after(blocks, request, NULL);
}

static inline num do_exscan(int blocks, num value, num op, num size, MPI_Comm comm) {
  num request = open_collective(size, value, 1, 1, 0);
  /* MPI leaves the first rank's output undefined. */
  slots[request]->blocks = rank_in(comm) > 0;
  EITHER(MPI_Exscan, MPI_Iexscan, INPUT, OUTPUT, NUMBERS, comm);
  return after(blocks, request, NULL);
}

static inline num do_reduce_scatter(int blocks, num value, num op, num size, MPI_Comm comm) {
  num request = open_collective(size / 8 * 8, value, size_of(comm), 1, 0);
  EITHER(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, INPUT, OUTPUT, NUMBERS, comm);
  return after(blocks, request, NULL);
}

/* Waits for the buffered sends, and attaches the same space again. */
static inline void do_detach(void) {
  void *space;
  int len;
  if (ATTACHED > 0) MPI_Buffer_detach(&space, &len), MPI_Buffer_attach(space, len);
}

/* The requests of the next wait or test. */
static struct array listed;

static inline void list(num request) { store(&listed, listed.len, request); }

static inline void list_all(struct array *requests) {
  while (requests->len > 0 && requests->at[requests->len - 1] == NONE) requests->len--;
  for (num i = 0; i < requests->len; i++) list(requests->at[i]);
}

static inline void do_wait(int blocks, enum quorum quorum) {
  int count = (int)listed.len, found = 1, done = count, *indices = resize(NULL, count + 1, sizeof(int));
  MPI_Request *copies = resize(NULL, count, sizeof(MPI_Request));
  MPI_Status *statuses = resize(NULL, count + 1, sizeof(MPI_Status)), **ended = resize(NULL, count, sizeof(MPI_Status *));
  for (int i = 0; i < count; i++)
    indices[i] = i, ended[i] = NULL, copies[i] = listed.at[i] == NONE ? MPI_REQUEST_NULL : slots[listed.at[i]]->request;
  MPI_Request *requests = count == 1 && listed.at[0] != NONE ? &slots[listed.at[0]]->request : copies;
  if (quorum == ALL) {
    blocks ? MPI_Waitall(count, requests, statuses) : MPI_Testall(count, requests, &found, statuses);
  } else if (quorum == ONE) {
    blocks ? MPI_Waitany(count, requests, indices, statuses) : MPI_Testany(count, requests, indices, &found, statuses);
    done = indices[0] != MPI_UNDEFINED;
  } else {
    (blocks ? MPI_Waitsome : MPI_Testsome)(count, requests, &done, indices, statuses);
    found = done != 0, done = done == MPI_UNDEFINED ? 0 : done;
  }
  answer(found != 0);
  for (int i = 0; found && i < done; i++) ended[indices[i]] = &statuses[i];
  for (int i = 0; i < count; i++)
    if (ended[i] && listed.at[i] != NONE) finish(listed.at[i], i, ended[i]);
  listed.len = 0, free(indices), free(copies), free(statuses), free(ended);
}

static inline void do_cancel(void) {
  if (listed.at[0] == NONE) violate(USAGE, "cancels a request that is null");
  MPI_Cancel(&slots[listed.at[0]]->request), listed.len = 0;
}

static inline void do_compute(num ns) { nanosleep(&(struct timespec){ns / 1000000000, ns % 1000000000}, NULL); }

static unsigned long long dice;
static num chosen;

static inline void do_choose(num count) {
  if (count < 1) fail("there is nothing to choose: the range is empty");
  dice = dice * 6364136223846793005u + 1442695040888963407u;
  chosen = (num)(dice >> 32) % count;
}

/* Tells `rendez record` which scenario this is, and what it asks for. */
static void describe(void);

static inline void start(int *count, char ***arguments) {
  int ranks;
  MPI_Init(count, arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks != RANKS) fail("the scenario is for another number of ranks");
  MPI_Pcontrol(RENDEZ_ASK, &recorded);
  if (rank == 0) describe();
  dice = (*count > 1 ? strtoull((*arguments)[1], NULL, 10) : 0) * RANKS + (unsigned)rank;
  communicators[0] = MPI_COMM_WORLD;
  for (size_t i = 1; i < sizeof contexts / sizeof *contexts; i++) MPI_Comm_dup(MPI_COMM_WORLD, &communicators[i]);
  if (ATTACHED > 0) MPI_Buffer_attach(resize(NULL, ATTACHED, 1), ATTACHED);
}

static inline void stop(void) {
  for (size_t i = 1; i < sizeof contexts / sizeof *contexts; i++) MPI_Comm_free(&communicators[i]);
  for (num i = 0; i < split_count; i++) MPI_Comm_free(&splits[i]);
  if (has_ordered) MPI_Op_free(&ordered);
  MPI_Finalize();
}
