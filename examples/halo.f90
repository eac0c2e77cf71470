! Solves Poisson's equation on the unit square by Jacobi iteration, on a grid of ranks.
!
!   mpifort -O2 -o halo halo.f90
!   mpirun -n 4 ./halo 100
!
! The argument is the number of interior points along a side. The exact solution is
! sin(pi x) sin(pi y), and the result does not depend on the number of ranks.
program halo
  use, intrinsic :: iso_fortran_env, only: error_unit, real64
  use mpi_f08
  implicit none (type, external)

  real(real64), parameter :: pi = acos(-1.0_real64), tolerance = 1.0e-10_real64
  type(MPI_Comm) :: grid
  real(real64), allocatable, asynchronous :: u(:, :)
  real(real64), allocatable :: exact(:, :), next(:, :)
  real(real64) :: h, change, error
  integer :: n, ranks, rank, dims(2), place(2), first(2), last(2), nx, ny, i, j, iterations

  call MPI_Init()
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  dims = 0
  call MPI_Dims_create(ranks, 2, dims)
  call MPI_Cart_create(MPI_COMM_WORLD, 2, dims, [.false., .false.], .true., grid)
  call MPI_Comm_rank(grid, rank)
  call MPI_Cart_coords(grid, rank, 2, place)

  n = side()
  h = 1.0_real64 / (n + 1)
  first = place * n / dims + 1
  last = (place + 1) * n / dims
  nx = last(1) - first(1) + 1
  ny = last(2) - first(2) + 1
  allocate (u(0:nx + 1, 0:ny + 1), next(nx, ny), exact(nx, ny), source=0.0_real64)
  do concurrent (i = 1:nx, j = 1:ny)
    exact(i, j) = sin(pi * h * (first(1) + i - 1)) * sin(pi * h * (first(2) + j - 1))
  end do

  iterations = 0
  change = huge(change)
  do while (change > tolerance)
    call exchange_halos()
    next = (u(0:nx - 1, 1:ny) + u(2:nx + 1, 1:ny) + u(1:nx, 0:ny - 1) + u(1:nx, 2:ny + 1) &
            + 2 * (pi * h)**2 * exact) / 4
    change = largest(maxval(abs(next - u(1:nx, 1:ny))))
    u(1:nx, 1:ny) = next
    iterations = iterations + 1
  end do

  error = largest(maxval(abs(u(1:nx, 1:ny) - exact)))
  if (rank == 0) print "(i0, a, es8.2)", iterations, " iterations, error ", error
  call MPI_Finalize()

contains

  integer function side()
    character(len=20) :: argument
    integer :: status
    side = 100
    status = 0
    if (command_argument_count() > 0) then
      call get_command_argument(1, argument)
      read (argument, *, iostat=status) side
    end if
    if (status /= 0 .or. side < maxval(dims)) then
      if (rank == 0) write (error_unit, "(a, i0)") "usage: halo [N], with N at least ", maxval(dims)
      call MPI_Finalize()
      stop 2, quiet=.true.
    end if
  end function side

  ! A row of `u` is not contiguous. It is passed as an array section, with no copy and no datatype.
  subroutine exchange_halos()
    type(MPI_Request) :: requests(8)
    integer :: west, east, south, north
    call MPI_Cart_shift(grid, 0, 1, west, east)
    call MPI_Cart_shift(grid, 1, 1, south, north)
    call MPI_Irecv(u(0, 1:ny), ny, MPI_REAL8, west, 0, grid, requests(1))
    call MPI_Irecv(u(nx + 1, 1:ny), ny, MPI_REAL8, east, 0, grid, requests(2))
    call MPI_Irecv(u(1:nx, 0), nx, MPI_REAL8, south, 0, grid, requests(3))
    call MPI_Irecv(u(1:nx, ny + 1), nx, MPI_REAL8, north, 0, grid, requests(4))
    call MPI_Isend(u(1, 1:ny), ny, MPI_REAL8, west, 0, grid, requests(5))
    call MPI_Isend(u(nx, 1:ny), ny, MPI_REAL8, east, 0, grid, requests(6))
    call MPI_Isend(u(1:nx, 1), nx, MPI_REAL8, south, 0, grid, requests(7))
    call MPI_Isend(u(1:nx, ny), nx, MPI_REAL8, north, 0, grid, requests(8))
    call MPI_Waitall(8, requests, MPI_STATUSES_IGNORE)
  end subroutine exchange_halos

  real(real64) function largest(mine)
    real(real64), intent(in) :: mine
    call MPI_Allreduce(mine, largest, 1, MPI_REAL8, MPI_MAX, grid)
  end function largest
end program halo
