# Read before each tests/system/*.sh. docs/internals/testing.md says how to write one.
unset BASH_ENV
trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: failed: $BASH_COMMAND" >&2' ERR

fail() {
    echo "$*" >&2
    exit 1
}

# For when this machine lacks something.
skip() {
    echo "$*" >&2
    exit 77
}

# expect PATTERN COMMAND...: the command succeeds, and a line of its output matches.
expect() {
    local pattern=$1 output
    shift
    output=$("$@" 2>&1) || fail "$* exited with $?: $output"
    grep -qE -- "$pattern" <<<"$output" || fail "$* printed nothing like /$pattern/: $output"
}

# refused PATTERN COMMAND...: the command fails, and a line of its output matches.
refused() {
    local pattern=$1 output
    shift
    output=$("$@" 2>&1) && fail "$* succeeded: $output"
    grep -qE -- "$pattern" <<<"$output" || fail "$* printed nothing like /$pattern/: $output"
}
