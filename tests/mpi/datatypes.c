/* Derived datatypes, against lists of offsets that are worked out the slow way. */
#include "check.h"

enum { BYTES_MAX = 20000, REACH = 1 << 20 };

typedef struct {
    MPI_Datatype type;
    int count;
    long offsets[BYTES_MAX];
} Model;

static unsigned seed = 1;
static int below(int limit) { return (seed = seed * 1103515245 + 12345) / 65536 % limit; }

static void add(Model *model, const Model *part, int len, long at) {
    MPI_Aint lower, extent;
    MPI_Type_get_extent(part->type, &lower, &extent);
    for (int i = 0; i < len; i++)
        for (int byte = 0; byte < part->count; byte++) model->offsets[model->count++] = at + i * extent + part->offsets[byte];
}

static Model *random_type(int depth) {
    Model *model = calloc(1, sizeof *model);
    if (depth == 0) {
        int kind = below(4);
        model->type = (MPI_Datatype[]){MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE}[kind];
        for (; model->count < 1 << kind; model->count++) model->offsets[model->count] = model->count;
        return model;
    }
    Model *parts[2] = {random_type(depth - 1), random_type(below(depth))};
    int count = 1 + below(3), lens[2] = {1 + below(3), below(3)};
    MPI_Aint lower, extent;
    MPI_Type_get_extent(parts[0]->type, &lower, &extent);
    MPI_Aint stride = (below(2) ? 1 : -1) * (lens[0] * extent + below(2) * below(9)), places[2] = {below(40) - 20, stride};
    switch (below(3)) {
    case 0:
        MPI_Type_create_hvector(count, lens[0], stride, parts[0]->type, &model->type);
        for (int i = 0; i < count; i++) add(model, parts[0], lens[0], i * stride);
        break;
    case 1:
        MPI_Type_create_struct(2, lens, places, (MPI_Datatype[]){parts[0]->type, parts[1]->type}, &model->type);
        for (int i = 0; i < 2; i++) add(model, parts[i], lens[i], places[i]);
        break;
    default:
        MPI_Type_create_resized(parts[0]->type, lower - below(3), extent + below(5), &model->type);
        add(model, parts[0], 1, 0);
    }
    free(parts[0]), free(parts[1]);
    return model;
}

/* MPI allows such a type in a send, but not in a receive. */
static int has_a_byte_twice(const Model *model) {
    for (int i = 0; i < model->count; i++)
        for (int earlier = 0; earlier < i; earlier++)
            if (model->offsets[earlier] == model->offsets[i]) return 1;
    return 0;
}

static void random_types_gather_and_scatter_the_bytes_of_their_maps(void) {
    static unsigned char memory[2 * REACH], packed[BYTES_MAX], expected[2 * REACH];
    for (int i = 0; i < 2 * REACH; i++) memory[i] = expected[i] = i % 251;
    for (int round = 0; round < 200; round++) {
        Model *item = random_type(1 + round % 3), *all = calloc(1, sizeof *all);
        int count = 1 + below(3), position = 0;
        add(all, item, count, REACH);
        MPI_Type_commit(&item->type);
        MPI_Pack(memory + REACH, count, item->type, packed, BYTES_MAX, &position, WORLD);
        CHECK(position == all->count);
        for (int i = 0; i < all->count; i++) CHECK(packed[i] == memory[all->offsets[i]]);
        if (!has_a_byte_twice(all)) {
            /* A short message fills only the first of the bytes. */
            int sent = below(all->count + 1);
            for (int i = 0; i < sent; i++) expected[all->offsets[i]] = packed[i] = round + all->offsets[i];
            MPI_Sendrecv(packed, sent, MPI_PACKED, 0, 0, memory + REACH, count, item->type, 0, 0, MPI_COMM_SELF, IGNORE);
            CHECK(memcmp(memory, expected, sizeof memory) == 0);
        }
        free(item), free(all);
    }
}

static void random_types_cross_fragments_at_any_byte(void) {
    for (int round = 0; round < 40; round++) {
        Model *item = random_type(1 + round % 3);
        MPI_Datatype spaced;
        long low = 0, high = 0, count = LONG / item->count;
        for (int i = 0; i < item->count; i++) {
            if (item->offsets[i] < low) low = item->offsets[i];
            if (item->offsets[i] > high) high = item->offsets[i];
        }
        long span = high - low + 1;
        char *from = malloc(count * span), *into = calloc(count, span + item->count);
        for (long i = 0; i < count * span; i++) from[i] = 1 + i % 113;
        MPI_Type_create_resized(item->type, low, span, &spaced);
        MPI_Type_commit(&spaced);
        int as_packed = has_a_byte_twice(item);
        if (as_packed)
            MPI_Sendrecv(from - low, count, spaced, next, 0, into, count * item->count, MPI_PACKED, previous, 0, WORLD, IGNORE);
        else
            MPI_Sendrecv(from - low, count, spaced, next, 0, into - low, count, spaced, previous, 0, WORLD, IGNORE);
        for (long i = 0; i < count * item->count; i++) {
            long at = i / item->count * span + item->offsets[i % item->count] - low;
            CHECK(into[as_packed ? i : at] == from[at]);
        }
        free(item), free(from), free(into);
    }
}

