# Whatever the driver refuses, the data is right and --report gives the reason.
# @on gpu
# @driver stand-in
# @build tests/mpi/gpu/every_way.c

# reports VARIABLE=VALUE ROW...: each ROW is a pattern, and one that starts with ! must not match.
reports() {
    local setting=$1 report row
    shift
    report=$(env "$setting" mpirun -n 2 --report "$TEST_EVERY_WAY" 2>&1) || fail "$setting: $report"
    for row in 'passed on 2 ranks' '!warning' "$@"; do
        if grep -qE -- "^${row#!}" <<<"$report"; then [[ $row != !* ]]; else [[ $row == !* ]]; fi ||
            fail "$setting: expected /$row/ in $report"
    done
}

ipc='within a host +IPC'
kernels=('packing +a kernel' 'reduction +a kernel')
reports TEST_CUDA_REFUSE= "$ipc" "${kernels[@]}" '!.* staging'
reports TEST_CUDA_REFUSE=context-id,memory-operations,register "$ipc" "${kernels[@]}"

reports TEST_CUDA_REFUSE=ipc "!$ipc" 'within a host +staging +CUDA_ERROR_NOT_SUPPORTED'
reports TEST_CUDA_REFUSE=ipc-open "!$ipc" 'within a host +staging +CUDA_ERROR_NOT_SUPPORTED'
reports TEST_CUDA_REFUSE=peer-access "!$ipc" 'within a host +staging +CUDA_ERROR_PEER_ACCESS'
reports WEFT_GPU_IPC=off "!$ipc" 'within a host +staging +WEFT_GPU_IPC'

reports TEST_CUDA_REFUSE=modules "${kernels[@]/#/!}" "$ipc" 'reduction +staging +CUDA_ERROR_JIT'
reports TEST_CUDA_WRONG=modules "${kernels[@]/#/!}" {packing,reduction}' +staging .*wrong result'
reports WEFT_GPU_KERNELS=off "${kernels[@]/#/!}" 'reduction +staging .*(settings|WEFT_GPU_KERNELS)'

reports TEST_CUDA_REFUSE=pinned 'pinned memory +ordinary host memory +CUDA_ERROR_OUT_OF_MEMORY'
reports TEST_CUDA_REFUSE=device 'work space +ordinary host memory +CUDA_ERROR_OUT_OF_MEMORY'
reports TEST_CUDA_REFUSE=ipc,modules,pinned,device "!$ipc" "${kernels[@]/#/!}"

# As under Slurm's --gpus-per-task, each rank sees only its own GPU.
expect 'within a host +staging +CUDA_ERROR' mpirun --report \
    -n 1 env CUDA_VISIBLE_DEVICES=0 "$TEST_EVERY_WAY" : -n 1 env CUDA_VISIBLE_DEVICES=1 "$TEST_EVERY_WAY"
