# weft doctor on real devices: healthy, as an ordinary user, between hosts, and with faults.
# @on rxe
unset WEFT_TRANSPORTS
finds_fault() { ! "$@"; }

weft doctor >output || fail "$(<output)"
expect "^device +rxe0" cat output
expect '10\.1\.0\.1, RoCE v2' cat output
# Earlier tests of this boot may have lost packets, and taken links down, on purpose.
! grep '^warning' output | grep -vE 'losing packets|link has been failing' || fail "a false alarm: $(<output)"

weft doctor --hosts node1,node2 >output || fail "$(<output)"
expect '1 over rdma$' cat output
expect "node1 and node2: rdma .*rxe0" cat output

expect '^ok: 1 port' weft doctor --require ports=1,mtu=1500 --timeout 60
refused '^rxe0:1 MTU 1024, not 4096' weft doctor --require mtu=4096 --timeout 60
rdma link >links
expect '^device +rxe0: port 1 active, RoCE' weft doctor --from links

# The copy is for an install tree that only root may enter.
install -m 755 "$(command -v weft)" /run/weft-doctor
trap 'rm /run/weft-doctor' EXIT
expect 'the hard limit is 64 KiB' \
    prlimit --memlock=65536 setpriv --reuid=65534 --regid=65534 --clear-groups /run/weft-doctor doctor

expect 'cannot open /dev/infiniband/uverbs' \
    finds_fault unshare --mount sh -c 'mount -t tmpfs none /dev/infiniband && weft doctor'
expect 'no provider' \
    finds_fault unshare --mount sh -c 'mount -t tmpfs none /etc/libibverbs.d && weft doctor'
touch libibverbs.so.1
expect 'install libibverbs1' finds_fault env LD_LIBRARY_PATH="$PWD" weft doctor
