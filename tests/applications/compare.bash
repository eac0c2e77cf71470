# For the scripts in this folder, which run Debian's own binaries. They are written as system tests are.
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
    grep -E 'calling init: .*/(libmpi(ch|_cxx|_mpifh|chfort)?|libopen-pal)\.so' "$logs/all" >"$logs/mpi" || true
    if grep -vF "$TEST_PREFIX/lib/weft/" "$logs/mpi" >&2; then fail "another MPI was loaded"; fi
    (($(wc -l <"$logs/mpi") == ranks)) || fail "the loader did not show Weft in $ranks ranks: $(cat "$logs/mpi")"
    return "$status"
}

# on_open_mpi RANKS COMMAND...: runs a job on the MPI that Debian built it for, off the network.
on_open_mpi() {
    mpirun.openmpi --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader \
        --mca oob_tcp_if_include lo --mca osc ^ucx -np "$@"
}
