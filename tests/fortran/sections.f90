! Array sections as buffers. Each result is compared with what Fortran's own assignment gives.
module section_cases
  use checks, only: check
  use mpi_f08
  implicit none (type, external)

  integer :: rank, ranks, left, right
  integer, asynchronous :: mine(6, 5, 4), got(6, 5, 4)
  integer :: lefts(6, 5, 4), wanted(6, 5, 4)

contains

  function values_of(owner) result(values)
    integer, intent(in) :: owner
    integer :: values(6, 5, 4), i
    values = reshape([(1000 * owner + i, i = 1, 120)], shape(values))
  end function values_of

  subroutine reset()
    mine = values_of(rank)
    lefts = values_of(left)
    got = -1
    wanted = -1
  end subroutine reset

  subroutine messages()
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: status
    type(MPI_Datatype) :: every_third
    integer :: count, sent(12), round
    ! Every length of message, between sections of different shapes, one of them backwards.
    do count = 0, 12
      call reset()
      call MPI_Irecv(got(2:3, 5:1:-2, 2:4:2), 12, MPI_INTEGER, left, 0, MPI_COMM_WORLD, requests(1))
      call MPI_Isend(mine(1:6:2, 3, :), count, MPI_INTEGER, right, 0, MPI_COMM_WORLD, requests(2))
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
      sent = reshape(lefts(1:6:2, 3, :), [12])
      sent(count + 1:) = -1
      wanted(2:3, 5:1:-2, 2:4:2) = reshape(sent, [2, 3, 2])
      call check(all(got == wanted), "a nonblocking message")
    end do

    call reset()
    call MPI_Type_vector(2, 1, 3, MPI_INTEGER, every_third)
    call MPI_Type_commit(every_third)
    call MPI_Sendrecv(mine(2, :, 1), 1, every_third, right, 0, got(1, 1, :), 4, MPI_INTEGER, &
                      left, 0, MPI_COMM_WORLD, status)
    call MPI_Get_count(status, MPI_INTEGER, count)
    wanted(1, 1, 1:2) = lefts(2, [1, 4], 1)
    call check(all(got == wanted) .and. count == 2, "a datatype applies to the section's elements")

    call reset()
    call MPI_Recv_init(got(3, :, 2), 5, MPI_INTEGER, left, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Send_init(mine(4, :, 3), 5, MPI_INTEGER, right, 0, MPI_COMM_WORLD, requests(2))
    do round = 1, 2
      mine = values_of(rank) + round
      call MPI_Startall(2, requests)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
      wanted(3, :, 2) = lefts(4, :, 3) + round
      call check(all(got == wanted), "a persistent message")
    end do
  end subroutine messages

  subroutine collectives()
    type(MPI_Request) :: request, never_freed
    integer :: total(6, 5, 4), owner, round
    call reset()
    total = 0
    do owner = 0, ranks - 1
      total = total + values_of(owner)
    end do
    call MPI_Allreduce(mine(1, :, :), got(2, :, :), 20, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    wanted(2, :, :) = total(1, :, :)
    call check(all(got == wanted), "a reduction")

    ! The program may change the part of a section that the operation does not use.
    call reset()
    call MPI_Iallgather(mine(1, 1:3:2, 1), 2, MPI_INTEGER, got(1, :, :), 2, MPI_INTEGER, &
                        MPI_COMM_WORLD, request)
    got(1, 5, 4) = 8
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    wanted(1, :, :) = reshape([(1000 * owner + [1, 13], owner = 0, ranks - 1)], [5, 4], [-1])
    wanted(1, 5, 4) = 8
    call check(all(got == wanted), "a nonblocking collective")

    call MPI_Allreduce_init(MPI_IN_PLACE, got(::5, 2, :), 8, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, &
                            MPI_INFO_NULL, request)
    do round = 1, 2
      got = values_of(rank) * round
      wanted = got
      call MPI_Start(request)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
      wanted(::5, 2, :) = total(::5, 2, :) * round
      call check(all(got == wanted), "a persistent collective")
    end do
    call MPI_Request_free(request)
    call MPI_Scan_init(mine(1, :, 1), got(1, :, 1), 5, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, &
                       MPI_INFO_NULL, never_freed)
  end subroutine collectives

  subroutine windows_and_files()
    type(MPI_Win) :: window
    type(MPI_File) :: file
    type(MPI_Request) :: request
    integer(MPI_OFFSET_KIND) :: place
    call reset()
    call MPI_Win_create(mine, 480_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window)
    call MPI_Win_fence(0, window)
    call MPI_Get(got(6, 1, :), 4, MPI_INTEGER, left, 1_MPI_ADDRESS_KIND, 4, MPI_INTEGER, window)
    call MPI_Win_fence(0, window)
    call MPI_Win_free(window)
    wanted(6, 1, :) = lefts(2:5, 1, 1)
    call check(all(got == wanted), "a one-sided call")

    call MPI_File_open(MPI_COMM_WORLD, "rows", MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file)
    place = 20 * rank
    call MPI_File_write_at_all(file, place, mine(2, :, 2), 5, MPI_INTEGER, MPI_STATUS_IGNORE)
    call MPI_File_iread_at(file, place, got(3, :, 3), 5, MPI_INTEGER, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_File_close(file)
    wanted(3, :, 3) = mine(2, :, 2)
    call check(all(got == wanted), "a file")
  end subroutine windows_and_files

  subroutine refusals()
    type(MPI_Win) :: window
    integer :: code, class
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN)
    call MPI_Send(mine(1, :, 1), 6, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_SELF, code)
    call MPI_Error_class(code, class)
    call check(class == MPI_ERR_BUFFER, "a message longer than its section")
    call MPI_Win_create(mine(1, :, 1), 20_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_SELF, window, code)
    call MPI_Error_class(code, class)
    call check(class == MPI_ERR_BUFFER, "a window with gaps")
  end subroutine refusals
end module section_cases

program sections
  use checks, only: finish
  use section_cases
  implicit none (type, external)
  character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: version
  integer :: length

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  left = modulo(rank - 1, ranks)
  right = modulo(rank + 1, ranks)
  call check(MPI_SUBARRAYS_SUPPORTED, "MPI_SUBARRAYS_SUPPORTED")
  call messages()
  call collectives()
  call windows_and_files()
  call refusals()
  call MPI_Get_library_version(version, length)
  call MPI_Finalize()
  call finish(rank, version)
end program sections
