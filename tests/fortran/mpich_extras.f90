! MPICH's `use mpi_f08` gives an optional ierror to two procedures that have none in the standard.
program mpich_extras
  use checks, only: check, finish
  use mpi_f08
  implicit none (type, external)
  character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: version
  integer :: rank, length, buffer(2)
  ! The compiler could drop a value that an intent(out) argument is about to replace.
  integer, volatile :: ierror

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Pcontrol(1)
  ierror = -1
  call MPI_Pcontrol(1, ierror)
  call check(ierror == MPI_SUCCESS, "the ierror of MPI_Pcontrol")
  call MPI_F_sync_reg(buffer)
  ierror = -1
  call MPI_F_sync_reg(buffer, ierror)
  call check(ierror == MPI_SUCCESS, "the ierror of MPI_F_sync_reg")

  call MPI_Get_library_version(version, length)
  call MPI_Finalize()
  call finish(rank, version)
end program mpich_extras
