# Under plain srun, the monitors give stacks on any host, and one backtrace for a job. The checker
# works there too.
# @debian iproute2
# @timeout 240
# shellcheck source=tests/system/slurm.bash
source "$TEST_ROOT/tests/system/slurm.bash"
# shellcheck source=tests/system/buggy.bash
source "$TEST_ROOT/tests/system/buggy.bash"
step=(timeout 100 srun --mpi=pmi2 -N2 -n6 -m cyclic ./buggy)

# shellcheck source=tests/system/misuse.bash
source "$TEST_ROOT/tests/system/misuse.bash"
WEFT_CHECK=on ends 1 checked srun --mpi=pmi2 -N2 -n3 ./misuse type buffering
finds checked 'received as another' "$(party '\d' 'MPI_Isend .*' ints)" "$(party '\d' 'MPI_Recv .*' floats)"
finds checked 'send is buffered' "$(party '\d' 'MPI_Send .*' 'sends first')"

"${step[@]}" hang >job 2>&1 &
job=$!
shows_the_barrier() {
    on node2 weft status --stacks >stacks 2>&1 &&
        grep -A4 '^  stack of 4 ranks (2-5):$' stacks | grep -qE "$(at hang 'the barrier')"
}
within 60 shows_the_barrier
touch end
wait $job || fail "$(<job)"

if "${step[@]}" store >job 2>&1; then fail "a crash went unnoticed: $(<job)"; fi
shows job '^rank 5 on node[12] crashed with signal 11' "$(at store 'the store')"
if "${step[@]}" all >job 2>&1; then fail "a crash went unnoticed: $(<job)"; fi
has_one_backtrace job
within 10 none_left weft-monitor
