# HPC Challenge verifies all its results, and gives the errors that it gives on Open MPI.
# @debian hpcc
# @on shm rxe siw
# @timeout 300
# shellcheck source=tests/applications/compare.bash
source "$TEST_ROOT/tests/applications/compare.bash"

# Debian's example, with a smaller matrix: 2 x 2 ranks, or one on each of the lab's hosts.
sed -E 's/^1000( +Ns)/256\1/; s/^80( +NBs)/32\1/' /usr/share/doc/hpcc/examples/_hpccinf.txt >hpccinf.txt
ranks=4
if [[ -n ${TEST_LAB:-} ]]; then
    ranks=2
    sed -i -E 's/^2( +Ps)/1\1/' hpccinf.txt
    # Only the first host has this folder.
    mkdir -p /tmp/hpcc && cp hpccinf.txt /tmp/hpcc && cd /tmp/hpcc || exit
    ssh node2 mkdir -p /tmp/hpcc
fi

results() {
    grep -E '^(Success|CommWorldProcs|HPL_(N|[RAX]norm.*)|PTRANS_residual|MPI.*_(Errors|maxErr))=' hpccoutf.txt
}
on_weft "$ranks" hpcc
expect '^Success=1$' results
expect "^CommWorldProcs=$ranks$" results
if grep FAILED hpccoutf.txt; then fail "a check of hpcc's failed"; fi
[[ -z ${TEST_LAB:-} ]] || exit 0

results >weft && rm hpccoutf.txt
on_open_mpi "$ranks" hpcc
results | diff - weft
