# GPUDirect runs where its self-test passes. Elsewhere the data is staged, and --report says why.
# @on gpu
# @debian iproute2 libibverbs-dev
# @build tests/system/programs/gpudirect.c
[[ $TEST_GPU == stand-in ]] || skip "the verbs device in memory reaches only the stand-in driver"
# shellcheck source=tests/profiles/in_memory/device.bash
source "$TEST_ROOT/tests/profiles/in_memory/device.bash"
isolate "$@"
add_hosts_with_device 2
export WEFT_DATAGRAMS=off

# job DEVICE [direct]
job() { TEST_VERBS_GPU=$1 mpirun --report -host node1,node2 "$TEST_GPUDIRECT" "${@:2}"; }

# stages WHY DEVICE
stages() {
    job "$2" >report 2>&1 || fail "$2: $(<report)"
    expect "staging +$1" cat report
    refused "^0$" grep -c "GPUDirect by" report
}

expect 'GPUDirect by dma-buf' job dma-buf,peer-memory direct
expect 'GPUDirect by peer memory' job peer-memory direct
TEST_CUDA_REFUSE=dma-buf expect 'GPUDirect by peer memory' job dma-buf,peer-memory

stages 'the adapter takes neither dma-buf nor peer memory' none
stages 'the self-test got wrong data' dma-buf,reads-zeros
stages 'the self-test got wrong data' dma-buf,peer-memory,loses-writes
WEFT_GPU_DIRECT=off stages 'WEFT_GPU_DIRECT is off' dma-buf
expect 'staging +the adapter refused the buffer' job dma-buf,small-bar

# The only rail dies in the middle of a transfer.
for kind in read write; do
    WEFT_TRANSPORTS=rdma,tcp TEST_VERBS_DEATH=$kind job dma-buf >report 2>&1 || fail "$(<report)"
    expect 'GPUDirect by dma-buf' cat report
    expect '^node1 +node2 +tcp' cat report
done
