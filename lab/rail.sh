#!/bin/bash
# The guests' `rail` command. It acts on the guest that runs it.
#
# usage: rail add|remove|pull|plug R
#   add, remove   give link R its address and its RDMA device, or take them away
#   pull, plug    pull its cable, or plug it in again
# shellcheck disable=SC2154 # the variables of /run/lab/config
set -euo pipefail
# shellcheck source=/dev/null
. /run/lab/config
PATH=/usr/sbin:/usr/bin
node=${HOSTNAME#node} rail=${2-}
[[ $rail =~ ^[0-7]$ && -e /sys/class/net/eth$((rail + 1)) ]] || set -- usage
link=$((rail + 1))

# Only QEMU can take the carrier away. lab.sh passes the request on to its monitor.
set_carrier() {
    echo "link$link $1" >/dev/cable-port
    for _ in {1..100}; do
        [[ $(<"/sys/class/net/eth$link/carrier") != "$2" ]] || return 0
        sleep 0.05
    done
    echo "rail: the carrier of eth$link did not go $1" >&2
    return 1
}

case $1 in
add)
    echo 0 >"/proc/sys/net/ipv6/conf/eth$link/accept_dad"
    ip -batch - <<<"address add 10.$link.0.$node/24 dev eth$link
link set eth$link mtu $mtu up"
    rdma link add "$driver$rail" type "$driver" netdev "eth$link"
    chmod 666 /dev/infiniband/* # udev's job on a real host
    ;;
remove)
    rdma link delete "$driver$rail"
    ip -batch - <<<"link set eth$link down
address flush dev eth$link"
    ;;
pull) set_carrier off 0 ;;
plug) set_carrier on 1 ;;
*) sed -n '4,6s/^# //p' "$0" >&2; exit 2 ;;
esac
