# A debugger finds the ranks through MPIR, when it starts mpirun and when it attaches to one.
# @debian binutils gdb
# shellcheck source=tests/system/buggy.bash
source "$TEST_ROOT/tests/system/buggy.bash"

# These commands need no debug information. An entry of the table is three words.
cat >table.gdb <<'END'
printf "state %d\n", *(int *) &MPIR_debug_state
set $rank = 0
while $rank < *(int *) &MPIR_proctable_size
    set $entry = *(char ***) &MPIR_proctable + 3 * $rank
    printf "entry %d: %d %s on %s\n", $rank, *(int *) ($entry + 2), $entry[1], $entry[0]
    set $rank = $rank + 1
end
END
debug() { timeout 100 gdb -nx -batch -iex 'set language c' "$@"; }
# lists_ranks TABLE OUTPUT PROGRAM...
lists_ranks() {
    local table=$1 output=$2 rank=0 program
    shift 2
    shows "$table" '^state 1$'
    for program; do
        shows "$table" "^entry $rank: $(sed -n "s/^rank $rank is process //p" "$output") /.*/$program on .+"
        rank=$((rank + 1))
    done
    [[ $(grep -c '^entry ' "$table") == "$#" ]] || fail "the table has other entries: $(<"$table")"
}

# Packagers strip programs.
cp -a "$TEST_PREFIX" tree
strip --strip-all tree/bin/weft
for symbol in Breakpoint being_debugged debug_state i_am_starter partial_attach_ok proctable proctable_size; do
    expect " MPIR_$symbol$" nm -D --defined-only tree/bin/weft
done

# Rank 0 would make `ran` after MPI_Init, were it not held.
cp buggy other
mpicc -x c - -o first <<'END'
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
int main(void) { MPI_Init(0, 0); fopen("ran", "w"); printf("rank 0 is process %d\n", getpid()); return MPI_Finalize(); }
END
debug -ex starti -ex 'set *(int *) &MPIR_being_debugged = 1' -ex 'break MPIR_Breakpoint' -ex continue \
    -x table.gdb -ex 'shell sleep 1; test -e ran || echo held' -ex continue \
    --args tree/bin/mpirun -np 1 ./first : -np 2 ./other >launched 2>&1 || fail "$(<launched)"
shows launched '^held$' 'exited normally'
[[ -e ran ]] || fail "the ranks were never let go: $(<launched)"
lists_ranks launched launched first other other

mpirun -np 3 --timeout 100 ./buggy hang >job 2>&1 &
job=$!
until [[ $(grep -c 'is process' job) == 3 ]]; do sleep 0.1; done
debug -p $job -x table.gdb >attached 2>&1 || fail "$(<attached)"
lists_ranks attached job buggy buggy buggy
touch end
wait $job || fail "$(<job)"
