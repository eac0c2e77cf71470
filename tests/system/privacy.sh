# Another user learns nothing from a job, and a job has no file that it could leave behind.
# @debian iproute2 python3
# shellcheck source=tests/system/cluster.bash
source "$TEST_ROOT/tests/system/cluster.bash"
isolate "$@"
add_hosts 2
export WEFT_REMOTE_SHELL=/run/enter

# Everything moves to where any user can read it, and the usual places for files start out empty.
mkdir /run/weft /run/work
mpicc -o /run/everyone "$TEST_ROOT/tests/system/programs/everyone.c"
mount --bind "$TEST_PREFIX" /run/weft
cd /run/work || exit
export PATH=/run/weft/bin:/usr/bin:/bin LD_LIBRARY_PATH=/run/weft/lib HOME=/run/work
unset TMPDIR XDG_RUNTIME_DIR XDG_CACHE_HOME XDG_CONFIG_HOME
places=(/tmp /var/tmp /dev/shm)
for place in "${places[@]}"; do mount -t tmpfs none "$place"; done

mpirun -host node1:2,node2:2 /run/everyone wait >/run/waiting 2>&1 &
job=$!
within 60 grep -qs '^4 ranks' /run/waiting
files=$(find "${places[@]}" /run/work -mindepth 1)
[[ -z $files ]] || fail "the job has made files: $files"

# Anyone can read a command line, so Weft's own processes have nothing on theirs.
for process in /proc/[0-9]*; do
    if grep -qs '^weft-' "$process/comm"; then
        expect '^/run/weft/bin/weft --serve-as-(agent|relay)$' xargs -0 -a "$process/cmdline"
    fi
done

other=(setpriv --reuid 65534 --regid 65534 --clear-groups)
refused 'no job of yours is running' "${other[@]}" weft status
refused "process $job is no running mpirun or monitor of yours" "${other[@]}" weft status $job

# The name of the socket is no secret, so mpirun must look at who calls.
call='
import socket, sys
caller = socket.socket(socket.AF_UNIX)
caller.connect("\0" + sys.argv[1])
print(repr(caller.recv(6)))'
expect "^b'mpirun'$" python3 -c "$call" "weft-status-0-$job"
expect "^b''$" "${other[@]}" python3 -c "$call" "weft-status-0-$job"

# And `weft status` must look at who answers.
listen='
import socket
listener = socket.socket(socket.AF_UNIX)
listener.bind("\0weft-status-0-1")
listener.listen()
print("listening", flush=True)
listener.accept()[0].send(b"not from mpirun")'
"${other[@]}" python3 -c "$listen" >/run/listening 2>&1 &
within 60 grep -qs listening /run/listening
refused 'process 1 is no running mpirun or monitor of yours: permission denied' weft status 1

kill -KILL $job
within 30 none_left everyone
within 30 none_left 'weft-[a-z]*'
files=$(find "${places[@]}" /run/work -mindepth 1)
[[ -z $files ]] || fail "the job has left files: $files"
