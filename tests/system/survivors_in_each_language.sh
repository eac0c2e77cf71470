# Programs in C++, Fortran and Python recover from deaths, also those built for Open MPI 5.
# @debian g++ gfortran
# @pypi openmpi5 mpi4py
# @args c++
# @args fortran
# @args python
# shellcheck source=tests/system/vendors.bash
source "$TEST_ROOT/tests/system/vendors.bash"
vendor openmpi5

case $1 in
c++)
    mpicxx -O2 -o ours "$programs/leaving_handlers.cpp"
    vendor_cc -O2 -o theirs "$programs/leaving_handlers.cpp" -lstdc++
    expect '2 ranks are left' mpirun --with-ft ulfm -np 5 ./ours
    expect '2 ranks are left' mpirun --with-ft mpi -np 5 ./theirs threaded
    expect '2 ranks are left' mpirun --with-ft ulfm --check -np 5 ./ours
    ;;
fortran)
    for binding in MPIF MODULE F08; do
        mpifort -O2 -D$binding -o survivors "$TEST_ROOT/tests/fortran/survivors.F90"
        expect '2 ranks are left' mpirun --with-ft ulfm -np 3 ./survivors
    done
    ;;
python)
    packages=("$TEST_MPI4PY"/lib/python*/*-packages)
    export PYTHONPATH=${packages[0]} MPI4PY_MPIABI=openmpi
    expect 'Weft.*: 2 ranks are left' mpirun --with-ft ulfm -np 3 python3 "$TEST_ROOT/tests/python/survivors.py"
    ;;
esac
