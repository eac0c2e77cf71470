# After a signal from outside, ranks on two hosts have time to checkpoint, with MPI and their output.
# @debian iproute2
# @build tests/system/programs/checkpoint.c
# shellcheck source=tests/system/cluster.bash
source "$TEST_ROOT/tests/system/cluster.bash"
isolate "$@"
add_hosts 1
# Like ssh, this stays between the relay and the other host, and dies of a signal unless it is ignored.
cat >/run/shell <<'END'
#!/bin/bash
/run/enter "$@"
END
chmod +x /run/shell
export WEFT_REMOTE_SHELL=/run/shell

# start ARGUMENTS...: returns once the four ranks wait for a signal.
start() {
    env --default-signal mpirun -host head:2,node1:2 "$@" >out 2>err &
    job=$!
    within 60 all_ready
}
all_ready() { [[ $(grep -cs ready out) == 4 ]]; }

# ends STATUS SAVED: the job has this status, and these ranks have got to their end.
ends() {
    local status=0
    wait "$job" || status=$?
    [[ $status == "$1" && $(sed -n 's/^saved //p' out | sort | xargs) == "$2" ]] ||
        fail "${PWD##*/}: status $status: $(cat out err)"
    [[ $(<err) != *WEFT_GRACE_PERIOD* ]] || fail "${PWD##*/}: $(<err)"
}

by_signal() {
    start "$TEST_CHECKPOINT" together
    kill "-$1" "$job"
    ends $((128 + $(kill -l "$1"))) '0 1 2 3'
    expect "^note: the ranks have 30 s to end after .*SIG$1" cat err
}

by_time_limit() {
    mpirun -host head:2,node1:2 --timeout 8 "$TEST_CHECKPOINT" together >out 2>err &
    job=$!
    ends 110 '0 1 2 3'
}

# As a scheduler does it, with the ranks first.
by_signal_to_all() {
    local everyone
    start "$TEST_CHECKPOINT" "$1"
    mapfile -t everyone < <(descendants "$job")
    kill -TERM "${everyone[@]}" "$job"
    ends 143 "$2"
}

# As `pkill weft` does it, which misses the ranks.
by_name() {
    local process
    start "$TEST_CHECKPOINT" together
    for process in $(descendants "$job"); do
        [[ $(<"/proc/$process/comm") != *weft* ]] || kill -TERM "$process"
    done
    ends 143 '0 1 2 3'
}

# The script dies of the signal at once.
behind_a_script() {
    # shellcheck disable=SC2016
    start sh -c '"$0" together; exit' "$TEST_CHECKPOINT"
    kill -TERM "$job"
    ends 143 '0 1 2 3'
}

when_the_last_rank() {
    start "$TEST_CHECKPOINT" "$1"
    kill -TERM "$job"
    ends 143 "$2"
    expect "$3" cat err
}

# MPI_Finalize may then fail, but nothing before it.
with_a_message_unheard() {
    start "$TEST_CHECKPOINT" unheard
    kill -TERM "$job"
    wait "$job" || true
    [[ $(echo saved.*) == 'saved.0 saved.1 saved.2' ]] || fail "only $(echo saved.*): $(<err)"
}

# They mostly sleep, so all run at once.
cases=()
side_by_side() {
    mkdir "$1 ${2-}"
    (
        cd "$1 ${2-}" || exit
        "$@"
    ) &
    cases+=($!)
}
for signal in TERM HUP INT; do side_by_side by_signal $signal; done
side_by_side by_time_limit
side_by_side by_signal_to_all together '0 1 2 3'
side_by_side by_signal_to_all exit '0 1 2'
side_by_side by_name
side_by_side behind_a_script
side_by_side with_a_message_unheard
side_by_side when_the_last_rank exit '0 1 2' '^error: the job was ended by signal 15'
side_by_side when_the_last_rank crash '' '^  then +rank 3 on node1 was killed by signal 11'
side_by_side when_the_last_rank abort '' '^  then +rank 3 on node1 called MPI_Abort'
for case in "${cases[@]}"; do wait "$case"; done
