/* Programs that use clocks, timers, signals, threads and process numbers. The first argument names one. */
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/times.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, size, number;
static volatile sig_atomic_t rings;

static void ring(int signal) { rings += signal != 0; }

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

static double by_clock(int which) {
    struct timeval now;
    struct rusage usage;
    switch (which) {
    case 0: return MPI_Wtime();
    case 1: return seconds(CLOCK_MONOTONIC);
    case 2: return gettimeofday(&now, NULL), now.tv_sec + 1e-6 * now.tv_usec;
    case 3: return time(NULL);
    case 4: return times(NULL) / 100.0;
    case 5: return (double)clock() / CLOCKS_PER_SEC;
    default: return getrusage(RUSAGE_SELF, &usage), usage.ru_utime.tv_sec;
    }
}

/* Rank 0 takes a message from each other rank in any order, so what came before is run more than once. */
static void gather_in_any_order(double value) {
    if (rank != 0) MPI_Send(&value, 1, MPI_DOUBLE, 0, 0, WORLD);
    for (int i = 1; rank == 0 && i < size; i++) MPI_Recv(&value, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 0, WORLD, IGNORE);
    MPI_Barrier(WORLD);
}

/* Rank 0 polls for a message from rank 1 for as long as `goes_on` says. True if it came. */
static int poll_while(int (*goes_on)(void)) {
    int found = 0;
    if (rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    if (rank != 0) return 1;
    while (!found && goes_on()) MPI_Iprobe(1, 0, WORLD, &found, IGNORE);
    MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, IGNORE);
    return found;
}

static void poll_in_vain(void) {
    int found;
    MPI_Iprobe(MPI_ANY_SOURCE, 9, WORLD, &found, IGNORE);
}

static void sends_every_clock(void) {
    for (int which = 0; which < 7; which++) {
        double start = by_clock(which);
        gather_in_any_order(start);
        assert(by_clock(which) >= start && by_clock(which) < 2147483647);
    }
}

static void saves_by_own_clock(void) {
    double saved = by_clock(number);
    for (int step = 0; step < 3; step++) {
        if (by_clock(number) - saved > 1800) MPI_Barrier(WORLD), saved = by_clock(number);
        MPI_Allreduce(MPI_IN_PLACE, &size, 1, MPI_INT, MPI_MAX, WORLD);
    }
}

/* Only rank 0 and the rank that the argument names go by their clocks. */
static void two_meet_by_own_clocks(void) {
    double start = MPI_Wtime();
    if ((rank == 0 || rank == number) && MPI_Wtime() - start > 1800)
        MPI_Sendrecv_replace(&size, 1, MPI_INT, number - rank, 0, number - rank, 0, WORLD, MPI_STATUS_IGNORE);
}

/* The timer is periodic if there is an argument. */
static void saves_by_own_timer(void) {
    signal(SIGALRM, ring);
    setitimer(ITIMER_REAL, &(struct itimerval){{number, 0}, {number ? number : 1, 0}}, NULL);
    for (int step = 0; step < 3; step++) {
        if (rings) rings = 0, MPI_Barrier(WORLD);
        MPI_Allreduce(MPI_IN_PLACE, &size, 1, MPI_INT, MPI_MAX, WORLD);
    }
}

static void has_a_watchdog_that_aborts(void) {
    signal(SIGALRM, (void (*)(int))abort), alarm(10);
    gather_in_any_order(MPI_Wtime()), gather_in_any_order(MPI_Wtime());
}

static void saves_by_agreed_clock(void) {
    double saved = MPI_Wtime();
    for (int step = 0; step < 3; step++) {
        int is_due = MPI_Wtime() - saved > 1800;
        MPI_Bcast(&is_due, 1, MPI_INT, 0, WORLD);
        if (is_due) MPI_Barrier(WORLD), saved = MPI_Wtime();
    }
}

