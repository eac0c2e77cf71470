# Hosts fetch each other's contacts through relays, as in a job that is too large to be sent them all.
# @debian iproute2
# @build tests/mpi/dynamic/spawn.c
# shellcheck source=tests/system/cluster.bash
source "$TEST_ROOT/tests/system/cluster.bash"
isolate "$@"
add_hosts 6
mpicc -o everyone "$TEST_ROOT/tests/system/programs/everyone.c"
mpicc -o slow_lookup "$TEST_ROOT/tests/system/programs/slow_lookup.c"
export WEFT_REMOTE_SHELL=/run/enter WEFT_LAUNCH_PREFETCH=0 WEFT_LAUNCH_FANOUT=2

expect '^14 ranks on 7 hosts' mpirun -host "head:2,$(hosts 6 2)" --map-by node ./everyone
expect 'passed on 3 ranks' mpirun -np 3 -host "$(hosts 6 1)" "$TEST_SPAWN"
expect 'passed on 3 ranks' mpirun -host node1:2,node2 ./slow_lookup

# The second program's ranks must not get the contacts of the first.
mpirun -host "$(hosts 6 2)" sh -c './everyone && ./everyone' >twice
expect '^2$' grep -c '^12 ranks on 6 hosts' twice
