/* The sites of calls from mpi4py, whose stacks are the script's frames. They are read through CPython's interface, of
 * version 3.9 or later, under the interpreter's lock. mpi4py takes that after each call anyway. */

#define PYTHON_FUNCTIONS(F) \
    F(int, Py_IsInitialized, void) F(int, PyGILState_Ensure, void) F(void, PyGILState_Release, int) \
    F(void *, PyEval_GetFrame, void) F(void *, PyFrame_GetBack, void *) F(void *, PyFrame_GetCode, void *) \
    F(int, PyFrame_GetLineNumber, void *) F(void *, PyObject_GetAttrString, void *, const char *) \
    F(const char *, PyUnicode_AsUTF8, void *) F(void, Py_IncRef, void *) F(void, Py_DecRef, void *) \
    F(void, PyErr_Fetch, void **, void **, void **) F(void, PyErr_Restore, void *, void *, void *)

#define DECLARE_POINTER(result, name, ...) result (*name)(__VA_ARGS__);
static struct { PYTHON_FUNCTIONS(DECLARE_POINTER) } python;
/* Its range is empty unless it is loaded and all those functions are found. */
static struct object mpi4py = {.part = "/mpi4py/MPI."};

static void find_python(void) {
    if (!dl_iterate_phdr(match_object, &mpi4py)) return;
#define FIND_POINTER(result, name, ...) if (!(python.name = dlsym(RTLD_DEFAULT, #name))) mpi4py.end = mpi4py.start;
    PYTHON_FUNCTIONS(FIND_POINTER)
}

static inline int is_in_mpi4py(const void *caller) {
    return (uintptr_t)caller - mpi4py.start < mpi4py.end - mpi4py.start;
}

static void put_attribute(void *code, const char *attribute) {
    void *value = python.PyObject_GetAttrString(code, attribute);
    const char *text = value ? python.PyUnicode_AsUTF8(value) : NULL;
    put_text(text && *text && strlen(text) < PATH_MAX ? text : "?");
    python.Py_DecRef(value);
}

static __attribute__((noinline)) uint32_t site_in_script(const void *caller, const char *name) {
    if (!python.Py_IsInitialized()) return site_of_caller_alone(caller, name);
    int lock = python.PyGILState_Ensure(), depth = 0, is_full = 0, lines[FRAMES_MAX];
    void *error[3], *codes[FRAMES_MAX];
    python.PyErr_Fetch(error, error + 1, error + 2);
    uintptr_t hash = 1;
    void *frame = python.PyEval_GetFrame();
    for (python.Py_IncRef(frame); frame; depth++) {
        codes[depth] = python.PyFrame_GetCode(frame), lines[depth] = python.PyFrame_GetLineNumber(frame);
        hash = ((hash ^ (uintptr_t)codes[depth]) * 0x9e3779b97f4a7c15u ^ (uintptr_t)lines[depth]) * 0x9e3779b97f4a7c15u;
        void *inner = frame;
        frame = depth + 1 < FRAMES_MAX ? python.PyFrame_GetBack(inner) : NULL;
        python.Py_DecRef(inner);
    }
    struct stack *known = depth ? find_stack(caller, name, hash, &is_full) : NULL;
    uint32_t site = known ? known->site : site_count;
    if (known || is_full || !depth) {
        if (!known) site = site_of_caller_alone(caller, name);
        while (depth--) python.Py_DecRef(codes[depth]);
    } else {
        /* The code objects are never released, so that no other has their addresses. */
        uint64_t *record = add_stack((struct stack){.caller = caller, .name = name, .key = hash}, NULL, (uint64_t)depth);
        for (int i = 0; record && i < depth; i++)
            put(lines[i] > 0 ? (uint64_t)lines[i] : 0), put_attribute(codes[i], "co_filename"), put_attribute(codes[i], "co_name");
        if (record) commit(record);
    }
    python.PyErr_Restore(error[0], error[1], error[2]);
    python.PyGILState_Release(lock);
    return site;
}
