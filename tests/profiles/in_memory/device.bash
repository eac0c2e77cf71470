# shellcheck shell=bash

# add_in_memory_device: gives node1 and node2 of cluster.bash the device in verbs.c, and rules TCP out.
add_in_memory_device() {
    local node port=/sys/class/infiniband/memory0/ports/1
    mkdir /run/verbs
    cc -O2 -Wall -Wextra -Werror -shared -fPIC -o /run/verbs/libibverbs.so.1 \
        "$TEST_ROOT/tests/profiles/in_memory/verbs.c"
    mount -t tmpfs none /sys/class
    mkdir -p "$port"/{gids,pkeys}
    echo '1: CA' >"$port/../../node_type"
    echo InfiniBand >"$port/link_layer"
    echo '4: ACTIVE' >"$port/state"
    echo '100 Gb/sec (4X EDR)' >"$port/rate"
    # The hosts share their files, but each has a domain name of its own.
    ln -s /proc/sys/kernel/domainname "$port/gids/0"
    for node in 1 2; do on "node$node" domainname "fe80::$node"; done
    echo 0xffff >"$port/pkeys/0"
    export LD_LIBRARY_PATH=/run/verbs WEFT_TRANSPORTS=shm,rdma WEFT_REMOTE_SHELL=/run/enter
}
