# Runs its arguments where node1 and node2 have the device in verbs.c.
# shellcheck source=tests/system/prelude.bash
source "$TEST_ROOT/tests/system/prelude.bash"
# shellcheck source=tests/profiles/in_memory/device.bash
source "$TEST_ROOT/tests/profiles/in_memory/device.bash"
isolate "$@"
add_hosts_with_device 2
"$@" || exit
