# An InfiniBand virtual function that needs a GRH, whether or not its port reports that.
# @on rxe
# @debian libibverbs-dev librdmacm-dev
# @build tests/profiles/stand_in tests/profiles/traffic.c
# shellcheck source=tests/profiles/jobs.bash
source "$TEST_ROOT/tests/profiles/jobs.bash"

job=(mpirun --allow-run-as-root -np 2 -host 'node1,node2' "$TEST_TRAFFIC")
by_default works virtual_function "${job[@]}"
logs 'refused an address with no GRH' 'datagrams over mlx5_0 port 1, GID 0' 'connected mlx5_0 port 1, GID 0'
by_default works virtual_function_that_says_so "${job[@]}"
never_logs refused
by_default fails_without grh virtual_function "${job[@]}"
says 'ibv_modify_qp to RTR: Invalid argument'
