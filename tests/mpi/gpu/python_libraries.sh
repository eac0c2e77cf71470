# The host's own mpi4py passes the arrays of CuPy, PyTorch and Numba, and runs the example.
# @on gpu
# @driver real
# @args example cupy
# @args arrays cupy
# @args arrays torch
# @args arrays torch expandable_segments:True
# @args arrays numba
for module in mpi4py "$2"; do
    python3 -c "import importlib.util, sys; sys.exit(not importlib.util.find_spec('$module'))" ||
        skip "Python has no $module"
done
[[ ! -v 3 ]] || export PYTORCH_CUDA_ALLOC_CONF=$3
python=(mpirun -np 2 python3 -m mpi4py)
case $1 in
example) expect '^heat on 2 ranks' "${python[@]}" "$TEST_ROOT/examples/cupy_jacobi.py" ;;
arrays) expect '^passed on Weft' "${python[@]}" "$TEST_ROOT/tests/python/gpu_arrays.py" "$2" ;;
esac
