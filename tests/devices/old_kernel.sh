# Before Linux 5.12, a rank that forks keeps its data, and so does the child.
# @on rxe
# @debian libibverbs-dev librdmacm-dev
# @build tests/profiles/stand_in tests/mpi/rdma/fork.c
# shellcheck source=tests/profiles/jobs.bash
source "$TEST_ROOT/tests/profiles/jobs.bash"

works old_kernel mpirun -np 2 -host node1,node2 "$TEST_FORK"
count_lines 2 'protected from fork' "$logged"
