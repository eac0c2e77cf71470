# ADIOS2 aggregates a series of arrays from all ranks, and reads it back cut the other way.
# @conda adios2
# @args mpich
# @args openmpi
# shellcheck source=tests/applications/compare.bash
source "$TEST_ROOT/tests/applications/compare.bash"
answers_alike 4 series "$TEST_ADIOS2"
expect '^3 steps, all right: True$' cat answer
