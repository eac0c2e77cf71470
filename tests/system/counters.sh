# --report and the doctor show how counters grow, and the doctor runs an incast.
# @debian jq iproute2 libibverbs-dev
# shellcheck source=tests/profiles/in_memory/device.bash
source "$TEST_ROOT/tests/profiles/in_memory/device.bash"
isolate "$@"
add_hosts_with_device 3
counters=/sys/class/infiniband/memory0/ports/1/hw_counters
holds() { jq -e "$1" report.json >/dev/null || fail "not $1: $(<report.json)"; }

mkdir $counters
echo 40 >$counters/packet_seq_err
expect '^no counter of loss, congestion or link errors grew$' mpirun --report -host node1:2,node2 true
# Once for the host, and also when the job fails.
refused '^packet_seq_err +sequence errors +17 +1 +node1 memory0 port 1 \(17\)$' \
    mpirun --report -host node1:3 flock . sh -c "echo 57 >$counters/packet_seq_err; exit 1"

# Without --report no counter is read: opening this one would block.
mkfifo $counters/out_of_sequence
mpirun --timeout 60 -host node1,node2 true
rm $counters/out_of_sequence

weft doctor --hosts node1,node2,node3 --json >report.json || fail "$(<report.json)"
holds '.incasts | length == 1 and .[0].hosts == [0, 1, 2] and .[0].messages == []'
holds '.incasts[0].received | length == 3 and all(.[]; .best >= .mean and .mean > 0 and .wrong_data == null)'
holds 'all(.hosts[]; .growth == {} and .incast_growth == {})'
weft doctor --hosts node1,node2,node3 --rounds 1 --no-incast --json >report.json
holds '.incasts == [] and .hosts[0].incast_growth == null'
