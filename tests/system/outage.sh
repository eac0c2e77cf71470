# Jobs of every kind go through one outage of the switch, under the default time-out. Each gets one
# warning within 30 s and a line at the end, and finishes. An argument replaces the 25 s.
# @debian iproute2 openssh-client mpich openmpi-bin
# @timeout 240
# shellcheck source=tests/system/sshd.bash
source "$TEST_ROOT/tests/system/sshd.bash"
# shellcheck source=tests/system/slurm.bash
source "$TEST_ROOT/tests/system/slurm.bash"
# shellcheck source=tests/system/other_launchers.bash
source "$TEST_ROOT/tests/system/other_launchers.bash"
mpicc -o outage "$TEST_ROOT/tests/system/programs/outage.c"
set_up_ssh
# With this in force, ssh itself would give up.
echo 'ServerAliveInterval 2' >>ssh_config
for node in node1 node2; do start_sshd $node "$PWD/user_key.pub"; done

declare -A jobs
# start NAME COMMAND...
start() {
    "${@:2}" >"$1.out" 2>"$1.err" </dev/null &
    jobs[$1]=$!
    within 60 grep -qs '^ready' "$1.out"
}
pair=(-np 2 -host 'node1,node2')
quartet=(-np 4 -host 'node1:2,node2:2')
for kind in talk last finalize; do start "ssh-$kind" mpirun "${pair[@]}" ./outage $kind; done
start ssh-all_first mpirun "${pair[@]}" ./outage all_first
start ssh-tree env WEFT_LAUNCH_FANOUT=1 mpirun -host node2,node1 ./outage talk
# The launcher's link is a pipe here, so that only the ranks notice.
start pipe-first env WEFT_REMOTE_SHELL=/run/enter mpirun "${quartet[@]}" ./outage first
start pipe-last env WEFT_REMOTE_SHELL=/run/enter mpirun "${pair[@]}" ./outage last
start step salloc --quiet -N 2 -n 2 mpirun ./outage talk
start other-srun srun --mpi=pmi2 -N 2 -n 2 ./outage talk
start other-hydra-first "${hydra[@]}" "${quartet[@]}" ./outage first
start other-hydra-finalize "${hydra[@]}" "${pair[@]}" ./outage finalize
start other-open-mpi "${open_mpi[@]}" "${pair[@]}" ./outage talk
riders=("${!jobs[@]}")
start impatient env WEFT_HOST_TIMEOUT=1 "${hydra[@]}" "${pair[@]}" ./outage talk
start impatient-idle env WEFT_HOST_TIMEOUT=1 "${hydra[@]}" "${quartet[@]}" ./outage idle
start impatient-end mpirun "${pair[@]}" env WEFT_HOST_TIMEOUT=1 ./outage finalize
start crashing mpirun "${pair[@]}" bash -c './outage talk & until [[ -e crash ]]; do sleep 0.2; done; exit 7'

# The port is disabled, and later forwards again. Neither end sees its link go down.
bridge link set dev port2 state 0
mend_at=$((SECONDS + ${1:-25}))
touch cut
all_have_warned() {
    local name
    for name in "${riders[@]}"; do
        grep -q 'cannot reach node.*; the job waits up to 300 s' "$name.err" || return 1
    done
}
within 24 all_have_warned

# A rank that dies is not waited for.
touch crash
within 10 grep -q '^error: rank 0 on node1 exited with status 7' crashing.err
within 10 grep -q 'raise WEFT_HOST_TIMEOUT to wait longer than 1 s' impatient.err
within 10 grep -q 'raise WEFT_HOST_TIMEOUT to wait longer than 1 s' impatient-end.err
within 10 grep -q 'raise WEFT_HOST_TIMEOUT to wait longer than 1 s' impatient-idle.err

until ((SECONDS > mend_at)); do sleep 0.1; done
bridge link set dev port2 state 3
touch restored
for name in "${riders[@]}"; do
    wait "${jobs[$name]}" || fail "$name has failed: $(<"$name.err")"
    echo "$name ended $((SECONDS - mend_at)) s after the outage, or sooner"
    expect '^finished$' tail -n 50000 "$name.out"
    # Under another launcher each host speaks for itself.
    [[ $name == other-* ]] && count='[12]' || count=1
    [[ $(grep -c 'cannot reach' "$name.err") =~ ^$count$ &&
        $(grep -c '^warning: the outage is over' "$name.err") =~ ^$count$ &&
        $(grep -cvE 'cannot reach|^  (cause|extent) |outage is over' "$name.err") == 0 ]] ||
        fail "$name said: $(<"$name.err")"
done
expect '^1$' grep -c '^error' impatient-end.err
for name in ssh-talk ssh-tree step; do expect '^40000$' grep -c '^line [01] [0-9]*$' $name.out; done
