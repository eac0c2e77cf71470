# Mixed traffic under flapping links, with the ten seeds that follow the argument.
# @on rxe siw
# @args 0
# @args 10
# @args 20
# @args 30
# @args 40
# @args 50
# @timeout 200
# @build tests/mpi/failover/flapping.c
export WEFT_TCP_INTERFACE=eth0 WEFT_RDMA_ACK_TIMEOUT=14
for ((seed = $1 + 1; seed <= $1 + 10; seed++)); do
    expect 'passed on 2 ranks' mpirun --timeout 180 -host node1,node2 "$TEST_FLAPPING" "$seed"
done
