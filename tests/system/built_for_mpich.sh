# C and C++ programs built for Debian's MPICH run on Weft, though MPICH is installed.
# @debian libmpich-dev g++
programs=$TEST_ROOT/tests/system/programs
mpicc.mpich -o ring "$programs/ring.c"
mpicxx.mpich -Wl,--no-as-needed -o sum "$programs/sum.cpp"
expect 'libmpichcxx.so.12' readelf -d sum

expect 'rank 2 of 3: Weft in .*/lib/weft/mpich/' mpirun -np 3 ./ring
expect 'sum 3 from Weft' mpirun -np 3 ./sum
