# The functions that both vendors have beyond the standard's.
# @debian libmpich-dev libopenmpi-dev
# @pypi openmpi5
# @args mpich4
# @args openmpi4
# @args openmpi5
# shellcheck source=tests/system/vendors.bash
source "$TEST_ROOT/tests/system/vendors.bash"
vendor "$1"
vendor_cc -Wall -Werror -Wno-deprecated-declarations -o extras "$programs/vendor_extras.c"
expect 'passed on 3 ranks' mpirun -np 3 ./extras
