! The rows of ../c through mpi_f08. A row that has no kernel here is passed over.
!
!   mpirun -n RANKS bench SECONDS KERNEL:SIZE...
program bench
    use harness
    use collectives, only: run_collectives
    use files, only: run_files
    use messages, only: run_messages
    use objects, only: run_objects
    use windows, only: run_windows
    implicit none (type, external)

    character(*), parameter :: multiple = "multiple_"
    character(96) :: argument
    real(real64) :: seconds_per_row
    integer :: i, first, colon, provided

    ! The rows for threads have a job of their own.
    call get_command_argument(2, argument)
    first = merge(1 + len(multiple), 1, index(argument, multiple) == 1)
    call MPI_Init_thread(merge(MPI_THREAD_MULTIPLE, MPI_THREAD_SINGLE, first > 1), provided)
    world = MPI_COMM_WORLD
    call MPI_Comm_rank(world, rank)
    call MPI_Comm_size(world, ranks)
    peer = ieor(rank, 1)
    side = iand(rank, 1)
    call get_command_argument(1, argument)
    read (argument, *) seconds_per_row
    call harness_open(rank, ranks, seconds_per_row)
    call MPI_Barrier(world)
    do i = 2, command_argument_count()
        call get_command_argument(i, argument)
        row = trim(argument)
        colon = index(row, ":")
        read (row(colon + 1:), *) bytes
        words = bytes/8
        has_begun = .false.
        call run_messages(row(first:colon - 1))
        call run_collectives(row(first:colon - 1))
        call run_windows(row(first:colon - 1))
        call run_files(row(first:colon - 1))
        call run_objects(row(first:colon - 1))
        if (.not. has_begun) cycle
        call MPI_Barrier(world)
        call harness_end()
    end do
    call MPI_Finalize()
end program bench
