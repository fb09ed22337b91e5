! Fortran's clocks and random numbers are reduced. With an argument, the rank then crashes under gfortran's handler.
program system
  use mpi
  integer :: error
  integer(8) :: start, finish, rate
  integer, pointer :: nowhere => null()
  real :: values(2)
  call MPI_Init(error)
  call system_clock(start, rate)
  call sleep(36000)
  call system_clock(finish)
  if (finish - start < 36000 * rate) error stop
  call cpu_time(values(1))
  call random_number(values(2))
  call MPI_Allreduce(MPI_IN_PLACE, values, 2, MPI_REAL, MPI_MAX, MPI_COMM_WORLD, error)
  if (command_argument_count() > 0) nowhere = 1
  call MPI_Finalize(error)
end program
