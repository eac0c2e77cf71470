# A process that a rank leaves running is waited for, or named in a warning when it is ended.
# shellcheck disable=SC2016

# with NAME SCRIPT [OPTION...]: two ranks run the script. All that is printed goes to the file NAME.
with() { mpirun -np 2 "${@:3}" bash -c "$2" >"$1" 2>&1; }

with holder '(sleep 4; echo late; touch held.$PMI_RANK) &' --set grace-period=1 &
jobs=($!)
with quiet '(sleep 3; touch quiet.$PMI_RANK) &>/dev/null &' &
jobs+=($!)
with daemon 'setsid sleep 600 &>/dev/null &' --timeout 25 &
jobs+=($!)
with brief 'exec > >(cat); echo hello' &
jobs+=($!)
refused 'time limit of 2s' mpirun -np 1 --timeout 2 sh -c 'sleep 600 &'
for job in "${jobs[@]}"; do wait "$job"; done

[[ -e held.0 && -e held.1 && $(grep -c '^late$' holder) == 2 ]] || fail "cut short: $(<holder)"
[[ $(grep -c '^note: .*still holds their output, among bash (pid' holder) == 1 ]] || fail "$(<holder)"
[[ -e quiet.0 && -e quiet.1 ]] || fail "cut short: $(<quiet)"
expect '^note: the ranks have exited; waiting up to 30 s for bash \(pid' cat quiet
expect '^warning: ended what the ranks had left running: sleep \(pid' cat daemon
[[ $(<brief) == $'hello\nhello' ]] || fail "$(<brief)"
