# A poll that finds nothing takes under twice the instructions on 128 ranks that it takes on 2.
# @debian valgrind
# @build tests/system/programs/empty_poll.c
# shellcheck source=tests/system/instructions.bash
source "$TEST_ROOT/tests/system/instructions.bash"
TEST_COUNTED=$TEST_EMPTY_POLL

count_instructions "-n 1" "-n 1"
alone=$(awk '{ print $2 }' counts)
rm profile*
count_instructions "--oversubscribe -n 1" "-n 127"
echo "MPI_Iprobe $alone on 2 ranks, and $(<counts) on 128"
costs_at_most MPI_Iprobe $((2 * alone - 1))
