# Fortran's special addresses are right in libraries that have their own copies of the common blocks.
# @debian gfortran libmpich-dev libopenmpi-dev
# @args weft
# @args mpich
# @args openmpi
sources=$TEST_ROOT/tests/fortran
case $1 in
weft) mpifort=mpifort mpi=libmpi_abi.so.1 ;;
mpich) mpifort=mpifort.mpich mpi=libmpich.so.12 ;;
openmpi) mpifort=mpifort.openmpi mpi=libmpi.so.40 ;;
esac
export CHILD_MPI=$mpi
cc -o host "$TEST_ROOT/tests/system/programs/host.c" -ldl
gfortran -fPIC -c "$sources/checks.f90"
for binding in 77 90 8; do
    flags=(-fPIC -w -fallow-argument-mismatch -DBINDING="$binding")
    [[ $1$binding != weft8 ]] || flags+=(-DAUTOMATIC)
    "$mpifort" "${flags[@]}" -c -o "$binding.o" "$sources/sentinels.F90"
    "$mpifort" -shared -s -o "$binding.so" "$binding.o" checks.o
done
echo '{ global: sentinels; local: *; };' >only.map
"$mpifort" -shared -Wl,--version-script=only.map -o hidden.so 90.o checks.o
"$mpifort" -shared -Wl,--hash-style=sysv -o sysv.so 90.o checks.o

passes() {
    mpirun -np 2 ./host "$@" >output 2>&1 || fail "$*: $(<output)"
    [[ $(<output) == $'finished\nfinished' ]] || fail "$*: $(<output)"
}

use=(call sentinels 0)
all=()
for library in 77 90 8 hidden sysv; do all+=(local "./$library.so" "${use[@]}"); done
passes local "$mpi" init "${all[@]}"
passes global "$mpi" init "${all[@]}"
passes local ./90.so init "${all[@]}"
passes local "$mpi" global ./77.so init "${all[@]}"
# Each takes the addresses that the one before has left.
passes local "$mpi" init local ./77.so "${use[@]}" close local ./8.so "${use[@]}" close local ./90.so "${use[@]}"
passes local "$mpi" init local ./77.so call sentinels 1 local ./8.so call sentinels 1

strip hidden.so
refused 'MPI_IN_PLACE and its kin would not be recognised in calls from ".*/hidden.so"' \
    mpirun -np 2 ./host local "$mpi" init local ./hidden.so "${use[@]}"
