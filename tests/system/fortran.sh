# The programs of tests/fortran run on Weft, built with its mpifort and with each vendor's.
# @debian gfortran libmpich-dev libopenmpi-dev
# @args weft
# @args mpich
# @args openmpi
sources=$TEST_ROOT/tests/fortran
programs=(fixed_form.f use_mpi.f90 use_f08.f90 mixed.f90)
suffix=.$1 flags=(-w)
case $1 in
weft)
    # A callback must declare every argument, and mpif.h every constant.
    suffix='' flags=(-O2 -Wall -Wextra -Werror -Wno-unused-dummy-argument -Wno-unused-parameter)
    programs+=(sections.f90 newer.f90 profiled.f90) abi='standard ABI'
    ;;
mpich) programs+=(sections.f90 newer.f90 mpich_extras.f90) flags+=(-fno-pie -no-pie) abi='libmpi.so.12 ABI' ;;
openmpi) abi='libmpi.so.40 ABI' ;;
esac

"mpifort$suffix" "${flags[@]}" -c "$sources/checks.f90"
"mpicc$suffix" -c -o mixed_c.o "$sources/mixed.c"
for program in "${programs[@]}"; do
    # Without interfaces, gfortran wants all calls of a procedure to pass the same types.
    more=()
    [[ $1 == weft && $program != *.f ]] || more=(-fallow-argument-mismatch -w)
    [[ $program != mixed.f90 ]] || more+=(mixed_c.o)
    "mpifort$suffix" "${flags[@]}" -o "${program%.*}" "$sources/$program" checks.o "${more[@]}"
    expect "^passed on Weft .*$abi" mpirun -np 3 "$PWD/${program%.*}"
done