static void a_long_strided_message_keeps_its_gaps(void) {
    for (int block = 1; block <= 625; block *= 25) {
        int *out = numbers(2 * LONG, rank), *in = calloc(3 * LONG, sizeof *in);
        MPI_Datatype from, into;
        MPI_Type_vector(LONG / block, block, 2 * block, MPI_INT, &from);
        MPI_Type_vector(LONG / 1000, 1000, 3000, MPI_INT, &into);
        MPI_Type_commit(&from), MPI_Type_commit(&into);
        MPI_Sendrecv(out, 1, from, next, 0, in, 1, into, previous, 0, WORLD, IGNORE);
        for (int i = 0; i < 3 * LONG; i++) {
            int nth = i / 3000 * 1000 + i % 3000;
            CHECK(in[i] == (i % 3000 < 1000 ? previous + nth / block * 2 * block + nth % block : 0));
        }
    }
}

static void a_struct_is_padded_and_counts_its_elements(void) {
    MPI_Datatype type;
    MPI_Aint lower, extent;
    MPI_Status status;
    char bytes[64] = {0}, room[64];
    int elements;
    MPI_Type_create_struct(2, (int[]){1, 3}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_DOUBLE, MPI_CHAR}, &type);
    MPI_Type_commit(&type);
    MPI_Type_get_extent(type, &lower, &extent);
    MPI_Sendrecv(bytes, 11 + 9, MPI_PACKED, 0, 0, room, 3, type, 0, 0, MPI_COMM_SELF, &status);
    MPI_Get_elements(&status, type, &elements);
    CHECK(extent == 16 && elements == 4 + 2 && counted(&status, type) == MPI_UNDEFINED);
}

static void parts_of_arrays_have_their_items(void) {
    int *all = numbers(35, 0), got[35], position = 0;
    MPI_Datatype types[2];
    MPI_Type_create_subarray(2, (int[]){5, 7}, (int[]){2, 2}, (int[]){1, 4}, MPI_ORDER_C, MPI_INT, &types[0]);
    MPI_Type_create_darray(4, 3, 2, (int[]){5, 7}, (int[]){MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC},
                           (int[]){MPI_DISTRIBUTE_DFLT_DARG, 2}, (int[]){2, 2}, MPI_ORDER_C, MPI_INT, &types[1]);
    for (int i = 0; i < 2; i++) MPI_Type_commit(&types[i]), MPI_Pack(all, 1, types[i], got, sizeof got, &position, WORLD);
    CHECK(position == 40 && memcmp(got, (int[]){11, 12, 18, 19, 23, 24, 27, 30, 31, 34}, 40) == 0);
}

static void the_portable_form_is_big_endian(void) {
    long value = -2, back;
    unsigned char bytes[4];
    MPI_Aint written = 0, read = 0;
    MPI_Pack_external("external32", &value, 1, MPI_LONG, bytes, 4, &written);
    MPI_Unpack_external("external32", bytes, 4, &read, &back, 1, MPI_LONG);
    CHECK(written == 4 && bytes[0] == 0xff && bytes[3] == 0xfe && back == -2);
}

static void a_fortran_kind_is_one_predefined_type(void) {
    MPI_Datatype first, again;
    double one = 1, sum;
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &first);
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &again);
    MPI_Allreduce(&one, &sum, 1, first, MPI_SUM, WORLD);
    CHECK(first == again && sum == size);
}

static void a_marker_sets_only_its_own_bound(void) {
    MPI_Datatype type;
    MPI_Aint lower, extent;
    MPI_Type_create_struct(1, (int[]){1}, (MPI_Aint[]){10}, (MPI_Datatype[]){MPI_LB}, &type);
    MPI_Type_get_extent(type, &lower, &extent);
    CHECK(lower == 10 && extent == -10);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){-4, 8}, (MPI_Datatype[]){MPI_UB, MPI_INT}, &type);
    MPI_Type_get_extent(type, &lower, &extent);
    CHECK(lower == 8 && extent == -12);
}

TESTS(a_marker_sets_only_its_own_bound, a_fortran_kind_is_one_predefined_type, random_types_cross_fragments_at_any_byte,
      random_types_gather_and_scatter_the_bytes_of_their_maps, a_long_strided_message_keeps_its_gaps,
      a_struct_is_padded_and_counts_its_elements, parts_of_arrays_have_their_items, the_portable_form_is_big_endian)
