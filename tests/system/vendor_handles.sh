# One binary prints all that it can learn of each built-in handle and of a status's private fields,
# on the vendor's MPI and on Weft. The two must agree.
# @debian libmpich-dev libopenmpi-dev
# @pypi openmpi5
# @args mpich4
# @args openmpi4
# @args openmpi5
# shellcheck source=tests/system/vendors.bash
source "$TEST_ROOT/tests/system/vendors.bash"
vendor "$1"

# Both vendors' macros start with the handle's type. Weft has no objects for the excluded ones.
cc -E -dM -I"$include" -include mpi.h -x c /dev/null |
    sed -nE 's/^#define (MPI_[A-Z0-9_]+) +(OMPI_PREDEFINED_GLOBAL\( ?|\(+)MPI_(Comm|Datatype|Errhandler|File|Group|Info|Message|Op|Request|Session|Win) ?[,)].*/\3(\1)/p' |
    grep -vE 'MPI_(LB|UB|2COMPLEX|2DOUBLE_COMPLEX)\)' | sort >handles.h
(($(wc -l <handles.h) > 90)) || fail "found only $(wc -l <handles.h) handles"
# The wheel was built without Fortran, and gives this type no size.
[[ $1 != openmpi5 ]] || sed -i '/(MPI_COMPLEX32)/d' handles.h
vendor_cc -I. -o handles "$programs/handles.c"

env "${alone[@]}" ./handles >theirs
mpirun -np 1 ./handles >weft
expect '^on Weft' cat weft
if grep -q '^on Weft' theirs; then fail "the vendor's run was on Weft"; fi
diff <(grep -v '^on ' theirs) <(grep -v '^on ' weft)
