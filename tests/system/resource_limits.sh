# Under each limit of the system, whatever its value, a job runs or the limit is named.
# @debian util-linux
((EUID == 0)) || skip "needs root, to be a user with no other process and to make a cgroup"
mpicc -o memory "$TEST_ROOT/tests/system/programs/memory.c"

# runs_or_names PATTERN COMMAND...: notes in `outcomes` which it was.
runs_or_names() {
    local pattern=$1 output status=0
    shift
    output=$(timeout --kill-after 5 60 "$@" 2>&1) || status=$?
    ((status == 0)) && grep -q 'passed on' <<<"$output" && outcomes+=' ran' && return
    ((status != 0 && status != 124)) || fail "$* exited with $status: $output"
    grep -qE -- "$pattern" <<<"$output" || fail "$* printed nothing like /$pattern/: $output"
    outcomes+=' named'
}

# sweep PATTERN VALUES COMMAND...: tries each value in place of %. The first is too low, and the
# last is enough.
sweep() {
    local pattern=$1 values=$2 value outcomes=
    shift 2
    for value in $values; do runs_or_names "${pattern//\%/$value}" "${@//\%/$value}"; done
    [[ $outcomes == ' named'*' ran' ]] || fail "over $values, $* gave:$outcomes"
}

job=(mpirun --oversubscribe -np 2 ./memory)
# shellcheck disable=SC2016 # the inner shell expands these
limited=(bash -c 'ulimit "$1" "$2" && exec "${@:3}"' bash)

# The pool of bounce buffers shrinks to fit. A window cannot.
expect 'passed on 2' "${limited[@]}" -f 500 "${job[@]}" 200000
sweep 'ulimit -f. allows % KiB' '0 20 100 500 5000' "${limited[@]}" -f % "${job[@]}" 1000000
refused 'ulimit -f. allows 1 KiB' "${limited[@]}" -f 1 sh -c 'mpirun -np 1 head -c 5000 /dev/zero >zeros'
refused 'ulimit -f. allows 1 KiB' "${limited[@]}" -f 1 mpirun -np 1 dd if=/dev/zero of=zeros count=9

sweep 'ulimit -n. allows % open' "$(seq 4 32) 64" "${limited[@]}" -n % "${job[@]}" 1000

# Root is exempt. This user keeps only the right to read the tree.
user=(setpriv --reuid=$((2000000 + $$)) --inh-caps=+dac_override --ambient-caps=+dac_override)
sweep 'ulimit -u. allows % processes' "$(seq 1 9) 20" \
    "${user[@]}" "${limited[@]}" -u % "${job[@]}" 1000

# Where the stacks of mpirun's threads only just fit.
RUST_BACKTRACE=1 sweep 'ulimit -d. allows % KiB' "$(seq 2200 4 2600) 100000" \
    "${limited[@]}" -d % "${job[@]}" 1000

for transports in shm tcp; do
    export WEFT_TRANSPORTS=$transports
    sweep 'ulimit -d. allows % KiB' "$(seq 1000 700 12000) 100000" \
        "${limited[@]}" -d % "${job[@]}" 2000000
    # In the ranks alone, which may have another limit than the launcher.
    sweep 'ulimit -v. allows % KiB' "$(seq 40000 20000 200000) 1000000" \
        mpirun --oversubscribe -np 2 "${limited[@]}" -v % ./memory 20000000
done
unset WEFT_TRANSPORTS

group=/sys/fs/cgroup/pids
[[ -d $group ]] || group=/sys/fs/cgroup
group+=/weft-test-$$
mkdir "$group" || skip "cannot make a cgroup"
trap 'rmdir "$group"' EXIT
[[ -e $group/pids.max ]] || skip "needs the pids controller"
# shellcheck disable=SC2016 # the inner shell expands these
sweep "$group/pids.max allows % processes" "$(seq 1 9) 20" \
    bash -c 'echo "$2" >"$1/pids.max" && echo $$ >"$1/cgroup.procs" && exec "${@:3}"' bash \
    "$group" % "${job[@]}" 1000
