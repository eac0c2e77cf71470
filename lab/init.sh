#!/bin/busybox sh
# shellcheck shell=dash
# The guests' /init (stage 1, busybox): load modules, mount the host's root
# read-only under a RAM overlay, and hand over to guest.sh.
/bin/busybox --install -s /bin
set -e
mkdir -p /proc /host /rw /new
mount -t proc proc /proc
while read -r module; do insmod "/modules/$module"; done </modules/order

p9=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o "$p9,ro,cache=loose" host /host
mount -t tmpfs -o mode=755 tmpfs /rw
mkdir /rw/upper /rw/work
mount -t overlay -o lowerdir=/host,upperdir=/rw/upper,workdir=/rw/work overlay /new
mount -t proc proc /new/proc
mount -t sysfs sysfs /new/sys
mount -t devtmpfs devtmpfs /new/dev
mount -t tmpfs -o mode=755 tmpfs /new/run
mkdir -p /new/run/lab
mount -t 9p -o "$p9" lab /new/run/lab # uncached: shared by the host and both guests
exec switch_root /new /bin/bash /run/lab/guest.sh
