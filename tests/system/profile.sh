# `--report` and `--trace` account for every call and every byte.
# @debian jq
# @on shm tcp
mpicc -o uneven "$TEST_ROOT/tests/system/programs/uneven.c"
mpirun -np 2 --report --trace trace.json ./uneven 2>report

expect '^MPI_Send +6002 ' cat report
expect '^MPI_Recv +6002 ' cat report
expect '^0 +1 +32024000$' cat report
expect '^0 .*% +32024000$' cat report
# Rank 0 slept outside MPI for 0.3 s.
awk '$1 == 0 && NF == 6 { slept = $3 - $4 } END { exit slept < 0.3 }' report ||
    fail "the sleep was counted as time in MPI: $(<report)"

in_trace() { jq --compact-output "$1" trace.json; }
expect '^\["rank 0","rank 1"\]$' in_trace '[.[] | select(.ph == "M") | .args.name] | sort'
expect '^6002$' in_trace '[.[] | select(.name == "MPI_Recv" and .pid == 2)] | length'
expect '^10000$' in_trace '[.[] | select(.name == "MPI_Iprobe") | .args.calls // 1] | add'
# shellcheck disable=SC2016 # this is jq's variable
expect '^true$' in_trace '[.[] | select(.ph == "X" and .pid == 1)] |
    first.name == "MPI_Init" and last.name == "MPI_Finalize" and
    ([range(1; length) as $i | .[$i].ts - .[$i - 1].ts - .[$i - 1].dur] | min > -0.01 and max >= 300000)'

refused 'cannot write to the file of --trace' mpirun -np 2 --trace /dev/full ./uneven
