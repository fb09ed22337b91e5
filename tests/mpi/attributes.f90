! Attributes whose keys Fortran makes, and those that cross to C's functions, which it calls by their C names.
module callbacks
  use mpi
  implicit none
  integer(mpi_address_kind) :: deleted = 0
contains
  subroutine add_state(holder, key, state, value, copy, kept, error)
    integer :: holder, key, error
    integer(mpi_address_kind) :: state, value, copy
    logical :: kept
    copy = value + state
    kept = .true.
    error = mpi_success
  end subroutine

  subroutine sum_deleted(holder, key, value, state, error)
    integer :: holder, key, error
    integer(mpi_address_kind) :: value, state
    deleted = deleted + value
    error = mpi_success
  end subroutine
end module

program attributes
  use callbacks
  use iso_c_binding
  implicit none
  interface
    integer(c_int) function get_in_c(comm, key, value, found) bind(c, name="MPI_Comm_get_attr")
      import
      integer(c_int), value :: comm, key
      type(c_ptr) :: value
      integer(c_int) :: found
    end function
  end interface
  integer :: key, type_key, comm, type, found_in_c, error
  integer(mpi_address_kind) :: state = 5, value, type_value
  integer(mpi_address_kind), pointer :: seen_by_c
  type(c_ptr) :: address
  logical :: found

  call mpi_init(error)
  call mpi_comm_create_keyval(add_state, sum_deleted, key, state, error)
  call mpi_comm_set_attr(mpi_comm_self, key, 2_mpi_address_kind**40, error)
  call mpi_comm_dup(mpi_comm_self, comm, error)
  call mpi_comm_get_attr(comm, key, value, found, error)
  error = get_in_c(comm, key, address, found_in_c)
  call c_f_pointer(address, seen_by_c)
  if (seen_by_c /= value) error stop
  call mpi_comm_free(comm, error)
  call mpi_comm_free_keyval(key, error)

  call mpi_type_create_keyval(mpi_type_dup_fn, mpi_type_null_delete_fn, type_key, state, error)
  call mpi_type_set_attr(mpi_real, type_key, -7_mpi_address_kind, error)
  call mpi_type_dup(mpi_real, type, error)
  call mpi_type_get_attr(type, type_key, type_value, found, error)
  call mpi_type_free(type, error)
  call mpi_type_free_keyval(type_key, error)
  call mpi_finalize(error)
  print '(i0, 2(1x, i0))', value - 2_mpi_address_kind**40, deleted - 2_mpi_address_kind**41, type_value
end program
