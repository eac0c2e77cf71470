# weft doctor as a user runs it: on this host, on pasted reports, and through the launcher.
# @debian jq bsdutils
reports=$TEST_ROOT/crates/weft-doctor/tests/reports

# gives STATUS COMMAND...: leaves what the command printed in the file `output`.
gives() {
    local expected=$1 status=0
    shift
    "$@" >output 2>&1 || status=$?
    ((status == expected)) || fail "$* exited with $status: $(<output)"
}
holds() { jq -e "$1" output >/dev/null || fail "not $1: $(<output)"; }

# A host that does have RDMA may have faults.
if ! compgen -G '/sys/class/infiniband/*' >/dev/null; then
    expect 'no RDMA device' weft doctor
    gives 0 weft doctor --json
    holds '.devices == [] and .uses_rdma == false'
    # The loader refuses an empty file, as it would a missing one.
    touch libibverbs.so.1
    LD_LIBRARY_PATH=$PWD expect 'libibverbs.so.1 cannot be loaded' weft doctor
fi
WEFT_TRANSPORTS=ib gives 1 weft doctor
expect 'WEFT_TRANSPORTS=ib' cat output
WEFT_TRANSPORTS=tcp WEFT_TCP_INTERFACE=absent0 gives 1 weft doctor
expect 'WEFT_TCP_INTERFACE=absent0, and the interfaces with an address are' cat output
WEFT_TRANSPORTS=shm,rdma,tcp UCX_NET_DEVICES=absent_0:1 gives 1 weft doctor
expect 'WEFT_RDMA_DEVICE(=| is )absent_0:1' cat output

gives 0 weft doctor --from "$reports/healthy.txt"
gives 1 weft doctor --json --from - <"$reports/case_a.txt"
holds '.software == ["Open MPI"] and (.findings[0] | .id == "contexts-exhausted" and .confidence == "likely")'
gives 2 weft doctor --from - <<<'hello'
expect '^nothing recognised' cat output
gives 2 weft doctor --from /dev/zero
expect 'larger than 8 MiB' cat output
gives 2 weft doctor --from /bin/sh
expect 'not text' cat output
gives 2 weft doctor --from missing.txt
gives 2 weft doctor --html map.html
gives 2 weft doctor --hosts localhost --html missing/map.html

cat >remote <<'END'
#!/bin/sh
[ "$1" != down.test ] || { echo "no route to $1" >&2; exit 255; }
exec sh -c "$2"
END
chmod +x remote
export WEFT_REMOTE_SHELL=$PWD/remote WEFT_TRANSPORTS=tcp WEFT_TCP_INTERFACE=lo

gives 1 weft doctor --hosts a.test,down.test,b.test,c.test --json --html map.html
holds '[.pairs[].hosts] == [[0, 2], [0, 3], [2, 3]] and .hosts[1].odd == "unreachable"'
holds 'all(.pairs[]; .transport == "tcp" and .messages == [] and all(.speeds[]; .microseconds > 0 and .megabytes_per_second > 0))'
holds '.findings[0] | .id == "host-unreachable" and any(.evidence[]; contains("no route to down.test"))'
expect 'a.test → b.test: [0-9.]+ MB/s' cat map.html

printf '%s\n' a.test b.test >hosts
gives 0 weft doctor --hostfile hosts
expect '^2 hosts, 1 of 1 pair tried, 1 over tcp$' head -n 1 output
gives 0 weft doctor --hosts 'node[09-10].test' --json
holds '[.hosts[].name] == ["node09.test", "node10.test"]'
gives 2 weft doctor --hosts 'node[1-9999999]'
TERM=xterm expect '/1 pairs \[' script -qec 'weft doctor --hostfile hosts' /dev/null
