# With fault tolerance, a job goes on without a host, and accuses no host or rank that lives.
# @debian iproute2 openssh-client
# @timeout 240
# shellcheck source=tests/system/sshd.bash
source "$TEST_ROOT/tests/system/sshd.bash"
# shellcheck source=tests/system/cluster.bash
source "$TEST_ROOT/tests/system/cluster.bash"
isolate "$@"
# shellcheck source=tests/system/deaths.bash
source "$TEST_ROOT/tests/system/deaths.bash"
mpicc -o replace "$TEST_ROOT/tests/system/programs/replace.c"
add_hosts 5
set_up_ssh
for node in node1 node2 node3; do start_sshd $node "$PWD/user_key.pub"; done
export WEFT_FAULT_TOLERANCE=on
# The launcher's channel is a pipe here, so no cable matters to it.
piped=(env WEFT_REMOTE_SHELL=/run/enter mpirun)

# A replacement takes the slot of the dead rank, and deaths cross between the jobs.
timeout 60 "${piped[@]}" -host node1,node2,node3:5 -np 2 ./replace >slots.out 2>slots.err
expect '^replaced on node2 replaced on node2 the child has outlived its parent$' xargs -a slots.out

start agent 4 "${piped[@]}" -host node2:2,node3:2 ./mortal wait 2 3
kill -KILL "$(parent_of "$(pid_of agent 2)")"
finish agent 2
said agent '^warning: lost node3 .*; the job loses 2 ranks \(2-3\)$'
refused '^error: cannot start ranks on node9' "${piped[@]}" -host node2,node9 ./mortal kill

add_second_link node4 node5
# Without fault tolerance, node1 would be the relay of the others.
start silent 6 env WEFT_LAUNCH_FANOUT=1 mpirun -host "$(hosts 3 2)" ./mortal wait 0 1
start spawning 2 mpirun -host node2,node1 ../replace node1
start isolated 3 "${piped[@]}" -host node2,node3,node1 ./mortal wait 2
start stopped 2 mpirun -host node2,node3 ./mortal wait 1
start rerouted 2 "${piped[@]}" -host node4,node5 ./mortal wait 1
kill -STOP "$(pid_of stopped 1)"
cut_link_in_use node4 "$(pid_of rerouted 0)"
ip link set port1 down
cut_at=$(date +%s%3N)

finish silent 4
said silent '^warning: lost node1 .* silent for 9 s; the job loses 2 ranks \(0-1\)$'
echo "a silent host was known everywhere after $(($(known_at silent) - cut_at)) ms"
within 30 has_ended "$(pid_of silent 0)"
wait "${jobs[spawning]}"
expect '^replaced on node2$' cat spawning.out

# It reaches mpirun, and no other host.
finish isolated 2
expect '^warning: rank . on node. lost its connection to .*; the job loses rank 2$' cat isolated.err
echo "an isolated host was known everywhere after $(($(known_at isolated) - cut_at)) ms"

kill -CONT "$(pid_of stopped 1)"
touch {stopped,rerouted}/spare
finish stopped 2
finish rerouted 2
