# The demo's program runs, and the benchmark's kernels pass their own checks of the data.
# @build bench/c
mpicc -O2 -o pingpong "$TEST_ROOT/examples/pingpong.c"
expect '^ +2097152 +[0-9.]+ +[0-9.]+$' mpirun -np 2 ./pingpong

# all_pass RANKS SIZE PATTERN: every kernel whose line in the list matches gives a result.
all_pass() {
    local -a rows
    mapfile -t rows < <("$TEST_C" list | awk -v size="$2" "$3"' { print $2 ":" size }')
    mpirun -np "$1" "$TEST_C" 0 "${rows[@]}" >results
    ((${#rows[@]} > 0 && $(grep -c '^result ' results) == ${#rows[@]})) || fail "$(<results)"
}

all_pass 2 264 '/./'
all_pass 2 70001 '/^exchange |^bare ring/'
all_pass 3 72 '/^(collective|in-place|neighbour) /'
expect '^result memory ' mpirun -np 2 "$TEST_C" 0 memory
