# 64 hosts with 4 ranks each finish an alltoall, and so do hosts that look alike.
# @debian iproute2
# @timeout 300
# shellcheck source=tests/system/cluster.bash
source "$TEST_ROOT/tests/system/cluster.bash"
isolate "$@"
add_hosts 64
mpicc -O2 -o everyone "$TEST_ROOT/tests/system/programs/everyone.c"
export WEFT_REMOTE_SHELL=/run/enter

expect '^256 ranks on 64 hosts' mpirun -host "$(hosts 64 4)" ./everyone
within 10 none_left 'weft-[a-z]*'

# Each has Docker's usual address, and the same name, which stands for the loopback interface.
echo '127.0.1.1 clone' >>/run/names
for node in node{1..4}; do
    on "$node" hostname clone
    on "$node" ip -batch - <<END
link add docker0 type veth peer name container
address add 172.17.0.1/16 dev docker0
link set container up
link set docker0 up
END
done
expect '^16 ranks on 4 hosts' mpirun -host "$(hosts 4 4)" ./everyone
