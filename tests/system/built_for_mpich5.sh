# A program built with MPICH 5's header gets the answers that such programs expect.
# @pypi mpich5
# @args mpich5
# @args mpich_streams
# @args mpich_requests
cc -pthread -Wno-stringop-overflow -I "$TEST_MPICH5/include" -o program \
    "$TEST_ROOT/tests/system/programs/$1.c" "$TEST_PREFIX/lib/weft/mpich/libmpi.so.12"
expect 'passed on 3 ranks' mpirun -np 3 ./program
