/* Each rank writes its block of a checkpoint, and then reads its neighbour's.
 *
 * A barrier alone does not make one rank's writes visible to another: a library or a file system may still hold them in
 * a cache. With the argument "cured", each rank also syncs the file before and after the barrier. */
#include <mpi.h>

int main(int argc, char **argv) {
    int rank, ranks, block[4] = {1, 2, 3, 4}, is_cured = argc > 1;
    MPI_File file;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, next = (rank + 1) % ranks;
    MPI_File_open(MPI_COMM_WORLD, "state.bin", mode, MPI_INFO_NULL, &file);

    MPI_File_write_at_all(file, rank * sizeof block, block, 4, MPI_INT, MPI_STATUS_IGNORE);
    if (is_cured) MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    if (is_cured) MPI_File_sync(file);
    MPI_File_read_at(file, next * sizeof block, block, 4, MPI_INT, MPI_STATUS_IGNORE);

    MPI_File_close(&file);
    MPI_Finalize();
}
