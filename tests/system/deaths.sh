# With fault tolerance, mpirun names each death and lets the other ranks finish.
# shellcheck source=tests/system/deaths.bash
source "$TEST_ROOT/tests/system/deaths.bash"
tolerant=(mpirun --with-ft ulfm -np 4)

# ends STATUS COMMAND...
ends() {
    local status=0
    timeout 60 "${@:2}" >job.out 2>job.err || status=$?
    ((status == $1)) || fail "${*:2} exited with $status and not $1: $(cat job.out job.err)"
}
# goes_on HOW VICTIM CAUSE
goes_on() {
    ends 0 "${tolerant[@]}" ./mortal "$1" "$2"
    survivors 3 job
    said job "^warning: rank $2 on [^ ]+ $3"
}
killed='was killed by signal 9 \(SIGKILL\)$'
goes_on kill 0 "$killed"
goes_on at-once 2 "$killed"
goes_on early 0 "$killed"
goes_on term 3 'was killed by signal 15'
goes_on exit 1 'exited with status 0 without calling MPI_Finalize$'
goes_on absent 1 'exited without calling MPI_Init$'
ends 0 "${tolerant[@]}" ./mortal finalizing 0
said job "$killed"
ends 0 "${tolerant[@]}" ./mortal crash 1
survivors 3 job
expect '^rank 1 on .* crashed with signal 11' cat job.err

# The status follows the survivors.
ends 137 "${tolerant[@]}" ./mortal kill 0 1 2 3
said job "$killed" "$killed" "$killed" "$killed" '^error: no rank has survived$'
ends 5 "${tolerant[@]}" sh -c './mortal kill 2 && exit 5'
ends 0 "${tolerant[@]}" true
said job

# An abort ends the ranks of its communicator.
goes_on abort-self 2 'called MPI_Abort with code 7; the job loses rank 2$'
for how in abort-pair error-pair; do
    ends 0 "${tolerant[@]}" ./mortal $how 2 3
    survivors 2 job
    said job '^warning: rank 3 on .*MPI_(Abort|Send).*; the job loses 2 ranks \(2-3\)$'
done
ends 7 "${tolerant[@]}" ./mortal abort-world 1
said job '^error: rank 1 on .* called MPI_Abort with code 7$'

# A wrapper script may outlast its program, which here waits for the survivors, or die before it.
ends 0 "${tolerant[@]}" sh -c './mortal kill 1 && touch over; until [ -e over ]; do sleep 0.05; done'
survivors 3 job
start wrapped 4 "${tolerant[@]}" sh -c './mortal wait 1; true'
kill -KILL "$(parent_of "$(pid_of wrapped 1)")"
finish wrapped 3

# The launcher's tools leave the dead out.
ends 0 "${tolerant[@]}" --report ./mortal kill 0
expect 'MPI_Sendrecv_replace' cat job.out job.err
ends 0 "${tolerant[@]}" --check ./mortal kill 0
survivors 3 job
said job "$killed"
ends 35 "${tolerant[@]}" ./mortal deadlock 0
expect '^ +1 .* MPI_Recv' cat job.err
start watched 4 "${tolerant[@]}" ./mortal wait 0 1
kill -KILL "$(pid_of watched 0)"
until grep -q SIGKILL watched.err; do sleep 0.05; done
weft status "$(parent_of "$(parent_of "$(parent_of "$(pid_of watched 1)")")")" >table
expect '^1 2 3$' xargs < <(awk '$1 ~ /^[0-9]+$/ { print $1 }' table)
touch watched/spare
finish watched 3

# The other spellings, and the ways to turn it off.
for words in '--with-ft mpi' --enable-recovery -disable-auto-cleanup '--mca mpi_ft_enable true'; do
    # shellcheck disable=SC2086
    ends 0 mpirun $words -np 2 ./mortal kill 1
done
ends 0 env MPIR_CVAR_ENABLE_FT=1 mpirun -np 2 ./mortal kill 1
ends 137 env WEFT_FAULT_TOLERANCE=on mpirun --with-ft no -np 2 ./mortal kill 1
