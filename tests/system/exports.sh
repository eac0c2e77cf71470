# Each library exports every function of the standard with its PMPI_ twin, and nothing of Rust's.
# @pypi mpich5

{
    sed -nE 's/^[A-Za-z_]+ (P?MPI_[A-Za-z0-9_]+)\(.*/\1/p' "$TEST_MPICH5/include/mpi_abi.h"
    # An erratum added these after MPICH's header was written.
    printf '%s\n' {P,}MPI_P{send,recv}_init_c
} | sort -u >standard
[[ $(grep -c '^MPI_' standard) == 664 ]] || fail "MPICH's header does not give the 664 functions"

for library in libmpi_abi.so.1 weft/mpich/libmpi.so.12 weft/openmpi/libmpi.so.40; do
    nm -D --defined-only --format=just-symbols "$TEST_PREFIX/lib/$library" | sort >exported
    missing=$(comm -23 standard exported)
    [[ -z $missing ]] || fail "$library lacks" "$missing"
    # mpi4py takes a library that has any of Open MPI's names for Open MPI.
    allowed='^P?MPI[RX]?_|^(p?mpix?|pmpix?r|__mpi|weft)_|^mpi(priv|fcmb)._$'
    [[ $library != *openmpi* ]] || allowed+='|^(ompi_|OMPI_C_|_ZN3MPI)'
    if grep -vE "$allowed" exported; then fail "$library exports names that are not MPI's"; fi
done
