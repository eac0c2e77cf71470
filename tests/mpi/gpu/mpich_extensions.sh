# MPICH's *_enqueue calls run in the order of a CUDA stream, and its bfloat16 is reduced on the GPU.
# @on gpu gpu-tcp
programs=$TEST_ROOT/tests/system/programs
for name in bfloat enqueue; do
    cc -Wall -Wextra -Werror -I "$programs/mpich_abi" -o "$name" "$programs/gpu_$name.c" \
        "$TEST_PREFIX/lib/weft/mpich/libmpi.so.12" -ldl
done
expect 'passed on 1 ranks' mpirun -np 1 ./bfloat
expect 'passed on 3 ranks' mpirun -np 3 ./enqueue
expect 'passed on 2 ranks' mpirun --check -np 2 ./enqueue
refused 'a call enqueued on a CUDA stream failed' mpirun -np 2 ./enqueue truncate
if [[ $TEST_GPU == stand-in ]]; then
    TEST_CUDA_REFUSE=memory-operations,modules expect 'passed on 2 ranks' mpirun -np 2 ./enqueue
fi
