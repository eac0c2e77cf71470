# The README's commands work as they are written, and the doctor finds what it is shown finding.
# @debian libopenmpi-dev
# @timeout 300
readme=$TEST_ROOT/README.md
blocks() { sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{/^\`\`\`/!p}" "$readme"; }

# shellcheck source=tests/system/cluster.bash
source "$TEST_ROOT/tests/system/cluster.bash"
isolate "$@"
add_hosts 2
export WEFT_REMOTE_SHELL=/run/enter
PATH=${PATH#"$TEST_PREFIX/bin:"}
ln -s "$TEST_ROOT"/{crates,examples} .

# A second build would take minutes, so the tree under test stands in for it.
real_home=$HOME
cargo() {
    case "$1 $2" in
    'xtask install') cp -a "$TEST_PREFIX" "$4" && set -- "$@" --help ;;
    'xtask test') set -- "$@" --list ;;
    *) set -- "$@" --installed "$TEST_PREFIX" ;;
    esac
    (cd "$TEST_ROOT" && HOME=$real_home command cargo --offline "$@")
}

blocks sh >commands
HOME=$PWD
# shellcheck source=/dev/null
source commands >output 2>&1
(($(grep -cE '^ +2097152 ' output) == 4)) || fail "not every job ran: $(<output)"
expect '^2 hosts, 1 of 1 pair tried' cat output

blocks console >shown
read -ra words <shown
"${words[@]:1}" >found || true
diff <(grep -E '^(software|device|fault)' shown) <(grep -E '^(software|device|fault)' found)
