! A profiler replaces a procedure of each binding, and reaches MPI through its PMPI_ twin.
module profile
  implicit none (type, external)
  integer :: barriers = 0, barriers_f08 = 0

contains

  subroutine old_style_barrier()
    use mpi, only: MPI_Barrier, MPI_COMM_WORLD
    integer :: ierr
    call MPI_Barrier(MPI_COMM_WORLD, ierr)
  end subroutine old_style_barrier
end module profile

subroutine MPI_Barrier(comm, ierror)
  use mpi, only: PMPI_Barrier
  use profile, only: barriers
  implicit none (type, external)
  integer, intent(in) :: comm
  integer, intent(out) :: ierror
  barriers = barriers + 1
  call PMPI_Barrier(comm, ierror)
end subroutine MPI_Barrier

subroutine MPI_Barrier_f08(comm, ierror)
  use mpi_f08, only: MPI_Comm, PMPI_Barrier
  use profile, only: barriers_f08
  implicit none (type, external)
  type(MPI_Comm), intent(in) :: comm
  integer, optional, intent(out) :: ierror
  barriers_f08 = barriers_f08 + 1
  call PMPI_Barrier(comm, ierror)
end subroutine MPI_Barrier_f08

program profiled
  use checks, only: check, finish
  use mpi_f08
  use profile, only: barriers, barriers_f08, old_style_barrier
  implicit none (type, external)
  character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: version
  class(*), allocatable :: anything
  integer :: rank, length

  call MPI_Init()
  call PMPI_Comm_rank(MPI_COMM_WORLD, rank)
  call PMPI_Bcast(rank, 1, MPI_INTEGER, 0, MPI_COMM_SELF)
  call old_style_barrier()
  call MPI_Barrier(MPI_COMM_WORLD)
  call MPI_Barrier(MPI_COMM_SELF)
  call check(barriers == 1 .and. barriers_f08 == 2, "each call is seen once")

  ! This needs the modules' own object code.
  allocate (anything, source=MPI_COMM_WORLD)
  call check(storage_size(anything) == 32, "a handle as class(*)")
  call MPI_Get_library_version(version, length)
  call MPI_Finalize()
  call finish(rank, version)
end program profiled
