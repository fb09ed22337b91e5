! Rank 1 sends to a wildcard at rank 0. BINDING is mpi or mpi_f08.
program ping
  use BINDING
  implicit none
  integer :: rank, error
  double precision :: value = 0
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  if (rank == 1) call MPI_Send(value, 1, MPI_DOUBLE_PRECISION, 0, 3, MPI_COMM_WORLD, error)
  if (rank == 0) call MPI_Recv(value, 1, MPI_DOUBLE_PRECISION, MPI_ANY_SOURCE, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  call MPI_Finalize(error)
end program
