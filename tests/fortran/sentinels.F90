! A library that passes each special address. BINDING is 77 for mpif.h, 90 for mpi and 8 for mpi_f08.
#if BINDING == 8
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif
subroutine sentinels(spawns) bind(c)
  use, intrinsic :: iso_c_binding, only: c_f_pointer, c_null_ptr, c_int, c_intptr_t, c_ptr
  use checks, only: check
#if BINDING == 8
  use mpi_f08
#elif BINDING == 90
  use mpi
#endif
  implicit none
#if BINDING == 77
  include "mpif.h"
#endif
  integer(c_int), value :: spawns
  HANDLE(MPI_Datatype) :: absolute
  HANDLE(MPI_Request) :: requests(2)
  HANDLE(MPI_Comm) :: graph, children
  integer(MPI_ADDRESS_KIND) :: address(1)
  integer, volatile :: sent, got
  integer :: total, sources, destinations, ierr
  logical :: is_weighted
#ifdef AUTOMATIC
  type(c_ptr) :: detached
#endif

  total = 21
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierr)
  call check(total == 42, "MPI_IN_PLACE")

  sent = 7
  call MPI_Get_address(sent, address(1), ierr)
  call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, ierr)
  call MPI_Type_commit(absolute, ierr)
  call MPI_Sendrecv(MPI_BOTTOM, 1, absolute, 0, 5, got, 1, MPI_INTEGER, 0, 5, MPI_COMM_SELF, MPI_STATUS_IGNORE, ierr)
  call check(got == 7, "MPI_BOTTOM")
  call check(is_blank(loc(MPI_STATUS_IGNORE)), "MPI_STATUS_IGNORE")
  call MPI_Type_free(absolute, ierr)

  call MPI_Irecv(got, 1, MPI_INTEGER, 0, 5, MPI_COMM_SELF, requests(1), ierr)
  call MPI_Isend(sent, 1, MPI_INTEGER, 0, 5, MPI_COMM_SELF, requests(2), ierr)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierr)
  call check(is_blank(loc(MPI_STATUSES_IGNORE)), "MPI_STATUSES_IGNORE")

  call MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 1, [0], MPI_UNWEIGHTED, 1, [0], MPI_UNWEIGHTED, &
                                      MPI_INFO_NULL, .false., graph, ierr)
  call MPI_Dist_graph_neighbors_count(graph, sources, destinations, is_weighted, ierr)
  call check(.not. is_weighted, "MPI_UNWEIGHTED")
  call MPI_Comm_free(graph, ierr)

#ifdef AUTOMATIC
  call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0)
  call MPI_Bsend(sent, 1, MPI_INTEGER, 0, 5, MPI_COMM_SELF)
  call MPI_Recv(got, 1, MPI_INTEGER, 0, 5, MPI_COMM_SELF, MPI_STATUS_IGNORE)
  call MPI_Buffer_detach(detached, total)
  call check(transfer(detached, 0_c_intptr_t) == loc(MPI_BUFFER_AUTOMATIC), "MPI_BUFFER_AUTOMATIC")
#endif

  ! The child fails if it gets an argument.
  if (spawns == 0) return
  call mark(MPI_ERRCODES_IGNORE)
  call MPI_Comm_spawn("./host", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, children, MPI_ERRCODES_IGNORE, ierr)
  call check(MPI_ERRCODES_IGNORE(1) == -1, "MPI_ERRCODES_IGNORE")
  call MPI_Comm_disconnect(children, ierr)

contains

  logical function is_blank(status)
    integer(c_intptr_t), intent(in) :: status
    integer, pointer :: words(:)
    call c_f_pointer(transfer(status, c_null_ptr), words, [3])
    is_blank = all(words == 0)
  end function is_blank

  subroutine mark(codes)
    integer, intent(out) :: codes(1)
    codes = -1
  end subroutine mark
end subroutine sentinels
