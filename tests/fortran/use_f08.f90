! What `use mpi_f08` adds: typed handles, an optional ierror, C pointers and typed callbacks.
module use_f08_cases
  use, intrinsic :: iso_c_binding, only: c_associated, c_f_pointer, c_loc, c_ptr
  use checks, only: check
  use mpi_f08
  implicit none (type, external)

  integer :: rank, ranks, left, right
  ! With MPICH's interfaces, the optimiser takes a local array to be out of MPI's reach.
  integer, target :: room(300)

contains

  subroutine messages()
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: statuses(2)
    integer, asynchronous :: sent(2, 2), got(2, 2)
    character(len=5) :: word
    integer :: count, index
    sent = rank
    call MPI_Irecv(got, 4, MPI_INTEGER, left, 3, MPI_COMM_WORLD, requests(2))
    call MPI_Isend(sent, 4, MPI_INTEGER, right, 3, MPI_COMM_WORLD, requests(1))
    call check(all(requests /= MPI_REQUEST_NULL), "/=")
    call MPI_Waitall(2, requests, statuses)
    call MPI_F_sync_reg(got)
    call check(all(got == left) .and. all(requests == MPI_REQUEST_NULL), "a message")
    call MPI_Get_count(statuses(2), MPI_INTEGER, count)
    call check(statuses(2)%MPI_SOURCE == left .and. count == 4, "a status")

    call MPI_Ibarrier(MPI_COMM_WORLD, requests(2))
    call MPI_Waitany(2, requests, index, MPI_STATUS_IGNORE)
    call check(index == 2, "an index counts from one")
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call check(MPI_STATUS_IGNORE%MPI_TAG == 0 .and. MPI_STATUSES_IGNORE(1)%MPI_TAG == 0, "ignored")

    word = merge("hello", "     ", rank == 0)
    call MPI_Bcast(word, len(word), MPI_CHARACTER, 0, MPI_COMM_WORLD)
    call check(word == "hello", "a string as a buffer")
    call MPI_Sizeof(got, count)
    call check(count == 4, "MPI_Sizeof")
  end subroutine messages

  subroutine multiply(incoming, total, length, datatype)
    type(c_ptr), value :: incoming, total
    integer :: length
    type(MPI_Datatype) :: datatype
    integer, pointer :: factors(:), products(:)
    call check(datatype == MPI_INTEGER, "an operation's datatype")
    call c_f_pointer(incoming, factors, [length])
    call c_f_pointer(total, products, [length])
    products = products * factors
  end subroutine multiply

  subroutine callbacks()
    type(MPI_Op) :: op
    type(MPI_Datatype) :: copy
    integer :: total, key
    integer(MPI_ADDRESS_KIND) :: value
    logical :: found
    call MPI_Op_create(multiply, .true., op)
    total = 2
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, op, MPI_COMM_WORLD)
    call check(total == 2**ranks, "an operation")

    value = -3
    call MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, key, value)
    call MPI_Type_set_attr(MPI_REAL, key, value)
    call MPI_Type_dup(MPI_REAL, copy)
    value = 0
    call MPI_Type_get_attr(copy, key, value, found)
    call check(found .and. value == -3, "MPI_TYPE_DUP_FN")
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found)
    call check(found .and. value == huge(key), "MPI_TAG_UB")
  end subroutine callbacks

  subroutine pointers()
    type(c_ptr) :: address
    type(MPI_Win) :: window
    integer, pointer, asynchronous :: exposed(:)
    integer :: size
    call MPI_Win_allocate(8_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, address, window)
    call c_f_pointer(address, exposed, [2])
    exposed = -1
    call MPI_Win_fence(0, window)
    call MPI_Put(rank, 1, MPI_INTEGER, right, 1_MPI_ADDRESS_KIND, 1, MPI_INTEGER, window)
    call MPI_Win_fence(0, window)
    call check(all(exposed == [-1, left]), "a window")
    call MPI_Win_free(window)

    call MPI_Buffer_attach(room, 1200)
    call MPI_Buffer_detach(address, size)
    call check(c_associated(address, c_loc(room)) .and. size == 1200, "a detached buffer")
  end subroutine pointers

  subroutine errors()
    type(MPI_File) :: file
    integer :: code, class
    call MPI_File_open(MPI_COMM_SELF, "absent", MPI_MODE_RDONLY, MPI_INFO_NULL, file, ierror=code)
    call MPI_Error_class(errorcode=code, errorclass=class)
    call check(class == MPI_ERR_NO_SUCH_FILE, "ierror after a string")
  end subroutine errors
end module use_f08_cases

program use_f08
  use checks, only: finish
  use use_f08_cases
  implicit none (type, external)
  character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: version
  integer :: length

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  left = modulo(rank - 1, ranks)
  right = modulo(rank + 1, ranks)
  call messages()
  call callbacks()
  call pointers()
  call errors()
  call check(MPI_Wtick() > 0, "MPI_Wtick")
  call MPI_Get_library_version(version, length)
  call MPI_Finalize()
  call finish(rank, version)
end program use_f08
