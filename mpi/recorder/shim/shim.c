/* Rendez's recorder, preloaded into each rank. It logs arguments and results and interprets nothing.
 *
 * Each call is defined under both its MPI_ and its PMPI_ name, since Fortran bindings call the second.
 * The definitions are in wrappers.h, which src/wrappers.rs writes from mpi/functions/functions.txt. Each is made of one
 * of the macros here and in the other headers, which use the function's parameters by name. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>
#include <unwind.h>

#include "log.h"

#if MPI_ABI_VERSION > 0
#define IS_STANDARD_ABI 1
#define PMPI_Comm_c2f PMPI_Comm_toint
#define PMPI_File_c2f PMPI_File_toint
#else
#define IS_STANDARD_ABI 0
#endif

static void *next(const char *name) {
    void *found = dlsym(RTLD_NEXT, name);
    if (!found) fprintf(stderr, "rendez record: this MPI has no %s\n", name), _exit(2);
    return found;
}

/* The library's own definition of a call. */
#define NEXT(symbol) ({ static void *real; if (!real) real = next(symbol); real; })
#define REAL(name) ((__typeof__(&wrap_##name))NEXT("PMPI_" #name))

/* Passes on however many arguments there are, none being floating-point. */
#define WORDS void *a, void *b, void *c, void *d, void *e, void *f, void *g, void *h, void *i, void *j, \
    void *k, void *l, void *m, void *n
#define FORWARD(symbol) ((long (*)(WORDS))NEXT(symbol))(a, b, c, d, e, f, g, h, i, j, k, l, m, n)

/* A Fortran binding is wrapped only to learn who called it. */
#define BINDING(symbol) \
    long symbol(WORDS) { \
        const void *before = outer; \
        if (!before) outer = __builtin_return_address(0); \
        long result = FORWARD(#symbol); \
        return outer = before, result; \
    }
#define FORTRAN(lower) BINDING(mpi_##lower##_) BINDING(mpi_##lower##_f08_) BINDING(mpi_##lower##_f08ts_)

/* Defines a call's two names as a function that has no name that mpi.h declares. */
#define DEFINE(name, ...) \
    int wrap_##name(__VA_ARGS__) __asm__("MPI_" #name); \
    int profiled_##name(__VA_ARGS__) __asm__("PMPI_" #name) __attribute__((alias("MPI_" #name))); \
    int wrap_##name(__VA_ARGS__)

/* Starts the call's entry, with room for so many words. A call that is not to be logged is only passed on. */
#define ENTER(op, words) if (!enter(op, __builtin_return_address(0), FUNCTION, (uint64_t)(words))) return PASS_ON

static inline int peer(int rank) { return rank == MPI_ANY_SOURCE ? WILD : rank == MPI_PROC_NULL ? NOBODY : rank; }
static inline int wild(int tag) { return tag == MPI_ANY_TAG ? WILD : tag; }
static inline int context(MPI_Comm comm) { return comm == MPI_COMM_NULL ? -1 : (int)PMPI_Comm_c2f(comm); }
static inline enum result outcome(int error, int found) { return error ? FAILED : found ? SUCCEEDED : IN_VAIN; }
#define HANDLE(handle) ((uint64_t)(uintptr_t)(handle))

static inline uint64_t bytes(MPI_Count count, MPI_Datatype type) {
    MPI_Count size = 0;
    if (count > 0 && type != MPI_DATATYPE_NULL) PMPI_Type_size_x(type, &size);
    return (uint64_t)count * (uint64_t)size;
}

static inline void put_message(MPI_Comm comm, int how, int rank, int tag, MPI_Count count, MPI_Datatype type) {
    put_pair(context(comm), how), put_pair(peer(rank), wild(tag)), put(bytes(count, type));
}

/* The top bit says whether it was cancelled. Only a program that has cancelled pays for asking. */
static int has_cancelled;
static inline void put_status(MPI_Status *status) {
    MPI_Count size = 0;
    int cancelled = 0;
    if (has_cancelled) PMPI_Test_cancelled(status, &cancelled);
#ifdef OPEN_MPI
    size = (MPI_Count)status->_ucount;
#else
    PMPI_Get_elements_x(status, MPI_BYTE, &size);
#endif
    put_pair(peer(status->MPI_SOURCE), wild(status->MPI_TAG));
    put(((uint64_t)size & INT64_MAX) | (uint64_t)!!cancelled << 63);
}

/* A library may give one handle to all sends that are complete at once; the variable tells them apart. */
static inline void put_request(const MPI_Request *request) {
    put(*request == MPI_REQUEST_NULL ? 0 : HANDLE(*request)), put((uintptr_t)request);
}

/* Logs the return of the call in progress, with the fields that the last arguments put only if it succeeded. */
#define RETURN(error, found, ...) \
    uint64_t *record = returning(outcome(error, found)); \
    if (!(error) && (found)) { __VA_ARGS__; } \
    return returned(record), error

/* Ends the entry, makes the call and logs its return. `found` is false after a poll that found nothing. */
#define FINISH(found, ...) commit(entered); int error = PASS_ON; RETURN(error, found, __VA_ARGS__)

/* A status is logged even if the program ignores it. */
#define OWN_STATUS MPI_Status own_status; if (status == MPI_STATUS_IGNORE) status = &own_status

/* A call that communicates or waits in a way that the model lacks. Only its name and its times are logged. */
#define UNMODELLED ENTER(OP_UNMODELLED, 0); FINISH(1, )

#include "communicators.h"
#include "point_to_point.h"
#include "collectives.h"
#include "neighbours.h"
#include "files.h"

static int is_own_library(const char *version) {
    Dl_info found;
    int is_standard_abi = dladdr(next("PMPI_Init"), &found) && strstr(found.dli_fname, "libmpi_abi.");
#ifdef OPEN_MPI
    int is_own_family = strstr(version, "Open MPI") != NULL;
#else
    int is_own_family = strstr(version, "Open MPI") == NULL;
#endif
    return IS_STANDARD_ABI ? is_standard_abi : is_own_family && !is_standard_abi;
}

static const char *library(void) {
    static char version[1 << 14];
    int len;
    if (!*version) PMPI_Get_library_version(version, &len);
    if (!is_own_library(version)) {
        fprintf(stderr, "rendez record: the program runs on %.*s, but the recorder was built for another MPI or ABI; "
                "name that library's compiler with --mpicc\n", (int)strcspn(version, ",\n"), version);
        _exit(2);
    }
    return version;
}

/* MPI_Finalize first deletes the attributes of MPI_COMM_SELF, the newest first, and their callbacks may communicate.
 * So it is logged by the callback of the oldest, which is the recorder's. */
static const void *finalize_caller;
static int log_finalize(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)value, (void)state;
    if (enter(OP_FINALIZE, finalize_caller, "MPI_Finalize", 0)) commit(entered), beat(), file = -1, leave();
    return MPI_SUCCESS;
}

