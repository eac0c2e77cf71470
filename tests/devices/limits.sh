# Devices that have little of something.
# @on rxe
# @debian libibverbs-dev librdmacm-dev
# @build tests/profiles/stand_in tests/profiles/traffic.c
# shellcheck source=tests/profiles/jobs.bash
source "$TEST_ROOT/tests/profiles/jobs.bash"

job=(mpirun -np 2 -host 'node1,node2' "$TEST_TRAFFIC")

# Short queues, short messages, and a speed that cannot be read.
works meagre "${job[@]}"
never_logs 'refused a (send|queue size|read depth)'
bites stepping_down meagre "${job[@]}"
logs 'refused an inline size'

# The connection's own buffers take all the registrations that there are.
works three_regions "${job[@]}"
logs 'refused one more region'

finishes one_queue_pair mpirun -np 3 -host node1:1,node2:2 "$TEST_TRAFFIC" briefly
warns 1
says 'used by 1 of 3 ranks \(0 on node1\)' 'the device has 1 queue pairs'
