# Devices with low limits: on inline data, queue depth, queue pairs, registrations or message size.
# @on rxe
# @debian libibverbs-dev librdmacm-dev
# @build tests/profiles/stand_in tests/profiles/traffic.c
# shellcheck source=tests/profiles/jobs.bash
source "$TEST_ROOT/tests/profiles/jobs.bash"

job=(mpirun -np 2 -host 'node1,node2' "$TEST_TRAFFIC")

# Short queues, short messages, and a speed that cannot be read.
by_default works meagre "${job[@]}"
never_logs 'refused a (send|queue size|read depth)'
fails_without stepping_down meagre "${job[@]}"
logs 'refused an inline size'

# The connection's own buffers take all the registrations that there are.
by_default works three_regions "${job[@]}"
logs 'refused one more region'

# The ranks of node1 may take one each of its four queue pairs, and each has two peers.
job=(mpirun -np 5 -host 'node1:3,node2:2')
finishes four_queue_pairs "${job[@]}" --set connections=2 "$TEST_TRAFFIC" briefly
warns 1
says 'used by [12] of 5 ranks \([-0-2, ]+ on node1\)' 'the device has 4 queue pairs .* up to 6 in this job'

# Left to themselves they take turns at connections, or need none.
finishes four_queue_pairs "${job[@]}" "$TEST_TRAFFIC" briefly
warns 0
never_logs refused
by_default finishes four_queue_pairs "${job[@]}" "$TEST_TRAFFIC" briefly
warns 0
never_logs 'refused|connected'
