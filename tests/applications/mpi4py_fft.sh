# mpi4py-fft transposes pencils with subarray types, and gets numpy's transform.
# @debian python3-mpi4py-fft
# shellcheck source=tests/applications/compare.bash
source "$TEST_ROOT/tests/applications/compare.bash"
answers_alike 4 pencils
expect '^forward: True, backward: True$' cat answer
