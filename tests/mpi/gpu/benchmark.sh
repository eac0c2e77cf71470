# Each kernel of the GPU benchmark moves the right data.
# @on gpu
mpicc -O2 -o gpu "$TEST_ROOT/bench/gpu.c" -ldl
expect '^(result|bound) strided:4096 ' mpirun -np 2 ./gpu 0 {latency,bandwidth,allreduce,strided}:{8,4096}
