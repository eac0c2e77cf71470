! Arrays in device memory, as OpenACC's host_data and OpenMP's use_device_addr give them.
module device_arrays
  use, intrinsic :: iso_c_binding, only: c_f_pointer, c_loc, c_ptr, c_size_t
  use checks, only: check
  implicit none

  interface
    type(c_ptr) function device_allocate(bytes) bind(c)
      import
      implicit none (type, external)
      integer(c_size_t), value :: bytes
    end function device_allocate

    subroutine device_copy(to, from, bytes) bind(c)
      import
      implicit none (type, external)
      type(c_ptr), value :: to, from
      integer(c_size_t), value :: bytes
    end subroutine device_copy
  end interface

  integer(c_size_t), parameter :: bytes = 4 * 6 * 5
  integer :: rank, peer
  integer, pointer, contiguous, asynchronous :: mine(:, :), got(:, :)
  integer :: peers(6, 5), sums(6, 5), wanted(6, 5)

contains

  function values_of(owner) result(values)
    integer, intent(in) :: owner
    integer :: values(6, 5), i
    values = reshape([(1000 * owner + i, i = 1, 30)], shape(values))
  end function values_of

  subroutine upload(array, values)
    integer, pointer, contiguous, intent(in) :: array(:, :)
    integer, target, intent(in) :: values(6, 5)
    call device_copy(c_loc(array), c_loc(values), bytes)
  end subroutine upload

  subroutine prepare()
    call c_f_pointer(device_allocate(bytes), mine, [6, 5])
    call c_f_pointer(device_allocate(bytes), got, [6, 5])
    peer = 1 - rank
    peers = values_of(peer)
    sums = values_of(0) + values_of(1)
    wanted = -1
    call upload(mine, values_of(rank))
    call upload(got, wanted)
  end subroutine prepare

  ! Compares `got` with `wanted`, and clears both.
  subroutine compare(what)
    character(len=*), intent(in) :: what
    integer, target :: copy(6, 5)
    call device_copy(c_loc(copy), c_loc(got), bytes)
    call check(all(copy == wanted), what)
    wanted = -1
    call upload(got, wanted)
  end subroutine compare

  subroutine with_mpif_h()
    ! allow(OB201)
    include "mpif.h"
    integer :: supported, ierror
    call MPI_Sendrecv(mine, 30, MPI_INTEGER, peer, 0, got, 30, MPI_INTEGER, peer, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror)
    wanted = peers
    call compare("mpif.h")
    call MPIX_Query_cuda_support(supported)
    call check(supported == 1, "MPIX_Query_cuda_support")
  end subroutine with_mpif_h

  subroutine with_use_mpi()
    use mpi
    integer :: ierror
    call MPI_Allreduce(mine(:, 2:3), got(1, 4), 12, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
    wanted(:, 4:5) = sums(:, 2:3)
    call compare("use mpi")
  end subroutine with_use_mpi

  subroutine with_sections()
    use mpi_f08
    type(MPI_Request) :: request
    logical :: has_cuda, has_hip
    integer :: round
    call MPI_Sendrecv(mine(2, :), 5, MPI_INTEGER, peer, 0, got(6:2:-1, 3), 5, MPI_INTEGER, peer, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    wanted(6:2:-1, 3) = peers(2, :)
    call compare("a message between sections")

    call MPI_Allreduce(mine(1:2, 5:1:-2), got(1:6:2, 1:2), 6, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    wanted(1:6:2, 1:2) = reshape(sums(1:2, 5:1:-2), [3, 2])
    call compare("a reduction of sections")

    ! The program changes an element of the section that the operation leaves alone.
    call MPI_Iallreduce(mine(3, :), got(4, :), 3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request)
    call MPI_Sendrecv(77, 1, MPI_INTEGER, 0, 0, got(4, 5), 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, &
                      MPI_STATUS_IGNORE)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    wanted(4, :) = [sums(3, 1:3), -1, 77]
    call compare("a nonblocking reduction")

    call MPI_Allreduce_init(mine(5, :), got(1, :), 5, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, &
                            MPI_INFO_NULL, request)
    do round = 1, 2
      call upload(mine, values_of(rank) + round)
      call MPI_Start(request)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
      wanted(1, :) = sums(5, :) + 2 * round
      call compare("a persistent reduction")
    end do
    call MPI_Request_free(request)

    call MPIX_GPU_query_support(0, has_cuda)
    call MPIX_GPU_query_support(2, has_hip)
    call check(has_cuda .and. .not. has_hip, "MPIX_GPU_query_support")
  end subroutine with_sections
end module device_arrays

program device
  use checks, only: finish
  use device_arrays
  use mpi_f08
  implicit none (type, external)
  character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: version
  integer :: length
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call prepare()
  call with_mpif_h()
  call with_use_mpi()
  call with_sections()
  call MPI_Get_library_version(version, length)
  call MPI_Finalize()
  call finish(rank, version)
end program device
