# The man pages render and have every option and setting, and the completions complete.
# @debian mandoc
share=$TEST_PREFIX/share
page() { mandoc -T ascii -O width=1000 "$share/man/$1" | sed 's/.\x08//g'; }
mandoc -T lint -W error "$share"/man/man?/*

# has PAGE WORD...
has() {
    local text word
    text=$(page "$1")
    (($# > 1)) || fail "there is nothing to look for in $1"
    for word in "${@:2}"; do
        [[ $text == *"$word"* ]] || fail "$1 lacks $word"
    done
}
options() { "$@" --help | grep -oP '(^ +|, )\K--?[a-z][-a-z]*'; }

mapfile -t words < <(options mpirun)
has man1/mpiexec.1 "${words[@]}"
for tool in doctor info status; do
    mapfile -t words < <(options weft "$tool")
    has "man1/weft-$tool.1" "${words[@]}"
    has man1/weft.1 "weft-$tool"
done
mapfile -t words < <(weft info | grep -o '^WEFT_[A-Z0-9_]*')
has man7/weft-settings.7 "${words[@]}"
mapfile -t words < <(page man1/mpifort.1 | grep -oP ' \K-[a-z][-a-z:]*')
((${#words[@]} > 10)) || fail "the page of the wrappers lists only ${words[*]}"
for query in "${words[@]}"; do mpicc "$query" >/dev/null; done

# completes WORD...: what bash would offer for the last word.
completes() (
    set +eu
    # shellcheck source=/dev/null
    source "$share/bash-completion/completions/$1"
    COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
    "$(complete -p "$1" | grep -oP -- '-F \K\S+')" "$1" "${*: -1}" "${*: -2:1}"
    echo "${COMPREPLY[*]}"
)
expect '^-hostfile$' completes mpirun -np 2 -hostf
expect '^doctor$' completes weft doc
expect '^--from$' completes weft doctor --fr
expect '^$' completes weft write
