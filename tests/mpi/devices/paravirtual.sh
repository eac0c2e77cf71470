# VMware's PVRDMA: an unknown name, no atomics, no inline data, uneven read depths, and a GID 0
# that reaches no peer.
# @on rxe
# @debian libibverbs-dev librdmacm-dev
# @build tests/profiles/stand_in tests/profiles/traffic.c
# shellcheck source=tests/profiles/jobs.bash
source "$TEST_ROOT/tests/profiles/jobs.bash"

job=(mpirun -np 2 -hosts 'node1,node2' "$TEST_TRAFFIC")
MV2_IBA_HCA=vmw_pvrdma0 by_default works pvrdma "${job[@]}"
logs 'datagrams over vmw_pvrdma0 port 1, GID 1' 'connected vmw_pvrdma0 port 1, GID 1'
never_logs refused

by_default fails_without asking_not_naming pvrdma "${job[@]}"
fails_without gid_choice pvrdma "${job[@]}"
logs 'lost on vmw_pvrdma0 port 1, GID 0'
fails_without read_depths pvrdma "${job[@]}"
logs 'refused a read depth'

# Before the hypervisor was set up.
by_default finishes pvrdma_without_vmkernel "${job[@]}" briefly
warns 1
says 'vmw_pvrdma0 port 1: the link is up but not active' 'fix .*VMkernel adapter'

# With VMXNET3 there is no RDMA to miss.
by_default finishes no_device "${job[@]}" briefly
warns 0
