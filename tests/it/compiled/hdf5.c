/* hdf5 write|read: parallel HDF5 writes a dataset by columns and a chunked one by rows, or reads both back whole. */
#include <assert.h>
#include <hdf5.h>
#include <string.h>

enum { SIDE = 12 };

static void write_part(hid_t file, const char *name, int is_chunked, int rank, int ranks) {
    hsize_t whole[2] = {SIDE, SIDE}, part[2] = {SIDE, SIDE}, start[2] = {0, 0};
    part[!is_chunked] /= ranks, start[!is_chunked] = rank * SIDE / ranks;
    int values[SIDE * SIDE];
    for (hsize_t i = 0; i < part[0] * part[1]; i++) values[i] = (start[0] + i / part[1]) * SIDE + start[1] + i % part[1];
    hid_t in_file = H5Screate_simple(2, whole, NULL), in_memory = H5Screate_simple(2, part, NULL);
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE), transfer = H5Pcreate(H5P_DATASET_XFER);
    if (is_chunked) H5Pset_chunk(creation, 2, (hsize_t[]){5, 5});
    H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
    hid_t set = H5Dcreate2(file, name, H5T_NATIVE_INT, in_file, H5P_DEFAULT, creation, H5P_DEFAULT);
    H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start, NULL, part, NULL);
    assert(H5Dwrite(set, H5T_NATIVE_INT, in_memory, in_file, transfer, values) >= 0);
    H5Dclose(set), H5Pclose(creation), H5Pclose(transfer), H5Sclose(in_file), H5Sclose(in_memory);
}

static void read_whole(hid_t file, const char *name) {
    int values[SIDE * SIDE];
    hid_t set = H5Dopen2(file, name, H5P_DEFAULT);
    assert(H5Dread(set, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0);
    for (int i = 0; i < SIDE * SIDE; i++) assert(values[i] == i);
    H5Dclose(set);
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv), MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), file;
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    if (!strcmp(argv[1], "write")) {
        file = H5Fcreate("grid.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
        write_part(file, "columns", 0, rank, ranks), write_part(file, "rows", 1, rank, ranks);
        assert(H5Fclose(file) >= 0);
    }
    file = H5Fopen("grid.h5", H5F_ACC_RDONLY, access);
    read_whole(file, "columns"), read_whole(file, "rows");
    H5Fclose(file), H5Pclose(access);
    MPI_Finalize();
}
