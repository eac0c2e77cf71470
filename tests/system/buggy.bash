# Builds programs/buggy.c as `buggy`, with debug information.
# shellcheck shell=bash
buggy_source=$TEST_ROOT/tests/system/programs/buggy.c
mpicc -g -O0 -pthread -o buggy "$buggy_source"
ulimit -Sc 0

# at FUNCTION COMMENT: the pattern of a frame, at the line that has this comment.
at() { printf '^ +%s at .*buggy[.]c:%d\\b' "$1" "$(grep -n "// $2$" "$buggy_source" | cut -d: -f1)"; }

# shows FILE PATTERN...
shows() {
    local file=$1 pattern
    shift
    for pattern; do expect "$pattern" cat "$file"; done
}

# has_one_backtrace FILE
has_one_backtrace() { [[ $(grep -c ' crashed with ' "$1") == 1 ]] || fail "not one backtrace: $(<"$1")"; }
