! What MPI 4 added to `use mpi_f08`: large counts, sessions and sized strings.
program newer
  use checks, only: check, finish
  use mpi_f08
  implicit none (type, external)
  integer(MPI_COUNT_KIND), parameter :: many = 2_MPI_COUNT_KIND**33
  integer(MPI_COUNT_KIND) :: bytes
  character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: version
  character(len=20) :: text
  type(MPI_Datatype) :: long
  type(MPI_Session) :: session
  type(MPI_Info) :: info
  type(MPI_Status) :: status
  integer :: rank, length, got(2), old_status(MPI_STATUS_SIZE)
  logical :: found

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)

  call MPI_Type_contiguous(many, MPI_INTEGER, long)
  call MPI_Type_size(long, bytes)
  call MPI_Type_size(long, length)
  call check(bytes == 4 * many .and. length == MPI_UNDEFINED, "both forms under one name")
  call MPI_Gatherv([4, 5], 2_MPI_COUNT_KIND, MPI_INTEGER, got, [2_MPI_COUNT_KIND], &
                   [0_MPI_ADDRESS_KIND], MPI_INTEGER, 0, MPI_COMM_SELF)
  call check(all(got == [4, 5]), "arrays of large counts")

  call MPI_Info_create(info)
  call MPI_Info_set(info, "key", "a value")
  text = "intact"
  length = 0
  call MPI_Info_get_string(info, "key", length, text, found)
  call check(found .and. length == 7 .and. text == "intact", "asking for a length")
  length = 3
  call MPI_Info_get_string(info, "key", length, text, found)
  call check(length == 7 .and. text == "a v", "too little room")
  call MPI_Info_get_string(info, "key", length, text, found)
  call check(length == 7 .and. text == "a value", "just enough room")

  call MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, session)
  length = len(text)
  call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, length, text)
  call check(text == "mpi://WORLD" .and. length == 11, "a process set")
  call MPI_Session_finalize(session)

  status%MPI_TAG = 31
  call MPI_Status_f082f(status, old_status)
  status%MPI_TAG = 0
  call MPI_Status_f2f08(old_status, status)
  call check(status%MPI_TAG == 31 .and. old_status(MPI_TAG) == 31, "converted statuses")

  call MPI_Get_library_version(version, length)
  call MPI_Finalize()
  call finish(rank, version)
end program newer
