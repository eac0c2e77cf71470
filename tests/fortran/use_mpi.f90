! Each way in which `use mpi` passes an argument differently from C. Needs two ranks or more.
module use_mpi_cases
  use checks, only: check
  use mpi
  implicit none (type)

  integer(MPI_ADDRESS_KIND), parameter :: big = 2_MPI_ADDRESS_KIND**40
  integer :: rank, ranks, left, right, ierr
  integer :: seen_handle, seen_code
  integer(MPI_ADDRESS_KIND) :: seen_value

contains

  subroutine requests_and_statuses()
    integer :: requests(3), statuses(MPI_STATUS_SIZE, 3), indices(3), index, done, sent(1)
    integer, volatile :: got(1)
    logical :: flag
    sent = rank
    requests = MPI_REQUEST_NULL
    call MPI_Irecv(got, 1, MPI_INTEGER, left, 5, MPI_COMM_WORLD, requests(3), ierr)
    call MPI_Isend(sent, 1, MPI_INTEGER, right, 5, MPI_COMM_WORLD, requests(1), ierr)
    call MPI_Waitall(3, requests, statuses, ierr)
    call check(got(1) == left .and. all(requests == MPI_REQUEST_NULL), "waitall")
    call check(statuses(MPI_SOURCE, 3) == left .and. statuses(MPI_TAG, 3) == 5, "third status")

    call MPI_Irecv(got, 1, MPI_INTEGER, MPI_PROC_NULL, 5, MPI_COMM_WORLD, requests(2), ierr)
    call MPI_Waitany(3, requests, index, MPI_STATUS_IGNORE, ierr)
    call check(index == 2, "an index counts from one")
    call MPI_Testany(3, requests, index, flag, MPI_STATUS_IGNORE, ierr)
    call check(flag .and. index == MPI_UNDEFINED, "no index")
    call MPI_Irecv(got, 1, MPI_INTEGER, MPI_PROC_NULL, 5, MPI_COMM_WORLD, requests(1), ierr)
    call MPI_Irecv(got, 1, MPI_INTEGER, MPI_PROC_NULL, 5, MPI_COMM_WORLD, requests(3), ierr)
    indices = 0
    call MPI_Waitsome(3, requests, done, indices, MPI_STATUSES_IGNORE, ierr)
    call check(done == 2 .and. all(indices == [1, 3, 0]), "indices count from one")
    call check(all(MPI_STATUS_IGNORE == 0) .and. all(MPI_STATUSES_IGNORE == 0), "ignored statuses")
  end subroutine requests_and_statuses

  subroutine special_buffers()
    integer, volatile :: value(1)
    integer :: absolute, ones(ranks), offsets(ranks), types(ranks), blocks(ranks), i
    integer(MPI_ADDRESS_KIND) :: address(1)
    value = rank + 40
    call MPI_Get_address(value, address(1), ierr)
    call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, ierr)
    call MPI_Type_commit(absolute, ierr)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 1, MPI_COMM_WORLD, ierr)
    call check(value(1) == 41, "MPI_BOTTOM")
    call check(MPI_Aint_diff(MPI_Aint_add(address(1), big), address(1)) == big, "addresses")

    ones = 1
    types = MPI_INTEGER
    offsets = [(4 * i, i = 0, ranks - 1)]
    blocks = [(10 * rank + i, i = 0, ranks - 1)]
    call MPI_Alltoallw(MPI_IN_PLACE, ones, offsets, types, blocks, ones, offsets, types, &
                       MPI_COMM_WORLD, ierr)
    call check(all(blocks == [(10 * i + rank, i = 0, ranks - 1)]), "an array of datatypes")
  end subroutine special_buffers

  subroutine strings()
    character(len=MPI_MAX_OBJECT_NAME) :: name
    character(len=8) :: short(2)
    integer :: info, length
    logical :: found
    call MPI_Comm_set_name(MPI_COMM_SELF, " a name   ", ierr)
    name = repeat("x", len(name))
    call MPI_Comm_get_name(MPI_COMM_SELF, name, length, ierr)
    call check(name == " a name" .and. length == 7, "a name keeps its first blanks")

    call MPI_Info_create(info, ierr)
    call MPI_Info_set(info, "  key ", "  a longer value  ", ierr)
    call MPI_Info_get_valuelen(info, "key", length, found, ierr)
    call check(found .and. length == 14, "a value loses blanks at both ends")
    short = "intact"
    call MPI_Info_get(info, "other", 8, short(1), found, ierr)
    call check(.not. found .and. short(1) == "intact", "a missing value changes nothing")
    call MPI_Info_get(info, "key", 8, short(1), found, ierr)
    call check(found .and. short(1) == "a longer" .and. short(2) == "intact", "a cut value")
    call MPI_Info_free(info, ierr)
  end subroutine strings

  subroutine topologies()
    integer :: comm, dims(2), coords(2), sources, destinations
    logical :: periods(2), weighted
    call MPI_Cart_create(MPI_COMM_WORLD, 2, [ranks, 1], [.true., .false.], .false., comm, ierr)
    call MPI_Cart_get(comm, 2, dims, periods, coords, ierr)
    call check(periods(1) .and. .not. periods(2) .and. coords(1) == rank, "logicals")
    call MPI_Comm_free(comm, ierr)
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [left], MPI_UNWEIGHTED, 1, [right], &
                                        MPI_UNWEIGHTED, MPI_INFO_NULL, .false., comm, ierr)
    call MPI_Dist_graph_neighbors_count(comm, sources, destinations, weighted, ierr)
    call check(sources == 1 .and. .not. weighted, "MPI_UNWEIGHTED")
    call MPI_Comm_free(comm, ierr)
  end subroutine topologies

  subroutine add_state(comm, key, state, old, new, flag, code)
    integer, intent(in) :: comm, key
    integer(MPI_ADDRESS_KIND), intent(in) :: state, old
    integer(MPI_ADDRESS_KIND), intent(out) :: new
    logical, intent(out) :: flag
    integer, intent(out) :: code
    seen_handle = comm
    new = old + state
    flag = .true.
    code = MPI_SUCCESS
  end subroutine add_state

  subroutine note_deletion(comm, key, value, state, code)
    integer, intent(in) :: comm, key
    integer(MPI_ADDRESS_KIND), intent(in) :: value, state
    integer, intent(out) :: code
    seen_value = value
    code = MPI_SUCCESS
  end subroutine note_deletion

  subroutine attributes()
    integer :: own, plain, copy, window, memory(4)
    integer(MPI_ADDRESS_KIND) :: value, address
    logical :: found
    call MPI_Comm_create_keyval(add_state, note_deletion, own, big, ierr)
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, plain, big, ierr)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, own, big + 1, ierr)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, plain, -big, ierr)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, ierr)
    call check(seen_handle == MPI_COMM_WORLD, "a callback's communicator")
    call MPI_Comm_delete_attr(MPI_COMM_WORLD, plain, ierr)
    call MPI_Comm_get_attr(copy, plain, value, found, ierr)
    call check(found .and. value == -big, "a copy outlives its original")
    call MPI_Comm_free(copy, ierr)
    call check(seen_value == 2 * big + 1, "a deleted attribute")

    call MPI_Get_address(memory, address, ierr)
    call MPI_Win_create(memory, 16_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, ierr)
    call MPI_Win_get_attr(window, MPI_WIN_BASE, value, found, ierr)
    call check(found .and. value == address, "MPI_WIN_BASE")
    call MPI_Win_get_attr(window, MPI_WIN_SIZE, value, found, ierr)
    call check(found .and. value == 16, "MPI_WIN_SIZE")
    call MPI_Win_get_attr(window, MPI_WIN_DISP_UNIT, value, found, ierr)
    call check(found .and. value == 4, "MPI_WIN_DISP_UNIT")
    call MPI_Win_free(window, ierr)
  end subroutine attributes

  subroutine note_error(comm, code)
    integer :: comm, code
    seen_handle = comm
    seen_code = code
  end subroutine note_error

  subroutine append_digit(incoming, total, length, datatype)
    integer, intent(in) :: length, datatype, incoming(length)
    integer, intent(inout) :: total(length)
    seen_handle = datatype
    total = 10 * incoming + total
  end subroutine append_digit

  subroutine handlers_and_operations()
    integer :: handler, op, class, code, total(1), length
    character(len=MPI_MAX_ERROR_STRING) :: text
    call MPI_Comm_create_errhandler(note_error, handler, ierr)
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, handler, ierr)
    total = 2
    call MPI_Send(total, 1, MPI_INTEGER, 0, -9, MPI_COMM_SELF, code)
    call MPI_Error_class(code, class, ierr)
    call check(class == MPI_ERR_TAG .and. code == seen_code, "ierror")
    call check(seen_handle == MPI_COMM_SELF, "a handler's communicator")
    call MPI_Error_string(code, text, length, ierr)
    call check(index(text, "tag is -9") > 0 .and. length == len_trim(text), "an error's text")
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL, ierr)

    call MPI_Op_create(append_digit, .false., op, ierr)
    call MPI_Reduce_local([1], total, 1, MPI_INTEGER, op, ierr)
    call check(total(1) == 12 .and. seen_handle == MPI_INTEGER, "an operation")
    call MPI_Op_free(op, ierr)
  end subroutine handlers_and_operations

  subroutine query(state, status, code)
    integer(MPI_ADDRESS_KIND), intent(in) :: state
    integer, intent(inout) :: status(MPI_STATUS_SIZE)
    integer, intent(out) :: code
    status(MPI_TAG) = int(state - big)
    call MPI_Status_set_elements(status, MPI_INTEGER, 3, code)
  end subroutine query

  subroutine forget(state, code)
    integer(MPI_ADDRESS_KIND), intent(inout) :: state
    integer, intent(out) :: code
    state = 0
    code = MPI_SUCCESS
  end subroutine forget

  subroutine cancel(state, is_complete, code)
    integer(MPI_ADDRESS_KIND), intent(inout) :: state
    logical, intent(in) :: is_complete
    integer, intent(out) :: code
    if (.not. is_complete) state = state + 1
    code = MPI_SUCCESS
  end subroutine cancel

  subroutine generalized_requests()
    integer :: request, status(MPI_STATUS_SIZE), count
    seen_value = big + 6
    call MPI_Grequest_start(query, forget, cancel, seen_value, request, ierr)
    call MPI_Cancel(request, ierr)
    call MPI_Grequest_complete(request, ierr)
    call MPI_Wait(request, status, ierr)
    call MPI_Get_count(status, MPI_INTEGER, count, ierr)
    call check(status(MPI_TAG) == 7 .and. count == 3 .and. seen_value == 0, "a generalized request")
  end subroutine generalized_requests

  subroutine write_shifted(memory, datatype, count, in_file, position, state, code)
    integer, intent(in) :: datatype, count, memory(count)
    integer, intent(out) :: in_file(count), code
    integer(MPI_OFFSET_KIND), intent(in) :: position
    integer(MPI_ADDRESS_KIND), intent(in) :: state
    in_file = memory + int(state)
    code = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER .and. position == 0)
  end subroutine write_shifted

  subroutine extent_in_file(datatype, extent, state, code)
    integer, intent(in) :: datatype
    integer(MPI_ADDRESS_KIND), intent(out) :: extent
    integer(MPI_ADDRESS_KIND), intent(in) :: state
    integer, intent(out) :: code
    integer :: size
    call MPI_Type_size(datatype, size, code)
    extent = size
  end subroutine extent_in_file

  subroutine files()
    ! MPICH 4.0's module lacks it.
    external :: MPI_CONVERSION_FN_NULL
    integer :: file(2), got(1), mode
    integer(MPI_OFFSET_KIND) :: place
    call MPI_Register_datarep("shifted", MPI_CONVERSION_FN_NULL, write_shifted, extent_in_file, &
                              100_MPI_ADDRESS_KIND, ierr)
    file = 77
    mode = MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE
    call MPI_File_open(MPI_COMM_WORLD, "data  ", mode, MPI_INFO_NULL, file(1), ierr)
    call check(ierr == MPI_SUCCESS .and. file(2) == 77, "a file handle is one integer")
    place = 0
    call MPI_File_set_view(file(1), place, MPI_INTEGER, MPI_INTEGER, "shifted", MPI_INFO_NULL, ierr)
    place = rank
    call MPI_File_write_at(file(1), place, [rank], 1, MPI_INTEGER, MPI_STATUS_IGNORE, ierr)
    call MPI_File_read_at(file(1), place, got, 1, MPI_INTEGER, MPI_STATUS_IGNORE, ierr)
    call check(ierr == MPI_SUCCESS .and. got(1) == rank + 100, "a data representation")
    call MPI_File_close(file(1), ierr)
    call check(all(file == [MPI_FILE_NULL, 77]), "a closed file")
  end subroutine files

  ! Each child reports the total length of its arguments.
  subroutine spawning()
    character(len=400) :: self(2)
    character(len=6) :: arguments(2, 3)
    integer :: children, lengths(2)
    call get_command_argument(0, self(1))
    self(2) = self(1)
    arguments(1, :) = [character(len=6) :: " a b", "c", ""]
    arguments(2, :) = [character(len=6) :: "d", "", "e"]
    call MPI_Comm_spawn_multiple(2, self, arguments, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, &
                                 MPI_COMM_WORLD, children, MPI_ERRCODES_IGNORE, ierr)
    call MPI_Allgather(lengths, 0, MPI_INTEGER, lengths, 1, MPI_INTEGER, children, ierr)
    call check(all(lengths == [4, 1]) .and. MPI_ERRCODES_IGNORE(1) == 0, "lists of arguments")
    call MPI_Comm_disconnect(children, ierr)
    call MPI_Comm_spawn(self(1), MPI_ARGV_NULL, 1, MPI_INFO_NULL, 1, MPI_COMM_WORLD, children, &
                        MPI_ERRCODES_IGNORE, ierr)
    call MPI_Allgather(lengths, 0, MPI_INTEGER, lengths, 1, MPI_INTEGER, children, ierr)
    call check(lengths(1) == 0, "MPI_ARGV_NULL")
    call MPI_Comm_disconnect(children, ierr)
  end subroutine spawning

  subroutine report_arguments(parent)
    integer, intent(inout) :: parent
    integer :: i, length, total(1), nothing(1)
    total = 0
    do i = 1, command_argument_count()
      call get_command_argument(i, length=length)
      total = total + length
    end do
    call MPI_Allgather(total, 1, MPI_INTEGER, nothing, 0, MPI_INTEGER, parent, ierr)
    call MPI_Comm_disconnect(parent, ierr)
  end subroutine report_arguments
end module use_mpi_cases

program use_mpi
  use checks, only: finish
  use use_mpi_cases
  implicit none (type)
  character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: version
  integer :: provided, parent, length

  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, ierr)
  call check(provided == MPI_THREAD_FUNNELED, "thread level")
  call MPI_Comm_get_parent(parent, ierr)
  if (parent /= MPI_COMM_NULL) then
    call report_arguments(parent)
    call MPI_Finalize(ierr)
    stop
  end if
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierr)
  left = modulo(rank - 1, ranks)
  right = modulo(rank + 1, ranks)

  call requests_and_statuses()
  call special_buffers()
  call strings()
  call topologies()
  call attributes()
  call handlers_and_operations()
  call generalized_requests()
  call files()
  call spawning()
  call MPI_Sizeof([big], length, ierr)
  call check(length == 8, "MPI_Sizeof")

  call MPI_Get_library_version(version, length, ierr)
  call MPI_Finalize(ierr)
  call finish(rank, version)
end program use_mpi
