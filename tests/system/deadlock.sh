# A deadlock ends the job with a table, and nothing else does. The jobs mostly sleep, so they all
# run at once.
mpicc -pthread -o stuck "$TEST_ROOT/tests/system/programs/stuck.c"
export WEFT_NAME_DIRECTORY=$PWD WEFT_TCP_INTERFACE=lo

declare -A jobs
start() {
    local name=$1
    shift
    mpirun "$@" >"$name" 2>&1 &
    jobs[$name]=$!
}
# ends NAME STATUS PATTERN...
ends() {
    local name=$1 expected=$2 status=0 pattern
    shift 2
    wait "${jobs[$name]}" || status=$?
    ((status == expected)) || fail "$name exited with $status: $(<"$name")"
    for pattern; do expect "$pattern" cat "$name"; done
}

start ring -np 3 ./stuck ring
WEFT_TRANSPORTS=tcp start over_tcp -np 2 ./stuck both_send
for name in both_send wrong_tag skipped_barrier all_threads_wait thread_sends_late slow_rank; do
    start $name -np 2 ./stuck $name
done
WEFT_SHARED_COLLECTIVES_AFTER=0 start skipped_flag -np 2 ./stuck skipped_barrier
start limited -np 2 --timeout 4 ./stuck slow_rank
WEFT_DEADLOCK_CHECK=off start kept -np 2 --timeout 8 ./stuck both_send
for SERVICE in connect_late speak_late; do
    export SERVICE
    start "serve_$SERVICE" -np 1 ./stuck serve
    until grep -qs published "serve_$SERVICE"; do sleep 0.05; done
    start $SERVICE -np 1 ./stuck $SERVICE
done

shows_the_wait() { weft status "${jobs[slow_rank]}" >table; grep -q MPI_Recv table; }
until shows_the_wait; do sleep 0.1; done
expect '^  0 .* MPI_Recv +rank 1 to send \(tag 0, MPI_COMM_WORLD\)$' cat table
expect '^  1 .* \(running' cat table
expect "^mpirun ${jobs[slow_rank]}: ./stuck$" weft status
refused "process $$ is no running mpirun" weft status $$

ends ring 35 '^error: the job is deadlocked' '^  cycle: 0 -> 1 -> 2 -> 0$' \
    '^  2 .* MPI_Recv +rank 0 to send \(tag 5, reversed\)$'
for name in both_send over_tcp; do
    ends $name 35 '^  0 .* MPI_Send +rank 1 to receive \(tag 3, MPI_COMM_WORLD\)$' 'cycle: 0 -> 1 -> 0$'
done
ends wrong_tag 35 'MPI_Probe +rank 1 to send \(tag 8, MPI_COMM_WORLD; a message with tag 7 is here\)' \
    '^  1 .* MPI_Finalize ' 'cycle: 0 -> 1 -> 0$'
for name in skipped_barrier skipped_flag; do
    ends $name 35 'MPI_Barrier +rank 1 to send \(MPI_COMM_WORLD\)' 'rank 0 to send \(any tag,'
done
ends all_threads_wait 35 'MPI_Recv, MPI_Recv' 'any rank to send \(tag 9,'
ends limited 110 'time limit of 4s' '^  0 .* MPI_Recv +rank 1 to send' '^  1 .* \(running'
ends kept 110 'cycle: 0 -> 1 -> 0$'
for name in thread_sends_late slow_rank {serve_,}{connect,speak}_late; do
    ends "$name" 0 '^passed on'
done
