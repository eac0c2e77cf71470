# MPICH's *_enqueue calls run in the order of a CUDA stream.
# @on gpu gpu-tcp
programs=$TEST_ROOT/tests/system/programs
cc -Wall -Wextra -Werror -I "$programs/mpich_abi" -o program "$programs/gpu_enqueue.c" \
    "$TEST_PREFIX/lib/weft/mpich/libmpi.so.12" -ldl
expect 'passed on 3 ranks' mpirun -np 3 ./program
expect 'passed on 2 ranks' mpirun --check -np 2 ./program
refused 'a call enqueued on a CUDA stream failed' mpirun -np 2 ./program truncate
if [[ $TEST_GPU == stand-in ]]; then
    TEST_CUDA_REFUSE=memory-operations,modules expect 'passed on 2 ranks' mpirun -np 2 ./program
fi
