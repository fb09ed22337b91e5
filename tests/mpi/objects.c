/* Special values, enumerations and callbacks pass between C and the library unchanged. */
#include "check.h"

static MPI_Comm holder;
static int state, deleted;

static int copy_next(MPI_Comm comm, int key, void *extra, void *value, void *copy, int *kept) {
    CHECK(comm == WORLD && extra == &state);
    *(char **)copy = (char *)value + 1, *kept = 1;
    return MPI_SUCCESS;
}

static int count_deletion(MPI_Comm comm, int key, void *value, void *extra) {
    CHECK(comm == holder && extra == &state);
    return deleted += *(char *)value, MPI_SUCCESS;
}

static void attributes_are_copied_and_deleted_by_their_callbacks(void) {
    int key, flag, *number;
    char values[] = {1, 10}, *found;
    MPI_Comm copy;
    MPI_Comm_create_keyval(copy_next, count_deletion, &key, &state);
    MPI_Comm_set_attr(WORLD, key, values);
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_get_attr(copy, key, &found, &flag);
    CHECK(flag && found == values + 1);
    holder = copy, MPI_Comm_free(&copy);
    holder = WORLD, MPI_Comm_delete_attr(WORLD, key);
    MPI_Comm_free_keyval(&key);
    CHECK(deleted == 11 && key == MPI_KEYVAL_INVALID && copy == MPI_COMM_NULL);
    CHECK(!MPI_Comm_get_attr(WORLD, MPI_HOST, &number, &flag) && *number == MPI_PROC_NULL);
    CHECK(!MPI_Comm_get_attr(WORLD, MPI_IO, &number, &flag) && *number == MPI_ANY_SOURCE);
}

static void added_error_codes_keep_their_class_and_text(void) {
    int class, code, found, *last;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Add_error_class(&class), MPI_Add_error_code(class, &code), MPI_Add_error_string(code, "mine");
    CHECK(!MPI_Error_class(code, &found) && found == class);
    CHECK(!MPI_Error_string(code, text, &found) && !strcmp(text, "mine"));
    CHECK(!MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &found) && *last >= class);
}

static void a_datatype_gives_back_its_constructors_constants(void) {
    int expected[] = {size, rank, 1, 20, MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_DFLT_DARG, size, MPI_ORDER_FORTRAN};
    int integers[8], counts[3], combiner;
    MPI_Datatype type, old;
    MPI_Type_create_darray(size, rank, 1, expected + 3, expected + 4, expected + 5, &size, expected[7], MPI_INT, &type);
    MPI_Type_get_envelope(type, counts, counts + 1, counts + 2, &combiner);
    MPI_Type_get_contents(type, 8, 0, 1, integers, NULL, &old);
    CHECK(combiner == MPI_COMBINER_DARRAY && old == MPI_INT && !memcmp(integers, expected, sizeof expected));
    MPI_Type_free(&type);
    MPI_Type_create_f90_real(MPI_UNDEFINED, 100, &type);
    MPI_Type_get_contents(type, 2, 0, 0, integers, NULL, NULL);
    CHECK(integers[0] == MPI_UNDEFINED && !MPI_Type_size(type, counts) && counts[0] == 8);
    CHECK(!MPI_Type_match_size(MPI_TYPECLASS_INTEGER, 2, &type) && !MPI_Type_size(type, counts) && counts[0] == 2);
}

static void a_rank_that_is_left_out_is_undefined_or_null(void) {
    int ranks[] = {0, 1, MPI_PROC_NULL}, result, from, to;
    MPI_Group world, second;
    MPI_Comm line;
    MPI_Comm_group(WORLD, &world), MPI_Group_incl(world, 1, ranks + 1, &second);
    MPI_Group_translate_ranks(world, 3, (int[]){0, 1, MPI_PROC_NULL}, second, ranks);
    CHECK(ranks[0] == MPI_UNDEFINED && ranks[1] == 0 && ranks[2] == MPI_PROC_NULL);
    CHECK(!MPI_Group_compare(world, second, &result) && result == MPI_UNEQUAL);
    MPI_Group_free(&world), MPI_Group_free(&second);
    MPI_Cart_create(WORLD, 1, (int[]){2}, (int[]){0}, 0, &line);
    CHECK((line == MPI_COMM_NULL) == (rank >= 2));
    if (rank >= 2) return;
    MPI_Cart_shift(line, 0, 1, &from, &to);
    CHECK(rank == 0 ? from == MPI_PROC_NULL && to == 1 : from == 0 && to == MPI_PROC_NULL);
    CHECK(!MPI_Topo_test(line, &result) && result == MPI_CART);
    MPI_Comm_free(&line);
}

static void arguments_that_a_rank_need_not_give_are_not_read(void) {
    int *all = numbers(size, 0);
    if (rank == 0) MPI_Gather(MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, all, 1, MPI_INT, 0, WORLD);
    else MPI_Gather(&next, 1, MPI_INT, NULL, -1, (MPI_Datatype)12345, 0, WORLD);
    CHECK(rank != 0 || (all[0] == 0 && all[1] == 2));
    free(all);
}

static int describe(void *extra, MPI_Status *status) {
    status->MPI_SOURCE = MPI_UNDEFINED, status->MPI_TAG = *(int *)extra;
    MPI_Status_set_cancelled(status, 0);
    return MPI_Status_set_elements(status, MPI_INT, 3);
}
static int clear(void *extra) { return *(int *)extra = 0, MPI_SUCCESS; }
static int decline(void *extra, int complete) { return MPI_SUCCESS; }

static void a_generalized_request_has_the_status_that_its_query_gives(void) {
    int tag = 7;
    MPI_Request request;
    MPI_Status status;
    MPI_Grequest_start(describe, clear, decline, &tag, &request);
    MPI_Grequest_complete(request), MPI_Wait(&request, &status);
    CHECK(status.MPI_SOURCE == MPI_UNDEFINED && status.MPI_TAG == 7 && counted(&status, MPI_INT) == 3);
    CHECK(counted(&status, MPI_DOUBLE) == MPI_UNDEFINED && tag == 0 && request == MPI_REQUEST_NULL);
}

TESTS(attributes_are_copied_and_deleted_by_their_callbacks, added_error_codes_keep_their_class_and_text,
      a_datatype_gives_back_its_constructors_constants, a_rank_that_is_left_out_is_undefined_or_null,
      arguments_that_a_rank_need_not_give_are_not_read, a_generalized_request_has_the_status_that_its_query_gives)
