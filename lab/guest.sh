#!/bin/bash
# Stage 2 (PID 1 in each guest): set up links and RDMA devices, then run the
# job (node1) or wait for remote commands (node2). $node comes from the kernel
# command line; the rest comes from /run/lab/config, which lab.sh wrote.
# shellcheck disable=SC2154 # the variables that those two set
set -e
# shellcheck source=/dev/null
. /run/lab/config
export PATH=/run/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin HOME=/run/home
export LAB_DRIVER=$driver LAB_RAILS=$rails
trap 'echo "guest.sh: failed: $BASH_COMMAND"; busybox poweroff -f' ERR

mkdir -p /dev/pts /dev/shm /run/bin /run/home /lib/modules
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin; ln -s fd/1 /dev/stdout; ln -s fd/2 /dev/stderr
ln -sfn "$kernel_dir/lib/modules/$release" "/lib/modules/$release" # for modprobe
cp /run/lab/labsh /run/bin/
install /run/lab/rail.sh /run/bin/rail
ln -s labsh /run/bin/ssh # launchers look for "ssh", so they need no flags
ulimit -l unlimited

# eth0 is the management link, 10.0.0.N; rail R is eth(R+1), 10.(R+1).0.N.
echo "node$node" >/proc/sys/kernel/hostname
rm -f /etc/hosts /etc/resolv.conf
printf '127.0.0.1 localhost\n10.0.0.1 node1\n10.0.0.2 node2\n' >/etc/hosts
echo 0 >/proc/sys/net/ipv6/conf/all/accept_dad
echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
ip -batch - <<<"link set lo up
address add 10.0.0.$node/24 dev eth0
link set eth0 up"
for ((i = 0; i < rails; i++)); do rail add "$i"; done
for port in /sys/class/virtio-ports/*; do ln -s "${port##*/}" "/dev/$(<"$port/name")-port"; done

cd "$workdir"
labsh --serve "10.0.0.$node" </dev/null
touch "/run/lab/ready$node"
if ((node == 1)); then
    until [[ -e /run/lab/ready2 ]]; do sleep 0.1; done
    # Go through pipes: a virtio port can be opened only once, which would
    # break "echo >/dev/stderr".
    mkfifo /run/out /run/err
    cat /run/out >/dev/stdout-port & relays=($!)
    cat /run/err >/dev/stderr-port & relays+=($!)
    status=0
    "${command[@]}" </dev/null >/run/out 2>/run/err || status=$?
    # A leftover background process may hold the pipes open: wait 2 s at most.
    (sleep 2; kill "${relays[@]}") 2>/dev/null &
    wait "${relays[@]}" || true
    echo "$status" >/run/lab/status
    busybox poweroff -f
fi
while :; do sleep 3600 & wait; done
