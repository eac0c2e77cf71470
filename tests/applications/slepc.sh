# slepc4py finds the eigenvalues of a Laplacian that theory gives.
# @debian python3-slepc4py python3-mpi4py
# @conda petsc
# @args debian
# @args mpich
# @args openmpi
# shellcheck source=tests/applications/compare.bash
source "$TEST_ROOT/tests/applications/compare.bash"
[[ $1 != debian ]] || export PETSC_DIR=/usr/lib/petsc SLEPC_DIR=/usr/lib/slepc
answers_alike 4 eigenvalues "${TEST_PETSC:-}"
expect '^as in theory: True$' cat answer
