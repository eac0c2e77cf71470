# `weft status --stacks` and `--timeout` merge the stacks of like ranks, and the program notices nothing.
# shellcheck source=tests/system/buggy.bash
source "$TEST_ROOT/tests/system/buggy.bash"

mpirun -np 5 --get-stack-traces --timeout 100 sh -c './buggy hang; exit' >job 2>&1 &
job=$!
# A rank that has not got to its place yet has another stack.
has_settled() {
    weft status --stacks $job >stacks 2>&1 || return
    grep -A4 '^  stack of 3 ranks (2-4):$' stacks | grep -qE "$(at hang 'the barrier')" &&
        grep -A9 '^  stack of rank 1:$' stacks | grep -qE "$(at hang 'the sleep')" &&
        grep -A9 '^  stack of rank 0:$' stacks | grep -qE '^    hang at .*buggy\.c:' &&
        grep -A2 '^  another thread of 4 ranks (0,2-4):$' stacks | grep -qE "$(at wait_in_epoll 'the epoll')"
}
until has_settled; do
    ((SECONDS < 60)) || fail "$(cat stacks job)"
    sleep 0.2
done
shows stacks '^  4 .* MPI_Barrier ' '^    main at .*buggy\.c:'
if weft status $job | grep 'stack of'; then fail "stacks were not asked for"; fi

# A stopped rank has a stack too, and stays stopped.
sleeper=$(sed -n 's/^rank 1 is process //p' job)
kill -STOP "$sleeper"
weft status --stacks $job >stacks
shows stacks '^  1 .*\(no answer\)' "$(at hang 'the sleep')"
until grep -q '^State:.T' "/proc/$sleeper/status"; do sleep 0.1; done
kill -CONT "$sleeper"
touch end
wait $job || fail "$(<job)"
shows job '^passed on 5'

status=0
mpirun -np 2 --timeout 4 ./buggy poll >job 2>&1 || status=$?
((status == 110)) || fail "the job exited with $status: $(<job)"
shows job '^  1 .* \(running; last MPI_Iprobe\)' '^  stack of ' '^    poll_for_ever at .*buggy\.c:'
