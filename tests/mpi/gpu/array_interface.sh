# mpi4py passes device memory that has `__cuda_array_interface__`. The driver is loaded after MPI_Init.
# @on gpu
# @driver stand-in
# @debian python3
# @pypi mpi4py
wheel=$(find "$TEST_MPI4PY" -type d -name mpi4py -print -quit)
export PYTHONPATH=${wheel%/*}
expect '^passed on Weft' mpirun -np 2 python3 -m mpi4py "$TEST_ROOT/tests/python/gpu_arrays.py" driver
