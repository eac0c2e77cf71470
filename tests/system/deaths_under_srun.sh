# With fault tolerance, the monitors let a job that srun has started go on after a death.
# @debian iproute2 libpmix2 libpmix-dev
# @timeout 240
nodes=5
# shellcheck source=tests/system/slurm.bash
source "$TEST_ROOT/tests/system/slurm.bash"
# shellcheck source=tests/system/deaths.bash
source "$TEST_ROOT/tests/system/deaths.bash"
export WEFT_FAULT_TOLERANCE=on

# step SRUN_ARGUMENT...: srun's status is that of the dead, so it is not checked. Once a task has
# been killed, srun does not wait for the others' last output, so each has files of its own.
step() {
    local status=0
    rm -f task*
    timeout 100 srun --no-kill "--mpi=$protocol" -o task%t.out -e task%t.err "$@" 2>srun.err || status=$?
    cat task*.out >job.out
    cat task*.err >job.err
    ((status != 124)) || fail "$* has hung under $protocol: $(cat job.out job.err srun.err)"
}
# on_nodes NODES RANKS COMMAND...
on_nodes() { step -N "$1" --ntasks-per-node $(($2 / $1)) -n "$2" "${@:3}"; }
for protocol in pmi2 pmix; do
    # Rank 0 has started the first monitor, and rank 2 or 3 the other.
    on_nodes 2 4 ./mortal at-once 0 2
    survivors 2 job
    expect '^warning: rank 0 on node1 has died$' cat job.err
    # The first monitor goes with the last rank of its host, and so does its successor.
    on_nodes 4 4 ./mortal kill 0 1
    survivors 2 job
    echo "under $protocol, two hosts were known dead after $(($(known_at job) - $(died_at job))) ms"
    on_nodes 2 4 ./mortal abort-world 3
    expect '^error: rank 3 on node2 called MPI_Abort with code 7$' cat job.err
    if grep 'is one of' job.out; then fail "ranks have outlived an abort"; fi
done
# From 33 ranks on, PMIx has the contacts by host. These ranks first talk after the death.
step -N 3 -n 33 --overcommit -m cyclic ./mortal at-once 1
survivors 32 job
protocol=pmi2
on_nodes 1 3 ./mortal exit 0
survivors 2 job
said job '^warning: rank 0 on node1 has died$'
on_nodes 2 4 ./mortal abort-pair 0 1
survivors 2 job
said job '^warning: rank 1 on node1 called MPI_Abort with code 7; the job loses 2 ranks \(0-1\)$'
on_nodes 2 4 env WEFT_REPORT=on ./mortal finalizing 3
expect MPI_Sendrecv_replace cat job.err
on_nodes 2 4 ./mortal deadlock 0
expect '^error: the job is deadlocked' cat job.err
refused 'fault tolerance needs a monitor' env WEFT_MONITOR=off srun --mpi=pmi2 -n 2 ./mortal kill

# Under mpirun, each host has a step of its own.
timeout 60 salloc --quiet -N 3 -n 3 mpirun ./mortal kill 0 >job.out 2>job.err
survivors 2 job

apart=(srun --no-kill --mpi=pmi2 --ntasks-per-node 1)
# A child that the dead rank has forked does not hide the death.
mkdir forked
(cd forked && exec timeout 60 "${apart[@]}" -N 2 ../mortal fork 1) >forked.out 2>forked.err &
within 30 grep -q 'is one of 1 survivors' forked.out
touch forked/spare
wait $! || true

add_second_link node4 node5
start silent 3 "${apart[@]}" -w node1,node2,node3 ./mortal wait 0
start stopped 2 "${apart[@]}" -w node2,node3 ./mortal wait 0
start rerouted 2 "${apart[@]}" -w node4,node5 ./mortal wait 0
# On Slingshot, mpirun's hosts share a step.
start shared 3 env SLINGSHOT_VNIS=1 salloc --quiet -w node1,node2,node3 -n 3 mpirun ./mortal wait 0
kill -STOP "$(pid_of stopped 0)"
cut_link_in_use node5 "$(pid_of rerouted 1)"
ip link set port1 down
cut_at=$(date +%s%3N)
have_finished() { [[ $(grep -c 'is one of' "$1.out") == "$2" ]]; }
within 60 have_finished silent 2
survivors 2 silent
expect '^warning: lost node1: it has been silent for 9 s; the job loses rank 0$' cat silent.err
echo "a silent host was known everywhere after $(($(known_at silent) - cut_at)) ms"
within 30 has_ended "$(pid_of silent 0)"
within 60 have_finished shared 2
survivors 2 shared
sleep 3
kill -CONT "$(pid_of stopped 0)"
touch {stopped,rerouted}/spare
finish stopped 2
within 60 has_ended "$(pid_of rerouted 0)"
expect '^rank 0 is one of 2 survivors$' within 10 grep 'rank 0 is one' rerouted.out
