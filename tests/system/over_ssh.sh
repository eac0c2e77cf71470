# A job runs through a real sshd, started for this test on the loopback interface.
# @debian openssh-client
[[ -x /usr/sbin/sshd ]] || skip "needs openssh-server, which is not installed for you: it starts a server"
# Run by root, sshd wants this folder, which its service would have made.
((EUID != 0)) || mkdir -p /run/sshd

ssh-keygen -q -t ed25519 -N '' -f host_key
ssh-keygen -q -t ed25519 -N '' -f user_key
start_sshd() {
    port=$((20000 + RANDOM % 10000))
    /usr/sbin/sshd -D -E "$PWD/sshd.log" -f /dev/null -h "$PWD/host_key" -o PidFile=none \
        -o "ListenAddress=127.0.0.1:$port" -o "AuthorizedKeysFile=$PWD/user_key.pub" \
        -o StrictModes=no -o PasswordAuthentication=no -o KbdInteractiveAuthentication=no &
    sshd=$!
    until grep -qs 'Server listening' sshd.log; do
        kill -0 "$sshd" 2>/dev/null || return 1
        sleep 0.05
    done
}
# The port may be taken.
start_sshd || start_sshd || start_sshd || fail "sshd did not start: $(<sshd.log)"
trap 'kill "$sshd"' EXIT

echo "[127.0.0.1]:$port $(<host_key.pub)" >known_hosts
cat >ssh_config <<END
HostName 127.0.0.1
Port $port
BatchMode yes
IdentityFile $PWD/user_key
IdentitiesOnly yes
UserKnownHostsFile $PWD/known_hosts
END
export WEFT_REMOTE_SHELL="ssh -F $PWD/ssh_config" WEFT_TCP_INTERFACE=lo WEFT_TRANSPORTS=shm,tcp

mpicc -o ring "$TEST_ROOT/tests/system/programs/ring.c"
expect 'rank 3 of 4: Weft' mpirun -np 4 -host near:2,far:2 ./ring
expect '^Accepted publickey' cat sshd.log

# shellcheck disable=SC2016 # the rank's shell expands these
expect '^a b: typed, through 127.0.0.1 ' \
    mpirun -np 1 -host far -x 'WORDS=a b' sh -c 'echo "$WORDS: $(cat), through $SSH_CLIENT"' <<<typed

status=0
mpirun -np 2 -host near,far sh -c 'exit 7' 2>/dev/null || status=$?
((status == 7)) || fail "the ranks exited with 7, but mpirun with $status"
