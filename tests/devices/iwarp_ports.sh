# iWARP listens within the site's range of ports, and says so if that is too small.
# @on siw
# @build tests/system/programs/until_cut.c tests/profiles/traffic.c
export WEFT_TCP_INTERFACE=eth0

# Each rank's own listener takes one of the two.
mkfifo /run/iwarp_ports
mpirun -host node1,node2 --set tcp-ports=20000-20001 "$TEST_UNTIL_CUT" >/run/iwarp_ports &
job=$!
read -r _ </run/iwarp_ports
rm /run/iwarp_ports
ssh node2 rdma resource show cm_id >connections
kill $job
wait $job || true
expect 'state LISTEN .*src-addr 10\.1\.0\.2:2000[01]' cat connections

WEFT_TRANSPORTS=shm,rdma,tcp WEFT_TCP_PORTS=20002 \
    mpirun -host node1,node2 "$TEST_TRAFFIC" briefly >printed 2>said || fail "$(<said)"
expect 'on node2, every port of WEFT_TCP_PORTS=20002-20002 is in use' cat said
expect '^  fix +allow two ports for each rank' cat said
