! Sends, probes, persistent requests, completion, exchanges and datatypes. There are no partitioned
! requests, because the MPIs' modules disagree on the kind of their count.
module messages
    use harness
    implicit none (type, external)
    private
    public :: run_messages

    character(20), parameter :: names(*) = [character(20) :: "pingpong", "wildcard", "probe", "iprobe", &
        "mprobe", "improbe", "ssend", "bsend", "rsend", "isend", "issend", "ibsend", "irsend", "rate", &
        "stream", "send_init", "startall", "waitall", "waitany", "waitsome", "testall", &
        "testany", "testsome", "exchange", "sendrecv", "isendrecv", "send_column", "pack_column"]
    enum, bind(c)
        enumerator :: pingpong = 1, wildcard, probe, iprobe, mprobe, improbe, ssend, bsend, rsend, isend, &
            issend, ibsend, irsend, rate, stream, send_init, startall, waitall, waitany, waitsome, &
            testall, testany, testsome, exchange, sendrecv, isendrecv, send_column, pack_column
    end enum
    integer, parameter :: parts = 8

    ! `blocks` is the number of the row's sizes that a repeat moves.
    integer :: kernel, blocks
    type(MPI_Request), allocatable :: requests(:)
    type(MPI_Datatype) :: column
    integer, allocatable :: indices(:)
    real(real64), allocatable, asynchronous :: spare(:)