static void sleeps_for_hours(void) {
    struct timespec hour = {3600, 0}, deadline;
    struct timeval timeout = {3600, 0};
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    sem_t semaphore;
    double start = MPI_Wtime();
    sleep(3600), usleep(3600000000u), nanosleep(&hour, &hour), poll(NULL, 0, 3600000), select(0, 0, 0, 0, &timeout);
    clock_gettime(CLOCK_MONOTONIC, &deadline), deadline.tv_sec += 3600;
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL);
    clock_gettime(CLOCK_REALTIME, &deadline), deadline.tv_sec += 3600;
    pthread_mutex_lock(&mutex);
    assert(pthread_cond_timedwait(&condition, &mutex, &deadline) == ETIMEDOUT);
    sem_init(&semaphore, 0, 0), deadline.tv_sec += 3600;
    assert(sem_timedwait(&semaphore, &deadline) == -1 && errno == ETIMEDOUT);
    assert(MPI_Wtime() - start >= 8 * 3600);
}

static void watches_the_clock(void) {
    for (double end = MPI_Wtime() + 60; MPI_Wtime() < end;) {}
    poll_in_vain();
    for (double end = MPI_Wtime() + 60; MPI_Wtime() < end;) {}
}

static double started;
static int naps(void) { return !usleep(1000); }
static int is_in_time(void) { return MPI_Wtime() - started < 30; }
static int has_not_rung(void) { return !rings; }

static void naps_between_polls(void) {
    if (number) MPI_Wtime();
    poll_while(naps);
}

/* With an argument, it takes the timeout for a failure. */
static void times_out(void) {
    started = MPI_Wtime();
    assert(poll_while(is_in_time) || !number);
}

static void is_alarmed(void) {
    signal(SIGALRM, ring), alarm(5);
    assert(poll_while(has_not_rung) || !number);
}

static void polls_for_many_periods(void) {
    signal(SIGALRM, ring);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL);
    while (rings < 100) poll_in_vain();
    alarm(0);
}

static void has_a_watchdog(void) {
    alarm(30);
    for (int i = 0; i < 50000; i++) time(NULL);
    poll_while(naps);
    if (number) sleep(31);
    assert(alarm(0) > 20);
}

static void waits_for_timers(void) {
    sigset_t set, none;
    timer_t timer;
    siginfo_t info;
    signal(SIGALRM, ring);
    alarm(100), pause();
    assert(rings == 1);
    alarm(100);
    assert(sleep(1000) == 900 && rings == 2);
    sigemptyset(&none), sigemptyset(&set), sigaddset(&set, SIGALRM), sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    alarm(100), sigsuspend(&none);
    assert(rings == 3);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value.sival_int = 7};
    timer_create(CLOCK_MONOTONIC, &event, &timer);
    timer_settime(timer, 0, &(struct itimerspec){.it_value = {100, 0}}, NULL);
    assert(sigwaitinfo(&set, &info) == SIGUSR1 && info.si_value.sival_int == 7 && !timer_delete(timer));
}

static void spins_for_a_timer(void) {
    signal(SIGALRM, ring), ualarm(1000, 0);
    while (!rings) {}
}

static void sends_process_numbers(void) {
    char path[64];
    cpu_set_t processors;
    int numbers[size], own = getpid(), status;
    MPI_Allgather(&own, 1, MPI_INT, numbers, 1, MPI_INT, WORLD);
    assert(numbers[0] != numbers[1]);
    gather_in_any_order(own + getppid());
    sprintf(path, "/proc/%d/statm", own);
    assert(getpid() == own && fopen(path, "r") && !sched_getaffinity(own, sizeof processors, &processors));
    signal(SIGUSR1, ring), kill(own, SIGUSR1);
    assert(rings == 1);
    pid_t child = fork();
    if (child == 0) usleep(20000), _exit(getpid() != own && getppid() == own ? 3 : 4);
    int naps_left = 100;
    while (!waitpid(child, &status, WNOHANG) && --naps_left) sleep(1);
    assert(naps_left && WEXITSTATUS(status) == 3 && system("kill -0 $$") == 0);
}

static unsigned draw(int source) {
    unsigned value;
    if (source == 0) assert(getrandom(&value, sizeof value, 0) == sizeof value);
    if (source == 1) assert(read(open("/dev/urandom", O_RDONLY), &value, sizeof value) == sizeof value);
    if (source == 2) assert(fread(&value, sizeof value, 1, fopen("/dev/urandom", "r")) == 1);
    return value;
}

static void sends_random_numbers(void) {
    for (int source = 0; source < 3; source++) {
        unsigned own = draw(source), all[size];
        MPI_Allgather(&own, 1, MPI_UNSIGNED, all, 1, MPI_UNSIGNED, WORLD);
        assert(all[0] != all[1] && draw(source) != own);
        gather_in_any_order(own);
    }
}

