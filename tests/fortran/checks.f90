! Checks for the Fortran tests. It uses no MPI, so that it suits every binding.
module checks
  use, intrinsic :: iso_fortran_env, only: error_unit
  implicit none (type, external)
  private
  public :: check, finish

contains

  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(len=*), intent(in) :: what
    if (holds) return
    write (error_unit, "(2a)") "wrong: ", what
    stop 1
  end subroutine check

  ! The library's version shows the script which MPI ran.
  subroutine finish(rank, version)
    integer, intent(in) :: rank
    character(len=*), intent(in) :: version
    if (rank == 0) print "(2a)", "passed on ", trim(version)
  end subroutine finish
end module checks
