# With a flag that widens Fortran's default kinds, a program gets the right answer or a clear error.
# @debian gfortran libmpich-dev
# @args 77
# @args 90
# @args 8
binding=$1
read -ra unaware < <(mpifort -show)

# build ELEMENT DATATYPE COMPILER...
build() {
    "${@:3}" -DBINDING="$binding" -DELEMENT="$1" -DDATATYPE="$2" -o sum \
        "$TEST_ROOT/tests/fortran/wide_kinds.F90" "${last[@]}"
}
last=()
is_right() { expect '^sums 2 40 300$' "$@" mpirun -np 2 ./sum; }

# Only mpi_f08 shows Weft the buffer. Elsewhere a setting must say what the datatype means.
needs_size() {
    if [[ $binding == 8 ]]; then
        is_right
    else
        refused "datatype is $1, whose size is ambiguous" mpirun -np 2 ./sum
        is_right env WEFT_FORTRAN_TYPE_SIZE="$2"
    fi
}

build real MPI_REAL mpifort -fdefault-real-8
needs_size MPI_REAL 8
build 'real(4)' MPI_REAL mpifort -fdefault-real-8
needs_size MPI_REAL 4
build complex MPI_COMPLEX mpifort -fdefault-real-8
needs_size MPI_COMPLEX 8
build 'real(4)' MPI_REAL4 mpifort -freal-4-real-8
needs_size MPI_REAL4 8
build integer MPI_INTEGER mpifort -fdefault-integer-8 2>/dev/null
needs_size MPI_INTEGER 8

build 'real(8)' MPI_DOUBLE_PRECISION mpifort -fdefault-real-8
is_right
build 'real(4)' MPI_REAL4 mpifort -fdefault-real-8
is_right
build real MPI_REAL mpifort -Wall -Werror -Wno-unused-parameter
is_right
build real MPI_REAL8 mpifort -fdefault-real-8
is_right

refused 'INTEGER\(8\) to INTEGER\(4\)|no specific subroutine' \
    build real MPI_REAL mpifort -fdefault-integer-8 -fallow-argument-mismatch -DARGUMENT=integer
refused "changes the types of MPI's own arguments" build real MPI_REAL mpifort -finteger-4-integer-8
printf 'double precision x\ninteger mpi_double_precision\nend\n' >double.f90
expect 'DOUBLE PRECISION has 16 bytes' mpifort -fdefault-real-8 -c double.f90

# CMake asks the wrapper for its flags, and then runs the compiler itself.
last=("${unaware[@]:1}")
case $binding in
77)
    build real MPI_REAL gfortran -fdefault-real-8
    needs_size MPI_REAL 8
    refused mpif.h build real MPI_REAL gfortran -finteger-4-integer-8
    ;;
8)
    build real MPI_REAL gfortran -fdefault-real-8
    refused 'is MPI_REAL, for elements of 4 bytes, but those of the buffer have 8' mpirun -np 2 ./sum
    last=()
    build 'double precision' MPI_DOUBLE_PRECISION mpifort.mpich -fdefault-real-8
    refused 'of 8 bytes, but those of the buffer have 16' mpirun -np 2 ./sum
    ;;
esac
