# Real sshds on the hosts of cluster.bash.
# shellcheck shell=bash
[[ -x /usr/sbin/sshd ]] || skip "needs openssh-server, which is not installed for you: it starts a server"

# Makes the keys, and has `ssh` use them through the file ssh_config.
set_up_ssh() {
    mkdir /run/sshd
    ssh-keygen -q -t ed25519 -N '' -f host_key
    ssh-keygen -q -t ed25519 -N '' -f user_key
    echo "* $(<host_key.pub)" >known_hosts
    cat >ssh_config <<END
IdentityFile $PWD/user_key
IdentitiesOnly yes
UserKnownHostsFile $PWD/known_hosts
KexAlgorithms curve25519-sha256
END
    mount --bind ssh_config /etc/ssh/ssh_config
    [[ ! -d ~/.ssh ]] || mount -t tmpfs none ~/.ssh
}

# start_sshd HOST AUTHORIZED_KEYS [OPTION...]
start_sshd() {
    on "$1" /usr/sbin/sshd -D -E "$PWD/$1.log" -f /dev/null -h "$PWD/host_key" -o PidFile=none \
        -o "AuthorizedKeysFile=$2" -o StrictModes=no "${@:3}" &
    within 30 grep -qs 'Server listening' "$1.log"
}
