# Fabrics on which the first choice of device or RoCE version reaches no peer, or ARP is slow.
# @on rxe
# @debian libibverbs-dev librdmacm-dev
# @build tests/profiles/stand_in tests/profiles/traffic.c
# shellcheck source=tests/profiles/jobs.bash
source "$TEST_ROOT/tests/profiles/jobs.bash"

job=(mpirun -np 2 -host 'node1,node2' "$TEST_TRAFFIC")
works v2_is_dropped "${job[@]}"
logs 'lost on card0 port 1, GID 3' 'connected card0 port 1, GID 2'
works two_cards_one_subnet "${job[@]}"
logs 'lost on card0' 'connected card1'
works separate_fabrics "${job[@]}"
logs 'connected compute0'
works slow_arp "${job[@]}"
logs 'refused to find a MAC address'

for profile in v2_is_dropped two_cards_one_subnet separate_fabrics partitioned slow_arp; do
    by_default works "$profile" "${job[@]}"
done
