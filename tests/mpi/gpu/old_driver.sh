# A driver before CUDA 12 has no ids for contexts. A reset must be noticed all the same.
# @on gpu
# @driver stand-in
# @build tests/mpi/gpu/contexts.c

TEST_CUDA_REFUSE=context-id expect 'passed on 2 ranks' mpirun -n 2 "$TEST_CONTEXTS"
