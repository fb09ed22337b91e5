/* A rank's log: 64-bit words in a mapped file, so that whatever was stored survives SIGKILL.
 * src/log.rs reads it, and the two must agree on everything named here. */

enum op {
    OP_SITE = 1, OP_MEMBERS, OP_RETURN, OP_SEND, OP_RECV, OP_SENDRECV, OP_CLAIMED, OP_PROBE, OP_WAIT,
    OP_START, OP_CANCEL, OP_FREE, OP_COLLECTIVE, OP_UNMODELLED, OP_FINALIZE, OP_VALUE, OP_NOTE, OP_ATTACH, OP_DETACH,
    OP_ABORT
};
enum form { BLOCKING, IMMEDIATE, PERSISTENT };
enum mode { STANDARD, SYNCHRONOUS, BUFFERED, READY };
enum quorum { ALL, ANY, SOME };
/* NO_DATA is a collective that may synchronise and need not. AMONG_NEW is one among the members of the communicator
 * that it makes. BY_NAME is one without data that matches only calls of the same function. */
enum shape {
    BARRIER, BCAST, REDUCE, ALLREDUCE, GATHER, SCATTER, ALLGATHER, ALLTOALL, SCAN, NEIGHBOURS, NO_DATA, AMONG_NEW,
    BY_NAME
};
enum result { SUCCEEDED, IN_VAIN, FAILED };
enum { WILD = -1, NOBODY = -2 };

/* The file's first page. A clock reading is a pair of ticks and nanoseconds since 1970. */
struct head {
    uint64_t magic, rank, ranks;
    uint64_t words;       /* How much of the log is whole. */
    uint64_t lost;        /* Calls that were not logged, as another thread was in one. */
    uint64_t full;        /* Whether logging stopped for want of disk space. */
    uint64_t first[2];    /* The clocks at the start. */
    uint64_t beats;       /* The latest reading is last[beats % 2], so a kill cannot tear it. */
    uint64_t last[2][2];
    char library[256];
    uint64_t exited;      /* Once the rank has called `exit`, one more than its status. */
};

enum { HEAD_BYTES = 1 << 16, WINDOW_BYTES = 1 << 20, BEAT_NS = 50000000 };
/* A rank that polls again within so many ticks, which is a microsecond or a few, did nothing in between. After
 * SPINS such polls in a row, a longer gap that ends in another failed poll is taken for time without a core. */
enum { SPIN_TICKS = 3000, SPINS = 1000 };

static volatile struct head *head;
static int file = -1, threaded, busy, use_tsc;
static uint64_t *window, *cursor, *window_end;
static uint64_t window_start; /* In words from the log's start. */
static uint64_t *entered;     /* The entry of the call in progress. */
static uint64_t polled;       /* If the last call was a poll that found nothing, the position of the kept return. */
static uint64_t polled_until; /* When that call returned. */
static uint64_t spins;        /* How many polls in a row have followed their last at once. */

/* Set while this thread is in a logged call, so that what MPI calls for itself is not logged. */
static __thread int inside __attribute__((tls_model("initial-exec")));
/* Where a Fortran binding was called from, while this thread is in one; or the number of an exported statement. */
static __thread const void *outer __attribute__((tls_model("initial-exec")));

static uint64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return (uint64_t)time.tv_sec * 1000000000u + (uint64_t)time.tv_nsec;
}

static inline uint64_t ticks(void) {
#ifdef __x86_64__
    if (use_tsc) return __builtin_ia32_rdtsc();
#endif
    return now_ns();
}

/* The counter is cheaper than the clock, and can be trusted if the kernel keeps time by it. */
static int kernel_uses_tsc(void) {
    char name[16] = "";
    FILE *source = fopen("/sys/devices/system/clocksource/clocksource0/current_clocksource", "re");
    if (!source) return 0;
    int found = fgets(name, sizeof name, source) && !strcmp(name, "tsc\n");
    fclose(source);
    return found;
}

/* Records the present reading of both clocks in the file's first page. */
static void beat(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    volatile uint64_t *next = head->last[(head->beats + 1) % 2];
    next[0] = ticks(), next[1] = now_ns();
    head->beats++;
    pthread_mutex_unlock(&lock);
}

/* Shows how long a rank stayed alive in its last call, which tells a hang from a kill in passing. */
static void *heartbeat(void *unused) {
    for (;; beat()) nanosleep(&(struct timespec){0, BEAT_NS}, NULL);
    return unused;
}

static inline uint64_t position(void) { return window_start + (uint64_t)(cursor - window); }

/* Allocates disk space for part of the log and maps it, or sets errno and returns MAP_FAILED. Without the
 * allocation a full disk would kill the rank with SIGBUS, and `ulimit -f` would with SIGXFSZ. */
static void *map_log(int log, off_t offset, size_t bytes) {
    struct rlimit limit;
    int too_large = !getrlimit(RLIMIT_FSIZE, &limit) && (rlim_t)offset + bytes > limit.rlim_cur;
    int error = too_large ? EFBIG : posix_fallocate(log, offset, (off_t)bytes);
    if (error) return errno = error, MAP_FAILED;
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, log, offset);
}

