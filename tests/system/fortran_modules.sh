# mpifort compiles the modules once for each compiler, also in a parallel build and where it cannot
# write to the tree. The modules for compilers other than gfortran work too.
# @debian gfortran
sources=$TEST_ROOT/tests/fortran
export XDG_CACHE_HOME=$PWD/cache

# gfortran under another name, which notes each time that it compiles the modules.
cat >other <<'END'
#!/bin/bash
[[ $1 != --version ]] || exec echo Another Fortran 1.0
[[ $* != *modules.o* ]] || echo compiled >>"${0%/*}/log"
exec gfortran "$@"
END
chmod +x other
export WEFT_FC=./other

mkdir -p tree/bin tree/lib/weft
cp "$TEST_PREFIX/bin/weft" tree/bin/mpifort
ln -s "$TEST_PREFIX/include" tree/include
ln -s "$TEST_PREFIX"/lib/libmpi_abi.so* tree/lib
mkdir tree/lib/weft/fortran
cp "$TEST_PREFIX"/lib/weft/fortran/*.f90 tree/lib/weft/fortran
chmod a-w tree/lib/weft/fortran
trap 'chmod u+w tree/lib/weft/fortran' EXIT
mpifort=(tree/bin/mpifort)
((EUID != 0)) || mpifort=(setpriv --bounding-set -dac_override "${mpifort[@]}")

gfortran -c "$sources/checks.f90"
jobs=()
for program in use_mpi use_f08; do
    "${mpifort[@]}" -o "$program" "$sources/$program.f90" checks.o &
    jobs+=($!)
done
for job in "${jobs[@]}"; do wait "$job"; done
expect "^$PWD/cache/weft/fortran/modules-" tr ' ' '\n' < <("${mpifort[@]}" -showme:incdirs)
[[ $(<log) == compiled ]] || fail "the modules were not compiled exactly once:" "$(<log)"
expect '^passed on Weft' mpirun -np 2 "$PWD/use_mpi"
expect '^passed on Weft' mpirun -np 2 ./use_f08

WEFT_FC=absent mpifort -c "$sources/checks.f90" 2>said && fail "an absent compiler compiled"
expect 'cannot run the compiler absent \(WEFT_FC chooses it\)' cat said
unset WEFT_FC
expect 'only integers and logicals of kind 4' mpif77 -fdefault-integer-8 -c "$sources/checks.f90"
