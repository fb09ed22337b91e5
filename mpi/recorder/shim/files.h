/* Files. An open file is logged as a communicator of its members, and each collective call on it as a collective with
 * no data. */

/* No communicator has a small negative handle. */
static int file_context(MPI_File fh) { return fh == MPI_FILE_NULL ? -1 : -2 - (int)PMPI_File_c2f(fh); }

/* Programs open files that may not exist, and the members have met even if that fails. */
#define OPEN_FILE \
    ENTER(OP_COLLECTIVE, 0); \
    put_pair(context(comm), BLOCKING | BY_NAME << 8), put(0), commit(entered); \
    int error = PASS_ON; \
    if (!error) define_handle(file_context(*fh), comm); \
    if (file < 0) return leave(), error; \
    return returned(returning(SUCCEEDED)), error

#define LOG_WITHOUT_DATA(form, shape, handle) \
    ENTER(OP_COLLECTIVE, 0); \
    put_pair(handle, form | shape << 8), put(0); \
    FINISH(1, RESULT_OF_##form)
#define ON_FILE(form) LOG_WITHOUT_DATA(form, BY_NAME, file_context(fh))
#define CLOSE_FILE LOG_WITHOUT_DATA(BLOCKING, BY_NAME, fh ? file_context(*fh) : -1)

/* An independent access waits for no other rank, so its request is that of a collective of this rank alone. */
#define START_ACCESS LOG_WITHOUT_DATA(IMMEDIATE, NO_DATA, context(MPI_COMM_SELF))
