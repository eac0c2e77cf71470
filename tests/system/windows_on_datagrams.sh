# Making a window connects no pair. Puts and gets use RDMA after each promotion, also after a demotion.
# @debian iproute2 libibverbs-dev
# shellcheck source=tests/profiles/in_memory/device.bash
source "$TEST_ROOT/tests/profiles/in_memory/device.bash"
isolate "$@"
add_hosts_with_device 3
mpicc -o promoted_window "$TEST_ROOT/tests/system/programs/promoted_window.c"

expect '^passed on 3 ranks' env WEFT_CONNECTIONS=1 mpirun -host "$(hosts 3 1)" ./promoted_window
