# A program built with MPICH 5's header gets the answers that such programs expect.
# @pypi mpich5
cc -I "$TEST_MPICH5/include" -o mpich5 "$TEST_ROOT/tests/system/programs/mpich5.c" \
    "$TEST_PREFIX/lib/weft/mpich/libmpi.so.12"
expect 'passed on 1 ranks' mpirun -np 1 ./mpich5
