/* A rank of `rendez probe` and `rendez stress`. It makes the calls that the controller sends it over a socket, and
 * sends their results back. A second thread, which makes no MPI call, answers for it while it is inside one.
 * `launch/wire.rs` is the other end. Everything is sent as 64-bit words in the host's byte order. */

#include "operations.h"

#include "controller.h" /* ADDRESSES, PORT, CHALLENGE and RESPONSE. */
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>

enum order { RUN_THEN_SLEEP, RUN_THEN_POLL, ASK_STATUS, ASK_RESULTS };
enum notice { GREETING, STATUS, FINISHED, UNFINISHED, ERROR };
enum function { SEND, RECV, JOIN_COLLECTIVE, COMPLETE, TEST, PAUSE, ATTACH, DETACH, SELECT, TEST_UNTIL_NEXT, TIME, FINALIZE };
enum { INSTRUCTION_WORDS = 8, WORLD_MAX = 8, SELF = 2, RESULT_WORDS = sizeof(struct result) / sizeof(num) };

static int world_rank, world_size, controller = -1;
/* It guards the socket's writing end and `results`. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct result *results;
static num result_count, result_capacity;
/* The instructions that are to run next. `free_slot` and `has_next` pass them between the threads. */
static struct batch { num order, words, *code; } next;
static sem_t free_slot, has_next;
static _Atomic int is_finalizing;

static num now_ns(clockid_t clock) {
  struct timespec now;
  return clock_gettime(clock, &now), now.tv_sec * 1000000000LL + now.tv_nsec;
}

static int read_words(num *words, num count) {
  return !count || recv(controller, words, (size_t)count * sizeof *words, MSG_WAITALL) == (ssize_t)(count * (num)sizeof *words);
}

/* A notice has a kind, two numbers, and so many bytes more. The caller holds `lock`. */
static void tell(enum notice kind, num first, num second, const void *bytes, size_t length) {
  num head[] = {kind, first, second, (num)length};
  send(controller, head, sizeof head, MSG_NOSIGNAL | (length ? MSG_MORE : 0));
  for (ssize_t sent; length && (sent = send(controller, bytes, length, MSG_NOSIGNAL)) > 0; length -= (size_t)sent)
    bytes = (const char *)bytes + sent;
}

static void tell_results(enum notice kind) {
  pthread_mutex_lock(&lock);
  tell(kind, calls, 0, results, (size_t)result_count * sizeof *results);
  if (kind == FINISHED) result_count = 0;
  pthread_mutex_unlock(&lock);
}

static void report(struct result result) {
  pthread_mutex_lock(&lock);
  if (result_count == result_capacity) results = resized(results, result_capacity = 2 * result_count + 64, sizeof result);
  results[result_count++] = result;
  pthread_mutex_unlock(&lock);
}

static void fail(const char *function, const char *why) {
  char text[MPI_MAX_ERROR_STRING + 100];
  snprintf(text, sizeof text, "%s\n%s", function, why);
  pthread_mutex_lock(&lock), tell(ERROR, 0, 0, text, strlen(text)), pthread_mutex_unlock(&lock);
  for (;;) pause();
}

/* How long the main thread has waited for a processor, and how many turns it has had on one. */
static struct scheduling { num waiting_ns, turns; } scheduling(void) {
  struct scheduling read = {0, 0};
  FILE *file = fopen("/proc/self/schedstat", "r");
  if (file) (void)!fscanf(file, "%*s %lld %lld", &read.waiting_ns, &read.turns), fclose(file);
  return read;
}

/* The time that the main thread has had the chance to use. A thread that yields gives its chances away, so each turn on
 * a processor counts for something too. */
static num time_given_ns(void) {
  struct scheduling read = scheduling();
  return now_ns(CLOCK_MONOTONIC) - read.waiting_ns + read.turns * 20000;
}

/* While the program pauses, its time stands still at this value, so that a long pause is not taken for a hang. */
static _Atomic num paused_at_ns;

static void pause_program(num microseconds) { paused_at_ns = time_given_ns(), do_pause(microseconds), paused_at_ns = 0; }

/* Where ranks outnumber processors, one that spins keeps the rank that it waits for from running, for a whole time slice.
 * So a timer makes it give way while it runs instructions. */
static volatile sig_atomic_t is_yielding;

static void set_timer(void) { setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, is_yielding ? 150 : 0}}, NULL); }

static void set_yielding(int is_on) { is_yielding = is_on && world_size > sysconf(_SC_NPROCESSORS_ONLN), set_timer(); }

