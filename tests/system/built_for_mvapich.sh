# A program linked as MVAPICH links them runs on Weft. It needs libmpi.so.0, and finds it through
# an old-style RPATH, which the loader prefers to LD_LIBRARY_PATH.
# @debian libmpich-dev
mpicc.mpich -c -o ring.o "$TEST_ROOT/tests/system/programs/ring.c"

# MVAPICH is not in Debian or on PyPI. Its place is taken by a library whose functions all exit.
mkdir vendor
nm --undefined-only ring.o |
    awk 'BEGIN {print "#include <stdlib.h>"} $2 ~ /^MPI_/ {print "int " $2 "(void) { exit(42); }"}' |
    cc -x c -shared -fPIC -Wl,-soname,libmpi.so.0 -o vendor/libmpi.so.0 -
cc -o ring ring.o vendor/libmpi.so.0 -Wl,--disable-new-dtags,-rpath,"$PWD/vendor"
status=0
LD_LIBRARY_PATH=$TEST_PREFIX/lib/weft/mpich ./ring || status=$?
((status == 42)) || fail "without mpirun, the program should have loaded the vendor's library"

expect 'rank 2 of 3: Weft in .*/lib/weft/mpich/' mpirun -np 3 ./ring
