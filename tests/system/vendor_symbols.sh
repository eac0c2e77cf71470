# Weft exports each function and variable that a vendor's header declares and its library has, and
# each variable has the vendor's size. weft-mpi(7) lists the gaps.
# @debian libmpich-dev libopenmpi-dev
# @pypi mpich5 openmpi5
# @args mpich4
# @args mpich5
# @args openmpi4
# @args openmpi5
# shellcheck source=tests/system/vendors.bash
source "$TEST_ROOT/tests/system/vendors.bash"
vendor "$1"

case $1 in
mpich*) gaps='^QMPI|^P?MPIX_(Threadcomm_|Async_|Type_iov|.*_(x|threadcomm) )' ;;
# In C the names of the built-in callbacks are macros. The symbols are one spelling of Fortran's.
openmpi*) gaps='^OMPI_Affinity_str|^MPI_[A-Z_]+_FN(_NULL)? |^P?MPI_Session_set_info' ;;
esac

# Prints "NAME function" or "NAME SIZE".
exports() {
    nm -D --defined-only --format=posix "$1" | awk '{print $1, ($2 ~ /[TWi]/ ? "function" : $4)}' | sort
}

headers=(-include mpi.h)
[[ $1 == mpich* ]] || headers+=(-include mpi-ext.h)
cc -E -dD -P -I"$include" -DOMPI_OMIT_MPI1_COMPAT_DECLS=0 "${headers[@]}" -x c /dev/null |
    grep -oE '[A-Za-z_][A-Za-z0-9_]*' | sort -u >declared
exports "$library" | awk 'NR == FNR {declared[$1]; next} $1 in declared' declared - >public
(($(grep -c ' function' public) > 800)) || fail "found only $(wc -l <public) public symbols"

missing=$(exports "$ours" | comm -23 public - | grep -vE "$gaps") || true
[[ -z $missing ]] || fail "$ours lacks, or has at another size:" "$missing"
