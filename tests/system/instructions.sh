# The calls that set latency and message rate stay within their budgets of instructions.
# @debian valgrind
# @build tests/system/programs/counted.c
# shellcheck source=tests/system/instructions.bash
source "$TEST_ROOT/tests/system/instructions.bash"

count_instructions "-n 1" "-n 1"
costs_at_most MPI_Send 310
costs_at_most MPI_Isend 310
costs_at_most MPI_Recv 550
costs_at_most MPI_Irecv 270
costs_at_most MPI_Test 170
costs_at_most MPI_Testany 200
costs_at_most MPI_Wait 750
costs_at_most MPI_Bcast 540
costs_at_most MPI_Scatter 980
costs_at_most MPI_Fetch_and_op 400
costs_at_most MPI_Win_flush 100

# With no death, fault tolerance adds under 2%.
mv counts usual
rm profile.* arrivals
WEFT_FAULT_TOLERANCE=on count_instructions "-n 1" "-n 1"
while read -r call usual; do
    costs_at_most "$call" $((usual * 102 / 100))
done < <(grep -E '^MPI_(I?[Ss]end|I?[Rr]ecv|Wait) ' usual)
