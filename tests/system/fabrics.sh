# With no setting, hosts whose sysfs shows an EFA, Slingshot or Omni-Path adapter use its provider,
# and a job on one host never loads libfabric. A fabric that is not set up costs a warning, and TCP
# carries the job.
# @on ofi-efa ofi-cxi ofi-opx
# @long ofi-opx
# @debian iproute2
# @build tests/profiles/traffic.c
# shellcheck source=tests/system/cluster.bash
source "$TEST_ROOT/tests/system/cluster.bash"
isolate "$@"
add_hosts 2
WEFT_TRANSPORTS=ofi expect 'passed on 1 ranks' mpirun -n 1 "$TEST_TRAFFIC"
unset WEFT_TRANSPORTS FI_PROVIDER FI_TCP_IFACE
export WEFT_REMOTE_SHELL=/run/enter TEST_FABRIC_ADAPTERS=2

mount -t tmpfs none /sys/class
for n in 0 1; do
    if [[ $TEST_FABRIC == cxi ]]; then
        mkdir -p "/sys/class/cxi/cxi$n"
        continue
    fi
    driver=${TEST_FABRIC/opx/hfi1}
    device=/sys/class/infiniband/${driver}_$n
    mkdir -p "$device"/{device,ports/1}
    ln -s "/sys/bus/pci/drivers/$driver" "$device/device/driver"
    echo '4: ACTIVE' >"$device/ports/1/state"
done

job() { mpirun -host "$(hosts 2 2)" "$@" "$TEST_TRAFFIC"; }

job --report >output 2>&1 || fail "$(<output)"
if grep -iE 'warning|tcp' output; then fail "TCP was used"; fi
grep -qE "$TEST_FABRIC, [a-z1_]+0" output
grep -qE "$TEST_FABRIC, [a-z1_]+1" output

LD_DEBUG=files mpirun -host node1:2 "$TEST_TRAFFIC" >output 2>&1
grep -q 'file=libmpi' output
if grep libfabric output; then fail "a job on one host loaded libfabric"; fi

# on_tcp PATTERN VARIABLE...: the job passes with these variables, and a warning has the cause.
on_tcp() {
    local pattern=$1
    shift
    (export "${@?}" && job) >output 2>&1 || fail "$(<output)"
    cat output
    grep -q 'passed on 4 ranks' output
    grep -qE "$pattern" output
}

case $TEST_FABRIC in
efa)
    on_tcp 'Unreachable remote' TEST_FABRIC_FAULT=unreachable
    on_tcp 'Cannot allocate memory' TEST_FABRIC_LOCKED_KIB=64
    ;;
cxi)
    on_tcp 'Function not implemented' SLINGSHOT_VNIS=
    on_tcp 'no provider that works' FI_PROVIDER_PATH=/nowhere
    ;;
opx) on_tcp 'nothing arrives' TEST_FABRIC_FAULT=silent ;;
esac