static void start(void) {
    const char *folder = getenv("RENDEZ_RECORD");
    int rank, ranks, level, key;
    if (!folder || head) return;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank), PMPI_Comm_size(MPI_COMM_WORLD, &ranks), PMPI_Query_thread(&level);
    threaded = level == MPI_THREAD_MULTIPLE;
    if (!open_log(folder, rank, ranks, library())) {
        fprintf(stderr, "rendez record: rank %d is not recorded: %s/%d.log: %s\n", rank, folder, rank, strerror(errno));
        return;
    }
    define_communicator(MPI_COMM_WORLD), define_communicator(MPI_COMM_SELF);
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, log_finalize, &key, NULL);
    PMPI_Comm_set_attr(MPI_COMM_SELF, key, NULL), PMPI_Comm_free_keyval(&key);
}

#define INIT \
    library(); \
    int error = PASS_ON; \
    if (!error) start(); \
    return error

#define FINALIZE finalize_caller = __builtin_return_address(0); return PASS_ON
#define ABORT ENTER(OP_ABORT, 0); put_pair(code, 0); FINISH(1, )

/* The levels of MPI_Pcontrol by which a program from `rendez export` describes its run. Numbers are `long long`.
 * VALUE, value: what the next message sent holds. After a call that completes receives, one for each, in order.
 * ASK, int *recorded: is set to 1.
 * STATEMENT, number: the scenario's statement that makes the next calls, which stands in for their caller; or 0.
 * NOTE, kind, three numbers, text: see src/convert/scenario.rs. */
enum { RENDEZ_VALUE = 0x525a, RENDEZ_ASK, RENDEZ_STATEMENT, RENDEZ_NOTE };

static void log_annotation(int level, __builtin_va_list arguments) {
    if (level == RENDEZ_ASK) *__builtin_va_arg(arguments, int *) = 1;
    if (level == RENDEZ_STATEMENT) outer = (const void *)(uintptr_t)__builtin_va_arg(arguments, long long);
    if (level != RENDEZ_VALUE && level != RENDEZ_NOTE) return;
    long long numbers[4];
    int count = level == RENDEZ_NOTE ? 4 : 1;
    for (int i = 0; i < count; i++) numbers[i] = __builtin_va_arg(arguments, long long);
    const char *text = level == RENDEZ_NOTE ? __builtin_va_arg(arguments, const char *) : NULL;
    if (file < 0 || !reserve(8 + (text ? strlen(text) / 8 : 0))) return;
    uint64_t *record = begin(text ? OP_NOTE : OP_VALUE, 0);
    for (int i = 0; i < count; i++) put((uint64_t)numbers[i]);
    if (text) put_text(text);
    commit(record);
}

#define PCONTROL \
    __builtin_va_list arguments; \
    __builtin_va_start(arguments, level); \
    log_annotation(level, arguments); \
    __builtin_va_end(arguments); \
    return MPI_SUCCESS

#include "wrappers.h"
