# Weft has every procedure that a vendor's Fortran libraries have under a standard name.
# @debian libmpich-dev libopenmpi-dev
libraries=/usr/lib/$(cc -print-multiarch)

procedures() {
    nm -D --defined-only --format=just-symbols "$@" | grep -E '^(p?mpi|pmpir)_.*[a-z0-9]_$' | sort -u
}

# compare OURS GAPS THEIRS...
compare() {
    procedures "${@:3}" >theirs
    (($(wc -l <theirs) > 1200)) || fail "found only $(wc -l <theirs) procedures in" "${@:3}"
    missing=$(procedures "$TEST_PREFIX/lib/weft/$1" | comm -23 theirs - | grep -vE "$2") || true
    [[ -z $missing ]] || fail "$1 lacks" "$missing"
}

# Nobody profiles MPI_Sizeof or the predefined callbacks.
gaps='^pmpi_(sizeof_|.*_fn_)'
# These three are drafts of MPI_Remove_error_class and its kin.
compare mpich/libmpi.so.12 "$gaps|_delete_error_" "$libraries/libmpichfort.so.12"
compare openmpi/libmpi.so.40 "$gaps" "$libraries"/libmpi_{mpifh,usempi_ignore_tkr,usempif08}.so.40
