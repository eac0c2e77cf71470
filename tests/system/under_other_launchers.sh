# Weft's library runs under MPICH's Hydra and under Open MPI's mpirun, across two hosts.
# @debian iproute2 mpich openmpi-bin
# shellcheck source=tests/system/cluster.bash
source "$TEST_ROOT/tests/system/cluster.bash"
isolate "$@"
add_hosts 2
mpicc -o everyone "$TEST_ROOT/tests/system/programs/everyone.c"
mpicc -o leaders "$TEST_ROOT/tests/system/programs/leaders.c"

# shellcheck source=tests/system/other_launchers.bash
source "$TEST_ROOT/tests/system/other_launchers.bash"

under() {
    expect '^3 ranks on 1 hosts' "$@" -np 3 ./everyone
    expect '^4 ranks on 2 hosts' "$@" -np 4 -host node1:2,node2:2 ./everyone
    # From 33 ranks on, contacts are published by host.
    expect '^35 ranks on 2 hosts' "$@" -np 35 -host node1:20,node2:15 ./everyone
    local status=0
    "$@" -np 2 ./everyone abort >aborted 2>&1 || status=$?
    ((status == 42)) || fail "$1 gave $status for MPI_Abort with 42: $(<aborted)"
    within 10 none_left everyone
}
under "${hydra[@]}"
under "${open_mpi[@]}"

leaders() { "$@" ./leaders | sort -n | xargs; }
expect '^0 1$' leaders "${hydra[@]}" -np 6 -host node1,node2 -ppn 1
expect '^0 1$' leaders "${open_mpi[@]}" -np 6 -host node1:3,node2:3 --map-by node

refused 'leave -pmi-port out' "${hydra[@]}" -pmi-port -np 2 ./everyone
refused 'OMPI_COMM_WORLD_SIZE=2 says' "${open_mpi[@]}" -np 2 env -u PMIX_RANK ./everyone
refused 'the launcher offers PMIx, but' env PMIX_RANK=0 SLURM_STEP_NUM_TASKS=2 ./everyone
