# shellcheck shell=bash
[[ $(uname -m) == x86_64 ]] || skip "the budgets are for x86-64"
! grep -q 'attempt to add with overflow' "$TEST_PREFIX/lib/libmpi_abi.so.1" ||
    skip "the budgets are for an optimised build"

# count_instructions MPIRUN_FLAGS_FOR_RANK_0 MPIRUN_FLAGS_FOR_RANK_1 [ARGUMENT]: runs $TEST_COUNTED,
# and writes `CALL INSTRUCTIONS` lines to the file `counts`.
#
# Only Weft's own instructions count. Each figure is the least of a dozen tries, because the service
# thread may step in during any one of them.
count_instructions() {
    local -a first second
    read -ra first <<<"$1"
    read -ra second <<<"$2"
    shift 2
    mpirun "${first[@]}" valgrind --quiet --tool=callgrind --separate-threads=yes \
        --compress-strings=no --callgrind-out-file=profile "$TEST_COUNTED" "$@" \
        : "${second[@]}" "$TEST_COUNTED" "$@"
    awk '
        /^desc: Trigger/ { call[FILENAME] = $NF }
        /^ob=/ { is_ours = /libmpi/ }
        /^calls=/ { getline; next }
        /^[0-9+*-]/ && is_ours { sum[FILENAME] += $2 }
        END {
            for (file in sum)
                if (!(call[file] in least) || sum[file] < least[call[file]]) least[call[file]] = sum[file]
            for (name in least) print name, least[name]
        }' profile.*-01 | sort >counts
}

# most_calls CALL PATTERN: how often one CALL, at most, calls functions whose names match.
most_calls() {
    awk -v call="$1" -v pattern="^cfn=($2)$" '
        /^desc: Trigger/ { is_wanted = $NF == call; count = 0 }
        is_wanted && $0 ~ pattern { getline; count += substr($1, 7); if (count > most) most = count }
        END { print most + 0 }' profile.*-01
}

# costs_at_most CALL BUDGET
costs_at_most() {
    local spent
    spent=$(awk -v call="$1" '$1 == call { print $2 }' counts)
    ((${spent:-0} > 0 && spent <= $2)) || fail "$1 has a budget of $2 instructions: $(<counts)"
}
