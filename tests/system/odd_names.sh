# A name with a newline or an escape reaches the terminal escaped, and any other text as it is.
# @debian mpich
# @build tests/system/programs/odd_names.c tests/system/programs/ring.c
name=$'é\e[2J\n  fix \'x\'\xe2\x80\xae'
shown="é\\u{1b}[2J\\n  fix 'x'\\u{202e}"

# shows COMMAND...: whatever its status, it prints the name, and only in its escaped form.
shows() {
    "$@" >printed 2>&1 || true
    if ! grep -qF -- "$shown" printed || grep -q $'\e' printed; then fail "$1: $(cat -v printed)"; fi
}

shows "$TEST_ODD_NAMES" file "$name"
shows mpirun -np 2 "$TEST_ODD_NAMES" file "$name"
shows mpirun.mpich -n 1 "$TEST_ODD_NAMES" file "$name"
shows mpirun -np 2 "$TEST_ODD_NAMES" comm "$name"
shows mpirun "$name"
shows mpirun -wdir "$name" true
shows mpirun -host "$name" true
shows mpirun -hostfile "$name" true
shows weft info --set "name-directory=$name"
shows weft info --set "name-directory=$name" name-directory

cp "$TEST_ODD_NAMES" "$name"
mpirun -np 1 --set deadlock-check=off --timeout 60 "./$name" comm "$name" 2>/dev/null &
job=$!
for _ in {1..100}; do
    if weft status $job 2>&1 | grep -q MPI_Recv; then break; fi
    sleep 0.1
done
shows weft status $job
kill $job
[[ $(grep -cF -- "$shown" printed) == 2 ]] || fail "$(cat -v printed)"

# hostname(1) would refuse it. The kernel's file ends a name at a newline.
unshare --uts true || skip "needs namespaces, to name a host"
name=$'a\e[2J' shown='a\u{1b}[2J'
# shellcheck disable=SC2016
on_odd_host() { unshare --uts sh -c 'printf %s "$0" >/proc/sys/kernel/hostname; exec "$@"' "$name" "$@"; }
shows on_odd_host mpirun -np 2 --report --report-bindings "$TEST_RING"
shows on_odd_host mpirun -np 1 false
shows on_odd_host weft doctor
