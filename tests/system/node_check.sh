# weft doctor --require: alone, on a driver that hangs, and as the manual's prolog under a real Slurm.
# @debian iproute2 jq libibverbs-dev
slurm_settings=$'Prolog=/run/prolog.sh\nPrologFlags=Alloc'
# shellcheck source=tests/system/slurm.bash
source "$TEST_ROOT/tests/system/slurm.bash"
# shellcheck source=tests/profiles/in_memory/device.bash
source "$TEST_ROOT/tests/profiles/in_memory/device.bash"

printf '#!/bin/sh\n' | install /dev/stdin /run/prolog.sh
refused 'not a job of Slurm' weft doctor --allocation
salloc --quiet -N 2 weft doctor --allocation --json >output || fail "$(<output)"
jq -e '[.hosts[].name] == ["node1", "node2"] and .pairs[0].speeds' output >/dev/null || fail "$(<output)"

add_device 2
port=/sys/class/infiniband/memory0/ports/1
# says STATUS LINE REQUIREMENTS [COMMAND...]: a sound node gets ample time, since the machine may be busy.
says() {
    local status=0 line
    line=$(on node1 "${@:4}" weft doctor --require "$3" --timeout "${limit-60}") || status=$?
    [[ $status == "$1" && $line == "$2" ]] || fail "$3 gave status $status and: $line"
}
says 0 'ok: 1 port, memlock 1 MiB' ports=1,rate=100,mtu=4096,memlock=1M prlimit --memlock=1048576
says 1 'memlock is 64 KiB, not unlimited' memlock=unlimited prlimit --memlock=65536
says 1 'memory0:1 at 100 Gb/s, not 200; 0 of 1 port' rate=200
says 2 '' speed=200
says 2 '' ports=1 env WEFT_TRANSPORTS=ib

# Opening a pipe that has no writer blocks, as a call into a stuck driver does. The command
# substitution in `says` shows that nothing is left holding the output.
mkfifo "$port/phys_state"
echo '1: DOWN' >"$port/state"
limit=2 says 1 'the RDMA driver hangs for 2 s' ports=1
refused 'hangs for 1 s$' timeout 20 weft doctor --require ports=1
rm "$port/phys_state"
echo '4: ACTIVE' >"$port/state"
cc -shared -fPIC -o stuck.so "$TEST_ROOT/tests/system/programs/stuck_driver.c"
limit=3 says 1 'memory0 hangs for 3 s' ports=1 env LD_PRELOAD="$PWD/stuck.so"

# use_prolog REQUIREMENTS
use_prolog() {
    sed -n '/^#!\/bin\/sh/,/^exit 1/p' "$TEST_ROOT/docs/administering.md" |
        sed -e "s|/opt/weft/bin|$TEST_PREFIX/bin|" -e "s|--require [^)]*|--require $1 --timeout 60|" \
            -e '1a export LD_LIBRARY_PATH=/run/verbs' >/run/prolog.sh
}
reasons() { sinfo --noheader --list-reasons --format '%N %E'; }
use_prolog ports=1,rate=100,mtu=4096
expect '^node2$' srun -N 2 hostname
use_prolog prots=1
expect '^node2$' srun -N 2 hostname
[[ -z $(reasons) ]] || fail "a sound node was drained: $(reasons)"

use_prolog ports=1,rate=100,mtu=4096
echo '1: DOWN' >"$port/state"
job=$(sbatch --parsable --nodelist node2 --wrap 'touch started')
is_requeued() { [[ $(squeue --noheader --jobs "$job" --format %T) == PENDING && -n $(reasons) ]]; }
within 60 is_requeued
expect '^node2 weft: memory0:1 is down; 0 of 1 port$' reasons
[[ ! -e started ]] || fail "the job ran on the drained node"
