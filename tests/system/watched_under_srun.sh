# Under plain srun, a deadlock is explained, `weft status` answers on any host, and WEFT_REPORT
# prints the summary. The jobs mostly sleep, so they all run at once.
# @debian iproute2 libpmix2 libpmix-dev
# @build tests/system/programs/everyone.c
# @build tests/mpi/p2p/quiet.c
# @timeout 240
nodes=3
# shellcheck source=tests/system/slurm.bash
source "$TEST_ROOT/tests/system/slurm.bash"
mpicc -pthread -o stuck "$TEST_ROOT/tests/system/programs/stuck.c"
job=$(sbatch --parsable -N3 -n12 --output /dev/null --wrap 'sleep 600')
is_running() { [[ $(squeue --noheader --job "$job" --format %T) == RUNNING ]]; }
within 60 is_running
step=(srun "--jobid=$job" --overlap)

declare -A steps
start() {
    local name=$1
    shift
    timeout 120 "${step[@]}" "$@" >"$name" 2>&1 &
    steps[$name]=$!
}
# ends NAME well|badly PATTERN...
ends() {
    local name=$1 expected=$2 outcome=well pattern
    shift 2
    wait "${steps[$name]}" || outcome=badly
    [[ $outcome == "$expected" ]] || fail "$name ended $outcome: $(<"$name")"
    for pattern; do expect "$pattern" cat "$name"; done
}

for mpi in pmi2 pmix; do
    start "ring_$mpi" --mpi=$mpi -N3 -n6 --ntasks-per-node 2 ./stuck ring
    start "wrong_tag_$mpi" --mpi=$mpi -w node1,node2 -N2 -n2 ./stuck wrong_tag
    start "one_host_$mpi" --mpi=$mpi -N1 -n2 ./stuck both_send
    start "slow_rank_$mpi" --mpi=$mpi -N2 -n2 ./stuck slow_rank
done
start first_finalizes --mpi=pmi2 -N2 -n2 ./stuck first_leaves
# The first rank of a host, and the one that the monitor keeps asking, are as quiet as any.
start quiet --mpi=pmi2 -N2 -n4 -m cyclic "$TEST_QUIET" window
WEFT_DEADLOCK_CHECK=off start kept --mpi=pmi2 -w node2,node3 -N2 -n2 ./stuck both_send

for mpi in pmi2 pmix; do
    ends "ring_$mpi" badly '^error: the job is deadlocked' '^  cycle: 0 -> 1 -> 2 -> 3 -> 4 -> 5 -> 0$' \
        '^  5 +node3 +MPI_Recv +rank 0 to send \(tag 5, reversed\)$'
    ends "wrong_tag_$mpi" badly '^  0 +node1 +MPI_Probe .* a message with tag 7 is here' \
        '^  1 +node2 +MPI_Finalize '
    ends "one_host_$mpi" badly '^  cycle: 0 -> 1 -> 0$'
    ends "slow_rank_$mpi" well '^passed on'
done
ends first_finalizes badly '^  0 .* MPI_Finalize ' '^  cycle: 1 -> 0 -> 1$'
ends quiet well '^passed on 4'

# Only the kept job is left. Its rank 0 is on node2.
shows_the_cycle() { "$@" weft status >table && grep -q 'cycle: 0 -> 1 -> 0' table; }
for node in node2 node3; do
    within 30 shows_the_cycle "${step[@]}" -N1 -n1 -w $node
    expect "^monitor [0-9]+ of step $job\.[0-9]+: .*stuck$" cat table
    expect '^  1 +node3 +MPI_Send +rank 0 to receive' cat table
done
refused 'srun --jobid=JOB' weft status

# The monitors find each other again after an outage.
ip link set port3 down
has_no_answer() { on node2 weft status | grep -q '^  1 .*(no answer)'; }
is_unlinked() { ! on node3 ss -Htnp state established | grep -q weft-monitor; }
within 30 has_no_answer
within 30 is_unlinked
ip link set port3 up
within 60 shows_the_cycle on node2
kill "${steps[kept]}"
within 60 none_left stuck
within 10 none_left weft-monitor

# Hosts are linked once, however many ranks they have, and a job outlives its monitors.
start unwatched --mpi=pmi2 -N3 -n12 ./stuck slow_rank
has_two_links() { [[ $(on node1 ss -Htnp state established | grep -c weft-monitor) == 2 ]]; }
within 30 has_two_links
mapfile -t monitors < <(grep -lsx weft-monitor /proc/[0-9]*/comm | tr -dc '0-9\n')
((${#monitors[@]} == 3)) || fail "three hosts have ${#monitors[@]} monitors"
kill -KILL "${monitors[@]}"

for mpi in pmi2 pmix; do
    WEFT_REPORT=on start report --mpi=$mpi -N3 -n6 --ntasks-per-node 2 "$TEST_EVERYONE"
    ends report well '^node3 +node1 +tcp' '^node2 +node2 +shm' '^5 +node3 +[0-9.]+ ' '^MPI_Finalize +6 '
    [[ $(grep -c '^from  *to ' report) == 1 ]] || fail "the report is not printed once: $(<report)"
done
WEFT_REPORT=on WEFT_MONITOR=off start report --mpi=pmi2 -N2 -n2 "$TEST_EVERYONE"
ends report well '^note: there will be no report: WEFT_MONITOR is off$'
# The ranks need every port.
WEFT_REPORT=on WEFT_TCP_PORTS=20000-20001 start report --mpi=pmi2 -N2 -n4 -m cyclic "$TEST_EVERYONE"
ends report well 'no port to spare' '^4 ranks on 2 hosts'
WEFT_REPORT=on expect '^MPI_Finalize +2 ' mpirun -np 2 "$TEST_EVERYONE"
ends unwatched well '^passed on 12'
