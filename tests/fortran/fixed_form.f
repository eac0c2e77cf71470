c     An old program: mpif.h in fixed form, and MPI-1's functions.
      program fixed_form
      use checks, only: check, finish
      implicit none
      include 'mpif.h'
      integer rank, ranks, left, right, ierr, key, copy, value, n
      integer pair, extent, lengths(2), places(2), types(2)
      integer status(MPI_STATUS_SIZE), sent(4), got(4)
      logical found
      double precision start
      character*(MPI_MAX_LIBRARY_VERSION_STRING) version
      external add_state

      call MPI_INIT(ierr)
      call MPI_COMM_RANK(MPI_COMM_WORLD, rank, ierr)
      call MPI_COMM_SIZE(MPI_COMM_WORLD, ranks, ierr)
      left = mod(rank + ranks - 1, ranks)
      right = mod(rank + 1, ranks)
      start = MPI_WTIME()

c     Here addresses are default integers.
      call MPI_TYPE_EXTENT(MPI_INTEGER, extent, ierr)
      call check(extent .eq. 4, 'extent')
      sent = (/ rank, 1, 2, 3 /)
      call MPI_ADDRESS(sent(1), places(1), ierr)
      call MPI_ADDRESS(sent(4), places(2), ierr)
      places = places - places(1)
      lengths = 1
      types = MPI_INTEGER
      call MPI_TYPE_STRUCT(2, lengths, places, types, pair, ierr)
      call MPI_TYPE_COMMIT(pair, ierr)
      got = -1
      call MPI_SENDRECV(sent, 1, pair, right, 7, got, 4, MPI_INTEGER,
     &     MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, status, ierr)
      call check(all(got .eq. (/ left, 3, -1, -1 /)), 'struct')
      call check(status(MPI_SOURCE) .eq. left, 'source')
      call check(status(MPI_TAG) .eq. 7, 'tag')
      call MPI_GET_COUNT(status, MPI_INTEGER, n, ierr)
      call check(n .eq. 2, 'count')
      call MPI_TYPE_FREE(pair, ierr)
      call check(pair .eq. MPI_DATATYPE_NULL, 'freed type')

      n = 1
      call MPI_ALLREDUCE(MPI_IN_PLACE, n, 1, MPI_INTEGER, MPI_SUM,
     &     MPI_COMM_WORLD, ierr)
      call check(n .eq. ranks, 'in place')

c     And so are attributes.
      call MPI_ATTR_GET(MPI_COMM_WORLD, MPI_TAG_UB, value, found, ierr)
      call check(found .and. value .ge. 32767, 'tag bound')
      call MPI_KEYVAL_CREATE(add_state, MPI_NULL_DELETE_FN, key, -5,
     &     ierr)
      call MPI_ATTR_PUT(MPI_COMM_WORLD, key, -2, ierr)
      call MPI_COMM_DUP(MPI_COMM_WORLD, copy, ierr)
      got = 9
      call MPI_ATTR_GET(copy, key, got(1), found, ierr)
      call check(found .and. all(got .eq. (/ -7, 9, 9, 9 /)), 'copy')
      call MPI_COMM_FREE(copy, ierr)

      call check(MPI_WTIME() - start .ge. 0, 'time')
      call check(MPI_WTICK() .gt. 0 .and. MPI_WTICK() .lt. 1, 'tick')
      call MPI_GET_LIBRARY_VERSION(version, n, ierr)
      call MPI_FINALIZE(ierr)
      call finish(rank, version)
      end

      subroutine add_state(comm, key, state, old, new, flag, ierr)
      implicit none
      integer comm, key, state, old, new, ierr
      logical flag
      new = old + state
      flag = .true.
      ierr = 0
      end
