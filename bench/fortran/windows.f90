! Windows under each kind of synchronisation, as in ../c/window.c.
module windows
    use, intrinsic :: iso_c_binding, only: c_f_pointer, c_ptr
    use harness
    implicit none (type, external)
    private
    public :: run_windows

    character(12), parameter :: accesses(*) = [character(12) :: "put", "get", "accumulate", "fetch_and_op"], &
                                syncs(*) = [character(12) :: "fence", "pscw", "lock", "flush"], &
                                kinds(*) = [character(12) :: "created", "allocated", "shared", "dynamic"]
    integer, parameter :: put = 1, get = 2, accumulate = 3, fetch_and_op = 4
    integer, parameter :: fence = 1, pscw = 2, lock = 3, flush = 4
    integer, parameter :: created = 1, from_mpi = 2, shared = 3, dynamic = 4

    integer :: access, sync
    type(MPI_Win) :: window
    type(MPI_Group) :: partner
    real(real64), pointer, contiguous, asynchronous :: memory(:)
    ! Where the peer's memory begins.
    integer(MPI_ADDRESS_KIND) :: base

contains

    subroutine run_windows(name)
        character(*), intent(in) :: name
        integer :: kind
        do access = 1, size(accesses)
            do sync = 1, size(syncs)
                do kind = 1, size(kinds)
                    if (name /= trim(accesses(access))//"_"//trim(syncs(sync))//"_"//kinds(kind)) cycle
                    call begin(1)
                    call open_window(kind)
                    do while (repeats > 0)
                        call batch()
                        call next_batch()
                    end do
                    if (kind == dynamic) call MPI_Win_detach(window, memory)
                    call MPI_Win_free(window)
                    call MPI_Group_free(partner)
                    if (kind == created .or. kind == dynamic) deallocate (memory)
                end do
            end do
        end do
    end subroutine run_windows

    subroutine open_window(kind)
        integer, intent(in) :: kind
        integer(MPI_ADDRESS_KIND) :: length
        type(MPI_Group) :: everyone
        type(c_ptr) :: address
        call MPI_Comm_group(world, everyone)
        call MPI_Group_incl(everyone, 1, [peer], partner)
        call MPI_Group_free(everyone)
        length = bytes
        base = 0
        if (kind == created .or. kind == dynamic) allocate (memory(words))
        if (kind == created) call MPI_Win_create(memory, length, 1, MPI_INFO_NULL, world, window)
        if (kind == from_mpi) call MPI_Win_allocate(length, 1, MPI_INFO_NULL, world, address, window)
        if (kind == shared) call MPI_Win_allocate_shared(length, 1, MPI_INFO_NULL, world, address, window)
        if (kind == from_mpi .or. kind == shared) call c_f_pointer(address, memory, [words])
        if (kind /= dynamic) return
        call MPI_Win_create_dynamic(MPI_INFO_NULL, world, window)
        call MPI_Win_attach(window, memory, length)
        call MPI_Get_address(memory, base)
        call MPI_Sendrecv_replace(base, 1, MPI_AINT, peer, 0, peer, 0, world, MPI_STATUS_IGNORE)
    end subroutine open_window

    subroutine batch()
        integer :: i
        call fill(repeats + rank)
        call MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window)
        memory = merge(1, 0, access == get)*out(:words)
        call MPI_Win_unlock(rank, window)
        call MPI_Barrier(world)
        if (sync == fence) call MPI_Win_fence(MPI_MODE_NOPRECEDE, window)
        if (sync == flush) call MPI_Win_lock_all(0, window)
        call start_clock()
        do i = 1, repeats
            call epoch()
        end do
        call stop_clock(1)
        if (sync == fence) call MPI_Win_fence(MPI_MODE_NOSUCCEED, window)
        if (sync == flush) call MPI_Win_unlock_all(window)
        call MPI_Barrier(world)
        call MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window)
        if (access == get) call verify_from(repeats + peer, into(:words))
        if (access == put) call verify_from(repeats + peer, memory)
        if (access == accumulate) call verify_sums(repeats, real(repeats + peer, real64), memory)
        if (access == fetch_and_op) call verify_sums(repeats, real(repeats + peer, real64), memory(:1))
        call MPI_Win_unlock(rank, window)
    end subroutine batch

    subroutine epoch()
        type(MPI_Datatype) :: t
        t = MPI_DOUBLE_PRECISION
        if (sync == pscw) call MPI_Win_post(partner, 0, window)
        if (sync == pscw) call MPI_Win_start(partner, 0, window)
        if (sync == lock) then
            call MPI_Win_lock(merge(MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE, access == get), peer, 0, window)
        end if
        if (access == put) call MPI_Put(out, words, t, peer, base, words, t, window)
        if (access == get) call MPI_Get(into, words, t, peer, base, words, t, window)
        if (access == accumulate) call MPI_Accumulate(out, words, t, peer, base, words, t, MPI_SUM, window)
        if (access == fetch_and_op) call MPI_Fetch_and_op(out, into, t, peer, base, MPI_SUM, window)
        if (sync == flush) call MPI_Win_flush(peer, window)
        if (sync == fence) call MPI_Win_fence(0, window)
        if (sync == lock) call MPI_Win_unlock(peer, window)
        if (sync == pscw) call MPI_Win_complete(window)
        if (sync == pscw) call MPI_Win_wait(window)
    end subroutine epoch
end module windows
