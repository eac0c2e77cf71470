# Before Linux 5.12, a rank that forks keeps its data, and hears of the risk to the child.
# @on rxe
# @debian libibverbs-dev librdmacm-dev
# @build tests/profiles/stand_in tests/mpi/rdma/fork.c
# shellcheck source=tests/profiles/jobs.bash
source "$TEST_ROOT/tests/profiles/jobs.bash"

finishes old_kernel mpirun -np 2 -host node1,node2 "$TEST_FORK"
count_lines 2 'protected from fork' "$logged"
warns 1
says 'fork was called by 2 of 2 ranks' 'fix +use posix_spawn'
