# CMake and pkg-config find Weft's Fortran, and the Fortran example gives the right answer.
# @debian gfortran make pkgconf cmake
cp "$TEST_ROOT/examples/halo.f90" .

cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.18)
project(example Fortran)
find_package(MPI 5.0 REQUIRED)
if(NOT (MPI_Fortran_HAVE_F77_HEADER AND MPI_Fortran_HAVE_F90_MODULE AND MPI_Fortran_HAVE_F08_MODULE))
    message(FATAL_ERROR "a Fortran binding was not found")
endif()
add_executable(halo halo.f90)
target_link_libraries(halo MPI::MPI_Fortran)
END
cmake -B build && cmake --build build
expect libmpi_abi.so.1 readelf -d build/halo

read -ra flags < <(PKG_CONFIG_PATH=$TEST_PREFIX/lib/pkgconfig pkg-config --cflags --libs mpi-fort)
gfortran -O2 -std=f2018 -Wall -Wextra -Werror -o halo halo.f90 "${flags[@]}"

alone=$(mpirun -np 1 build/halo 20)
# halo_example.sh derives this figure.
expect 'error 1\.86E-03' echo "$alone"
for ranks in 4 6; do
    [[ $(mpirun -np $ranks ./halo 20) == "$alone" ]] || fail "$ranks ranks differ from one: $alone"
done
