# Trilinos's Zoltan, through PyZoltan, balances points that start unevenly spread.
# @debian python3-pyzoltan
# shellcheck source=tests/applications/compare.bash
source "$TEST_ROOT/tests/applications/compare.bash"
answers_alike 4 balance
expect '^\[250, 250, 250, 250\]$' cat answer
