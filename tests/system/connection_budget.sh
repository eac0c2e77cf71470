# Ranks that have more peers than descriptors take turns with their connections.
# @debian iproute2
# @timeout 400
# shellcheck source=tests/system/cluster.bash
source "$TEST_ROOT/tests/system/cluster.bash"
isolate "$@"
add_hosts 200
mpicc -O2 -o all_pairs "$TEST_ROOT/tests/system/programs/all_pairs.c"
export WEFT_REMOTE_SHELL=/run/enter

for connections in 1 2; do
    WEFT_CONNECTIONS=$connections expect 'passed on 12' mpirun -host "$(hosts 6 2)" ./all_pairs 20
done
ulimit -n 96
expect 'passed on 200' mpirun -host "$(hosts 200 1)" ./all_pairs 1
