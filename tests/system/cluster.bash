# Hosts for a test: network namespaces on one bridge, which reach nothing else.
# shellcheck shell=bash

# isolate "$@": runs the calling script again, as the host `head` at 198.18.0.254. It is then the
# first process of a pid namespace, so whatever it starts ends with it.
isolate() {
    if [[ $$ != 1 ]]; then
        ((EUID == 0)) || skip "needs root, to make hosts"
        unshare --net --mount --pid --fork true || skip "needs namespaces"
        BASH_ENV=$TEST_ROOT/tests/system/prelude.bash exec \
            unshare --net --uts --mount --pid --fork --kill-child --mount-proc \
            bash -euo pipefail "$0" "$@"
    fi
    unset WEFT_TCP_INTERFACE
    export WEFT_TRANSPORTS=shm,tcp
    mount -t tmpfs none /run
    mkdir /run/hosts
    hostname head
    printf '127.0.0.1 localhost\n198.18.0.254 head\n' >/run/names
    mount --bind /run/names /etc/hosts
    ip -batch - <<END
link set lo up
link add switch type bridge
address add 198.18.0.254/24 dev switch
link set switch up
END
    # A remote shell, for where ssh is not the point.
    cat >/run/enter <<'END'
#!/bin/sh
exec nsenter --net="/run/hosts/$1.net" --uts="/run/hosts/$1.uts" sh -c "$2"
END
    chmod +x /run/enter
}

# add_hosts N: makes node1 to nodeN, at 198.18.0.1 and on. `port1` and so on are their cables.
add_hosts() {
    local n neighbours
    # All namespaces share one small table of learnt neighbours, which fixed entries stay out of.
    neighbours=$(for ((n = 1; n <= $1; n++)); do
        printf 'neighbour add 198.18.0.%d lladdr 02:00:00:00:00:%02x dev eth0\n' "$n" "$n"
    done)
    for ((n = 1; n <= $1; n++)); do
        : >"/run/hosts/node$n.net" 2>"/run/hosts/node$n.uts"
        unshare --net="/run/hosts/node$n.net" --uts="/run/hosts/node$n.uts" hostname "node$n"
        echo "198.18.0.$n node$n" >>/run/names
        ip -batch - <<END
link add port$n type veth peer name eth0 address 02:00:00:00:00:$(printf %02x "$n") netns /run/hosts/node$n.net
link set port$n master switch up
END
        on "node$n" ip -batch - <<END
link set lo up
address add 198.18.0.$n/24 dev eth0
link set eth0 up
$neighbours
END
    done
}

# on HOST COMMAND...
on() {
    local host=$1
    shift
    nsenter --net="/run/hosts/$host.net" --uts="/run/hosts/$host.uts" "$@"
}

# hosts N SLOTS: the first N hosts, as -host takes them.
hosts() { seq -s , -f "node%g:$2" "$1"; }

# within SECONDS COMMAND...: waits until the command succeeds.
within() {
    local deadline=$((SECONDS + $1))
    shift
    until "$@"; do
        ((SECONDS <= deadline)) || fail "this never became true: $*"
        sleep 0.05
    done
}

# none_left NAME: no process of this test has the name, other than dead ones.
none_left() { ! grep -qsE "^[0-9]+ \($1\) [^Z]" /proc/[0-9]*/stat; }

# descendants PID: their ids, each before its parent's.
descendants() {
    local file child
    for file in $(grep -lsE "^PPid:\s+$1$" /proc/[0-9]*/status || true); do
        child=${file//[^0-9]/}
        descendants "$child"
        echo "$child"
    done
}