/* If the call still waits after a few yields it sleeps, since a launcher may give each rank a scheduling group of its own, to
 * which a yield is confined. A periodic timer would expire meanwhile, and the rank would never get back to its call. */
static void yield(int signal_number) {
  static num calls_before, yields;
  int error = errno;
  yields = calls == calls_before ? yields + 1 : 0;
  if (yields < 3) sched_yield();
  else nanosleep(&(struct timespec){0, 1000}, NULL);
  (void)signal_number, calls_before = calls, set_timer(), errno = error;
}

static void *listen_to_controller(void *unused) {
  sigset_t all;
  sigfillset(&all), pthread_sigmask(SIG_BLOCK, &all, NULL);
  for (num head[2]; read_words(head, 2);) {
    if (head[0] == ASK_STATUS) {
      num paused_at = paused_at_ns, given = paused_at ? paused_at : time_given_ns();
      pthread_mutex_lock(&lock), tell(STATUS, calls, given, NULL, 0), pthread_mutex_unlock(&lock);
    } else if (head[0] == ASK_RESULTS) {
      tell_results(UNFINISHED);
    } else {
      struct batch batch = {head[0], head[1], resized(NULL, head[1], sizeof(num))};
      if (!read_words(batch.code, batch.words)) break;
      while (sem_wait(&free_slot)) continue;
      next = batch, sem_post(&has_next);
    }
  }
  if (!is_finalizing) _exit(1);
  return unused;
}

/* Tries each address of the controller's host, until one answers with the controller's secret. */
static void connect_to_controller(void) {
  static const char *const addresses[] = {ADDRESSES};
  for (size_t i = 0; i < sizeof addresses / sizeof *addresses; i++) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(PORT), .sin_addr = {inet_addr(addresses[i])}};
    struct timeval limit = {5, 0}, none = {0, 0};
    num challenge = 0, response = RESPONSE;
    controller = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(controller, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit), setsockopt(controller, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    if (!connect(controller, (struct sockaddr *)&address, sizeof address) && read_words(&challenge, 1) && challenge == CHALLENGE) {
      setsockopt(controller, SOL_SOCKET, SO_SNDTIMEO, &none, sizeof none), setsockopt(controller, SOL_SOCKET, SO_RCVTIMEO, &none, sizeof none);
      setsockopt(controller, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
      send(controller, &response, sizeof response, MSG_NOSIGNAL);
      return;
    }
    close(controller);
  }
  fprintf(stderr, "this rank cannot reach Rendez on port %d of the host that launched it\n", PORT), exit(1);
}

static void greet(void) {
  char text[MPI_MAX_PROCESSOR_NAME + MPI_MAX_LIBRARY_VERSION_STRING + 1];
  int length, found, *tag_max;
  MPI_Get_processor_name(text, &length), text[length] = '\n';
  MPI_Get_library_version(text + length + 1, &length);
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &tag_max, &found);
  tell(GREETING, (num)world_size << 32 | world_rank, found ? *tag_max : 32767, text, strlen(text));
}

/* Makes the ranks in a mask the job. Their communicators are kept for the next time, unless `renews` is set; and with a
 * mask of 0 they are those of the world, whose ranks then need not have exchanged any message. */
static void do_select(num mask, num renews) {
  static struct { int exists; MPI_Comm comms[2]; } made[1 << WORLD_MAX];
  int members[WORLD_MAX], count = 0;
  for (int i = 0; i < world_size; i++)
    if (mask >> i & 1) members[count++] = i;
  for (int i = 0; i < 2; i++) {
    MPI_Group world, group;
    if (mask && renews && made[mask].exists) CALL(MPI_Comm_free, &made[mask].comms[i]);
    if (mask && (renews || !made[mask].exists)) {
      CALL(MPI_Comm_group, MPI_COMM_WORLD, &world), CALL(MPI_Group_incl, world, count, members, &group);
      CALL(MPI_Comm_create_group, MPI_COMM_WORLD, group, i, &made[mask].comms[i]);
      CALL(MPI_Comm_set_errhandler, made[mask].comms[i], MPI_ERRORS_RETURN);
      CALL(MPI_Group_free, &group), CALL(MPI_Group_free, &world);
    }
    comms[i] = mask ? made[mask].comms[i] : MPI_COMM_WORLD;
  }
  made[mask].exists = 1;
  CALL(MPI_Comm_rank, comms[0], &rank), CALL(MPI_Comm_size, comms[0], &ranks);
}

