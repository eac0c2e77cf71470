# Build systems find Weft in PATH, though Debian's MPICH and Open MPI are installed.
# @debian libmpich-dev libopenmpi-dev g++ gfortran make pkgconf cmake meson autoconf autoconf-archive automake
# @args cmake
# @args meson
# @args autoconf
# @args pkg-config
cp -r "$TEST_ROOT"/tests/system/programs/{ring.c,sum.cpp} "$TEST_ROOT/tests/mpi/check.h" .
cp "$TEST_ROOT/examples/halo.f90" .
sed -i 's|../../mpi/||' ring.c
mkdir build

# halo_example.sh derives the figure.
check_halo() {
    expect libmpi_abi.so.1 readelf -d "$1"
    expect 'error 1\.86E-03' mpirun -np 2 "$1" 20
}

case $1 in
cmake)
    cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.18)
project(example C CXX)
find_package(MPI 5.0 REQUIRED)
add_executable(ring ring.c)
add_executable(sum sum.cpp)
target_link_libraries(ring MPI::MPI_C)
target_link_libraries(sum MPI::MPI_CXX)
enable_testing()
add_test(NAME ring COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2 $<TARGET_FILE:ring>)
END
    cmake -B build && cmake --build build
    expect 'rank 1 of 2: Weft' ctest --test-dir build --verbose
    ;;
meson)
    cat >meson.build <<'END'
project('example', 'c', 'cpp', 'fortran')
executable('ring', 'ring.c', dependencies: dependency('mpi', language: 'c'))
executable('sum', 'sum.cpp', dependencies: dependency('mpi', language: 'cpp'))
executable('halo', 'halo.f90', dependencies: dependency('mpi', language: 'fortran'))
END
    # Meson asks pkg-config for Open MPI first, and then the wrappers.
    PKG_CONFIG_LIBDIR=/nonexistent meson setup wrappers
    expect "$TEST_PREFIX/include" cat wrappers/compile_commands.json
    meson compile -C wrappers halo
    check_halo wrappers/halo
    (eval "$(weft env)" && meson setup build)
    meson compile -C build
    check_halo build/halo
    ;;
autoconf)
    cat >configure.ac <<'END'
AC_INIT([example], [1])
AX_MPI([], [AC_MSG_ERROR([no MPI for C])])
AC_LANG([C++])
AX_MPI([], [AC_MSG_ERROR([no MPI for C++])])
AC_LANG([Fortran])
AX_MPI([], [AC_MSG_ERROR([no MPI for Fortran])])
AC_LANG([Fortran 77])
AX_MPI([], [AC_MSG_ERROR([no MPI for Fortran 77])])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
END
    printf 'all:\n\t@MPICC@ -o build/ring ring.c @MPILIBS@\n\t@MPICXX@ -o build/sum sum.cpp\n' >Makefile.in
    printf '\t@MPIFC@ -o build/halo halo.f90\n' >>Makefile.in
    aclocal && autoconf && ./configure && make
    check_halo build/halo
    ;;
pkg-config)
    eval "$(weft env)"
    read -ra flags < <(pkg-config --cflags --libs mpi-c)
    cc -o build/ring ring.c "${flags[@]}"
    read -ra flags < <(pkg-config --cflags --libs mpi-cxx)
    c++ -o build/sum sum.cpp "${flags[@]}"
    ;;
esac

expect "rank 1 of 2: Weft in $(realpath "$TEST_PREFIX")/lib/libmpi_abi.so.1" mpirun -np 2 build/ring
expect 'sum 3 from Weft .*standard ABI' mpirun -np 3 build/sum
