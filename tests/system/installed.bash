# For tests of the ways to install Weft.
ring=$TEST_ROOT/tests/system/programs/ring.c
# Nothing may come from the tree under test.
PATH=${PATH#"$TEST_PREFIX/bin:"}
here=$(pwd -P)
python=$(python3 -c 'import sys; print(sys.executable)')
env_pip() { "$python" -m pip --python env/bin/python "$@"; }

# works TREE: the mpicc and mpirun in PATH run jobs on the libraries under TREE, in each ABI.
works() {
    mpicc -o ring "$ring"
    expect "rank 1 of 2: Weft in $1/lib/libmpi_abi.so.1" mpirun -np 2 ./ring
    expect "rank 0 of 1: Weft in $1/lib/libmpi_abi.so.1" ./ring
    mpicc.mpich -o ring "$ring"
    expect "rank 1 of 2: Weft in $1/lib/weft/mpich/libmpi.so.12" mpiexec -n 2 ./ring
    mpicxx.openmpi -o sum "${ring%/*}/sum.cpp"
    expect 'sum 1 from Weft' mpirun -np 2 ./sum
}

# python_works PIP_ARGUMENT...: in a new environment, mpi4py's wheel runs on what pip installs.
python_works() {
    python3 -m venv --without-pip env
    env_pip install --quiet --no-compile "$@" mpi4py==4.1.2
    PATH=$here/env/bin:$PATH
    local script="
from mpi4py import MPI
print(MPI.COMM_WORLD.allreduce(1), 'on', MPI.Get_library_version())"
    echo "$script" >script.py
    expect '^2 on Weft' mpirun -np 2 python script.py
    expect '^1 on Weft' python script.py
    works "$here/env"
}
