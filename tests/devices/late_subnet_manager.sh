# A job that starts just before the subnet manager has activated its ports waits for that.
# @on rxe
# @debian libibverbs-dev librdmacm-dev
# @build tests/profiles/stand_in tests/profiles/traffic.c
# shellcheck source=tests/profiles/jobs.bash
source "$TEST_ROOT/tests/profiles/jobs.bash"

WEFT_TRANSPORTS=shm,rdma works late_subnet_manager mpirun -np 2 -host node1,node2 "$TEST_TRAFFIC"
count_lines 10 'awaited a subnet manager' "$logged"
