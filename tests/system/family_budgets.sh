# Each family of the benchmark's kernels stays within its budgets of instructions and allocations.
# With UPDATE_BUDGETS=1, this writes family_budgets.txt anew, and the counts to target/.
# @debian valgrind
# @build bench/c
# shellcheck source=tests/system/instructions.bash
source "$TEST_ROOT/tests/system/instructions.bash"
budgets=$TEST_ROOT/tests/system/family_budgets.txt

cc -O1 -shared -fPIC -pthread -I "$TEST_PREFIX/include" -o lockstep.so \
    "$TEST_ROOT/tests/system/programs/lockstep.c"
"$TEST_C" list >kernels

# count_rows KERNEL:SIZE...: prints `KERNEL INSTRUCTIONS ALLOCATIONS`, for one operation of rank 0.
# Only Weft's own instructions count, and the least of a row's batches.
count_rows() {
    local -a in_step=(env "LD_PRELOAD=$PWD/lockstep.so")
    rm -f profile*
    mpirun -n 1 "${in_step[@]}" valgrind --quiet --tool=callgrind --separate-threads=yes \
        --compress-strings=no --dump-line=no --callgrind-out-file=profile \
        --zero-before=count_from_here --dump-before=count_to_here "$TEST_C" count "$@" \
        : -n 1 "${in_step[@]}" "$TEST_C" count "$@" >batches
    awk '
        FILENAME == "batches" { sub(/:.*/, "", $2); kernel[FNR] = $2; operations[FNR] = $3; next }
        /^part:/ { batch = $2 }
        /^ob=/ { is_ours = /libmpi/ }
        /^cfn=/ { is_allocation = /^cfn=(malloc|calloc|realloc|posix_memalign)$/ }
        /^calls=/ { if (is_ours && is_allocation) calls[batch] += substr($1, 7); getline; next }
        /^[0-9+*-]/ && is_ours { spent[batch] += $2 }
        END {
            for (batch in kernel) {
                name = kernel[batch]
                if (name in least && least[name] <= spent[batch] / operations[batch]) continue
                least[name] = spent[batch] / operations[batch]
                allocations[name] = calls[batch] / operations[batch]
            }
            for (name in least) printf "%s %.0f %.2f\n", name, least[name], allocations[name]
        }' batches profile.*-01
}

# Only the main threads run in lockstep, and the service thread answers for these two kinds of window.
mapfile -t plain < <(awk '$1 !~ /^(bare|thread)$/ && $2 !~ /_(created|dynamic)$/ { print $2 ":64" }' kernels)
mapfile -t multiple < <(awk '$2 ~ /^multiple_/ { print $2 ":64" }' kernels)
{ count_rows "${plain[@]}" && count_rows "${multiple[@]}"; } | sort >counts
(($(awk '$2 > 0' counts | wc -l) == ${#plain[@]} + ${#multiple[@]})) || fail "rows are missing: $(<counts)"

# The geometric mean of a family's instructions, and the sum of its allocations.
awk '
    FILENAME == "kernels" { family[$2] = $1; next }
    { name = family[$1]; rows[name]++; logarithms[name] += log($2); allocations[name] += $3 }
    END { for (name in rows) printf "%s %.0f %.2f\n", name, exp(logarithms[name] / rows[name]), allocations[name] }
' kernels counts | sort >families

if [[ ${UPDATE_BUDGETS:-} ]]; then
    awk '{ printf "%s %.0f %.1f\n", $1, 1.08 * $2, 1.08 * $3 + 0.5 }' families >"$budgets"
    cp counts "$TEST_ROOT/target/family_counts.txt"
fi
over=$(awk '
    FILENAME != "families" { instructions[$1] = $2; allocations[$1] = $3; next }
    $2 > instructions[$1] + 0 { print $1 " takes " $2 " instructions, and may take " instructions[$1] + 0 }
    $3 > allocations[$1] + 0 { print $1 " allocates " $3 " times, and may " allocations[$1] + 0 }
' "$budgets" families)
[[ -z $over ]] || fail "$over"
