# Devices with no shared receive queues, no datagrams, or no reliable connections.
# @on rxe
# @debian libibverbs-dev librdmacm-dev
# @build tests/profiles/stand_in tests/profiles/traffic.c
# shellcheck source=tests/profiles/jobs.bash
source "$TEST_ROOT/tests/profiles/jobs.bash"

job=(mpirun -np 2 -host 'node1,node2' "$TEST_TRAFFIC")
by_default works no_shared_queues "${job[@]}"
logs 'own queue' 'refused an inline size'
fails_without own_receive_queues no_shared_queues "${job[@]}"
logs 'refused a shared receive queue'

by_default works no_datagrams "${job[@]}"
logs 'refused datagrams' 'connected card0'

by_default finishes datagrams_only "${job[@]}"
warns 1
says 'RDMA datagrams, which are slower' 'cause +the device has no reliable connections'
finishes datagrams_only "${job[@]}"
warns 1
says 'cause +the device has no reliable connections'
WEFT_TRANSPORTS=shm,rdma stops datagrams_only "${job[@]}"
says 'cause +the device has no reliable connections'
