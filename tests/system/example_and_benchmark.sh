# The demo's program runs, and the benchmark's kernels pass their own checks of the data.
mpicc -O2 -o pingpong "$TEST_ROOT/examples/pingpong.c"
expect '^ +2097152 +[0-9.]+ +[0-9.]+$' mpirun -np 2 ./pingpong

mpicc -O2 -o bench "$TEST_ROOT/bench/bench.c"
expect '^result reverse:800 ' mpirun -np 2 ./bench 0 \
    memory pingpong:8 touched:32768 rate:8 stream:65536 strided:4096 fetch_add:8 copy:4096 file:4096 reverse:800
expect '^result alltoall:4096 ' mpirun -np 3 ./bench 0 barrier:8 allreduce:4096 bcast:4096 alltoall:4096
