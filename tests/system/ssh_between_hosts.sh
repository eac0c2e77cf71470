# Jobs start and end through real sshds on hosts of their own, with mpirun's default ssh command.
# @debian iproute2 openssh-client
# shellcheck source=tests/system/sshd.bash
source "$TEST_ROOT/tests/system/sshd.bash"
# shellcheck source=tests/system/cluster.bash
source "$TEST_ROOT/tests/system/cluster.bash"
isolate "$@"
add_hosts 5
mpicc -o everyone "$TEST_ROOT/tests/system/programs/everyone.c"

set_up_ssh
for node in node1 node2 node3; do start_sshd $node "$PWD/user_key.pub"; done
start_sshd node4 /dev/null

# A firewall lets nothing but ssh's own packets go back to the launcher's host.
for node in node1 node2 node3; do
    on $node ip rule add priority 10 ipproto tcp sport 22 lookup main
    on $node ip rule add priority 20 to 198.18.0.254 prohibit
done
expect '^6 ranks on 3 hosts' mpirun -host "$(hosts 3 2)" ./everyone
words=$'a "b" \'c\' $d `e`\n\\'
# shellcheck disable=SC2016 # the rank's shell expands these
got=$(mpirun -host node2 -x "WORDS=$words" sh -c 'printf "%s|%s|%s" "$1" "$WORDS" "$PWD"' sh "$words")
[[ $got == "$words|$words|$PWD" ]] || fail "the words arrived as: $got"

# In a tree, hosts log in to each other.
WEFT_LAUNCH_FANOUT=1 expect '^3 ranks on 3 hosts' mpirun -host "$(hosts 3 1)" ./everyone
expect 'Accepted publickey .* from 198.18.0.2 ' cat node3.log

refused 'it said .*Permission denied \(publickey,password' mpirun -host node1,node4 ./everyone
refused 'it said .*node5 port 22: Connection refused' mpirun -host node1,node5 ./everyone

ends_with() {
    local status=0
    mpirun -host node1:2,node2:2 ./everyone "$1" >ended 2>&1 || status=$?
    ((status == $2)) || fail "after '$1' the status is $status: $(<ended)"
    expect "^error: rank 3 on node2 $3" cat ended
    none_left everyone || fail "ranks have outlived the job"
}
ends_with abort 42 'called MPI_Abort'
ends_with crash 139 'was killed by signal 11'
ends_with leave 1 'exited with status 0 without calling MPI_Finalize'

start_waiting_job() {
    rm -f waiting
    mpirun -host node1:2,node2:2 ./everyone wait >waiting 2>&1 &
    within 60 grep -qs '^4 ranks' waiting
}
start_waiting_job
kill -KILL $!
within 10 none_left everyone

# With its cable pulled, a host is given up, and gives up its own ranks.
WEFT_HOST_TIMEOUT=1 start_waiting_job
ip link set port2 down
wait $! && fail "the job has succeeded without node2"
expect '^error: lost node2 and the ranks on it: it has been silent for 5 s' cat waiting
within 10 none_left everyone
