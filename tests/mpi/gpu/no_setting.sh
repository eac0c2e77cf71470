# A driver that the program has loaded is found with no setting, also where the host has no device node.
# @on gpu
# @build tests/mpi/gpu/every_way.c

unset WEFT_GPU
expect 'passed on 2 ranks' mpirun -n 2 "$TEST_EVERY_WAY"
