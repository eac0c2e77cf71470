# A killed rank and a host with no path left both end the job, and neither is taken for the other.
# @on rxe

mpicc -o until_cut "$TEST_ROOT/tests/system/programs/until_cut.c"
export WEFT_TRANSPORTS=shm,rdma,tcp

# after_start COMMAND...: runs it once the ranks talk, with rank 1's process id added, and waits for
# the job to fail.
after_start() {
    mkfifo /run/until_cut
    # For the ranks alone, or mpirun would give up on its own link before they do.
    mpirun -host node1,node2 env WEFT_HOST_TIMEOUT=1 ./until_cut >/run/until_cut 2>errors &
    local job=$! pid
    exec 3</run/until_cut
    rm /run/until_cut
    read -r pid <&3
    "$@" "$pid"
    local start=$SECONDS
    if wait "$job"; then fail "the job succeeded"; fi
    echo "ended after $((SECONDS - start)) s:"
    cat errors
    ((SECONDS - start <= 30)) || fail "the job took $((SECONDS - start)) s to end"
}

after_start ssh node2 kill -KILL
grep -q 'rank 1 .*killed by signal 9' errors
if grep -E 'RDMA|network' errors; then fail "a link is blamed for a dead rank"; fi

cut_every_link() {
    trap 'for link in eth0 eth1; do tc qdisc delete dev $link root; done' EXIT
    for link in eth0 eth1; do tc qdisc add dev $link root netem loss 100%; done
}
after_start cut_every_link
grep -qE 'rank . on node. lost its connection to rank . on node.' errors
grep -q 'no network between the hosts works' errors
