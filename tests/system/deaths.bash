# For tests of jobs that go on after a death. It builds ./mortal.
# shellcheck shell=bash
mpicc -o mortal "$TEST_ROOT/tests/system/programs/mortal.c"

# survivors COUNT NAME: so many ranks have finished, and each has counted so many, in NAME.out.
survivors() {
    [[ $(grep -c "is one of $1 survivors" "$2.out") == "$1" ]] ||
        fail "$2 has not $1 survivors: $(cat "$2.out" "$2.err")"
}

# said NAME PATTERN...: the lines of NAME.err, other than srun's, match the patterns one for one.
said() {
    local name=$1 lines pattern number=0
    shift
    mapfile -t lines < <(grep -v '^srun: ' "$name.err")
    ((${#lines[@]} == $#)) || fail "$name has not said $# lines: $(<"$name.err")"
    for pattern; do
        [[ ${lines[number++]} =~ $pattern ]] || fail "$name has not said /$pattern/: $(<"$name.err")"
    done
}

declare -A jobs
# start NAME RANKS COMMAND...: runs it in the background, and waits until its ranks talk.
start() {
    mkdir "$1"
    ln -s ../mortal "$1"
    (cd "$1" && exec timeout 100 "${@:3}") >"$1.out" 2>"$1.err" </dev/null &
    jobs[$1]=$!
    local deadline=$((SECONDS + 60))
    until [[ $(grep -cs 'is ready' "$1.out") == "$2" ]]; do
        ((SECONDS < deadline)) || fail "$1 has not started: $(<"$1.err")"
        sleep 0.05
    done
}

# pid_of NAME RANK
pid_of() { sed -n "s/^rank $2 is ready as //p" "$1.out"; }

# finish NAME SURVIVORS: it succeeds.
finish() {
    wait "${jobs[$1]}" || fail "$1 exited with $?: $(<"$1.err")"
    survivors "$2" "$1"
}

# parent_of PID
parent_of() { sed -n 's/^PPid:\s*//p' "/proc/$1/status"; }

# has_ended PID
has_ended() { ! grep -qsE '^State:\s+[^Z[:space:]]' "/proc/$1/status"; }

# known_at NAME: when the last survivor knew of the deaths, in milliseconds.
known_at() { sed -n 's/.* knows at //p' "$1.out" | sort -n | tail -1; }

# died_at NAME: the same for the last death.
died_at() { sed -n 's/.* dies at //p' "$1.out" | sort -n | tail -1; }

# add_second_link HOST HOST: joins two hosts of cluster.bash by a cable of their own.
add_second_link() {
    local host
    ip link add eth1 netns "/run/hosts/$1.net" type veth peer name eth1 netns "/run/hosts/$2.net"
    for host; do
        on "$host" ip address add "198.19.0.${host#node}/24" dev eth1
        on "$host" ip link set eth1 up
    done
}

# cut_link_in_use HOST PID: silently drops all that leaves on the link which the process talks over.
cut_link_in_use() {
    local link=eth0
    if on "$1" ss -Htnp state established src 198.19.0.0/24 | grep -q "pid=$2,"; then link=eth1; fi
    on "$1" tc qdisc add dev $link root pfifo limit 0
}