/* Tests a group until it is complete, or the controller has sent the next instructions. */
static void do_test_until_next(num number) {
  for (int waiting = 0; !waiting && complete_some(group_at(number), TESTALL) < 0;) sem_getvalue(&has_next, &waiting);
  count_call();
}

/* Rank 0 sends a window of messages, and rank 1 answers with one. The result's value is the time of all the rounds, and
 * its size is how much of that the rank waited for a processor. */
static void do_time(num size, num window, num answer, num rounds) {
  char *out = calloc((size_t)(size + answer), 1), *in = calloc((size_t)(window * size + answer), 1);
  MPI_Request *requests = resized(NULL, window, sizeof(MPI_Request));
  MPI_Status *statuses = resized(NULL, window, sizeof(MPI_Status));
  struct result result = envelope(0, NULL);
  memset(out, BLANK, (size_t)(size + answer)), set_yielding(0);
  for (num round = -2; round < rounds; round++, count_call()) {
    if (round == -1) result.size = -scheduling().waiting_ns;
    if (round == 0) result.value = -now_ns(CLOCK_MONOTONIC);
    for (num i = 0; i < window; i++)
      if (rank == 0) CALL(MPI_Isend, out, (int)size, MPI_BYTE, 1, 0, comms[0], &requests[i]);
      else CALL(MPI_Irecv, in + i * size, (int)size, MPI_BYTE, 0, 0, comms[0], &requests[i]);
    CALL(MPI_Waitall, (int)window, requests, statuses);
    if (rank == 0) CALL(MPI_Recv, in, (int)answer, MPI_BYTE, 1, 0, comms[0], statuses);
    else CALL(MPI_Send, out, (int)answer, MPI_BYTE, 0, 0, comms[0]);
  }
  result.value += now_ns(CLOCK_MONOTONIC), result.size += scheduling().waiting_ns, report(result);
  free(out), free(in), free(requests), free(statuses);
}

static void run(const num *a) {
  switch (a[0]) {
    case SEND: do_send(a[1], a[2], a[3], a[4], a[5], a[6], a[7]); break;
    case RECV: do_recv(a[1], a[2], a[3], a[4], a[5], a[6]); break;
    case JOIN_COLLECTIVE: do_collective(a[1], a[2], a[3], a[4], a[5], a[6], a[7]); break;
    case COMPLETE: do_complete(a[1], a[2]); break;
    case TEST: do_test(a[1]); break;
    case PAUSE: pause_program(a[1]); break;
    case ATTACH: do_attach(a[1]); break;
    case DETACH: do_detach(); break;
    case SELECT: do_select(a[1], a[2]), salt = (word)a[3]; break;
    case TEST_UNTIL_NEXT: do_test_until_next(a[1]); break;
    case TIME: do_time(a[1], a[2], a[3], a[4]); break;
    case FINALIZE: set_yielding(0), is_finalizing = 1, tell_results(FINISHED), MPI_Finalize(), exit(0);
  }
}

/* A rank that has finished may still owe its peers a packet, so it goes on making progress if it is told to. */
static void await_next(int polls) {
  for (int found, turn = 0; polls; turn++) {
    num wake_ns = now_ns(CLOCK_REALTIME) + (turn % 16 ? 0 : 100000);
    if (!sem_timedwait(&has_next, &(struct timespec){wake_ns / 1000000000, wake_ns % 1000000000})) return;
    CALL(MPI_Iprobe, (world_rank + 1) % world_size, 32767, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  }
  while (sem_wait(&has_next)) continue;
}

int main(int count, char **arguments) {
  pthread_t listener;
  int level;
  MPI_Init_thread(&count, &arguments, MPI_THREAD_FUNNELED, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &world_rank), MPI_Comm_size(MPI_COMM_WORLD, &world_size);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  comms[SELF] = MPI_COMM_SELF;
  sem_init(&free_slot, 0, 1), sem_init(&has_next, 0, 0);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = yield, .sa_flags = SA_RESTART}, NULL);
  connect_to_controller(), greet();
  pthread_create(&listener, NULL, listen_to_controller, NULL);
  for (int polls = 0;;) {
    await_next(polls);
    struct batch batch = next;
    sem_post(&free_slot), calls = receives = 0, set_yielding(batch.words > 0);
    for (num at = 0; at < batch.words; at += INSTRUCTION_WORDS) run(batch.code + at);
    set_yielding(0), free(batch.code), polls = batch.order == RUN_THEN_POLL;
    tell_results(FINISHED);
  }
}
