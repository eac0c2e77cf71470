# Each Fortran binding takes device memory, array sections included, and answers MPICH's queries.
# @on gpu
# @debian gfortran libmpich-dev
# @args mpifort mpicc
# @args mpifort.mpich mpicc.mpich
sources=$TEST_ROOT/tests/fortran
"$2" -c -o device_c.o "$sources/device.c"
"$1" -w -fallow-argument-mismatch -o device "$sources"/{checks,device}.f90 device_c.o -ldl
expect '^passed on Weft' mpirun -np 2 ./device
