/* mpi_io CASE [cured]: right and wrong uses of MPI-IO. Each case gets a file that all ranks have opened. */
#include <assert.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, size, is_cured, value, got;
static MPI_File file;
static MPI_Request request;

static MPI_File opened(MPI_Comm comm, const char *name) {
    MPI_File new;
    assert(!MPI_File_open(comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &new));
    return new;
}

static void put(MPI_File to, int offset) { MPI_File_write_at(to, offset, &value, 1, MPI_INT, IGNORE); }
static void get(MPI_File from, int offset) { MPI_File_read_at(from, offset, &got, 1, MPI_INT, IGNORE); }

static void skips_write_all(void) {
    if (rank != 1 || is_cured) MPI_File_write_at_all(file, 4 * rank, &value, rank != 1, MPI_INT, IGNORE);
}

static void reads_while_others_write(void) {
    if (rank == 1 && !is_cured) MPI_File_read_at_all(file, 4 * rank, &got, 1, MPI_INT, IGNORE);
    else MPI_File_write_at_all(file, 4 * rank, &value, 1, MPI_INT, IGNORE);
}

/* It hangs if the write waits for every member. */
static void sends_across_write_all(void) {
    if (rank == 1) MPI_Recv(&got, 1, MPI_INT, 0, 0, WORLD, IGNORE);
    if (is_cured) MPI_File_iwrite_at_all(file, 4 * rank, &value, 1, MPI_INT, &request);
    else MPI_File_write_at_all(file, 4 * rank, &value, 1, MPI_INT, IGNORE);
    if (rank == 0) MPI_Send(&rank, 1, MPI_INT, 1, 0, WORLD);
    if (is_cured) MPI_Wait(&request, IGNORE);
}

/* It fails if the write does not wait for every member. */
static void takes_write_all_for_barrier(void) {
    if (rank == 1) MPI_Ssend(&rank, 1, MPI_INT, 0, 0, WORLD);
    if (rank == 0) MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE), assert(got == 1);
    MPI_File_write_at_all(file, 4 * rank, &value, 1, MPI_INT, IGNORE);
    if (is_cured) MPI_Barrier(WORLD);
    if (rank == 2) MPI_Send(&rank, 1, MPI_INT, 0, 0, WORLD);
    if (rank == 0) MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE);
}

/* The default view counts bytes. */
static void counts_offsets_in_ints(void) { put(file, is_cured ? 4 * rank : rank); }

static void views_overlap(void) {
    MPI_Datatype column;
    int values[3] = {rank, rank, rank};
    MPI_Type_vector(3, 1, is_cured ? size : size - 1, MPI_INT, &column), MPI_Type_commit(&column);
    MPI_File_set_view(file, 4 * rank, MPI_INT, column, "native", MPI_INFO_NULL), MPI_Type_free(&column);
    MPI_File_write_all(file, values, 3, MPI_INT, IGNORE);
}

static void all_write_header(void) { value = 7, put(file, 0); }

/* `steps` has `s` for a sync and `b` for a barrier, after an `a` for atomic mode. */
static void hands_over(const char *steps) {
    MPI_File_set_atomicity(file, *steps == 'a');
    put(file, 4 * rank);
    for (; *steps; steps++) *steps == 's' ? MPI_File_sync(file) : *steps == 'b' ? MPI_Barrier(WORLD) : 0;
    get(file, 4 * ((rank + 1) % size));
    assert(got == 100 + (rank + 1) % size);
}

static void overwrites(void) {
    if (rank == 0) put(file, 0);
    if (is_cured) MPI_File_sync(file);
    MPI_Barrier(WORLD);
    if (is_cured) MPI_File_sync(file);
    if (rank == 1) put(file, 0);
}

static void reads_through_other_handle(void) {
    MPI_File own = opened(MPI_COMM_SELF, "data");
    put(file, 4 * rank);
    if (is_cured) MPI_File_sync(file), MPI_File_sync(own);
    get(own, 4 * rank), MPI_File_close(&own);
}

static void reopens(void) {
    put(file, 4 * rank), MPI_File_close(&file);
    file = opened(is_cured ? WORLD : MPI_COMM_SELF, "data");
    get(file, 4 * ((rank + 1) % size));
}

static void reads_before_wait(void) {
    MPI_File_iwrite_at(file, 4 * rank, &value, 1, MPI_INT, &request);
    if (is_cured) MPI_Wait(&request, IGNORE);
    get(file, 4 * rank), MPI_Wait(&request, IGNORE);
}

static void changes_buffer(void) {
    MPI_File_write_at_all_begin(file, 4 * rank, &value, 1, MPI_INT);
    if (!is_cured) value++;
    MPI_File_write_at_all_end(file, &value, IGNORE);
}

static void uses_buffer_early(void) {
    put(file, 4 * rank), MPI_File_iread_at(file, 4 * rank, &got, 1, MPI_INT, &request);
    for (int is_done = 0; is_cured && !is_done;) MPI_Test(&request, &is_done, IGNORE);
    printf("%d\n", got), MPI_Wait(&request, IGNORE);
}

static void closes_before_wait(void) {
    MPI_File_iwrite_at(file, 4 * rank, &value, 1, MPI_INT, &request);
    if (is_cured) MPI_Wait(&request, IGNORE);
    MPI_File_close(&file), MPI_Wait(&request, IGNORE);
}

