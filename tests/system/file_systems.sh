# On each kind of file system, a job on two hosts gets right data or a refusal. Two FUSE mounts of one
# directory stand in for two clients of a server, and a filter on statfs gives them other names.
# @debian libfuse3-dev
# @build tests/system/programs/file_server tests/system/programs/two_mounts.c
# @args cached
# @args local_locks
# @args separate_handles
# @args local_disks
# @args nfs
# @args lustre
# @args stripes
# @args blocks
# shellcheck source=tests/system/cluster.bash
. "$TEST_ROOT/tests/system/cluster.bash"
[[ -w /dev/fuse ]] || skip "needs FUSE"
isolate "$@"
export WEFT_PRETEND_HOSTS=2
NFS=0x6969 SMB=0xfe534d42 LUSTRE=0x0bd00bd0

# serve OPTION...: makes $site, a new directory with two mounts.
serve() {
    site=$(mktemp -d /run/site.XXXX)
    mkdir "$site"/{server,0,1}
    for host in 0 1; do "$TEST_FILE_SERVER" "$site/server" "$site/$host" "$@"; done
}

# run CASE [TYPE]: leaves what the job printed in $output.
run() {
    output=$(mpirun -np 4 "$TEST_TWO_MOUNTS" "$1" "$site" "${@:2}" 2>&1) || fail "$*: $output"
    [[ $output == *"passed on 4 ranks"* ]] || fail "$*: $output"
}

quietly() {
    run "$@"
    [[ $output != *warning* ]] || fail "$* warned: $output"
}

# warns TEXT CASE [TYPE]
warns() {
    run "${@:2}"
    [[ $output == *"$1"* && $(grep -c ^warning <<<"$output") == 1 ]] ||
        fail "${*:2} did not say once '$1': $output"
}

case $1 in
cached)
    for case in right_data apart reopened; do
        serve locks
        quietly $case
    done
    serve locks writeback
    warns "cache its size" stale_size
    ;;
local_locks)
    serve
    warns "it is on FUSE, and locks do not reach between the hosts" no_locks
    warns "mount it without nolock and local_lock" no_locks $NFS
    warns "mount it without nobrl" no_locks $SMB
    warns "a file system of type 0x1234" no_locks 0x1234
    serve
    quietly reopened
    serve uncached
    WEFT_COHERENT_DIRECTORIES=/none:$site quietly coherent
    ;;
separate_handles)
    serve writeback
    quietly shared_pages
    serve locks writeback
    quietly shared_pages
    serve writeback aligned
    run no_direct_writes
    [[ $output == *"add MPI_MODE_UNIQUE_OPEN"* ]] || fail "the warning has no fix: $output"
    ;;
local_disks)
    site=/run/site
    for host in 0 1; do mkdir -p $site/$host && mount -t tmpfs none $site/$host; done
    warns "on a file system that their hosts share" missing
    for host in 0 1; do printf %s $host$host >$site/$host/data; done
    warns "is not the same file on every rank" copies
    ;;
nfs)
    serve locks uncached
    quietly nfs $NFS
    ;;
lustre)
    # As with localflock.
    serve uncached
    quietly coherent $LUSTRE
    ;;
stripes)
    serve uncached
    warns "make striping_unit a multiple of 65536" stripes $LUSTRE
    ;;
blocks)
    site=/run/site
    mkdir -p $site/0
    ln -s 0 $site/1
    quietly large_blocks
    ;;
esac
