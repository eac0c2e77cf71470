! Sums pairs of ELEMENT as DATATYPE. BINDING is 77 for mpif.h, 90 for mpi and 8 for mpi_f08.
#ifndef ARGUMENT
#define ARGUMENT integer(4)
#endif
program wide_kinds
#if BINDING == 8
  use mpi_f08
#elif BINDING == 90
  use mpi
#endif
  implicit none
#if BINDING == 77
  include "mpif.h"
#endif
  ! A legacy program may have variables that are named after intrinsics.
  ARGUMENT :: kind, ishft, ierr
  ELEMENT :: values(3)

  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, kind, ierr)
  call MPI_Comm_size(MPI_COMM_WORLD, ishft, ierr)
  values = [1, 20, 300]
  call MPI_Allreduce(MPI_IN_PLACE, values, 2_4, DATATYPE, MPI_SUM, MPI_COMM_WORLD, ierr)
  if (kind == 0) print "(a, 3(1x, i0))", "sums", int(values)
  call MPI_Finalize(ierr)
end program wide_kinds
