# After a fatal error, TCP carries the job until the device has been reset. The device has one
# context, so the failed one must be closed first.
# @on rxe
# @debian libibverbs-dev librdmacm-dev
# @build tests/profiles/stand_in tests/profiles/device_reset.c
# shellcheck source=tests/profiles/jobs.bash
source "$TEST_ROOT/tests/profiles/jobs.bash"

WEFT_TCP_INTERFACE=eth0 by_default finishes one_context mpirun -np 2 -host node1,node2 "$TEST_DEVICE_RESET"
count_lines 1 'had a fatal error' "$logged"
count_lines 3 'opened card0' "$logged"
warns 2
says 'use TCP, not RDMA: .*failed: the device reported a fatal error' 'is in use again'
