# mlx4 with an InfiniBand port and a RoCE port, and the queue layout that Open MPI needed there.
# @on rxe
# @debian libibverbs-dev librdmacm-dev
# @build tests/profiles/stand_in tests/profiles/traffic.c
# shellcheck source=tests/profiles/jobs.bash
source "$TEST_ROOT/tests/profiles/jobs.bash"

job=(mpirun -np 2 -host 'node1,node2' --mca btl 'openib,self,sm' --mca btl_openib_receive_queues
    'P,128,64,32,32,32:S,2048,1024,128,32:S,12288,1024,128,32:S,65536,1024,128,32')
by_default works mlx4_both_fabrics "${job[@]}" "$TEST_TRAFFIC"
logs 'datagrams over mlx4_0 port 1, GID -1' 'connected mlx4_0 port 1, GID -1' 'shared queue of 1024'

on_roce=(--mca btl_openib_if_include mlx4_0:2)
works mlx4_both_fabrics "${job[@]}" "${on_roce[@]}" --mca btl_openib_cpc_include rdmacm "$TEST_TRAFFIC"
logs 'connected mlx4_0 port 2, GID 1' 'rdma_cm established'
never_logs 'port 1'

# RoCE needs neither that layout nor rdma_cm, but it cannot be addressed as the other port is.
job=(mpirun -np 2 -host 'node1,node2' "${on_roce[@]}" --mca btl_openib_cpc_include udcm)
by_default works mlx4_both_fabrics "${job[@]}" "$TEST_TRAFFIC"
logs 'datagrams over mlx4_0 port 2, GID 1' 'connected mlx4_0 port 2, GID 1'
never_logs rdma_cm
by_default fails_without grh mlx4_both_fabrics "${job[@]}" "$TEST_TRAFFIC"
says 'ibv_modify_qp to RTR: Invalid argument'

# One job, in which node1 reaches one rank by InfiniBand, one by RoCE and one by TCP.
by_default finishes mlx4_both_fabrics mpirun --report -host node1 -np 1 "$TEST_TRAFFIC" \
    : -host node2 -np 1 -env TEST_PROFILE infiniband "$TEST_TRAFFIC" \
    : -host node2 -np 1 -env TEST_PROFILE roce_v1 "$TEST_TRAFFIC" \
    : -host node2 -np 1 -env TEST_PROFILE no_device "$TEST_TRAFFIC"
reports '^node1 +node2 +rdma .*InfiniBand' '^node1 +node2 +rdma .*RoCE v1' '^node1 +node2 +tcp'
warns 1
says 'TCP, not RDMA, is used by .*3 on node2.*no RDMA device'
