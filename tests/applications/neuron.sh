# NEURON passes a spike round a ring of cells that lie on different ranks.
# @debian python3-neuron python3-mpi4py
# shellcheck source=tests/applications/compare.bash
source "$TEST_ROOT/tests/applications/compare.bash"
answers_alike 4 spikes
expect '^8 cells fired on 4 ranks$' cat answer