/* It fails in only one order of the ranks. */
static void logs(void) {
    int log[8];
    MPI_File_write_shared(file, &rank, 1, MPI_INT, IGNORE);
    MPI_File_sync(file), MPI_Barrier(WORLD), MPI_File_sync(file);
    MPI_File_read_at(file, 0, log, size, MPI_INT, IGNORE);
    int is_reversed = 1;
    for (int i = 0; i < size; i++) is_reversed &= log[i] == size - 1 - i;
    assert(is_cured || !is_reversed);
}

/* A rank's two records need not be side by side. */
static void logs_twice(void) {
    int log[4];
    for (int i = 0; i < 2; i++) (is_cured ? MPI_File_write_ordered : MPI_File_write_shared)(file, &rank, 1, MPI_INT, IGNORE);
    MPI_File_sync(file), MPI_Barrier(WORLD), MPI_File_sync(file);
    MPI_File_read_at(file, 0, log, 4, MPI_INT, IGNORE);
    assert(!(log[0] == 1 && log[1] == 0 && log[2] == 0 && log[3] == 1));
}

static void logs_then_orders(void) {
    if (rank == 1) MPI_File_write_shared(file, &rank, 1, MPI_INT, IGNORE);
    if (is_cured) MPI_Barrier(WORLD);
    MPI_File_write_ordered(file, &rank, 1, MPI_INT, IGNORE);
}

static void gives_other_size(void) { MPI_File_set_size(file, is_cured ? 8 : 8 * rank); }

static void opens_other_names(void) {
    char name[] = {'0' + rank, 0};
    MPI_File own = opened(is_cured ? MPI_COMM_SELF : WORLD, name);
    put(own, 0), MPI_File_close(&own);
}

static void writes_other_type(void) {
    float number = 1;
    MPI_File_set_view(file, 0, is_cured ? MPI_FLOAT : MPI_INT, is_cured ? MPI_FLOAT : MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_write_at(file, rank, &number, 1, MPI_FLOAT, IGNORE);
}

static void views_backwards(void) {
    MPI_Datatype type;
    MPI_Type_create_indexed_block(2, 1, is_cured ? (int[]){0, 2} : (int[]){2, 0}, MPI_INT, &type), MPI_Type_commit(&type);
    MPI_File_set_view(file, 0, MPI_INT, type, "native", MPI_INFO_NULL), MPI_Type_free(&type);
}

/* By default the error is only returned. */
static void writes_read_only(void) {
    MPI_File_close(&file);
    MPI_File_open(WORLD, "data", is_cured ? MPI_MODE_WRONLY : MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    put(file, 4 * rank);
    assert(MPI_File_delete("absent", MPI_INFO_NULL) != MPI_SUCCESS);
}

/* Only the C library's read races with the others' writes. */
static void reads_with_stdio(void) {
    put(file, 4 * rank), MPI_File_close(&file);
    if (is_cured) MPI_Barrier(WORLD);
    int all[8];
    if (rank == 0) assert(fread(all, 4, size, fopen("data", "r")) == size);
}

static void deletes_after_close(void) {
    for (int i = 0; i < 5; i++) put(file, 4 * (i * size + rank));
    MPI_File_close(&file);
    if (rank == 0) assert(!MPI_File_delete("data", MPI_INFO_NULL));
}

/* The first rank empties the file through a handle of its own, while the others may have written already. */
static void truncates_alone(void) {
    MPI_File own = opened(MPI_COMM_SELF, "data");
    if (rank == 0) MPI_File_set_size(own, 0);
    if (is_cured) MPI_Barrier(WORLD);
    put(own, 4 * rank), MPI_File_close(&own);
}

/* Atomic mode does not say that the write goes first. */
static void reads_atomically_before_wait(void) {
    MPI_File_set_atomicity(file, 1), MPI_File_iwrite_at(file, 4 * rank, &value, 1, MPI_INT, &request);
    if (is_cured) MPI_Wait(&request, IGNORE);
    get(file, 4 * rank), MPI_Wait(&request, IGNORE), assert(got == value);
}

#define CASE(name) if (!strcmp(argv[1], #name)) name()

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv), MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &size);
    is_cured = argc > 2, value = 100 + rank, file = opened(WORLD, "data");
    CASE(skips_write_all); CASE(reads_while_others_write); CASE(sends_across_write_all);
    CASE(takes_write_all_for_barrier); CASE(counts_offsets_in_ints); CASE(views_overlap); CASE(all_write_header);
    CASE(overwrites); CASE(reads_through_other_handle); CASE(reopens); CASE(reads_before_wait); CASE(changes_buffer);
    CASE(uses_buffer_early); CASE(closes_before_wait); CASE(logs); CASE(logs_twice); CASE(gives_other_size);
    CASE(opens_other_names); CASE(writes_other_type); CASE(views_backwards); CASE(reads_with_stdio);
    CASE(deletes_after_close); CASE(logs_then_orders); CASE(writes_read_only); CASE(truncates_alone);
    CASE(reads_atomically_before_wait);
    if (!strcmp(argv[1], "hands_over")) hands_over(argv[2]);
    if (file != MPI_FILE_NULL) MPI_File_close(&file);
    MPI_Finalize();
}
