# In each ABI, a program that asks whether its buffers may be on a GPU gets the true answer.
# @on gpu
# @debian libmpich-dev libopenmpi-dev
# @args mpicc
# @args mpicc.mpich
# @args mpicc.openmpi
"$1" -Wall -Werror -o answers "$TEST_ROOT/tests/system/programs/gpu_answers.c"
asking=(mpirun -np 2 -memory-alloc-kinds 'cuda:device,rocm,mpi:alloc_mem')
expect '^passed on' mpirun -np 2 ./answers 1 mpi,system,cuda
expect '^passed on' "${asking[@]}" ./answers 1 mpi,system,cuda,cuda:device,mpi:alloc_mem
expect '^passed on' "${asking[@]}" -x WEFT_GPU=off ./answers 0 mpi,system,mpi:alloc_mem
