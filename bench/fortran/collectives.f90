! The collectives in each of their forms, with the blocks and roots of ../c/collective.c.
module collectives
    use harness
    implicit none (type, external)
    private
    public :: run_collectives

    character(20), parameter :: names(*) = [character(20) :: "barrier", "bcast", "gather", "gatherv", &
        "scatter", "scatterv", "allgather", "allgatherv", "alltoall", "alltoallv", "reduce", "allreduce", &
        "reduce_scatter", "reduce_scatter_block", "scan", "exscan", "neighbor_allgather", "neighbor_alltoall"]
    enum, bind(c)
        enumerator :: barrier = 1, bcast, gather, gatherv, scatter, scatterv, allgather, allgatherv, &
            alltoall, alltoallv, reduce, allreduce, reduce_scatter, reduce_scatter_block, scan, exscan, &
            neighbor_allgather, neighbor_alltoall
        enumerator :: blocking, nonblocking, persistent, in_place
    end enum

    integer :: kernel, form, n
    type(MPI_Comm) :: comm
    type(MPI_Op) :: op
    ! For each block: whom it comes from, its length and its place.
    integer, allocatable, asynchronous :: sources(:), counts(:), places(:)

contains

    subroutine run_collectives(name)
        character(*), intent(in) :: name
        type(MPI_Request) :: requests(0:ranks - 1)
        integer :: i, root, roots
        call look_up(name)
        if (kernel == 0) return
        call begin(ranks)
        call open_row()
        if (name == "allreduce_user") call MPI_Op_create(user_add, .true., op)
        roots = merge(ranks, 1, (bcast <= kernel .and. kernel <= scatterv) .or. kernel == reduce)
        do root = 0, roots - 1
            if (form == persistent) call issue(root, requests(root))
        end do
        do while (repeats > 0)
            call prepare()
            root = 0
            call start_clock()
            do i = 1, repeats
                if (form /= persistent) call issue(root, requests(root))
                if (form == persistent) call MPI_Start(requests(root))
                if (form == nonblocking .or. form == persistent) then
                    call MPI_Wait(requests(root), MPI_STATUS_IGNORE)
                end if
                root = merge(root + 1, 0, root + 1 < roots)
            end do
            call stop_clock(1)
            if (form == in_place) then
                ! Each call has fed on the last one's result.
                call prepare()
                call issue(0, requests(0))
            end if
            call check()
            call next_batch()
        end do
        do root = 0, roots - 1
            if (form == persistent) call MPI_Request_free(requests(root))
        end do
        if (comm /= world) call MPI_Comm_free(comm)
        if (op /= MPI_SUM) call MPI_Op_free(op)
    end subroutine run_collectives

    subroutine look_up(name)
        character(*), intent(in) :: name
        do kernel = size(names), 1, -1
            form = 0
            if (name == names(kernel)) form = blocking
            if (name == "i"//names(kernel)) form = nonblocking
            if (name == trim(names(kernel))//"_init") form = persistent
            if (name == "allreduce_user" .and. kernel == allreduce) form = blocking
            if (name == trim(names(kernel))//"_in_place" .and. &
                any(kernel == [alltoall, allreduce, reduce_scatter_block, scan, exscan])) form = in_place
            if (form /= 0) return
        end do
    end subroutine look_up

    ! The standard gives these arguments no intent.
    ! allow(missing-intent)
    subroutine user_add(left, right, count, datatype)
        use, intrinsic :: iso_c_binding, only: c_f_pointer, c_ptr
        type(c_ptr), value :: left, right
        integer :: count
        type(MPI_Datatype) :: datatype
        real(real64), pointer :: a(:), b(:)
        integer :: i
        call require(datatype == MPI_DOUBLE_PRECISION)
        call c_f_pointer(left, a, [count])
        call c_f_pointer(right, b, [count])
        do i = 1, count
            b(i) = a(i) + b(i)
        end do
    end subroutine user_add

    subroutine open_row()
        integer :: i, halved
        comm = world
        op = MPI_SUM
        sources = [(i, i=0, ranks - 1)]
        if (kernel >= neighbor_allgather) then
            sources = modulo([rank - 1, rank + 1], ranks)
            call MPI_Dist_graph_create_adjacent(world, 2, sources, [1, 1], 2, [sources(2), sources(1)], &
                                                [1, 1], MPI_INFO_NULL, .false., comm)
        end if
        halved = merge(words/2, 0, any(kernel == [gatherv, scatterv, allgatherv, alltoallv, reduce_scatter]))
        n = words - halved*mod(rank, 2)
        counts = words - halved*mod(sources + merge(rank, 0, kernel == alltoallv), 2)
        places = [(i*words, i=0, size(sources) - 1)]
    end subroutine open_row

    subroutine prepare()
        call fill(repeats + rank)
        if (form == in_place .or. (kernel == bcast .and. rank == 0)) into(:) = out
    end subroutine prepare

    subroutine check()
        integer :: i, terms, first
        first = repeats
        if (any(kernel == [gather, gatherv, reduce]) .and. rank >= repeats) return
        select case (kernel)
        case (barrier)
        case (bcast)
            call verify_from(first, into(:n))
        case (scatter, scatterv)
            call verify_from(first + mod(repeats - 1, ranks) + rank*words, into(:n))
        case (reduce:exscan)
            terms = merge(rank + 1, merge(rank, ranks, kernel == exscan), kernel == scan)
            if (kernel == reduce_scatter .or. kernel == reduce_scatter_block) then
                first = first + sum(counts(:rank))
            end if
            if (terms > 0) call verify_sums(terms, first + (terms - 1)/2.0_real64, into(:n))
        case default
            if (kernel == alltoall .or. kernel == alltoallv) first = first + rank*words
            do i = 1, size(sources)
                call verify_from(first + sources(i) + merge(places(i), 0, kernel == neighbor_alltoall), &
                                 into(places(i) + 1:places(i) + counts(i)))
            end do
        end select
    end subroutine check

    ! Makes the call, or its request.
    subroutine issue(root, request)
        integer, intent(in) :: root
        type(MPI_Request), intent(inout) :: request
        type(MPI_Datatype) :: t
        type(MPI_Info) :: info
        t = MPI_DOUBLE_PRECISION
        info = MPI_INFO_NULL
        if (form == in_place) then
            if (kernel == alltoall) call MPI_Alltoall(MPI_IN_PLACE, n, t, into, n, t, comm)
            if (kernel == allreduce) call MPI_Allreduce(MPI_IN_PLACE, into, n, t, op, comm)
            if (kernel == reduce_scatter_block) then
                call MPI_Reduce_scatter_block(MPI_IN_PLACE, into, n, t, op, comm)
            end if
            if (kernel == scan) call MPI_Scan(MPI_IN_PLACE, into, n, t, op, comm)
            if (kernel == exscan) call MPI_Exscan(MPI_IN_PLACE, into, n, t, op, comm)
        end if
        select case (kernel)
        case (barrier)
            if (form == blocking) call MPI_Barrier(comm)
            if (form == nonblocking) call MPI_Ibarrier(comm, request)
            if (form == persistent) call MPI_Barrier_init(comm, info, request)
        case (bcast)
            if (form == blocking) call MPI_Bcast(into, n, t, root, comm)
            if (form == nonblocking) call MPI_Ibcast(into, n, t, root, comm, request)
            if (form == persistent) call MPI_Bcast_init(into, n, t, root, comm, info, request)
        case (gather)
            if (form == blocking) call MPI_Gather(out, n, t, into, n, t, root, comm)
            if (form == nonblocking) call MPI_Igather(out, n, t, into, n, t, root, comm, request)
            if (form == persistent) call MPI_Gather_init(out, n, t, into, n, t, root, comm, info, request)
        case (gatherv)
            if (form == blocking) call MPI_Gatherv(out, n, t, into, counts, places, t, root, comm)
            if (form == nonblocking) then
                call MPI_Igatherv(out, n, t, into, counts, places, t, root, comm, request)
            end if
            if (form == persistent) then
                call MPI_Gatherv_init(out, n, t, into, counts, places, t, root, comm, info, request)
            end if
        case (scatter)
            if (form == blocking) call MPI_Scatter(out, n, t, into, n, t, root, comm)
            if (form == nonblocking) call MPI_Iscatter(out, n, t, into, n, t, root, comm, request)
            if (form == persistent) call MPI_Scatter_init(out, n, t, into, n, t, root, comm, info, request)
        case (scatterv)
            if (form == blocking) call MPI_Scatterv(out, counts, places, t, into, n, t, root, comm)
            if (form == nonblocking) then
                call MPI_Iscatterv(out, counts, places, t, into, n, t, root, comm, request)
            end if
            if (form == persistent) then
                call MPI_Scatterv_init(out, counts, places, t, into, n, t, root, comm, info, request)
            end if
        case (allgather)
            if (form == blocking) call MPI_Allgather(out, n, t, into, n, t, comm)
            if (form == nonblocking) call MPI_Iallgather(out, n, t, into, n, t, comm, request)
            if (form == persistent) call MPI_Allgather_init(out, n, t, into, n, t, comm, info, request)
        case (allgatherv)
            if (form == blocking) call MPI_Allgatherv(out, n, t, into, counts, places, t, comm)
            if (form == nonblocking) call MPI_Iallgatherv(out, n, t, into, counts, places, t, comm, request)
            if (form == persistent) then
                call MPI_Allgatherv_init(out, n, t, into, counts, places, t, comm, info, request)
            end if
        case (alltoall)
            if (form == blocking) call MPI_Alltoall(out, n, t, into, n, t, comm)
            if (form == nonblocking) call MPI_Ialltoall(out, n, t, into, n, t, comm, request)
            if (form == persistent) call MPI_Alltoall_init(out, n, t, into, n, t, comm, info, request)
        case (alltoallv)
            if (form == blocking) call MPI_Alltoallv(out, counts, places, t, into, counts, places, t, comm)
            if (form == nonblocking) then
                call MPI_Ialltoallv(out, counts, places, t, into, counts, places, t, comm, request)
            end if
            if (form == persistent) then
                call MPI_Alltoallv_init(out, counts, places, t, into, counts, places, t, comm, info, request)
            end if
        case (reduce)
            if (form == blocking) call MPI_Reduce(out, into, n, t, op, root, comm)
            if (form == nonblocking) call MPI_Ireduce(out, into, n, t, op, root, comm, request)
            if (form == persistent) call MPI_Reduce_init(out, into, n, t, op, root, comm, info, request)
        case (allreduce)
            if (form == blocking) call MPI_Allreduce(out, into, n, t, op, comm)
            if (form == nonblocking) call MPI_Iallreduce(out, into, n, t, op, comm, request)
            if (form == persistent) call MPI_Allreduce_init(out, into, n, t, op, comm, info, request)
        case (reduce_scatter)
            if (form == blocking) call MPI_Reduce_scatter(out, into, counts, t, op, comm)
            if (form == nonblocking) call MPI_Ireduce_scatter(out, into, counts, t, op, comm, request)
            if (form == persistent) then
                call MPI_Reduce_scatter_init(out, into, counts, t, op, comm, info, request)
            end if
        case (reduce_scatter_block)
            if (form == blocking) call MPI_Reduce_scatter_block(out, into, n, t, op, comm)
            if (form == nonblocking) call MPI_Ireduce_scatter_block(out, into, n, t, op, comm, request)
            if (form == persistent) then
                call MPI_Reduce_scatter_block_init(out, into, n, t, op, comm, info, request)
            end if
        case (scan)
            if (form == blocking) call MPI_Scan(out, into, n, t, op, comm)
            if (form == nonblocking) call MPI_Iscan(out, into, n, t, op, comm, request)
            if (form == persistent) call MPI_Scan_init(out, into, n, t, op, comm, info, request)
        case (exscan)
            if (form == blocking) call MPI_Exscan(out, into, n, t, op, comm)
            if (form == nonblocking) call MPI_Iexscan(out, into, n, t, op, comm, request)
            if (form == persistent) call MPI_Exscan_init(out, into, n, t, op, comm, info, request)
        case (neighbor_allgather)
            if (form == blocking) call MPI_Neighbor_allgather(out, n, t, into, n, t, comm)
            if (form == nonblocking) call MPI_Ineighbor_allgather(out, n, t, into, n, t, comm, request)
            if (form == persistent) then
                call MPI_Neighbor_allgather_init(out, n, t, into, n, t, comm, info, request)
            end if
        case default
            if (form == blocking) call MPI_Neighbor_alltoall(out, n, t, into, n, t, comm)
            if (form == nonblocking) call MPI_Ineighbor_alltoall(out, n, t, into, n, t, comm, request)
            if (form == persistent) then
                call MPI_Neighbor_alltoall_init(out, n, t, into, n, t, comm, info, request)
            end if
        end select
    end subroutine issue
end module collectives
