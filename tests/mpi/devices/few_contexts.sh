# QLogic RoCE: a dead second device, and 4 contexts for the 8 ranks of each host.
# @on rxe
# @debian libibverbs-dev librdmacm-dev
# @build tests/profiles/stand_in tests/profiles/traffic.c
# shellcheck source=tests/profiles/jobs.bash
source "$TEST_ROOT/tests/profiles/jobs.bash"

by_default finishes qedr mpirun -np 16 -host node1:8,node2:8 "$TEST_TRAFFIC"
warns 1
says 'TCP, not RDMA, is used by 8 of 16 ranks \([-0-9, ]+ on node1; [-0-9, ]+ on node2\)' \
    'cause +the device has no context left' 'fix +run fewer ranks'
count_lines 8 'opened qedr0' "$logged"
logs 'refused a context' 'datagrams over qedr0'
never_logs qedr1

# The flags of the report forbid TCP.
flags=(--mca btl 'openib,self,vader' --mca btl_openib_cpc_include rdmacm)
by_default stops qedr mpirun -np 16 -host node1:8,node2:8 "${flags[@]}" "$TEST_TRAFFIC"
says 'ibv_open_device' 'cause +the device has no context left' 'from flag --mca btl'
warns 0

# A rank takes one context, librdmacm's included, so four fit. With two each they do not.
finishes qedr mpirun -np 5 -host node1:4,node2:1 "${flags[@]}" "$TEST_TRAFFIC" briefly
count_lines 5 'opened qedr0' "$logged"
count_lines 4 'rdma_cm established' "$logged"
fails_without one_context qedr mpirun -np 5 -host node1:4,node2:1 "${flags[@]}" "$TEST_TRAFFIC" briefly
says 'no context left'
