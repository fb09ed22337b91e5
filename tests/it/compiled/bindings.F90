! A ring in whichever of MPI's Fortran bindings is selected. The argument names a fault, if there is to be one.
program bindings
#ifdef BINDING
  use BINDING
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
#ifdef HAS_HANDLE_TYPES
  type(MPI_Request) :: requests(2)
  type(MPI_File) :: file
#else
  integer :: requests(2), file
#endif
  integer :: rank, ranks, error, sent(4), received(4), grid(4, 4), first, second
  double precision :: work(8)
  character(16) :: fault
  common /pair/ first, second

  call get_command_argument(1, fault)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  sent = rank
  call MPI_Irecv(received, 4, MPI_INTEGER, mod(rank + ranks - 1, ranks), 0, MPI_COMM_WORLD, requests(1), error)
  call MPI_Isend(sent, 4, MPI_INTEGER, mod(rank + 1, ranks), 0, MPI_COMM_WORLD, requests(2), error)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  call MPI_Allreduce(MPI_IN_PLACE, received, 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  if (any(received /= ranks * (ranks - 1) / 2)) error stop 'wrong sum'

  grid = rank
  call MPI_Bcast(grid(2, :), 4, MPI_INTEGER, 0, MPI_COMM_WORLD, error)
  if (any(grid(2, :) /= 0) .or. any(grid(3, :) /= rank)) error stop 'wrong section'
  call MPI_Bcast(first, 2, MPI_INTEGER, 0, MPI_COMM_WORLD, error)
  work = 0
  call share_pivots(work, 16)

  call MPI_File_open(MPI_COMM_WORLD, 'ranks', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, error)
  call MPI_File_set_view(file, 8_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, 'native', MPI_INFO_NULL, error)
  call MPI_File_write_ordered(file, sent, 4, MPI_INTEGER, MPI_STATUS_IGNORE, error)
  call MPI_File_iread_at(file, 4_MPI_OFFSET_KIND * rank, received, 4, MPI_INTEGER, requests(1), error)
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE, error)
  call MPI_File_close(file, error)
  if (any(received /= rank)) error stop 'wrong file'

  if (fault == 'deadlock') call MPI_Ssend(sent, 4, MPI_INTEGER, mod(rank + 1, ranks), 0, MPI_COMM_WORLD, error)
  if (fault == 'overrun') call send_too_many()
  if (fault == 'type') call MPI_Bcast(work, 4, MPI_INTEGER, 0, MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
contains
  subroutine send_too_many()
    integer :: few(0:1, 2), room(5)
    few = 0
    call MPI_Allreduce(FEW, room, 5, MPI_INTEGER, &
                       MPI_BOR, MPI_COMM_WORLD, error)
  end subroutine
end program

! It takes a part of a work array for integers, as Fortran 77 programs do.
subroutine share_pivots(pivots, count)
  use mpi
  integer :: count, pivots(*), error
  call MPI_Bcast(pivots, count, MPI_INTEGER, 0, MPI_COMM_WORLD, error)
end subroutine
