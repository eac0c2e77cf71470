# For the scripts that run jobs on the hosts of stand_in/profiles.c.
# Each function takes a profile, and later a command line that is run as it stands.

unset WEFT_TRANSPORTS
# A short job may end before it has a connection, so a job has datagrams only `by_default`.
export WEFT_DATAGRAMS=off
export TEST_PROFILE_LOG=$PWD/log
packet_counter=/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts

# Sets $status, $printed and $said (standard output and error), $logged and $packets.
on_profile() {
    local before log
    command_line="$*" status=0 logged=''
    : >log.node1
    : >log.node2
    read -r before <$packet_counter
    LD_PRELOAD=$TEST_STAND_IN TEST_PROFILE=$1 "${@:2}" >/run/printed 2>/run/said || status=$?
    read -r packets <$packet_counter
    packets=$((packets - before)) printed=$(</run/printed) said=$(</run/said)
    for log in log.node1 log.node2; do logged+=$(<$log)$'\n'; done
}

complain() {
    fail "$command_line: $1"$'\n'"status $status, $packets packets"$'\n'"$printed"$'\n'"$said"$'\n'"$logged"
}

# Runs one of these functions as a user's job runs: on datagrams, until a pair is busy.
by_default() { WEFT_DATAGRAMS=on "$@"; }

# The job passes its checks, whatever it says.
finishes() {
    on_profile "$@"
    [[ $status == 0 && $printed == *'passed on'* ]] || complain "expected success"
}

# The job passes its checks in silence, and the device carried its data: over 500 KB from node1.
# With datagrams, it also goes on until it has connections.
works() {
    [[ $WEFT_DATAGRAMS == off ]] || local -x TEST_AWAITS_CONNECTIONS=1
    finishes "$@"
    [[ -z $said ]] || complain "expected silence"
    ((packets > 500)) || complain "RDMA did not carry the data"
}

# The job ends with one error.
stops() {
    on_profile "$@"
    ((status != 0)) || complain "expected failure"
    count_lines 1 '^error: ' "$said"
}

# fails_without WORKAROUND PROFILE COMMAND...: with that undone and TCP ruled out, the job stops.
fails_without() {
    TEST_UNDO=$1 WEFT_TRANSPORTS=shm,rdma stops "${@:2}"
}

# count_lines COUNT PATTERN TEXT: so many lines match. A count of + is any but none.
count_lines() {
    local line found=0
    while IFS= read -r line; do [[ ! $line =~ $2 ]] || found=$((found + 1)); done <<<"$3"
    [[ $1 == "$found" || ($1 == + && $found != 0) ]] ||
        complain "expected $1 lines like /$2/, and found $found"
}

# Each pattern matches a line of the last job's standard error, or of the device's log.
says() { for pattern; do count_lines + "$pattern" "$said"; done; }
logs() { for pattern; do count_lines + "$pattern" "$logged"; done; }
never_logs() { count_lines 0 "$1" "$logged"; }
warns() { count_lines "$1" '^warning: ' "$said"; }
reports() { for pattern; do count_lines + "$pattern" "$printed"$'\n'"$said"; done; }
