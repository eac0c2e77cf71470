! Independent, collective and shared-pointer I/O, with the records of ../c/file.c.
module files
    use harness
    implicit none (type, external)
    private
    public :: run_files

    character(16), parameter :: names(*) = [character(16) :: "write_at", "write_at_all", "write_ordered", &
        "write_shared", "read_shared", "read_ordered", "read_at_all", "read_at"]
    enum, bind(c)
        enumerator :: write_at = 1, write_at_all, write_ordered, write_shared, read_shared, read_ordered, &
            read_at_all, read_at
    end enum

    type(MPI_File) :: file

contains

    subroutine run_files(name)
        character(*), intent(in) :: name
        integer :: kernel, first, i
        kernel = findloc(names, name, 1)
        if (kernel == 0) return
        call begin(1)
        call MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL)
        call MPI_File_open(world, "bench.data", MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                           MPI_INFO_NULL, file)
        do while (repeats > 0)
            ! At the shared pointer, any rank may get any record.
            first = repeats + merge(0, rank, kernel == write_shared .or. kernel == read_shared)
            call fill(first)
            do i = 1, merge(repeats, 0, kernel >= read_shared)
                call move_record(write_at, i)
            end do
            if (write_ordered <= kernel .and. kernel <= read_ordered) then
                call MPI_File_seek_shared(file, 0_MPI_OFFSET_KIND, MPI_SEEK_SET)
            end if
            call start_clock()
            do i = 1, repeats
                call move_record(kernel, i)
            end do
            call stop_clock(1)
            call MPI_Barrier(world)
            do i = 1, merge(0, repeats, kernel >= read_shared)
                into(1) = -1
                call move_record(read_at, i)
                call verify_from(first, into(:words))
            end do
            call verify_from(first, into(:words))
            call next_batch()
        end do
        call MPI_File_close(file)
    end subroutine run_files

    subroutine move_record(how, turn)
        integer, intent(in) :: how, turn
        integer(MPI_OFFSET_KIND) :: at
        at = ((turn - 1_MPI_OFFSET_KIND)*ranks + rank)*bytes
        if (how == write_at) call MPI_File_write_at(file, at, out, bytes, MPI_BYTE, MPI_STATUS_IGNORE)
        if (how == write_at_all) call MPI_File_write_at_all(file, at, out, bytes, MPI_BYTE, MPI_STATUS_IGNORE)
        if (how == write_ordered) call MPI_File_write_ordered(file, out, bytes, MPI_BYTE, MPI_STATUS_IGNORE)
        if (how == write_shared) call MPI_File_write_shared(file, out, bytes, MPI_BYTE, MPI_STATUS_IGNORE)
        if (how == read_shared) call MPI_File_read_shared(file, into, bytes, MPI_BYTE, MPI_STATUS_IGNORE)
        if (how == read_ordered) call MPI_File_read_ordered(file, into, bytes, MPI_BYTE, MPI_STATUS_IGNORE)
        if (how == read_at_all) call MPI_File_read_at_all(file, at, into, bytes, MPI_BYTE, MPI_STATUS_IGNORE)
        if (how == read_at) call MPI_File_read_at(file, at, into, bytes, MPI_BYTE, MPI_STATUS_IGNORE)
    end subroutine move_record
end module files
