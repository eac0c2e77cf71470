# weft doctor on and between two hosts that have the strict provider's EFA or Slingshot.
# @on ofi-efa
# @debian iproute2 jq
# shellcheck source=tests/system/cluster.bash
source "$TEST_ROOT/tests/system/cluster.bash"
isolate "$@"
add_hosts 2
unset WEFT_TRANSPORTS FI_PROVIDER FI_TCP_IFACE FI_UDP_IFACE
export WEFT_REMOTE_SHELL=/run/enter

# finds FINDINGS COMMAND...: leaves the JSON in the file `output`.
finds() {
    local expected=$1
    shift
    "$@" --json >output || (($? == 1)) || fail "$* gave no verdict"
    [[ $(jq -r '[.findings[] | select(.level != "note") | "\(.level) \(.id)"] | join(", ")' output) == "$expected" ]] ||
        fail "$* did not find '$expected': $(jq -c .findings output)"
}
holds() { jq -e "$1" output >/dev/null || fail "not $1: $(<output)"; }
pair=(weft doctor --hosts 'node1,node2')

mount -t tmpfs none /sys/class
mkdir -p /sys/class/cxi/cxi0
export TEST_FABRIC=cxi
finds 'warning slingshot-credentials' weft doctor
finds 'fault slingshot-credentials' "${pair[@]}"
cat >enter <<'END'
#!/bin/sh
SLINGSHOT_VNIS=${VNI:-${1#node}} SLINGSHOT_DEVICES=cxi0 SLINGSHOT_SVC_IDS=5 exec /run/enter "$@"
END
chmod +x enter
export WEFT_REMOTE_SHELL=$PWD/enter
finds 'fault slingshot-networks' "${pair[@]}"
export VNI=9
finds '' "${pair[@]}"
holds '.pairs[0].transport == "ofi" and .hosts[0].report.fabric.domains == ["cxi0"]'
finds '' "${pair[@]}" --verify
holds 'any(.paths[]; .way == "libfabric" and .result == "passed" and .rails == [["cxi0", "cxi0"]])'

finds 'fault no-fabric-provider' env -u TEST_FABRIC weft doctor
finds 'fault ruled-out' env FI_PROVIDER=^cxi weft doctor
# The loader refuses an empty file, as it would a missing one.
touch libfabric.so.1
finds 'fault no-libfabric' env LD_LIBRARY_PATH="$PWD" weft doctor
finds '' env WEFT_TRANSPORTS=shm,tcp LD_LIBRARY_PATH="$PWD" weft doctor

rm -r /sys/class/cxi
port=/sys/class/infiniband/efa_0/ports/1
mkdir -p $port /sys/class/infiniband/efa_0/device
ln -s ../efa /sys/class/infiniband/efa_0/device/driver
echo Unknown >$port/link_layer
echo '4: ACTIVE' >$port/state
export TEST_FABRIC=efa
# libibverbs knows nothing of this device, which the real provider would need.
finds 'fault security-group, warning device-unusable' env TEST_FABRIC_FAULT=unreachable "${pair[@]}"
