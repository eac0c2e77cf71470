! Handles, statuses, attributes and callbacks cross between Fortran and mixed.c.
module mixed_cases
  use, intrinsic :: iso_c_binding, only: c_int, c_intptr_t
  use checks, only: check
  use mpi
  implicit none (type)

  integer :: failed_on = -1

  interface
    function work_in_c(comm, key, op, status, ignored) result(address) bind(C)
      import :: c_int, c_intptr_t
      implicit none (type, external)
      integer(c_int), value :: comm, key, op
      integer(c_int), intent(in) :: status(*), ignored(*)
      integer(c_intptr_t) :: address
    end function work_in_c
  end interface

contains

  subroutine note_error(comm, code)
    integer :: comm, code
    failed_on = comm
  end subroutine note_error

  subroutine subtract(incoming, total, length, datatype)
    integer, intent(in) :: length, datatype, incoming(length)
    integer, intent(inout) :: total(length)
    call check(datatype == MPI_INTEGER, "a Fortran operation called from C")
    total = total - incoming
  end subroutine subtract
end module mixed_cases

program mixed
  use checks, only: finish
  use mixed_cases
  implicit none (type)
  character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: version
  integer :: rank, key, op, handler, status(MPI_STATUS_SIZE), got(3), length, ierr
  integer(MPI_ADDRESS_KIND) :: address, value
  logical :: found

  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  value = 55
  call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, key, value, ierr)
  call MPI_Comm_set_attr(MPI_COMM_SELF, key, value, ierr)
  call MPI_Comm_create_errhandler(note_error, handler, ierr)
  call MPI_Comm_set_errhandler(MPI_COMM_SELF, handler, ierr)
  call MPI_Op_create(subtract, .false., op, ierr)
  call MPI_Sendrecv([1, 2], 2, MPI_INTEGER, 0, 9, got, 3, MPI_INTEGER, 0, 9, MPI_COMM_SELF, status, ierr)

  address = work_in_c(MPI_COMM_SELF, key, op, status, MPI_STATUS_IGNORE)
  call check(failed_on == MPI_COMM_SELF, "a Fortran handler called from C")
  call MPI_Comm_get_attr(MPI_COMM_SELF, key, value, found, ierr)
  call check(found .and. value == address, "an attribute from C is its address")

  call MPI_Get_library_version(version, length, ierr)
  call MPI_Finalize(ierr)
  call finish(rank, version)
end program mixed
