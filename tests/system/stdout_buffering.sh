# MPI_Init makes standard output line-buffered, unless the program has chosen otherwise.
# @build tests/system/programs/buffering.c
prints() {
    local output
    output=$(mpirun -np 1 "${@:2}")
    [[ $output == "$1" ]] || fail "${*:2} printed '$output', not '$1'"
}
prints line "$TEST_BUFFERING"
prints 'early line' "$TEST_BUFFERING" used
prints $'line\nhalf' "$TEST_BUFFERING" none
prints $'line\nhalf' stdbuf -o0 "$TEST_BUFFERING"
prints '' "$TEST_BUFFERING" large
