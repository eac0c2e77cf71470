# The install tree works from another place: the wrappers, pkg-config and both ABIs.
# @debian g++ libmpich-dev pkgconf
programs=$TEST_ROOT/tests/system/programs
moved=$(pwd -P)/moved
cp -a "$TEST_PREFIX" "$moved"
PATH=$moved/bin:$PATH

mpicc -o ring "$programs/ring.c"
expect "rank 1 of 2: Weft in $moved/lib/libmpi_abi.so.1" mpiexec -n 2 ./ring
expect "rank 0 of 1: Weft in $moved/lib/libmpi_abi.so.1" ./ring

mpicxx -Wall -Wextra -Werror -o sum "$programs/sum.cpp"
expect 'sum 6 from Weft' mpirun -np 4 ./sum

read -ra flags < <(PKG_CONFIG_PATH=$moved/lib/pkgconfig pkg-config --cflags --libs mpi-c)
cc -o ring "$programs/ring.c" "${flags[@]}"
expect "rank 1 of 2: Weft in $moved/lib/libmpi_abi.so.1" mpirun -np 2 ./ring

mpicc.mpich -o ring "$programs/ring.c"
expect "rank 1 of 2: Weft in $moved/lib/weft/mpich/" mpirun -np 2 ./ring
