# petsc4py factors a matrix with MUMPS, whose Fortran is loaded after mpi4py has started MPI.
# @debian python3-petsc4py python3-mpi4py
# @conda petsc
# @on shm mixed
# @args debian
# @args mpich
# @args openmpi
# shellcheck source=tests/applications/compare.bash
source "$TEST_ROOT/tests/applications/compare.bash"
[[ $1 != debian ]] || export PETSC_DIR=/usr/lib/petsc
answers_alike 4 direct_solve "${TEST_PETSC:-}"
expect '^900 unknowns on 4 ranks, with an error below 1e-12: True$' cat answer
