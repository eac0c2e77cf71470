# Jobs that each began on one host, with no network open, spawn and connect between hosts. The
# hosts are two network namespaces, which share no memory as far as Weft can tell.
# @debian iproute2
mpicc -o two_jobs "$TEST_ROOT/tests/system/programs/two_jobs.c"
unshare -rn ip link add near type veth peer name far || skip "needs user and network namespaces"

cat >enter <<'END'
#!/bin/sh
exec nsenter --target "$FAR_PID" --net sh -c "$2"
END
chmod +x enter

on_two_hosts() {
    unshare --net sh -c 'touch far_exists; exec sleep 120' &
    export FAR_PID=$!
    trap 'kill "$FAR_PID"' EXIT
    until [[ -e far_exists ]]; do sleep 0.05; done
    ip link add near type veth peer name far netns "$FAR_PID"
    local setup='ip link set lo up && ip address add 192.0.2.%s/24 dev %s && ip link set %s up'
    # shellcheck disable=SC2059 # the format is the line above
    sh -c "$(printf "$setup" 1 near near)" && ./enter far "$(printf "$setup" 2 far far)"
    export WEFT_REMOTE_SHELL=$PWD/enter WEFT_TRANSPORTS=shm,tcp
    unset WEFT_TCP_INTERFACE

    expect '^child 1 on .* reached 2$' mpirun -np 2 ./two_jobs spawn far.test
    expect '^child 1 on .* reached 1$' ./two_jobs spawn localhost,far.test

    mkdir names
    export WEFT_NAME_DIRECTORY=$PWD/names
    mpirun -np 3 -host far.test ./two_jobs accept >accepted &
    expect '^connect 1 on .* reached 3$' mpirun -np 2 ./two_jobs connect
    wait $!
    expect '^accept 2 on .* reached 2$' cat accepted
}
export -f on_two_hosts expect fail
unshare -rn bash -euo pipefail -c on_two_hosts
