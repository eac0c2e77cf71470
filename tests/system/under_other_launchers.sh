# Weft's library runs under MPICH's Hydra and under Open MPI's mpirun, across two hosts.
# @debian iproute2 mpich openmpi-bin
# shellcheck source=tests/system/cluster.bash
source "$TEST_ROOT/tests/system/cluster.bash"
isolate "$@"
add_hosts 2
mpicc -o everyone "$TEST_ROOT/tests/system/programs/everyone.c"

# shellcheck source=tests/system/other_launchers.bash
source "$TEST_ROOT/tests/system/other_launchers.bash"

under() {
    expect '^3 ranks on 1 hosts' "$@" -np 3 ./everyone
    expect '^4 ranks on 2 hosts' "$@" -np 4 -host node1:2,node2:2 ./everyone
    local status=0
    "$@" -np 2 ./everyone abort >aborted 2>&1 || status=$?
    ((status == 42)) || fail "$1 gave $status for MPI_Abort with 42: $(<aborted)"
    within 10 none_left everyone
}
under "${hydra[@]}"
under "${open_mpi[@]}"

refused 'leave -pmi-port out' "${hydra[@]}" -pmi-port -np 2 ./everyone
refused 'OMPI_COMM_WORLD_SIZE=2 says' "${open_mpi[@]}" -np 2 env -u PMIX_RANK ./everyone
refused 'the launcher offers PMIx, but' env PMIX_RANK=0 SLURM_STEP_NUM_TASKS=2 ./everyone
