/* Call sites. A site is a whole stack, so that a program's wrapper of MPI is not its only one.
 *
 * Unwinding takes microseconds, so each stack is unwound once, and remembered with the place of each return address
 * on it. A later call from the same code, with the same stack pointer, has that stack if those words are unchanged. */

enum { FRAMES_MAX = 32, STACKS_MAX = 1 << 15, BUCKETS = 1 << 14 };
/* So many stacks may share a bucket. A call that has another, as in a recursion, is known by its caller alone. */
enum { CHAIN_MAX = 128 };
/* The most words in a frame's record: a number, and a path and a name of at most PATH_MAX bytes each. */
enum { FRAME_WORDS = 2 * (PATH_MAX / 8 + 2) + 1 };

struct return_slot { const void *const *place, *address; };

struct stack {
    struct stack *next;
    const void *caller;
    const char *name;
    uintptr_t key; /* The stack pointer; the hash of a script's frames; or 0 for a caller alone. */
    uint32_t site, depth;
    struct return_slot slots[]; /* The frames outside the caller's, innermost first. */
};

static struct stack *buckets[BUCKETS];
static uint32_t site_count;

/* The executable or library that holds an address, or has `part` in its name. */
struct object { uintptr_t address; const char *part, *name; uintptr_t bias, start, end; };

static int match_object(struct dl_phdr_info *info, size_t size, void *data) {
    struct object *object = data;
    for (int i = 0; size && i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = info->dlpi_phdr + i;
        uintptr_t start = info->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X)) continue;
        if (object->part ? !strstr(info->dlpi_name, object->part) : object->address < start || object->address > end)
            continue;
        object->name = info->dlpi_name, object->bias = info->dlpi_addr, object->start = start, object->end = end;
        return 1;
    }
    return 0;
}

/* A frame is a number, a path and a function. Compiled code has an address in an object, and no function. */
static void put_native_frame(const void *address) {
    static char path[PATH_MAX];
    static uintptr_t path_is_of;
    struct object object = {.address = (uintptr_t)address};
    int is_found = dl_iterate_phdr(match_object, &object);
    if (is_found && path_is_of != object.start && !realpath(*object.name ? object.name : "/proc/self/exe", path))
        *path = 0;
    if (is_found) path_is_of = object.start;
    put((uintptr_t)address - object.bias), put_text(is_found ? path : ""), put_text("");
}

static inline struct stack **bucket_of(const void *caller, const char *name, uintptr_t key) {
    return buckets + (((uintptr_t)caller ^ (uintptr_t)name ^ key << 20 ^ key) * 0x9e3779b97f4a7c15u >> 40) % BUCKETS;
}

/* The remembered stack that this thread has now, which moves to the front of its bucket. If there is none, `*is_full`
 * says whether no other may be added. */
static inline struct stack *find_stack(const void *caller, const char *name, uintptr_t key, int *is_full) {
    struct stack **bucket = bucket_of(caller, name, key), *stack;
    int passed = 0;
    for (struct stack **link = bucket; (stack = *link); link = &stack->next, passed++) {
        if (stack->caller != caller || stack->name != name || stack->key != key) continue;
        uint32_t same = 0;
        while (same < stack->depth && *stack->slots[same].place == stack->slots[same].address) same++;
        if (same < stack->depth) continue;
        if (passed) *link = stack->next, stack->next = *bucket, *bucket = stack;
        return stack;
    }
    *is_full = passed >= CHAIN_MAX || site_count >= STACKS_MAX;
    return NULL;
}

/* Remembers a stack, and starts its record with room for so many frames. NULL if the log has ended. */
static uint64_t *add_stack(struct stack fixed, const struct return_slot *slots, uint64_t frames) {
    struct stack *stack = malloc(sizeof *stack + fixed.depth * sizeof *slots);
    struct stack **bucket = bucket_of(fixed.caller, fixed.name, fixed.key);
    if (!stack) abort();
    fixed.site = site_count++, fixed.next = *bucket;
    *stack = fixed, *bucket = stack;
    if (fixed.depth) memcpy(stack->slots, slots, fixed.depth * sizeof *slots);
    if (!reserve(frames * FRAME_WORDS + 32)) return NULL;
    uint64_t *record = begin(OP_SITE, fixed.site);
    put_text(fixed.name);
    return record;
}

struct unwinding { const void *caller; int is_past_caller; uint32_t depth; struct return_slot slots[FRAMES_MAX]; };

static _Unwind_Reason_Code take_frame(struct _Unwind_Context *context, void *data) {
    struct unwinding *unwinding = data;
    const void *address = (const void *)_Unwind_GetIP(context);
    if (!unwinding->is_past_caller) return unwinding->is_past_caller = address == unwinding->caller, _URC_NO_REASON;
    /* A call pushes its return address just below the caller's frame. The stack ends where that is not so. */
    const void *const *place = (const void *const *)_Unwind_GetCFA(context) - 1;
    if (!address || *place != address) return _URC_END_OF_STACK;
    unwinding->slots[unwinding->depth++] = (struct return_slot){place, address};
    return unwinding->depth < FRAMES_MAX ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* Defines the site of this thread's stack; or, if `key` is 0, that of the caller alone. */
static __attribute__((noinline)) uint32_t define_site(const void *caller, const char *name, uintptr_t key) {
    struct unwinding unwinding = {.caller = caller};
    if (key) _Unwind_Backtrace(take_frame, &unwinding);
    struct stack fixed = {.caller = caller, .name = name, .key = key, .depth = unwinding.depth};
    uint64_t *record = add_stack(fixed, unwinding.slots, unwinding.depth + 1);
    if (!record) return 0;
    put_native_frame(caller);
    for (uint32_t i = 0; i < unwinding.depth; i++) put_native_frame(unwinding.slots[i].address);
    commit(record);
    return site_count - 1;
}

static uint32_t site_of_caller_alone(const void *caller, const char *name) {
    int is_full;
    struct stack *known = find_stack(caller, name, 0, &is_full);
    return known ? known->site : define_site(caller, name, 0);
}

#include "python.h"

static inline uint32_t site_of(const void *caller, const char *name) {
    if (is_in_mpi4py(caller)) return site_in_script(caller, name);
    int is_full;
    uintptr_t key = (uintptr_t)__builtin_frame_address(0);
    struct stack *known = find_stack(caller, name, key, &is_full);
    return known ? known->site : is_full ? site_of_caller_alone(caller, name) : define_site(caller, name, key);
}
