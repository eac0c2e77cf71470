# Without fault tolerance, a killed rank ends the job, and the fabric is not blamed. On efa the sends
# to it never complete, and on cxi they fail. A cut fabric with no TCP ends the job too.
# @on ofi-tcp ofi-efa ofi-cxi ofi-opx
# @long ofi-opx
# @build tests/system/programs/until_cut.c

# after_start COMMAND...: runs it once the ranks talk, with rank 1's process id added, and waits for
# the job to fail.
after_start() {
    local job pid
    mkfifo started
    TEST_FABRIC_CUT=./cut mpirun -n 2 "$TEST_UNTIL_CUT" >started 2>errors &
    job=$!
    exec 3<started
    rm started
    read -r pid <&3
    "$@" "$pid"
    if wait "$job"; then fail "the job succeeded"; fi
    cat errors
}

WEFT_TRANSPORTS=ofi,tcp WEFT_TCP_INTERFACE=lo after_start kill -KILL
grep -q 'rank 1 .*killed by signal 9' errors
if grep -E 'fabric|ofi|RDMA|network' errors; then fail "a link is blamed for a dead rank"; fi

# Silence takes many seconds to show, so one profile is enough.
if [[ ${TEST_FABRIC-} == opx ]]; then
    after_start touch cut
    grep -q "libfabric's opx provider does not join them" errors
fi
