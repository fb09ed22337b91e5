! Each rank adds its neighbour's edge to its own, before the receive of that edge is complete.
! Usage: early_read [cured]
!
!     rendez check -n 2 -- ./early_read
program early_read
  use mpi
  implicit none
  integer :: rank, ranks, request, ierror
  double precision :: edge
  double precision, asynchronous :: halo

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  edge = rank + 1
  halo = 0
  call MPI_Irecv(halo, 1, MPI_DOUBLE_PRECISION, modulo(rank - 1, ranks), 0, MPI_COMM_WORLD, request, ierror)
  call MPI_Send(edge, 1, MPI_DOUBLE_PRECISION, modulo(rank + 1, ranks), 0, MPI_COMM_WORLD, ierror)
  if (command_argument_count() > 0) call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
  edge = edge + halo
  call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
  print *, 'rank', rank, 'has', edge
  call MPI_Finalize(ierror)
end program
