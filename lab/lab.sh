#!/bin/bash
# Run a command on the first of two QEMU guests that have real kernel RDMA devices.
#
# usage: lab.sh [--driver rxe|siw] [--rails N] [OPTION...] -- COMMAND [ARG...]
#   --driver D    rxe (Soft-RoCE, default) or siw (Soft-iWARP; built on first use)
#   --rails N     RDMA links between the guests (default 1)
#   --kernel REL  Debian kernel release (default: what linux-image-amd64 depends on)
#   --mtu N       Ethernet MTU of the rails (default 1500)
#   --cpus N      virtual CPUs per guest (default 1)
#   --timeout S   limit for the whole run, boot included (default 600)
#   --keep        keep the run folder (console logs, and all written to /run/lab)
#
# The guests are node1 and node2; "ssh node2 CMD" works (it is labsh.c). Rail R is
# device rxeR or siwR on eth(R+1), address 10.(R+1).0.N. In a guest, `rail` pulls a
# cable, or adds the second rail of a lab that has one. Both guests see the host's
# files, but their writes stay in guest memory; /run/lab is the one shared folder.
# COMMAND runs as root in the current directory, with a clean environment and no stdin.
#
# Exit code: COMMAND's; 124 on time-out; 125 if the lab itself failed.
set -euo pipefail

# Each link is a socket pair. bash cannot make one, so perl does and restarts us.
# (With "-netdev stream,server=on", QEMU 7.2 froze when the other end stopped reading.)
[[ ${LAB_LINK_FDS-} ]] || exec perl -MSocket -e '
    $^F = 1023; # keep the descriptors across exec
    for (0 .. 8) { socketpair(my $x, my $y, AF_UNIX, SOCK_STREAM, 0) or die $!; push @ends, $x, $y }
    # 64 MiB of slack (32 is SO_SNDBUFFORCE): packets stuck in a NIC make rxe block in destroy_qp.
    setsockopt($_, SOL_SOCKET, 32, 64 << 20) or setsockopt($_, SOL_SOCKET, SO_SNDBUF, 64 << 20) for @ends;
    $ENV{LAB_LINK_FDS} = join " ", map { fileno $_ } @ends;
    exec @ARGV' -- "$BASH" "$0" "$@"
read -ra link_fds <<<"$LAB_LINK_FDS"

here=$(dirname "$(readlink -f "$0")")
cache=${LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weft-lab}
driver=rxe rails=1 release='' mtu=1500 cpus=1 limit=600 keep=''

fail() { echo "lab.sh: $*" >&2; exit 125; }

while [[ ${1-} != -- ]]; do
    case ${1-} in
    --keep) keep=1; shift; continue ;;
    --driver) driver=${2-} ;;
    --rails) rails=${2-} ;;
    --kernel) release=${2-} ;;
    --mtu) mtu=${2-} ;;
    --cpus) cpus=${2-} ;;
    --timeout) limit=${2-} ;;
    *) sed -n '4,11s/^# //p' "$0" >&2; exit 125 ;;
    esac
    shift 2 || fail "$1 needs a value"
