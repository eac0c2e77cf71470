# C and C++ programs built by Intel MPI's wrappers run on Weft, though they name Intel's folder.
# @pypi intel-mpi
# @debian g++
programs=$TEST_ROOT/tests/system/programs
I_MPI_ROOT=$TEST_INTEL_MPI "$TEST_INTEL_MPI/bin/mpigcc" -Wl,--no-as-needed -o ring "$programs/ring.c"
I_MPI_ROOT=$TEST_INTEL_MPI "$TEST_INTEL_MPI/bin/mpigxx" -Wl,--no-as-needed -o sum "$programs/sum.cpp"
expect "PATH.*$TEST_INTEL_MPI" readelf -d ring
expect 'libmpicxx.so.12' readelf -d sum

expect 'rank 2 of 3: Weft in .*/lib/weft/mpich/' mpirun -np 3 ./ring
expect 'sum 3 from Weft' mpirun -np 3 ./sum
