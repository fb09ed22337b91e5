/* MPI-IO: views, the three kinds of position, the forms of access, data representations and errors. */
#include "check.h"

static const int SCRATCH = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;

static MPI_File opened(const char *name, int mode) {
    MPI_File file;
    CHECK(MPI_File_open(WORLD, name, mode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    return file;
}

static void publish(MPI_File file) { MPI_File_sync(file), MPI_Barrier(WORLD), MPI_File_sync(file); }

static void view(MPI_File file, MPI_Offset start, MPI_Datatype etype, MPI_Datatype filetype, const char *form) {
    MPI_File_set_view(file, start, etype, filetype, form, MPI_INFO_NULL);
}

static MPI_Offset asked(int query(MPI_File, MPI_Offset *), MPI_File file) {
    MPI_Offset answer;
    query(file, &answer);
    return answer;
}

/* The ranks' values alternate in the file, and each rank has its own at every other place in memory. */
static void views_interleave_the_ranks(void) {
    MPI_File file = opened("interleaved", SCRATCH);
    MPI_Datatype column, spread = every_other(2), etype, filetype;
    MPI_Type_create_resized(MPI_INT, 0, size * sizeof(int), &column), MPI_Type_commit(&column);
    view(file, 8 + rank * sizeof(int), MPI_INT, column, "native");
    MPI_Type_free(&column);
    int *all = numbers(8 * size + 1, -9), own[16];
    for (int i = 0; i < 8; i++) own[2 * i] = i * size + rank;
    MPI_Request request;
    MPI_Status status;
    MPI_File_write(file, own, 1, spread, IGNORE);
    MPI_File_iwrite_all(file, own + 4, 1, spread, &request), MPI_Wait(&request, &status);
    CHECK(counted(&status, MPI_INT) == 2 && asked(MPI_File_get_position, file) == 4);
    MPI_File_write_at_all_begin(file, 6, own + 12, 1, spread), MPI_File_write_at_all_end(file, own + 12, IGNORE);
    MPI_File_iwrite(file, own + 8, 1, spread, &request), MPI_Request_free(&request);
    publish(file);

    MPI_Offset offset;
    char form[MPI_MAX_DATAREP_STRING];
    MPI_File_seek(file, -3, MPI_SEEK_END), MPI_File_seek(file, 1, MPI_SEEK_CUR);
    MPI_File_get_byte_offset(file, asked(MPI_File_get_position, file), &offset);
    CHECK(offset == 8 + (6 * size + rank) * 4);
    MPI_File_get_view(file, &offset, &etype, &filetype, form);
    CHECK(offset == 8 + rank * 4 && etype == MPI_INT && !strcmp(form, "native"));
    MPI_Type_free(&filetype), MPI_Type_free(&spread);

    view(file, 8, MPI_INT, MPI_INT, "native");
    all[8 * size] = -1;
    MPI_File_iread_at(file, 0, all, 8 * size + 1, MPI_INT, &request), MPI_Wait(&request, &status);
    CHECK(counted(&status, MPI_INT) == 8 * size && all[8 * size] == -1);
    for (int i = 0; i < 8 * size; i++) CHECK(all[i] == i);
    MPI_File_close(&file);
    CHECK(file == MPI_FILE_NULL);
    free(all);
}

static void the_shared_pointer_follows_both_kinds_of_access(void) {
    MPI_File file = opened("shared", SCRATCH);
    int *all = numbers(2 * size + 1, -9), seen = 0, last = -5;
    view(file, 0, MPI_INT, MPI_INT, "native");
    MPI_File_write_ordered(file, &rank, 1, MPI_INT, IGNORE);
    MPI_Barrier(WORLD), MPI_File_write_shared(file, &rank, 1, MPI_INT, IGNORE), MPI_Barrier(WORLD);
    MPI_File_write_ordered_begin(file, &last, rank == 1, MPI_INT), MPI_File_write_ordered_end(file, &last, IGNORE);
    CHECK(asked(MPI_File_get_position_shared, file) == 2 * size + 1);
    publish(file);
    MPI_File_read_at_all(file, 0, all, 2 * size + 1, MPI_INT, IGNORE);
    for (int i = 0; i < size; i++) CHECK(all[i] == i), seen |= 1 << all[size + i];
    CHECK(seen == (1 << size) - 1 && all[2 * size] == -5);
    MPI_File_seek_shared(file, -1 - size, MPI_SEEK_END), MPI_File_seek_shared(file, -size, MPI_SEEK_CUR);
    MPI_File_read_ordered(file, &last, 1, MPI_INT, IGNORE);
    CHECK(last == rank);
    MPI_File_close(&file);
    free(all);
}

static void files_are_resized_appended_to_and_deleted(void) {
    MPI_File file = opened("sized", MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY);
    MPI_File_preallocate(file, 100), MPI_File_preallocate(file, 10);
    CHECK(asked(MPI_File_get_size, file) == 100);
    MPI_File_set_size(file, 12), MPI_File_close(&file);
    CHECK(MPI_File_open(WORLD, "sized", SCRATCH | MPI_MODE_EXCL, MPI_INFO_NULL, &file) == MPI_ERR_FILE_EXISTS);

    int mode = MPI_MODE_WRONLY | MPI_MODE_APPEND | MPI_MODE_SEQUENTIAL, given;
    file = opened("ufs:sized", mode);
    MPI_File_get_amode(file, &given);
    CHECK(given == mode && asked(MPI_File_get_position_shared, file) == 12);
    view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native");
    MPI_File_write_ordered(file, &rank, 1, MPI_INT, IGNORE), MPI_Barrier(WORLD);
    CHECK(asked(MPI_File_get_size, file) == 12 + 4 * size);
    MPI_File_close(&file);
    if (rank == 0) CHECK(MPI_File_delete("sized", MPI_INFO_NULL) == MPI_SUCCESS);
    CHECK(MPI_File_open(WORLD, "sized", MPI_MODE_RDONLY, MPI_INFO_NULL, &file) == MPI_ERR_NO_SUCH_FILE);
}

/* A long has four bytes in external32, so the gaps of a vector of longs shrink too. */
static void external32_is_big_endian_and_scales_the_view(void) {
    MPI_File file = opened("portable", SCRATCH);
    MPI_Datatype pair;
    MPI_Aint extent;
    MPI_Status status;
    long values[3] = {0x01020304, -2, 7}, back[3] = {0, 0, 9};
    unsigned char bytes[12];
    MPI_Type_vector(2, 1, 2, MPI_LONG, &pair), MPI_Type_commit(&pair);
    view(file, 12 * rank, MPI_LONG, pair, "external32");
    MPI_File_get_type_extent(file, pair, &extent);
    MPI_File_write_all(file, values, 2, MPI_LONG, &status), MPI_File_read_at(file, 0, back, 2, MPI_LONG, IGNORE);
    CHECK(extent == 12 && counted(&status, MPI_LONG) == 2 && back[0] == values[0] && back[1] == -2 && back[2] == 9);
    view(file, 0, MPI_BYTE, MPI_BYTE, "native");
    MPI_File_read_at(file, 12 * rank, bytes, 12, MPI_BYTE, IGNORE);
    CHECK(!memcmp(bytes, "\1\2\3\4\0\0\0\0\xff\xff\xff\xfe", 12));
    MPI_Type_free(&pair), MPI_File_close(&file);
}

static int widen(void *buffer, MPI_Datatype type, int count, void *stored, MPI_Offset first, void *state) {
    for (int i = 0; i < count; i++) ((int *)buffer)[first + i] = ((short *)stored)[i];
    return MPI_SUCCESS;
}

static int narrow(void *buffer, MPI_Datatype type, int count, void *stored, MPI_Offset first, void *state) {
    for (int i = 0; i < count; i++) ((short *)stored)[i] = ((int *)buffer)[first + i];
    return MPI_SUCCESS;
}

static int two_bytes(MPI_Datatype type, MPI_Aint *extent, void *state) { return *extent = 2, MPI_SUCCESS; }

static void a_program_can_define_a_representation(void) {
    int values[2] = {rank, -rank}, back[3] = {9, 9, 9};
    MPI_Request request;
    MPI_Status status;
    CHECK(MPI_Register_datarep("shorts", widen, narrow, two_bytes, NULL) == MPI_SUCCESS);
    MPI_File file = opened("narrow", SCRATCH);
    view(file, 0, MPI_INT, MPI_INT, "shorts");
    MPI_File_write_ordered(file, values, 2, MPI_INT, IGNORE), publish(file);
    MPI_File_iread_at_all(file, 2 * size - 2, back, 3, MPI_INT, &request), MPI_Wait(&request, &status);
    CHECK(asked(MPI_File_get_size, file) == 4 * size && counted(&status, MPI_INT) == 2);
    CHECK(back[0] == size - 1 && back[1] == 1 - size && back[2] == 9);
    MPI_File_close(&file);
}

static void an_atomic_write_is_seen_whole_or_not_at_all(void) {
    MPI_File file = opened("atomic", SCRATCH);
    MPI_Datatype spread = every_other(64);
    int values[64], is_atomic;
    MPI_File_set_size(file, 128 * sizeof(int)), view(file, 0, MPI_INT, spread, "native");
    MPI_File_set_atomicity(file, 1), MPI_File_get_atomicity(file, &is_atomic);
    for (int i = 0; i < 64; i++) values[i] = 5;
    if (rank == 0) MPI_File_write(file, values, 64, MPI_INT, IGNORE);
    if (rank == 1) MPI_File_read(file, values, 64, MPI_INT, IGNORE);
    CHECK(is_atomic && values[0] == values[63]);
    MPI_Type_free(&spread), MPI_File_close(&file);
}

static MPI_File failed_on;
static int failure;
static void note_failure(MPI_File *file, int *code, ...) { failed_on = *file, failure = *code; }

static void errors_go_to_the_handler_of_their_file(void) {
    MPI_Errhandler handler;
    MPI_File file;
    MPI_File_create_errhandler(note_failure, &handler), MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_Errhandler_free(&handler);
    MPI_File_open(WORLD, "errors", MPI_MODE_RDONLY | MPI_MODE_CREATE, MPI_INFO_NULL, &file);
    CHECK(failure == MPI_ERR_AMODE && failed_on == MPI_FILE_NULL && file == MPI_FILE_NULL);
    MPI_File_open(WORLD, "errors", SCRATCH ^ MPI_MODE_RDWR ^ MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    CHECK(MPI_File_read(file, &next, 1, MPI_INT, IGNORE) == MPI_ERR_ACCESS && failed_on == file);
    CHECK(MPI_File_write_at(file, -1, &next, 1, MPI_INT, IGNORE) == MPI_ERR_ARG);
    CHECK(MPI_File_write_at(file, 0x7fffffffffffffff, &next, 1, MPI_INT, IGNORE) == MPI_ERR_ARG);
    CHECK(MPI_File_write(file, &next, -1, MPI_INT, IGNORE) == MPI_ERR_COUNT);
    CHECK(MPI_File_seek(file, -1, MPI_SEEK_CUR) == MPI_ERR_ARG);
    CHECK(MPI_File_write_all_end(file, &next, IGNORE) == MPI_ERR_IO);
    CHECK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "other", MPI_INFO_NULL) == MPI_ERR_UNSUPPORTED_DATAREP);
    MPI_File_close(&file);
    CHECK(MPI_File_sync(file) == MPI_ERR_FILE && failed_on == MPI_FILE_NULL);
}

TESTS(views_interleave_the_ranks, the_shared_pointer_follows_both_kinds_of_access,
      files_are_resized_appended_to_and_deleted, external32_is_big_endian_and_scales_the_view,
      a_program_can_define_a_representation, an_atomic_write_is_seen_whole_or_not_at_all,
      errors_go_to_the_handler_of_their_file)
