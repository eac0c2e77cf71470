# A signal from Slurm reaches each rank of mpirun once, in whichever ways it travels. With
# proctrack/linuxproc, Slurm signals every process of a step. With pgid, as with the usual cgroup,
# it reaches only the step's tasks.
# @debian iproute2
# @build tests/system/programs/signalled.c
# @args linuxproc
# @args pgid
proctrack=$1 nodes=5
# shellcheck source=tests/system/slurm.bash
source "$TEST_ROOT/tests/system/slurm.bash"

# submit NAME SBATCH_OPTION...: four ranks.
declare -A jobs
submit() {
    local name=$1
    shift
    printf '#!/bin/sh\nexec mpirun %s\n' "$TEST_SIGNALLED" >script
    jobs[$name]=$(sbatch --parsable --output "$name" "$@" script)
}
has_lines() { (($(grep -cs "$2" "$1") >= $3)); }
is_listening() { ! none_left weft-signals; }

submit two_nodes -N2 --ntasks-per-node 2 --exclusive
submit one_node -N1 -n4 --exclusive
submit heterogeneous -N1 -n1 --exclusive : -N1 -n3 --exclusive
for name in "${!jobs[@]}"; do within 60 has_lines "$name" ready 4; done
within 60 is_listening

# send PATTERN LINES SCANCEL_OPTION...
send() {
    local pattern=$1 lines=$2 name
    shift 2
    scancel "$@" "${jobs[@]}"
    for name in "${!jobs[@]}"; do within 20 has_lines "$name" "$pattern" "$lines"; done
}
send USR1 4 --signal USR1
send XCPU 4 --signal XCPU --full
# Within 3 s of the first, this would be taken for the same signal.
sleep 4
send USR1 8 --signal USR1 --batch
scancel --signal USR2 "${jobs[two_nodes]}" "${jobs[heterogeneous]}"
scancel --signal TERM "${jobs[one_node]}"
within 30 all_are_idle
expect '^error: the job was ended by signal 15' cat one_node

for name in "${!jobs[@]}"; do
    diff <(grep -vE '^(ready|error)' "$name" | sort) <(printf '%s\n' 'USR1 '{0,0,1,1,2,2,3,3} 'XCPU '{0..3}) ||
        fail "in $name, the ranks did not get each signal once"
done
