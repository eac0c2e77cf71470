! Making an object, asking it one thing, and freeing it.
module objects
    use harness
    implicit none (type, external)
    private
    public :: run_objects

    character(20), parameter :: names(*) = [character(20) :: "comm_dup", "comm_split", "comm_create", &
        "comm_create_group", "cart_create", "type_vector", "type_subarray"]
    enum, bind(c)
        enumerator :: comm_dup = 1, comm_split, comm_create, comm_create_group, cart_create, type_vector, &
            type_subarray
    end enum

    integer :: kernel
    type(MPI_Group) :: everyone

contains

    subroutine run_objects(name)
        character(*), intent(in) :: name
        integer :: i
        kernel = findloc(names, name, 1)
        if (kernel == 0) return
        call begin(1)
        call MPI_Comm_group(world, everyone)
        do while (repeats > 0)
            call start_clock()
            do i = 1, repeats
                if (kernel < type_vector) call communicator()
                if (kernel >= type_vector) call datatype(bytes)
            end do
            call stop_clock(1)
            call next_batch()
        end do
        call MPI_Group_free(everyone)
    end subroutine run_objects

    subroutine communicator()
        type(MPI_Comm) :: comm
        integer :: found
        if (kernel == comm_dup) call MPI_Comm_dup(world, comm)
        if (kernel == comm_split) call MPI_Comm_split(world, 0, ranks - rank, comm)
        if (kernel == comm_create) call MPI_Comm_create(world, everyone, comm)
        if (kernel == comm_create_group) call MPI_Comm_create_group(world, everyone, 0, comm)
        if (kernel == cart_create) call MPI_Cart_create(world, 1, [ranks], [.true.], .false., comm)
        call MPI_Comm_rank(comm, found)
        call require(found == merge(ranks - 1 - rank, rank, kernel == comm_split))
        call MPI_Comm_free(comm)
    end subroutine communicator

    subroutine datatype(n)
        integer, intent(in) :: n
        type(MPI_Datatype) :: made
        integer :: found
        if (kernel == type_vector) then
            call MPI_Type_vector(n, 1, 3, MPI_DOUBLE_PRECISION, made)
        else
            call MPI_Type_create_subarray(3, [6, 6, n + 2], [1, 1, n], [1, 1, 1], MPI_ORDER_FORTRAN, &
                                          MPI_DOUBLE_PRECISION, made)
        end if
        call MPI_Type_commit(made)
        call MPI_Type_size(made, found)
        call require(found == 8*n)
        call MPI_Type_free(made)
    end subroutine datatype
end module objects
