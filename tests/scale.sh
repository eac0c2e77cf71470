#!/bin/bash
# Prints the start time and the memory of jobs of 16, 64 and 256 ranks, on one host and on hosts of
# 4 ranks each. It needs root, and takes the Weft that is in PATH.
set -euo pipefail
TEST_ROOT=$(cd "$(dirname "$0")/.." && pwd)
# shellcheck source=tests/system/prelude.bash
source "$TEST_ROOT/tests/system/prelude.bash"
# shellcheck source=tests/system/cluster.bash
source "$TEST_ROOT/tests/system/cluster.bash"
isolate "$@"
add_hosts 64
mpicc -O2 -o /run/everyone "$TEST_ROOT/tests/system/programs/everyone.c"
export WEFT_REMOTE_SHELL=/run/enter

milliseconds() {
    local began=${EPOCHREALTIME/[.,]/}
    "$@" >/run/output
    echo $(((${EPOCHREALTIME/[.,]/} - began) / 1000))
}

measure() {
    local median whole
    median=$(for _ in 1 2 3 4 5; do milliseconds mpirun "$@" /run/everyone idle; done | sort -n | sed -n 3p)
    whole=$(milliseconds mpirun "$@" /run/everyone)
    echo "$(head -n 1 /run/output); ms: $median from start to exit, $whole with the alltoall"
}

for ranks in 16 64 256; do measure -np $ranks; done
for count in 4 16 64; do measure -host "$(hosts $count 4)"; done
