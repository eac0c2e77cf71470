# The solver that loses ranks prints the answer of an undisturbed run, also under the checker.
mpicc -O2 -Wall -Wextra -Werror -o survivor "$TEST_ROOT/examples/survivor.c"
undisturbed=$(mpirun -np 1 ./survivor)
expect '^2000 steps, checksum [0-9a-f]{16}$' echo "$undisturbed"

# recovers MPIRUN_FLAG RANK STEP...
recovers() {
    mpirun --with-ft ulfm "$1" -np 4 ./survivor "${@:2}" >out 2>errors || fail "$*:" "$(<errors)"
    [[ $(tail -1 out) == "$undisturbed" ]] || fail "$* differs from $undisturbed:" "$(<out)"
    if grep -v SIGKILL errors; then fail "$* printed more than its deaths"; fi
}
recovers --oversubscribe 2 1234
expect 'going on from step 1200 with 3 ranks' cat out
recovers --oversubscribe 0 50 3 700 1 1999
expect 'with 1 ranks' cat out
recovers --check 0 1234

refused 'died with its copy' mpirun --with-ft ulfm -np 4 ./survivor 1 500 2 500
refused 'rank 2' mpirun -np 4 ./survivor 2 1234
