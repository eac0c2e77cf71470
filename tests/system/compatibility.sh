# What the user docs and the ABIs promise, as tests/compatibility lists it, is still there.
# With UPDATE_LISTS=1, new symbols, flags and settings are added to the lists.
# @debian jq
# @args symbols
# @args flags
# @args settings
# @args json
export LC_ALL=C
lists=$TEST_ROOT/tests/compatibility

# keeps LIST: standard input has every line of the list.
keeps() {
    local list=$lists/$1.txt gone
    sort -u >now
    [[ -z ${UPDATE_LISTS-} ]] || sort -u -o "$list" "$list" now
    [[ -s $list ]] || fail "$list is empty"
    gone=$(sort "$list" | comm -23 - now)
    [[ -z $gone ]] || fail "these are in $list, and no longer in Weft:" "$gone" \
        "If users gain by that, take them off the list and put the upgrade step in CHANGELOG.md."
}

# The names of the standard and of the vendors. Those that start with weft_ are internal.
symbols() {
    local library
    for library in standard:libmpi_abi.so.1 mpich:weft/mpich/libmpi.so.12 openmpi:weft/openmpi/libmpi.so.40; do
        nm -D --defined-only --format=just-symbols "$TEST_PREFIX/lib/${library#*:}" |
            grep -v '^weft_' | sort >"${library%:*}"
    done
    comm -12 standard mpich | comm -12 - openmpi | keeps symbols-common
    for library in standard mpich openmpi; do
        comm -23 "$library" "$lists/symbols-common.txt" | keeps "symbols-$library"
    done
}

# Help leaves out other MPIs' spellings, so each listed flag is tried. None gets as far as a job.
flags() {
    local words tool answer unknown='is no option|is no query|unexpected argument|unrecognized|not found'
    {
        cat "$lists/flags.txt"
        for tool in mpirun weft 'weft doctor' 'weft info' 'weft status'; do
            $tool --help | grep -oP '(^ +|, )\K--?[a-zA-Z][-a-z]*' | sed "s/^/$tool /"
        done
    } | while read -ra words; do
        [[ ${words[0]} != weft ]] || words+=(--help)
        answer=$("${words[@]}" 2>&1 </dev/null) || true
        [[ ${words[0]} != weft ]] || unset 'words[-1]'
        [[ $answer =~ $unknown ]] || echo "${words[*]}"
    done | keeps flags
}

settings() { weft info --json | jq -r '.settings[].name' | keeps settings; }

# fields NAME: the paths in the JSON on standard input.
fields() { jq -r --arg name "$1" 'paths | $name + " " + (map(if type == "number" then "[]" else ".\(.)" end) | add)'; }

# Only the fields that the docs tell of are listed, and they are added by hand.
json() {
    local report
    printf '#!/bin/sh\nexec sh -c "%s"\n' "\$2" >remote
    chmod +x remote
    mpicc -o uneven "$TEST_ROOT/tests/system/programs/uneven.c"
    mpirun -np 2 --trace trace.json ./uneven
    {
        weft info --json | fields info
        { WEFT_TRANSPORTS=pigeon weft doctor --json || true; } | fields doctor
        fields trace <trace.json
        for report in "$TEST_ROOT"/crates/weft-doctor/tests/reports/{case_a,healthy}.txt; do
            { weft doctor --json --from "$report" || true; } | fields doctor-from
        done
        export WEFT_REMOTE_SHELL=$PWD/remote WEFT_TRANSPORTS=tcp WEFT_TCP_INTERFACE=lo
        { weft doctor --json --hosts a.test,b.test || true; } | fields doctor-hosts
        { weft doctor --json --verify || true; } | fields doctor-verify
    } | UPDATE_LISTS='' keeps json-fields
}

"$1"
