# rdma_cm on RoCE and InfiniBand, where a setting asks for it.
# @on rxe
# @debian libibverbs-dev librdmacm-dev
# @build tests/profiles/stand_in tests/profiles/traffic.c
# shellcheck source=tests/profiles/jobs.bash
source "$TEST_ROOT/tests/profiles/jobs.bash"

job=(mpirun -np 2 -host 'node1,node2' --mca btl_openib_cpc_include rdmacm "$TEST_TRAFFIC")
works ipoib "${job[@]}"
logs 'rdma_cm established' 'connected card0 port 1, GID -1'
works rdma_cm_resolves_late "${job[@]}"
logs 'resolving for 2000 ms' 'resolving for 4000 ms' 'rdma_cm established'

finishes infiniband "${job[@]}" briefly
warns 1
says 'so RDMA was set up without it' "the port's IPoIB address"
logs 'connected card0'
finishes rdma_cm_cannot_resolve "${job[@]}" briefly
warns 1
says 'so RDMA was set up without it' 'rdma_resolve_addr: Network is unreachable'
