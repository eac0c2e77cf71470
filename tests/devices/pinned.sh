# RDMA settings from a flag, a variable or a file reach the device.
# @on rxe
# @debian libibverbs-dev librdmacm-dev
# @build tests/profiles/stand_in tests/profiles/traffic.c
# shellcheck source=tests/profiles/jobs.bash
source "$TEST_ROOT/tests/profiles/jobs.bash"

job=(mpirun -np 2 -host 'node1,node2')
printf '%s\n' 'rdma_traffic_class = 160' 'rdma_service_level = 1' >site.conf
WEFT_SETTINGS_FILE=$PWD/site.conf WEFT_RDMA_SERVICE_LEVEL=3 OMPI_MCA_btl_openib_gid_index=0 \
    by_default works roce "${job[@]}" --mca btl_openib_receive_queues P,65536,100 "$TEST_TRAFFIC"
count_lines 2 'connected card0 port 1, GID 0, key 0xffff, class 160, level 3' "$logged"
count_lines 2 'datagrams over card0 port 1, GID 0, class 160, level 3' "$logged"
logs 'own queue of 1[01][0-9]$'
never_logs 'shared queue'

by_default works roce "${job[@]}" "$TEST_TRAFFIC"
count_lines 4 '(connected|datagrams over) .* class 106,' "$logged"
UCX_IB_TRAFFIC_CLASS=0 works roce "${job[@]}" "$TEST_TRAFFIC"
count_lines 2 'connected .* class 0,' "$logged"

UCX_NET_DEVICES=card1:1 by_default works two_cards_one_subnet "${job[@]}" --mca pml ucx --mca btl ^openib "$TEST_TRAFFIC"
never_logs card0

finishes partitioned "${job[@]}" --set rdma-pkey=0x8009 "$TEST_TRAFFIC" briefly
warns 1
says 'WEFT_RDMA_PKEY is 0x0009, and its P_Keys are 0x7fff, 0x0005'
