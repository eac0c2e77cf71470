# Every collective algorithm, forced, gives right results, and `--report` names it. One whose
# preconditions fail gives way.
mpicc -O2 -o collectives "$TEST_ROOT/tests/system/programs/collectives.c"
mpicc -o errors "$TEST_ROOT/tests/mpi/collective/errors.c"
export WEFT_SHARED_COLLECTIVES_AFTER=0 WEFT_TRANSPORTS=shm,tcp

for wrong in bcast:ring ring; do
    WEFT_COLLECTIVES=$wrong refused "WEFT_COLLECTIVES=$wrong is not valid.* bcast \(auto, binomial," \
        mpirun -np 2 ./collectives
done

# The error lists them all. Round N forces each operation's Nth.
{ WEFT_COLLECTIVES=ring mpirun -np 2 ./collectives 2>&1 || true; } |
    grep -oE '[a-z-]+ \(auto[^)]*' | tr -d ',(' >algorithms
(($(wc -l <algorithms) == 9)) || fail "not nine operations: $(<algorithms)"
for ((column = 3; ; column++)); do
    forced=$(awk -v n=$column 'NF >= n {print $1 ":" $n}' algorithms | paste -sd,)
    [[ $forced ]] || break
    WEFT_COLLECTIVES=$forced mpirun -np 5 --report ./collectives >report 2>&1 || fail "$forced: $(<report)"
    WEFT_COLLECTIVES=$forced WEFT_PRETEND_HOSTS=3 mpirun -np 10 --report ./collectives >>report 2>&1 ||
        fail "$forced on three hosts: $(<report)"
    for choice in ${forced//,/ }; do
        expect "^${choice/:/ +} +all ranks +[0-9]+$" cat report
    done
done

# Ranks that cannot share memory never run an algorithm that needs it.
WEFT_COLLECTIVES=barrier:shared WEFT_TRANSPORTS=tcp mpirun -np 3 --report ./collectives >report 2>&1
expect '^barrier +(dissemination|knomial) ' cat report
if grep shared report; then fail "shared memory was used over TCP"; fi

# Lengths that disagree are reported in shared memory as they are with messages.
for ranks in 2 5; do expect '^passed on' mpirun -np $ranks ./errors; done
