# Hosts that have the device in verbs.c.
# shellcheck source=tests/system/cluster.bash
source "$TEST_ROOT/tests/system/cluster.bash"

# add_hosts_with_device N: like add_hosts. TCP is ruled out, so only the device carries messages.
add_hosts_with_device() {
    add_hosts "$1"
    add_device "$1"
}

# add_device N: for N hosts that are there already.
add_device() {
    local n port=/sys/class/infiniband/memory0/ports/1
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
    for ((n = 1; n <= $1; n++)); do on "node$n" domainname "fe80::$n"; done
    echo 0xffff >"$port/pkeys/0"
    export LD_LIBRARY_PATH=/run/verbs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    export WEFT_TRANSPORTS=shm,rdma WEFT_REMOTE_SHELL=/run/enter
}
