# Separate jobs find each other by a published name, and leave nothing in the directory of names.
mpicc -o meeting "$TEST_ROOT/tests/system/programs/meeting.c"
mkdir names
export WEFT_NAME_DIRECTORY=$PWD/names

mpirun -np 3 ./meeting serve >served &
expect '^call 1 on .* met 3$' mpirun -np 2 ./meeting call
wait $!
expect '^serve 2 on .* met 2$' cat served
rmdir names
