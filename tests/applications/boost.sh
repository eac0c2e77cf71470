# Boost.MPI's Python module moves objects through Boost's own serialisation.
# @debian libboost-mpi-python1.74.0
# shellcheck source=tests/applications/compare.bash
source "$TEST_ROOT/tests/applications/compare.bash"
answers_alike 4 objects
expect '^abcd 400000$' cat answer
