! Each kind of argument that Fortran passes differently from C, with `use mpi` or, given F08, `use mpi_f08`.
#ifdef F08
#define BINDING mpi_f08
#define HANDLE(kind) type(kind)
#define STATUS(name) type(MPI_Status) :: name
#define TAG_OF(status) status%MPI_TAG
#else
#define BINDING mpi
#define HANDLE(kind) integer
#define STATUS(name) integer :: name(MPI_STATUS_SIZE)
#define TAG_OF(status) status(MPI_TAG)
#endif
#define CHECK(condition) if (.not. (condition)) error stop __LINE__

module callbacks
  use BINDING
  implicit none
  integer :: deleted = 0, handled = 0
contains
  subroutine copy_and_add(comm, key, state, old, new, kept, error)
    HANDLE(MPI_Comm) :: comm
    integer :: key, error
    integer(MPI_ADDRESS_KIND) :: state, old, new
    logical :: kept
    new = old + state
    kept = comm == MPI_COMM_WORLD
    error = MPI_SUCCESS
  end subroutine

  subroutine note_deletion(comm, key, value, state, error)
    HANDLE(MPI_Comm) :: comm
    integer :: key, error
    integer(MPI_ADDRESS_KIND) :: value, state
    deleted = int(value)
    error = MPI_SUCCESS
  end subroutine

  subroutine note_error(comm, code)
    HANDLE(MPI_Comm) :: comm
    integer :: code
    if (comm == MPI_COMM_SELF) handled = code
  end subroutine

#ifndef F08
  subroutine add(first, second, count, datatype)
    integer :: count, datatype, first(count), second(count)
    if (datatype == MPI_INTEGER) second = second + first
  end subroutine
#endif

  subroutine query(state, status, error)
    integer(MPI_ADDRESS_KIND) :: state
    STATUS(status)
    integer :: error
    TAG_OF(status) = int(state)
    error = MPI_SUCCESS
  end subroutine

  subroutine release(state, error)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: error
    error = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, error)
    integer(MPI_ADDRESS_KIND) :: state
    logical :: complete
    integer :: error
    error = MPI_SUCCESS
  end subroutine
end module

program arguments
  use callbacks
  implicit none
  HANDLE(MPI_Comm) :: comm
  HANDLE(MPI_Info) :: info
  HANDLE(MPI_Request) :: requests(2)
  HANDLE(MPI_Datatype) :: datatype
  HANDLE(MPI_Errhandler) :: handler
  HANDLE(MPI_Op) :: op
  STATUS(status)
  integer :: e, rank, ranks, n, key, places(2), sum
  integer, volatile :: numbers(2)
  integer(MPI_ADDRESS_KIND) :: value, state, addresses(1)
  logical :: flag
  character(MPI_MAX_OBJECT_NAME) :: name

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)

  name = repeat('x', len(name))
  call MPI_Type_get_name(MPI_REAL8, name, n, e)
  CHECK(name == 'MPI_REAL8' .and. n == 9)
  call MPI_Info_create(info, e)
  call MPI_Info_set(info, ' colour  ', 'pale green ', e)
  call MPI_Info_get(info, 'colour', len(name), name, flag, e)
  CHECK(flag .and. name == 'pale green')
  call MPI_Info_free(info, e)
  CHECK(info == MPI_INFO_NULL)

  requests(1) = MPI_REQUEST_NULL
  call MPI_Irecv(numbers, 2, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF, requests(2), e)
  call MPI_Send([rank], 1, MPI_INTEGER, 0, 7, MPI_COMM_SELF, e)
  call MPI_Waitany(2, requests, n, status, e)
  CHECK(n == 2 .and. TAG_OF(status) == 7 .and. requests(2) == MPI_REQUEST_NULL)
  call MPI_Get_count(status, MPI_INTEGER, n, e)
  CHECK(n == 1)
  call MPI_Waitany(2, requests, n, MPI_STATUS_IGNORE, e)
  CHECK(n == MPI_UNDEFINED)
  call MPI_Ibarrier(MPI_COMM_WORLD, requests(2), e)
  call MPI_Waitsome(2, requests, n, places, MPI_STATUSES_IGNORE, e)
  CHECK(n == 1 .and. places(1) == 2)

  call MPI_Get_address(numbers, addresses(1), e)
  call MPI_Type_create_struct(1, [2], addresses, [MPI_INTEGER], datatype, e)
  call MPI_Type_commit(datatype, e)
  numbers = rank + 5
  call MPI_Bcast(MPI_BOTTOM, 1, datatype, 0, MPI_COMM_WORLD, e)
  CHECK(all(numbers == 5))
  call MPI_Type_free(datatype, e)
  call MPI_Sizeof(addresses, n, e)
  CHECK(n == 8)

  call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, flag, e)
  CHECK(flag .and. value >= 32767 .and. value <= huge(n))
  state = 2
  call MPI_Comm_create_keyval(copy_and_add, note_deletion, key, state, e)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, key, 40_MPI_ADDRESS_KIND, e)
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, e)
  call MPI_Comm_get_attr(comm, key, value, flag, e)
  CHECK(flag .and. value == 42)
  call MPI_Comm_free(comm, e)
  CHECK(deleted == 42)
  call MPI_Comm_delete_attr(MPI_COMM_WORLD, key, e)
  call MPI_Comm_free_keyval(key, e)

  call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [rank], MPI_UNWEIGHTED, 1, [rank], MPI_UNWEIGHTED, &
                                      MPI_INFO_NULL, .false., comm, e)
  call MPI_Dist_graph_neighbors_count(comm, n, sum, flag, e)
  CHECK(n == 1 .and. .not. flag)
  call MPI_Comm_free(comm, e)

  call MPI_Comm_create_errhandler(note_error, handler, e)
  call MPI_Comm_set_errhandler(MPI_COMM_SELF, handler, e)
  call MPI_Send([rank], 1, MPI_INTEGER, 1, 0, MPI_COMM_SELF, e)
  CHECK(e == MPI_ERR_RANK .and. handled == e)
  call MPI_Errhandler_free(handler, e)

  call MPI_Grequest_start(query, release, cancel, state, requests(1), e)
  call MPI_Grequest_complete(requests(1), e)
  call MPI_Wait(requests(1), status, e)
  CHECK(TAG_OF(status) == 2)

#ifndef F08
  call MPI_Op_create(add, .true., op, e)
  call MPI_Allreduce(1, sum, 1, MPI_INTEGER, op, MPI_COMM_WORLD, e)
  CHECK(sum == ranks)
  call MPI_Op_free(op, e)
#endif

  call MPI_Finalize(e)
  if (rank == 0) print '(a)', 'ok'
end program
