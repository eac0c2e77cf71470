# The calls that set latency and message rate stay within their budgets of instructions.
# @debian valgrind
# @build tests/system/programs/counted.c
# shellcheck source=tests/system/instructions.bash
source "$TEST_ROOT/tests/system/instructions.bash"
[[ $(uname -m) == x86_64 ]] || skip "the budgets are for x86-64"
! grep -q 'attempt to add with overflow' "$TEST_PREFIX/lib/libmpi_abi.so.1" ||
    skip "the budgets are for an optimised build"

count_instructions "-n 1" "-n 1"
within MPI_Send 310
within MPI_Isend 310
within MPI_Recv 550
within MPI_Irecv 270
within MPI_Wait 750
within MPI_Fetch_and_op 400
within MPI_Win_flush 100