/* With an argument, it counts on all ranks having one host. */
static void compares_hosts(void) {
    char own[MPI_MAX_PROCESSOR_NAME] = "", first[MPI_MAX_PROCESSOR_NAME];
    int length;
    gethostname(own, sizeof own), MPI_Get_processor_name(first, &length);
    assert(!strcmp(own, first));
    MPI_Bcast(first, sizeof first, MPI_CHAR, 0, WORLD);
    assert(!number || !strcmp(own, first));
}

static void leave_quietly(int signal) { MPI_Finalize(), exit(!signal); }
static void raise_again(int number) { signal(number, SIG_DFL), raise(number); }

/* The program's handler gets its own faults, and none of the checker's. */
static void handles_faults(void) {
    sigset_t all;
    struct sigaction old;
    signal(SIGSEGV, number ? raise_again : leave_quietly), signal(SIGSYS, ring), signal(SIGTRAP, ring);
    sigfillset(&all), sigdelset(&all, SIGSEGV), sigprocmask(SIG_BLOCK, &all, NULL);
    assert(!sigaction(SIGSYS, NULL, &old) && old.sa_handler == ring);
    gather_in_any_order(0);
    assert(!rings);
    *(volatile int *)NULL = 1;
}

/* The rank has been saved when it signals itself, in the way that the argument picks. */
static void signals_itself(void) {
    int found = 0;
    signal(SIGALRM, ring);
    if (number == 2) alarm(1);
    if (rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    if (rank != 0) return;
    while (!found && !rings) MPI_Iprobe(1, 0, WORLD, &found, IGNORE);
    if (number == 2) assert(found);
    if (number == 0) raise(SIGALRM), assert(rings);
    if (number == 1) kill(getpid(), SIGALRM), assert(rings);
    MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, IGNORE);
}

static void raises(void) { raise(number); }

static void is_killed(void) {
    pid_t child = fork();
    if (child == 0) kill(getppid(), number), _exit(0);
    for (;;) pause();
}

static atomic_int is_done;
static void *finish_late(void *none) { return usleep(20000), is_done = 1, none; }
static void *beat(void *none) { while (!usleep(1000)) time(NULL); return none; }
static void *wait_for_ever(void *none) { return pause(), none; }
static void *recurse(void *depth) { volatile char room[999] = {0}; return recurse((char *)depth + 1) + room[0]; }

static pthread_t start(void *(*work)(void *)) {
    pthread_t thread;
    return pthread_create(&thread, NULL, work, NULL), thread;
}

static void polls_for_a_thread(void) {
    start(finish_late);
    while (!is_done) poll_in_vain();
}

static void sleeps_for_a_thread(void) {
    start(finish_late), sleep(3600);
    assert(is_done);
}

static void polls_beside_an_idle_thread(void) { start(wait_for_ever), poll_while(naps); }
static void overflows_a_thread(void) { pthread_join(start(recurse), NULL); }

static void has_a_heartbeat(void) {
    pthread_t thread = start(beat);
    usleep(5000), gather_in_any_order(MPI_Wtime());
    pthread_cancel(thread), pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    number = argc > 2 ? atoi(argv[2]) : 0;
#define CASE(name) if (!strcmp(argv[1], #name)) return name(), MPI_Finalize();
    CASE(sends_every_clock) CASE(saves_by_own_clock) CASE(saves_by_agreed_clock) CASE(sleeps_for_hours)
    CASE(two_meet_by_own_clocks)
    CASE(watches_the_clock) CASE(naps_between_polls) CASE(times_out) CASE(is_alarmed) CASE(polls_for_many_periods)
    CASE(has_a_watchdog) CASE(waits_for_timers) CASE(spins_for_a_timer) CASE(sends_process_numbers)
    CASE(sends_random_numbers) CASE(compares_hosts) CASE(handles_faults) CASE(raises) CASE(is_killed)
    CASE(polls_for_a_thread) CASE(sleeps_for_a_thread) CASE(polls_beside_an_idle_thread) CASE(overflows_a_thread)
    CASE(has_a_heartbeat) CASE(signals_itself) CASE(saves_by_own_timer) CASE(has_a_watchdog_that_aborts)
    return 2;
}