done
shift
(($#)) || fail "no command given"
[[ $driver == rxe || $driver == siw ]] || fail "--driver must be rxe or siw"
[[ $rails =~ ^[1-8]$ ]] || fail "--rails must be 1 to 8"
for n in "$mtu" "$cpus" "$limit"; do [[ $n =~ ^[1-9][0-9]*$ ]] || fail "not a positive number: $n"; done
trap 'fail "failed: $BASH_COMMAND"' ERR

# --- Kernel: unpack Debian's package into the cache; never install it. ---
mkdir -p "$cache/kernels"
if [[ -z $release ]]; then
    [[ -s $cache/default ]] ||
        apt-cache depends linux-image-amd64 | sed -n 's/.*Depends: linux-image-//p' >"$cache/default"
    release=$(<"$cache/default")
fi
kernel_dir=$cache/kernels/$release
if [[ ! -e $kernel_dir/lib/modules/$release/modules.dep ]]; then
    mkdir -p "$kernel_dir"
    (cd "$kernel_dir" && apt-get -qq download "linux-image-$release" && dpkg -x ./*.deb . && rm ./*.deb) >&2 ||
        fail "cannot fetch linux-image-$release"
    depmod -b "$kernel_dir" "$release"
fi
if [[ $driver == siw && ! -e $kernel_dir/lib/modules/$release/extra/siw.ko ]]; then
    LAB_CACHE=$cache "$here/build-siw.sh" "$release" >&2
fi
[[ $cache/labsh -nt $here/labsh.c ]] || cc -O2 -Wall -o "$cache/labsh" "$here/labsh.c"

# --- Run folder, and clean-up of exactly the processes started here. ---
run=$(mktemp -d "${TMPDIR:-/tmp}/lab-run.XXXXXX")
pids=()
# shellcheck disable=SC2317 # called by the trap
cleanup() {
    ((${#pids[@]} == 0)) || kill "${pids[@]}" 2>/dev/null || true
    wait
    if [[ $keep ]]; then echo "lab.sh: kept $run" >&2; else rm -rf "$run"; fi
}
trap cleanup EXIT
trap 'exit 130' INT
trap 'exit 143' TERM
mkdir -p "$run/share" "$run/initrd/bin" "$run/initrd/modules"
cp "$here/guest.sh" "$here/rail.sh" "$cache/labsh" "$run/share/"
workdir=$PWD command=("$@")
declare -p driver rails mtu release kernel_dir workdir command >"$run/share/config"

# --- Initramfs: busybox, init.sh and the modules in dependency order. ---
# rxe and siw ask the crypto API for a CRC at run time; modules.dep does not show that.
modules=(virtio_pci virtio_net virtio_console 9pnet_virtio 9p overlay crc32_generic crc32c_generic
    ib_uverbs rdma_ucm "${driver/rxe/rdma_rxe}")
cp /bin/busybox "$run/initrd/bin/"
install -m755 "$here/init.sh" "$run/initrd/init"
modprobe -C /dev/null -d "$kernel_dir" -S "$release" --show-depends -a "${modules[@]}" |
    awk '$1 == "insmod" && !seen[$2]++ {print $2}' |
    while read -r path; do
        name=$(basename "$path" .xz)
        xz -dcf "$path" >"$run/initrd/modules/$name"
        echo "$name"
    done >"$run/initrd/modules/order"
(cd "$run/initrd" && find . | cpio --quiet -o -H newc) >"$run/initrd.cpio"

# --- Guests: software emulation, and no network but unix sockets to each other. ---
start_guest() {
    local node=$1 link
    shift
    # The guest asks on a serial port for a cable to be pulled. Nothing else reaches the monitor.
    mkfifo "$run/cable$node"
    perl -MIO::Socket::UNIX -e '
        open my $requests, "<", shift or die $!;
        while (<$requests>) {
            next unless /^link\d (on|off)$/;
            $monitor ||= IO::Socket::UNIX->new(Peer => $ARGV[0]) or die $!;
            print $monitor "set_link $_";
            do { $monitor->sysread($reply, 1 << 16) or exit } until $reply =~ /\(qemu\) $/;
        }' "$run/cable$node" "$run/monitor$node" &
    pids+=($!)
    set -- -device virtio-serial-pci "$@" \
        -chardev "file,id=cable,path=$run/cable$node" -device virtserialport,chardev=cable,name=cable
    for ((link = 0; link <= rails || link <= 2; link++)); do
        set -- "$@" \
            -netdev "socket,id=link$link,fd=${link_fds[2 * link + node - 1]}" \
            -device "virtio-net-pci,netdev=link$link,romfile=,mac=52:54:00:00:0$link:0$node"
    done
    # With room for only one CPU, QEMU runs a locked instruction as a plain one, which is no memory
    # barrier. Now and then virtio then misses a notification, and a link stops for good.
    timeout --foreground -k 5 "$limit" qemu-system-x86_64 \
        -accel tcg -cpu "${LAB_CPU:-max}" -smp "$cpus,maxcpus=$((cpus + 1))" -m "${LAB_MEM:-2048}" \
        -nodefaults -nic none -display none -no-reboot \
        -kernel "$kernel_dir/boot/vmlinuz-$release" -initrd "$run/initrd.cpio" \
        -append "console=ttyS0 loglevel=5 panic=-1 mitigations=off cryptomgr.notests tsc=reliable nr_cpus=$cpus node=$node" \
        -serial "file:$run/console$node.log" -monitor "unix:$run/monitor$node,server=on,wait=off" \
        -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
        -virtfs "local,path=$run/share,mount_tag=lab,security_model=none" \
        "$@" </dev/null 2>"$run/qemu$node.log" &
    pids+=($!)
}

# COMMAND's stdout and stderr come back on two virtio serial ports.
mkfifo "$run/stdout" "$run/stderr"
cat "$run/stdout" & relays=($!)
cat "$run/stderr" >&2 & relays+=($!)
pids+=("${relays[@]}")
start_guest 1 \
    -chardev "file,id=out,path=$run/stdout" -device virtserialport,chardev=out,name=stdout \
    -chardev "file,id=err,path=$run/stderr" -device virtserialport,chardev=err,name=stderr
node1=$!
start_guest 2
node2=$!

# node1 powers off when COMMAND ends. Anything else is a time-out or a crash.
qemu_status=0
wait -n "$node1" "$node2" || qemu_status=$?
if [[ -s $run/share/status ]]; then
    wait "${relays[@]}" || true
    exit "$(<"$run/share/status")"
fi
tail -n 80 "$run"/console?.log "$run"/qemu?.log | grep -v "speed is unknown" >&2 || true
((qemu_status != 124)) || { echo "lab.sh: timed out after $limit s" >&2; exit 124; }
fail "a guest stopped before the command ended"
