#!/bin/bash
# Prints the milliseconds from each ending of a job to the death of its last rank, for ranks that obey
# signals and for ranks that ignore them. It needs root, and takes the Weft that is in PATH.
set -euo pipefail
TEST_ROOT=$(cd "$(dirname "$0")/.." && pwd)
# shellcheck source=tests/system/prelude.bash
source "$TEST_ROOT/tests/system/prelude.bash"
# shellcheck source=tests/system/cluster.bash
source "$TEST_ROOT/tests/system/cluster.bash"
isolate "$@"
add_hosts 2
cd /run
mpicc -o everyone "$TEST_ROOT/tests/system/programs/everyone.c"
mpicc -pthread -o stuck "$TEST_ROOT/tests/system/programs/stuck.c"
export WEFT_REMOTE_SHELL=/run/enter
mkfifo output

now() { echo $((${EPOCHREALTIME/[.,]/} / 1000)); }

# named NAME HOST: the ids of the living processes there that have the name.
named() {
    local file
    for file in $(grep -lsE "^[0-9]+ \($1\) [^Z]" /proc/[0-9]*/stat || true); do
        if [[ ${file%stat}ns/net -ef /run/hosts/$2.net ]]; then basename "${file%/stat}"; fi
    done
}

no_rank_on() { [[ -z $(named everyone "$1") ]]; }

# measure ENDING [SIGNAL VICTIM]: `everyone` ends by itself just after its first line, or waits.
measure() {
    mpirun -host node1:2,node2:2 env "${signals[@]}" ./everyone "$1" >output 2>errors &
    local job=$! victim began
    exec 3<output
    read -r <&3
    if (($# > 1)); then
        [[ $3 == mpirun ]] && victim=$job || victim=$(named "$3" node2)
        kill "-$2" "$victim"
    fi
    began=$(now)
    # The ranks of a silent host are out of reach.
    if [[ ${2-} == STOP ]]; then within 60 no_rank_on node1; else within 60 none_left everyone; fi
    echo $(($(now) - began))
    [[ ${2-} != STOP ]] || kill -CONT "$victim" 2>errors || true
    within 60 none_left everyone
    wait $job 2>errors || true
}

row() {
    local title=$1 obeying ignoring
    shift
    signals=(--default-signal) && obeying=$(measure "$@")
    signals=('--ignore-signal=INT,TERM') && ignoring=$(measure "$@")
    echo "$title: $obeying, $ignoring"
}

row 'a crash' crash
row MPI_Abort abort
row 'an exit without MPI_Finalize' leave
WEFT_GRACE_PERIOD=4 row 'Ctrl-C, with a grace period of 4 s' wait INT mpirun
row 'kill -9 of mpirun' wait KILL mpirun
row 'kill -9 of an agent' wait KILL weft-agent
# The supervisor is what the remote shell has become.
row 'a host whose link closes' wait KILL rank-supervisor
WEFT_HOST_TIMEOUT=2 row 'a silent host, with a time-out of 2 s' wait STOP weft-agent

began=$(now)
refused 'the job is deadlocked' mpirun -host node1:2,node2:2 ./stuck ring
echo "a deadlock, from the start of mpirun to its exit: $(($(now) - began))"
