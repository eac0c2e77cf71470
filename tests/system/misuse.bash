# Builds programs/misuse.c as `misuse`, and reads what the checker says of it.
# shellcheck shell=bash
misuse_source=$TEST_ROOT/tests/system/programs/misuse.c
mpicc -g -pthread -o misuse "$misuse_source"

# ends STATUS FILE COMMAND...: leaves the output in FILE.
ends() {
    local expected=$1 file=$2 status=0
    shift 2
    timeout 100 "$@" >"$file" 2>&1 || status=$?
    ((status == expected)) || fail "$* exited with $status: $(<"$file")"
}

# party RANKS CALL COMMENT: the pattern of a rank's call, at the line that has this comment.
party() {
    printf '  rank %s +%s\\n +\\w+ at \\S*misuse[.]c:%d\\n' "$1" "$2" \
        "$(grep -n "// $3$" "$misuse_source" | cut -d: -f1)"
}

# finds FILE HEADLINE [PATTERN...]: it has exactly one finding that goes on as the patterns do.
finds() {
    local file=$1 headline=$2 count IFS=
    shift 2
    count=$(grep -Pzo "check: [^\\n]*${headline}[^\\n]*\\n$*" "$file" | tr -dc '\0' | wc -c) || true
    ((count == 1)) || fail "$count findings like /$headline $*/: $(<"$file")"
}

is_silent() { [[ $(<"$1") == finished ]] || fail "a correct program has got a word: $(<"$1")"; }
