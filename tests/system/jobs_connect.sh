# Separate jobs find each other by a published name, and leave nothing in the directory of names.
mpicc -o two_jobs "$TEST_ROOT/tests/system/programs/two_jobs.c"
mkdir names
export WEFT_NAME_DIRECTORY=$PWD/names

mpirun -np 3 ./two_jobs accept >accepted &
expect '^connect 1 on .* reached 3$' mpirun -np 2 ./two_jobs connect
wait $!
expect '^accept 2 on .* reached 2$' cat accepted
rmdir names
