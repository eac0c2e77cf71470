! Rank 0 stops without MPI_Finalize, and the others recover. The macros choose the binding.
program survivors
#if defined(F08)
  use mpi_f08
  use mpi_f08_ext
#elif !defined(MPIF)
  use mpi
  use mpi_ext
#endif
  implicit none
#ifdef MPIF
  include 'mpif.h'
  include 'mpif-ext.h'
#endif
#ifdef F08
  type(MPI_Comm) :: shrunk
  type(MPI_Comm), volatile :: again
  type(MPI_Group) :: group
  type(MPI_Request) :: request
#else
  integer :: shrunk, group, request
  integer, volatile :: again
#endif
  integer(MPI_ADDRESS_KIND) :: is_tolerant
  integer :: rank, count, ierror
  integer, volatile :: flag
  logical :: answer

  call MPI_Init(ierror)
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, is_tolerant, answer, ierror)
  call check(answer .and. is_tolerant == 1 .and. OMPI_HAVE_MPI_EXT_FTMPI == 1, 'MPIX_FT')
  if (rank == 0) stop

  call MPI_Barrier(MPI_COMM_WORLD, ierror)
  call check(ierror == MPIX_ERR_PROC_FAILED, 'barrier')
  flag = 4 + rank
  call MPIX_Comm_agree(MPI_COMM_WORLD, flag, ierror)
  call check(ierror == MPIX_ERR_PROC_FAILED .and. flag == 4, 'agree')
  call MPIX_Comm_get_failed(MPI_COMM_WORLD, group, ierror)
  call MPI_Group_size(group, count, ierror)
  call check(count == 1, 'get_failed')
  call MPIX_Comm_ack_failed(MPI_COMM_WORLD, 0, count, ierror)
  call check(count == 0, 'ack_failed')
  call MPIX_Comm_failure_ack(MPI_COMM_WORLD, ierror)
  call MPIX_Comm_failure_get_acked(MPI_COMM_WORLD, group, ierror)
  call MPI_Group_size(group, count, ierror)
  call check(count == 1, 'failure_get_acked')
  flag = 8 + rank
  call MPIX_Comm_iagree(MPI_COMM_WORLD, flag, request, ierror)
  call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
  call check(ierror == MPI_SUCCESS .and. flag == 8, 'iagree')

  call MPIX_Comm_shrink(MPI_COMM_WORLD, shrunk, ierror)
  call MPIX_Comm_revoke(shrunk, ierror)
  call MPIX_Comm_is_revoked(shrunk, answer, ierror)
  call MPI_Barrier(shrunk, ierror)
  call check(answer .and. ierror == MPIX_ERR_REVOKED, 'revoke')
  call PMPIX_Comm_ishrink(shrunk, again, request, ierror)
  call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
  call MPI_Comm_size(again, count, ierror)
  call MPI_Finalize(ierror)
  print '(i0, a)', count, ' ranks are left'

contains
  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    print *, what, ' is wrong'
    call MPI_Abort(MPI_COMM_WORLD, 1, ierror)
  end subroutine
end program
