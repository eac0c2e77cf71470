# Hosts at MTU 9000 behind a switch port at 1500. Jobs name the MTU and finish with the right data,
# the doctor names it too, and a firewall is still called a firewall. outage.sh has the outages.
# @debian iproute2 jq
# shellcheck source=tests/system/cluster.bash
source "$TEST_ROOT/tests/system/cluster.bash"
isolate "$@"
add_hosts 4
export WEFT_REMOTE_SHELL=/run/enter
mpicc -o long_messages "$TEST_ROOT/tests/system/programs/long_messages.c"
for n in 1 2 3 4; do
    # A segment that is yet to be cut up would pass any MTU here.
    on node$n ip link set eth0 mtu 9000 gso_max_segs 1
    ip link set port$n mtu 9000
done
ip link set port2 mtu 1500
bridge link set dev port4 state 0

declare -A jobs
# start NAME COMMAND...
start() {
    "${@:2}" >"$1.out" 2>"$1.err" </dev/null &
    jobs[$1]=$!
}
start one-way mpirun -host 'node[1-2]' ./long_messages one-way
# Here the sender's own veth drops the frames, so that its kernel never counts them as sent.
start other-way mpirun -host 'node[2,1]' ./long_messages one-way
start both-ways mpirun -host 'node[1-2]:2' ./long_messages both-ways
start sound mpirun -host 'node[1,3]' ./long_messages both-ways
start walled env WEFT_TCP_CONNECT_TIMEOUT=5 mpirun -host 'node[1,4]' ./long_messages both-ways
# Left to itself the job would stall until this time-out, and the fault be another.
start doctor weft doctor --hosts 'node[1-2]' --timeout 60 --json

for name in one-way other-way both-ways sound; do
    wait "${jobs[$name]}" || fail "$name has failed: $(<"$name.err")"
    expect 'passed on' cat $name.out
done
for name in one-way other-way both-ways; do
    expect '^warning: TCP between node1 and node2 loses long packets' cat $name.err
    expect 'MTU black hole.* MTU of 9000$' cat $name.err
    expect '^1$' grep -c '^[a-z]' $name.err
done
[[ ! -s sound.err ]] || fail "a false alarm: $(<sound.err)"
! wait "${jobs[walled]}" || fail "a job has passed a closed port"
expect 'a firewall drops the connection' cat walled.err
! wait "${jobs[doctor]}" || fail "the doctor found no fault: $(<doctor.out)"
jq -e '[.findings[].id] == ["mtu-black-hole"]' doctor.out >/dev/null || fail "$(<doctor.out)"
