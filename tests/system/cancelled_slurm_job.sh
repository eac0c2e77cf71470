# A cancelled Slurm job checkpoints, and frees its nodes as soon as its ranks have ended.
# @debian iproute2
# @build tests/system/programs/checkpoint.c
# @timeout 240
# shellcheck source=tests/system/slurm.bash
source "$TEST_ROOT/tests/system/slurm.bash"

# submit COMMAND: returns once a rank on each node is ready.
submit() {
    rm -f out saved.*
    job=$(sbatch --parsable -N2 -n2 --output out --wrap "$1")
    within 60 both_ready
}
both_ready() { [[ $(grep -cs ready out) == 2 ]]; }
both_saved() { [[ -e saved.0 && -e saved.1 ]]; }

# The time is counted in short sleeps, which a busy machine stretches as it does the job.
frees_nodes() {
    for _ in {1..50}; do
        if all_are_idle; then return; fi
        sleep 0.1
    done
    fail "the nodes are not free after 5 s: $(sinfo; cat out)"
}

# Slurm's usual proctrack/cgroup needs a machine of its own, so this does what it would: SIGTERM to
# the tasks of each step, and SIGKILL to all of the batch step once the script has died.
cancel_as_with_cgroups() {
    local script tasks
    script=$(<script.pid)
    mapfile -t batch < <(descendants "$script")
    mapfile -t tasks < <(grep -lsa -- '--serve-in-step.$' /proc/[0-9]*/cmdline | tr -dc '0-9\n' |
        grep -vxFf <(printf '%s\n' "${batch[@]}"))
    # Frozen first, or srun would cancel its step, which Slurm refuses for a job that is ending.
    kill -STOP "${batch[@]}"
    kill -TERM "${tasks[@]}"
    kill -KILL "${batch[@]}"
}

submit "mpirun sh -c 'echo ready; exec sleep 100'"
scancel "$job"
frees_nodes

submit "mpirun $TEST_CHECKPOINT together"
scancel "$job"
within 20 both_saved
frees_nodes
within 5 grep -q 'saved 0' out
within 5 grep -q 'saved 1' out

submit "echo \$\$ >script.pid; mpirun $TEST_CHECKPOINT together; sleep 100"
cancel_as_with_cgroups
within 20 both_saved
within 10 none_left weft-relay
scancel "$job"

# Under srun, the rank that leaves first does not end the other.
submit "srun --mpi=pmi2 $TEST_CHECKPOINT exit"
scancel "$job"
within 20 test -e saved.0
