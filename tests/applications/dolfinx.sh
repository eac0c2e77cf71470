# DOLFINx partitions a mesh, compiles its forms and solves Poisson's equation.
# @debian python3-dolfinx
# @conda petsc
# @on shm mixed
# @timeout 300
# @args debian
# @args mpich
# @args openmpi
# shellcheck source=tests/applications/compare.bash
source "$TEST_ROOT/tests/applications/compare.bash"
[[ $1 != debian ]] || export PETSC_DIR=/usr/lib/petsc
# For `suite --check`: its compute_graph_edges_pcx never completes the requests of its sends.
export WEFT_CHECK_IGNORE=libdolfinx
# The forms are then compiled anew, from ranks that run on Weft.
export XDG_CACHE_HOME=$PWD
answers_alike 4 poisson "${TEST_PETSC:-}"
expect '^1152 cells on 4 ranks; halving them divides the error by 8\.0$' cat answer
