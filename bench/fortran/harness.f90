! What every kernel uses: the batches of ../c/harness.h, the clock, and checked data.
module harness
    use, intrinsic :: iso_c_binding, only: c_char, c_double, c_int, c_null_char
    use, intrinsic :: iso_fortran_env, only: real64
    use mpi_f08
    implicit none (type, external)
    public

    type(MPI_Comm) :: world
    integer :: rank, ranks, peer, side
    ! The row's size, the whole doubles in it, and the repeats of this batch.
    integer :: bytes, words, repeats
    real(real64), allocatable, asynchronous :: out(:), into(:)
    character(:), allocatable :: row
    logical :: has_begun
    real(real64), private :: start, seconds, operations

    interface
        subroutine harness_open(rank, ranks, seconds) bind(c)
            import :: c_double, c_int
            implicit none (type, external)
            integer(c_int), value, intent(in) :: rank, ranks
            real(c_double), value, intent(in) :: seconds
        end subroutine harness_open
        integer(c_int) function harness_begin(row) bind(c)
            import :: c_char, c_int
            implicit none (type, external)
            character(kind=c_char), intent(in) :: row(96)
        end function harness_begin
        integer(c_int) function harness_next(seconds, operations) bind(c)
            import :: c_double, c_int
            implicit none (type, external)
            real(c_double), value, intent(in) :: seconds, operations
        end function harness_next
        subroutine harness_end() bind(c)
            implicit none (type, external)
        end subroutine harness_end
    end interface

contains

    ! Starts the row, with buffers of so many times its size.
    subroutine begin(room)
        integer, intent(in) :: room
        character(96) :: name
        name = row//c_null_char
        repeats = harness_begin(name)
        has_begun = .true.
        if (allocated(out)) deallocate (out, into)
        allocate (out(room*(words + 1)), into(room*(words + 1)), source=0.0_real64)
    end subroutine begin

    ! Item i of a rank's data, counted from 0, is `first + i`.
    subroutine fill(first)
        integer, intent(in) :: first
        integer :: i
        do i = 1, size(out)
            out(i) = first + i - 1
        end do
    end subroutine fill

    subroutine start_clock()
        call MPI_Barrier(world)
        start = MPI_Wtime()
    end subroutine start_clock

    subroutine stop_clock(operations_in_a_repeat)
        integer, intent(in) :: operations_in_a_repeat
        operations = real(operations_in_a_repeat, real64)*repeats
        seconds = (MPI_Wtime() - start)/operations
    end subroutine stop_clock

    ! Leaves 0 in `repeats` after the last one.
    subroutine next_batch()
        call MPI_Allreduce(MPI_IN_PLACE, seconds, 1, MPI_DOUBLE_PRECISION, MPI_MAX, world)
        repeats = harness_next(seconds, operations)
    end subroutine next_batch

    subroutine require(condition)
        logical, intent(in) :: condition
        if (.not. condition) error stop "wrong data"
    end subroutine require

    ! The values are `first`, `first + 1` and so on.
    subroutine verify_from(first, values)
        integer, intent(in) :: first
        real(real64), intent(in) :: values(:)
        call verify_sums(1, real(first, real64), values)
    end subroutine verify_from

    ! The same, times `terms`.
    subroutine verify_sums(terms, first, values)
        integer, intent(in) :: terms
        real(real64), intent(in) :: first, values(:)
        integer :: i
        do i = 1, size(values)
            call require(abs(values(i) - terms*(first + i - 1)) < 0.25_real64)
        end do
    end subroutine verify_sums
end module harness
