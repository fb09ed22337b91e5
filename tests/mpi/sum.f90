! Uses the addresses and the attribute keys that differ between Fortran and C.
program sum
  use mpi
  implicit none
  integer :: rank, total, error
  integer(kind=MPI_ADDRESS_KIND) :: bound
  logical :: found
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Sendrecv(rank, 1, MPI_INTEGER, 0, 0, total, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE, error)
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, bound, found, error)
  if (rank == 0) print '(I0, 1X, I0)', total, bound
  call MPI_Finalize(error)
end program
