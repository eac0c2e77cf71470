# Early mlx4 RoCE: it looks like InfiniBand, but has no LIDs, and only a link-local GID.
# @on rxe
# @debian libibverbs-dev librdmacm-dev
# @build tests/profiles/stand_in tests/profiles/traffic.c
# @pypi intel-mpi
# shellcheck source=tests/profiles/jobs.bash
source "$TEST_ROOT/tests/profiles/jobs.bash"

job=(mpirun -np 2 -host '10.0.0.1,10.0.0.2' --mca btl 'openib,sm,self')
printf '%s\n' 0 8 4096 262144 >lengths
by_default on_profile early_roce "${job[@]}" "$TEST_INTEL_MPI/bin/IMB-MPI1" -msglen lengths -iter 5 pingpong
((status == 0 && packets > 1000)) || complain "expected RDMA to carry the benchmark"
reports '^ +262144 +5 '

# That benchmark does not check its data.
by_default works early_roce "${job[@]}" "$TEST_TRAFFIC"
logs 'datagrams over mlx4_0 port 1, GID 0' 'connected mlx4_0 port 1, GID 0'
by_default fails_without grh early_roce "${job[@]}" "$TEST_TRAFFIC"
says 'ibv_modify_qp to RTR: Invalid argument'
