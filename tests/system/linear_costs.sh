# Eight times the requests, windows or other objects take about eight times the instructions.
# @debian valgrind
# @build tests/system/programs/many_objects.c

# With no credit, every send stays pending until it is received.
export WEFT_UNEXPECTED_LIMIT=0
mpirun -n 1 valgrind --quiet --tool=callgrind --separate-threads=yes --callgrind-out-file=profile \
    "$TEST_MANY_OBJECTS" : -n 1 "$TEST_MANY_OBJECTS"

# Searches of up to 256 recent entries weigh less in the smaller run, and trees grow by a logarithm.
awk '
    /^desc: Trigger: Client Request/ { split($NF, name, "/") }
    /^summary:/ { cost[name[1], name[2]] = $2; works[name[1]] }
    END {
        for (work in works) {
            ratio = cost[work, "many"] / cost[work, "few"]
            printf "%s %.1f%s\n", work, ratio, (ratio > 14 ? " is too much" : "")
        }
    }' profile.*-01 | sort >ratios
[[ $(wc -l <ratios) == 14 ]] || fail "some work was not counted: $(<ratios)"
! grep -q 'too much' ratios || fail "$(<ratios)"
