# The man pages render and have every option and setting, and the completions complete.
# @debian mandoc fish zsh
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
has man7/weft-job-scripts.7 --allow-run-as-root I_MPI_PIN_DOMAIN UCX_NET_DEVICES -static_mpi MPICH_CC
has man7/weft-mpi.7 cb_buffer_size
has man1/weft-doctor.1 memlock=SIZE pair-on-tcp
has man1/mpirun.1 '--map-by ppr:N:OBJECT' 'EXIT STATUS'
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
expect '^$' completes weft doctor --exa

fish_completes() {
    HOME=$PWD fish --no-config -c "source '$share/fish/vendor_completions.d/$1.fish'; complete -C '$*'"
}
expect '^-hostfile\s' fish_completes mpirun -np 2 -hostf
expect '^--from\s' fish_completes weft doctor --fr

# zsh completes only at a terminal, so the words and a tab are typed at one.
zsh_completes() {
    printf '%s\n' "fpath=('$share/zsh/site-functions' \$fpath); autoload compinit; compinit -uD" \
        "$1() { print -r \"got \$*\" }" "$*"$'\t' exit |
        TERM=vt100 timeout 60 script -qc 'zsh -fi' /dev/null | tr -d '\0'
}
expect 'got -np 2 -hostfile' zsh_completes mpirun -np 2 -hostf
expect 'got doctor --from' zsh_completes weft doctor --fr
