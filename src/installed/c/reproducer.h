/* What the program must find, and `main`. */

#include <signal.h>

enum { HANG_SECONDS = 10 };

static void program(void);

/* Each receive's result, by the order in which the receives started; and the collectives' results. */
static struct result *received, *others;
static num received_count, other_count;

static void fail(const char *function, const char *why) {
  fprintf(stderr, "FAILED on rank %d, after %lld calls: %s: %s\n", rank, (num)calls, function, why);
  MPI_Abort(MPI_COMM_WORLD, 1), exit(1);
}

static void report(struct result result) {
  char why[100];
  snprintf(why, sizeof why, "the byte at offset %lld of its buffer is wrong", result.damaged_at);
  if (result.damaged_at != INTACT) fail(result.receive < 0 ? "a collective" : "a receive", why);
  if (result.receive >= received_count) received = resized(received, received_count = 2 * receives, sizeof result);
  if (result.receive >= 0) received[result.receive] = result;
  else others = resized(others, other_count + 1, sizeof result), others[other_count++] = result;
}

/* Of the receives `first` to `last` on this communicator, the next one that took from `source` must have this message. */
static inline void expect(num first, num last, num comm, num source, num tag, num size, num value) {
  char why[200];
  while (first < last && (received[first].comm != comm || received[first].source != source)) first++;
  struct result *got = &received[first];
  snprintf(why, sizeof why, "number %lld has source %lld, tag %lld, %lld bytes and value %lld, in place of %lld, %lld, %lld and %lld",
           first, got->source, got->tag, got->size, got->value, source, tag, size, value);
  if (got->source != source || got->tag != tag || got->size != size || got->value != value) fail("a receive", why);
  got->source = ANY;
}

static inline void expect_collective_result(num value) {
  for (num i = 0; i < other_count; i++)
    if (others[i].value == value) return;
  fail("a collective", "its result is wrong");
}

static inline void expect_test_to_fail(void) {
  if (a_test_has_succeeded) fail("MPI_Testall", "an operation completed before the other rank had started its part");
}

static void on_alarm(int number) {
  static const char text[] = "FAILED: the program hangs\n";
  _exit(write(STDERR_FILENO, text, sizeof text - 1) < 0 ? number : 1);
}

int main(int count, char **arguments) {
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks != RANKS) return fprintf(stderr, "start this program on %d ranks\n", RANKS), MPI_Abort(MPI_COMM_WORLD, 2);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  signal(SIGALRM, on_alarm), alarm(HANG_SECONDS);
  for (int i = 0; i < 2; i++) CALL(MPI_Comm_dup, MPI_COMM_WORLD, &comms[i]);
  /* A failure may depend on timing, so the program is repeated. */
  for (int left = count > 1 ? atoi(arguments[1]) : 100; left > 0; left--, salt += 1u << 20) {
    alarm(HANG_SECONDS), calls = receives = other_count = a_test_has_succeeded = 0;
    program();
    CALL(MPI_Barrier, MPI_COMM_WORLD);
  }
  for (int i = 0; i < 2; i++) CALL(MPI_Comm_free, &comms[i]);
  if (rank == 0) puts("passed");
  return MPI_Finalize();
}
