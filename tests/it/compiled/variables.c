/* Buffers that do and do not fit their variables. The argument names a case. */
#include <complex.h>
#include <mpi.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define CASE(name) __attribute__((noinline)) static void name(void)

struct particle {
    double position[3];
    int id;
    long charge;
};

int global[4];
static double pool[64];
static volatile int three = 3;

__attribute__((noinline)) static void share(void *data, int count, MPI_Datatype type) {
    MPI_Bcast(data, count, type, 0, WORLD);
}

__attribute__((noinline)) static void share_integers(int *data, int count) {
    MPI_Bcast(data, count, MPI_INT, 0, WORLD);
}

static MPI_Datatype committed(MPI_Datatype type) {
    MPI_Type_commit(&type);
    return type;
}

static MPI_Datatype particle_type(MPI_Datatype charge) {
    MPI_Aint places[] = {0, offsetof(struct particle, id), offsetof(struct particle, charge)};
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){3, 1, 1}, places, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT, charge}, &type);
    return committed(type);
}

static MPI_Datatype column_type(int rows) {
    MPI_Datatype type;
    MPI_Type_vector(rows, 1, 4, MPI_DOUBLE, &type);
    return committed(type);
}

/* Of these, only a send's buffer is too short, so that nothing is overwritten. */

static void send_to_self(void *data, int count, MPI_Datatype type) {
    static char room[1024];
    MPI_Sendrecv(data, count, type, 0, 0, room, count, type, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

CASE(long_local) {
    int local[5] = {0};
    send_to_self(local + 1, 5, MPI_INT);
}

CASE(long_global) { send_to_self(global, 5, MPI_INT); }

CASE(long_static) {
    static short kept[3];
    send_to_self(kept, 7, MPI_BYTE);
}

CASE(long_variable_array) {
    double row[three];
    memset(row, 0, sizeof row);
    send_to_self(row, 4, MPI_DOUBLE);
}

CASE(long_structs) {
    struct particle pair[2] = {0};
    send_to_self(pair, 3, particle_type(MPI_LONG));
}

/* The datatype leaves out the last member, and is not resized. */
CASE(short_extent) {
    struct { struct particle particle; double scratch[2]; } padded[3] = {0};
    MPI_Bcast(padded, 3, particle_type(MPI_LONG), 0, WORLD);
}

CASE(long_column) {
    double grid[3][4] = {0};
    send_to_self(&grid[0][1], 1, column_type(4));
}

CASE(short_scatter) {
    int shares[2] = {0};
    MPI_Scatter(shares, 1, MPI_INT, global, 1, MPI_INT, 0, WORLD);
}

CASE(int_for_double) {
    double values[4] = {0};
    MPI_Bcast(values, 4, MPI_INT, 0, WORLD);
}

CASE(int_for_long) {
    long total = 0;
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, WORLD);
}

CASE(float_for_global) { share(global, 4, MPI_FLOAT); }

CASE(wrong_member) {
    struct particle one = {0};
    MPI_Bcast(&one, 1, particle_type(MPI_INT), 0, WORLD);
}

CASE(address_of_pointer) {
    int *cells = calloc(1, sizeof(int));
    MPI_Bcast(&cells, 1, MPI_INT, 0, WORLD);
}

CASE(int_for_heap) {
    double *cells = calloc(4, sizeof(double));
    MPI_Bcast(cells, 4, MPI_INT, 0, WORLD);
}

CASE(struct_as_ints) {
    struct particle one = {0};
    MPI_Bcast(&one, sizeof one / sizeof(int), MPI_INT, 0, WORLD);
}

/* All the rest is right. */

CASE(other_types) {
    struct particle pair[2] = {0};
    char text[16] = {0};
    union { double real; int whole[2]; } either = {0};
    double complex waves[2] = {0};
    double parts[4] = {0};
    unsigned bits = 0;
    long long wide = 0;
    enum { RED, BLUE } colour = RED;
    struct { double value; int rank; } best = {0};
    MPI_Bcast(pair, sizeof pair, MPI_BYTE, 0, WORLD);
    MPI_Bcast(pair, sizeof pair, MPI_CHAR, 0, WORLD);
    MPI_Bcast(pair, 2, particle_type(MPI_LONG), 0, WORLD);
    MPI_Bcast(pair, 3, MPI_DOUBLE, 0, WORLD);
    MPI_Bcast(&pair[1].id, 1, MPI_INT, 0, WORLD);
    MPI_Bcast(text, 2, MPI_DOUBLE, 0, WORLD);
    MPI_Bcast(&either, 2, MPI_INT, 0, WORLD);
    MPI_Bcast(waves, 4, MPI_DOUBLE, 0, WORLD);
    MPI_Bcast(parts, 2, MPI_C_DOUBLE_COMPLEX, 0, WORLD);
    MPI_Bcast(&bits, 1, MPI_INT, 0, WORLD);
    MPI_Bcast(&wide, 1, MPI_LONG, 0, WORLD);
    MPI_Bcast(&colour, 1, MPI_INT, 0, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &best, 1, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
}

CASE(work_arrays) {
    double work[8] = {0};
    share_integers((int *)work, 16);
    share_integers((int *)(pool + 8), 4);
    int *carved = (int *)pool;
    share(carved, 4, MPI_INT);
}

CASE(whole_variables) {
    struct { int first, second, third; } triple = {0};
    double grid[3][4] = {0}, row[three];
    memset(row, 0, sizeof row);
    MPI_Bcast(&triple.first, 3, MPI_INT, 0, WORLD);
    MPI_Bcast(grid[0], 12, MPI_DOUBLE, 0, WORLD);
    MPI_Bcast(&grid[0][3], 1, column_type(3), 0, WORLD);
    MPI_Bcast(row, 3, MPI_DOUBLE, 0, WORLD);
    MPI_Bcast(global + 4, 0, MPI_DOUBLE, 0, WORLD);
    MPI_Send(global + 3, 100, MPI_INT, MPI_PROC_NULL, 0, WORLD);
}

CASE(separate_variables) {
    int a = 0, b = 0;
    double c = 0;
    MPI_Aint places[] = {0, (char *)&b - (char *)&a, (char *)&c - (char *)&a};
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, places, (MPI_Datatype[]){MPI_INT, MPI_INT, MPI_DOUBLE}, &type);
    MPI_Bcast(&a, 1, committed(type), 0, WORLD);
}

/* The compiler gives all of these arrays one place, and may make one call of the first two. */
CASE(shared_places) {
    for (volatile int turn = 0; turn < 2; turn++) {
        if (turn) {
            int few[10] = {0};
            MPI_Bcast(few, 10, MPI_INT, 0, WORLD);
        } else {
            double many[20] = {0};
            MPI_Bcast(many, 20, MPI_DOUBLE, 0, WORLD);
        }
    }
    float later[9] = {0};
    MPI_Bcast(later, 9, MPI_FLOAT, 0, WORLD);
}

CASE(right) {
    other_types();
    work_arrays();
    whole_variables();
    separate_variables();
    shared_places();
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
#define RUN(name) if (!strcmp(argv[1], #name)) name();
    RUN(long_local) RUN(long_global) RUN(long_static) RUN(long_variable_array) RUN(long_structs) RUN(long_column)
    RUN(short_scatter) RUN(int_for_double) RUN(int_for_long) RUN(float_for_global) RUN(wrong_member)
    RUN(short_extent) RUN(address_of_pointer) RUN(int_for_heap) RUN(struct_as_ints) RUN(right)
    return MPI_Finalize();
}