/* Maps the part of the file that holds the next so many words. If it cannot, the log ends here. */
static int move_window(uint64_t words) {
    uint64_t at = position(), start = at / (HEAD_BYTES / 8) * (HEAD_BYTES / 8);
    size_t bytes = WINDOW_BYTES + words * 8;
    void *mapped = map_log(file, (off_t)(HEAD_BYTES + start * 8), bytes);
    if (mapped == MAP_FAILED) return head->full = 1, file = -1, 0;
#ifdef MADV_POPULATE_WRITE
    madvise(mapped, bytes, MADV_POPULATE_WRITE);
#endif
    if (window) munmap(window, (size_t)(window_end - window) * 8);
    window = mapped, window_start = start, cursor = window + (at - start), window_end = window + bytes / 8;
    return 1;
}

static inline int reserve(uint64_t words) {
    return (uint64_t)(window_end - cursor) >= words || move_window(words);
}

static inline void put(uint64_t word) { *cursor++ = word; }
static inline void put_pair(int low, int high) { put((uint32_t)low | (uint64_t)(uint32_t)high << 32); }

/* A record is its operation, site and length in one word, then its time, then its fields. */
static inline uint64_t *begin(enum op op, uint32_t site) {
    put(op | site << 8), put(ticks());
    return cursor - 2;
}

static inline void commit(uint64_t *record) {
    *record |= (uint64_t)(cursor - record) << 32;
    __atomic_store_n(&head->words, position(), __ATOMIC_RELEASE);
}

static void put_text(const char *text) {
    size_t words = strlen(text) / 8 + 1;
    put(words);
    memset(cursor, 0, words * 8), strcpy((char *)cursor, text), cursor += words;
}

#include "stacks.h"

static inline void leave(void) {
    inside = 0;
    if (threaded) __atomic_store_n(&busy, 0, __ATOMIC_RELEASE);
}

/* Starts a call's entry, with room for so many words besides the fixed fields of entry and return.
 * False if the call is not to be logged. */
static inline int enter(enum op op, const void *caller, const char *name, uint64_t words) {
    if (file < 0 || inside) return 0;
    if (threaded && __atomic_exchange_n(&busy, 1, __ATOMIC_ACQUIRE))
        return __atomic_fetch_add(&head->lost, 1, __ATOMIC_RELAXED), 0;
    inside = 1;
    uint32_t site = site_of(outer ? outer : caller, name);
    if (file < 0 || !reserve(words + 32)) return leave(), 0;
    entered = begin(op, site);
    return 1;
}

/* Starts the return of the call in progress. */
static inline uint64_t *returning(enum result result) { return begin(OP_RETURN, result); }

/* Of consecutive failed polls only the first is kept, or a spinning rank would fill the disk. It is made to last as
 * long as they all did, so that spinning does not pass for computing. */
static inline void returned(uint64_t *record) {
    int in_vain = (*record >> 8 & 0xff) == IN_VAIN;
    if (in_vain && polled > window_start) {
        int is_prompt = entered[1] - polled_until < SPIN_TICKS;
        uint64_t since = is_prompt || spins >= SPINS ? polled_until : entered[1];
        spins = is_prompt ? spins + 1 : 0;
        if (record[1] > since) window[polled - window_start + 1] += record[1] - since;
        cursor = entered;
        __atomic_store_n(&head->words, position(), __ATOMIC_RELEASE);
    } else {
        commit(record);
        polled = in_vain ? window_start + (uint64_t)(record - window) : 0, spins = 0;
    }
    polled_until = record[1];
    leave();
}

/* A forked child shares the mapping, and must not write to it. */
static int is_forked;
static void abandon_log(void) { file = -1, is_forked = 1; }

static void log_exit(int status, void *unused) {
    (void)unused;
    if (!is_forked) beat(), head->exited = (uint64_t)(status & 0xff) + 1;
}

/* Starts this rank's log, or sets errno and returns 0. */
static int open_log(const char *folder, int rank, int ranks, const char *library) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%d.log", folder, rank);
    int opened = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    void *mapped = opened < 0 ? MAP_FAILED : map_log(opened, 0, HEAD_BYTES);
    if (mapped == MAP_FAILED) return 0;
    head = mapped, use_tsc = kernel_uses_tsc();
    head->rank = (uint64_t)rank, head->ranks = (uint64_t)ranks;
    snprintf((char *)head->library, sizeof head->library, "%.255s", library);
    head->first[0] = ticks(), head->first[1] = now_ns();
    beat();
    head->magic = 0x32474f4c5a444e52;
    file = opened;
    if (!move_window(0)) return 0;
    find_python();
    pthread_atfork(NULL, NULL, abandon_log), on_exit(log_exit, NULL);
    /* The program's signals must go on reaching the program's own threads. */
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all), pthread_sigmask(SIG_SETMASK, &all, &before);
    if (!pthread_create(&thread, NULL, heartbeat, NULL)) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return 1;
}