contains

    subroutine run_messages(name)
        character(*), intent(in) :: name
        integer :: i, operations
        kernel = findloc(names, name, 1)
        if (kernel == 0) return
        select case (kernel)
        case (rate, stream)
            blocks = merge(64, 4, kernel == rate)
        case (startall, waitall:testsome)
            blocks = parts
        case (send_column, pack_column)
            blocks = 3
        case default
            blocks = 1
        end select
        operations = merge(2, 1, kernel <= irsend .or. kernel == send_init)
        if (kernel == rate .or. kernel == stream) operations = blocks
        if (waitall <= kernel .and. kernel <= testsome) operations = bytes
        call begin(blocks)
        call open_row(max(2*parts, operations))
        do while (repeats > 0)
            call fill(repeats + rank)
            if (ssend <= kernel .and. kernel <= irsend) call post_receive()
            call start_clock()
            do i = 1, repeats
                call step(i == repeats)
            end do
            call stop_clock(operations)
            call check()
            call next_batch()
        end do
        call close_row()
    end subroutine run_messages

    subroutine open_row(most_requests)
        integer, intent(in) :: most_requests
        integer :: i
        allocate (requests(most_requests), source=MPI_REQUEST_NULL)
        allocate (indices(most_requests), spare(bytes + MPI_BSEND_OVERHEAD))
        if (kernel == bsend .or. kernel == ibsend) call MPI_Buffer_attach(spare, 8*size(spare))
        call MPI_Type_vector(words, 1, 3, MPI_DOUBLE_PRECISION, column)
        call MPI_Type_commit(column)
        if (kernel == send_init) then
            call MPI_Send_init(out, bytes, MPI_BYTE, peer, 0, world, requests(1 + side))
            call MPI_Recv_init(into, bytes, MPI_BYTE, peer, 0, world, requests(2 - side))
        else if (kernel == startall) then
            do i = 0, parts - 1
                call MPI_Recv_init(into(1 + i*words), bytes, MPI_BYTE, peer, i, world, requests(1 + i))
                call MPI_Send_init(out(1 + i*words), bytes, MPI_BYTE, peer, i, world, requests(1 + parts + i))
            end do
        end if
    end subroutine open_row

    subroutine close_row()
        use, intrinsic :: iso_c_binding, only: c_ptr
        type(c_ptr) :: buffer
        integer :: i
        do i = 1, size(requests)
            if (requests(i) /= MPI_REQUEST_NULL) call MPI_Request_free(requests(i))
        end do
        if (kernel == bsend .or. kernel == ibsend) call MPI_Buffer_detach(buffer, i)
        call MPI_Type_free(column)
        deallocate (requests, indices, spare)
    end subroutine close_row

    subroutine check()
        integer :: i
        if (kernel < send_column) then
            if (side == 1 .or. (kernel /= rate .and. kernel /= stream)) then
                call verify_from(repeats + peer, into(:blocks*words))
            end if
            return
        end if
        do i = 0, words - 1
            call verify_from(repeats + merge(peer, rank, kernel == send_column) + 3*i, into(1 + 3*i:1 + 3*i))
        end do
    end subroutine check

    subroutine post_receive()
        call MPI_Irecv(into, bytes, MPI_BYTE, peer, 0, world, requests(1))
    end subroutine post_receive

    subroutine step(is_last)
        logical, intent(in) :: is_last
        integer :: i, unpacked
        select case (kernel)
        case (pingpong:improbe)
            if (side == 1) call receive()
            call MPI_Send(out, bytes, MPI_BYTE, peer, 0, world)
            if (side == 0) call receive()
        case (ssend:irsend)
            if (side == 0) call send_in_mode()
            call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
            if (.not. is_last) call post_receive()
            if (side == 1) call send_in_mode()
        case (rate, stream)
            call in_flight()
        case (send_init)
            do i = 1, 2
                call MPI_Start(requests(i))
                call MPI_Wait(requests(i), MPI_STATUS_IGNORE)
            end do
        case (startall)
            call MPI_Startall(2*parts, requests)
            call MPI_Waitall(2*parts, requests, MPI_STATUSES_IGNORE)
        case (waitall:testsome)
            call complete_many(bytes)
        case (exchange)
            call post_receive()
            call MPI_Isend(out, bytes, MPI_BYTE, peer, 0, world, requests(2))
            call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
        case (sendrecv)
            call MPI_Sendrecv(out, bytes, MPI_BYTE, peer, 0, into, bytes, MPI_BYTE, peer, 0, world, &
                              MPI_STATUS_IGNORE)
        case (isendrecv)
            call MPI_Isendrecv(out, bytes, MPI_BYTE, peer, 0, into, bytes, MPI_BYTE, peer, 0, world, &
                               requests(1))
            call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
        case (send_column)
            call MPI_Sendrecv(out, 1, column, peer, 0, into, 1, column, peer, 0, world, MPI_STATUS_IGNORE)
        case default
            i = 0
            unpacked = 0
            call MPI_Pack(out, 1, column, spare, 8*size(spare), i, world)
            call MPI_Unpack(spare, i, unpacked, into, 1, column, world)
        end select
    end subroutine step

    subroutine receive()
        type(MPI_Status) :: status
        type(MPI_Message) :: message
        logical :: found
        found = kernel /= iprobe .and. kernel /= improbe
        if (kernel == probe) call MPI_Probe(peer, 0, world, status)
        if (kernel == mprobe) call MPI_Mprobe(peer, 0, world, message, status)
        do while (.not. found)
            if (kernel == iprobe) call MPI_Iprobe(peer, 0, world, found, status)
            if (kernel == improbe) call MPI_Improbe(peer, 0, world, found, message, status)
        end do
        if (kernel >= mprobe) then
            call MPI_Mrecv(into, bytes, MPI_BYTE, message, MPI_STATUS_IGNORE)
        else if (kernel == wildcard) then
            call MPI_Recv(into, bytes, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, world, status)
        else
            call MPI_Recv(into, bytes, MPI_BYTE, peer, 0, world, MPI_STATUS_IGNORE)
        end if
    end subroutine receive

    subroutine send_in_mode()
        if (kernel == ssend) call MPI_Ssend(out, bytes, MPI_BYTE, peer, 0, world)
        if (kernel == bsend) call MPI_Bsend(out, bytes, MPI_BYTE, peer, 0, world)
        if (kernel == rsend) call MPI_Rsend(out, bytes, MPI_BYTE, peer, 0, world)
        if (kernel == isend) call MPI_Isend(out, bytes, MPI_BYTE, peer, 0, world, requests(2))
        if (kernel == issend) call MPI_Issend(out, bytes, MPI_BYTE, peer, 0, world, requests(2))
        if (kernel == ibsend) call MPI_Ibsend(out, bytes, MPI_BYTE, peer, 0, world, requests(2))
        if (kernel == irsend) call MPI_Irsend(out, bytes, MPI_BYTE, peer, 0, world, requests(2))
        if (kernel >= isend) call MPI_Wait(requests(2), MPI_STATUS_IGNORE)
    end subroutine send_in_mode

    subroutine in_flight()
        integer :: i
        do i = 0, blocks - 1
            if (side == 0) call MPI_Isend(out(1 + i*words), bytes, MPI_BYTE, peer, 0, world, requests(1 + i))
            if (side == 1) call MPI_Irecv(into(1 + i*words), bytes, MPI_BYTE, peer, 0, world, requests(1 + i))
        end do
        call MPI_Waitall(blocks, requests, MPI_STATUSES_IGNORE)
        if (side == 0) call MPI_Recv(into, 0, MPI_BYTE, peer, 1, world, MPI_STATUS_IGNORE)
        if (side == 1) call MPI_Send(out, 0, MPI_BYTE, peer, 1, world)
    end subroutine in_flight

    subroutine complete_many(n)
        integer, intent(in) :: n
        integer :: i, done, ended
        logical :: found
        do i = 1, n
            call MPI_Irecv(into(i), 8, MPI_BYTE, peer, i, world, requests(i))
        end do
        do i = 1, n
            call MPI_Send(out(i), 8, MPI_BYTE, peer, i, world)
        end do
        done = 0
        do while (done < n)
            found = .true.
            ended = merge(n, 1, kernel == waitall .or. kernel == testall)
            if (kernel == waitall) call MPI_Waitall(n, requests, MPI_STATUSES_IGNORE)
            if (kernel == waitany) call MPI_Waitany(n, requests, i, MPI_STATUS_IGNORE)
            if (kernel == waitsome) call MPI_Waitsome(n, requests, ended, indices, MPI_STATUSES_IGNORE)
            if (kernel == testall) call MPI_Testall(n, requests, found, MPI_STATUSES_IGNORE)
            if (kernel == testany) call MPI_Testany(n, requests, i, found, MPI_STATUS_IGNORE)
            if (kernel == testsome) call MPI_Testsome(n, requests, ended, indices, MPI_STATUSES_IGNORE)
            if (found) done = done + ended
        end do
    end subroutine complete_many
end module messages
