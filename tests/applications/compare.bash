# For the scripts in this folder, which run other people's binaries. They are written as system tests are.
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

# on_weft RANKS COMMAND...: runs a job, and has the loader show that each rank's only MPI was Weft.
on_weft() {
    local ranks=$1 logs=$PWD/loader status=0 hosts=()
    shift
    rm -rf "$logs" && mkdir "$logs"
    # The lab's guests share no folder that they can write to, so the logs come back as output.
    [[ -z ${TEST_LAB:-} ]] || hosts=(-host "node1,node2")
    mpirun -np "$ranks" "${hosts[@]}" -x LD_DEBUG=files "$@" 2>"$logs/all" || status=$?
    grep -vE '^ *[0-9]+:' "$logs/all" >&2 || true
    grep -E 'calling init: .*/(libmpi(ch)?(_?cxx|fort|_mpifh|_usempi[a-z0-9_]*)?|libopen-pal)\.so' "$logs/all" >"$logs/mpi" || true
    if grep -vF "$TEST_PREFIX/lib/weft/" "$logs/mpi" >&2; then fail "another MPI was loaded"; fi
    (($(wc -l <"$logs/mpi") == ranks)) || fail "the loader did not show Weft in $ranks ranks: $(cat "$logs/mpi")"
    return "$status"
}

# on_open_mpi RANKS COMMAND...: runs a job on the MPI that Debian built it for, off the network.
on_open_mpi() {
    mpirun.openmpi --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader \
        --mca oob_tcp_if_include lo --mca osc ^ucx -np "$@"
}

# on_conda_mpi PREFIX RANKS COMMAND...: the same for the MPI in a conda environment.
on_conda_mpi() {
    local options=(-localhost 127.0.0.1 -hosts 127.0.0.1 -genv UCX_TLS "self,sm" -genv FI_PROVIDER tcp -genv FI_TCP_IFACE lo)
    [[ ! -e $1/bin/ompi_info ]] || options=(--allow-run-as-root --oversubscribe --mca pml ob1
        --mca btl "self,sm" --mca osc ^ucx)
    "$1/bin/mpiexec" "${options[@]}" -n "${@:2}"
}

# answers_alike RANKS NAME [PREFIX]: programs/NAME.py prints the same on Weft as on its own MPI, and
# leaves that in `answer`. The Python is that of a conda environment, or with none Debian's.
answers_alike() {
    local ranks=$1 prefix=${3:-/usr} own=(on_open_mpi)
    local command=("$prefix/bin/python3" "$TEST_ROOT/tests/applications/programs/$2.py")
    local -x PATH=$TEST_PREFIX/bin:$prefix/bin:$PATH
    [[ $prefix == /usr ]] || own=(on_conda_mpi "$prefix")
    on_weft "$ranks" "${command[@]}" >answer
    "${own[@]}" "$ranks" "${command[@]}" >theirs
    diff theirs answer
}
