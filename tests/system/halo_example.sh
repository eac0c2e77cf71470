# The C solver gives the same answer on any number of ranks. The error is the scheme's own:
# (x / sin x)^2 - 1 with x = pi / 42, times the largest exact value, cos(x)^2.
mpicc -O2 -o halo "$TEST_ROOT/examples/halo.c" -lm
alone=$(mpirun -np 1 ./halo 20)
expect 'error 1\.86e-03' echo "$alone"
for ranks in 4 6; do
    [[ $(mpirun -np $ranks ./halo 20) == "$alone" ]] || fail "$ranks ranks differ from one: $alone"
done
