# Each host whose RDMA cannot work uses TCP, and is named once with its cause and its fix.
# shellcheck disable=SC2016 # the backquotes are in the messages
# @on rxe
# @debian libibverbs-dev librdmacm-dev
# @build tests/profiles/stand_in tests/profiles/traffic.c
# shellcheck source=tests/profiles/jobs.bash
source "$TEST_ROOT/tests/profiles/jobs.bash"

job=(mpirun -host node1 -np 1 "$TEST_TRAFFIC" briefly)
for profile in roce no_libibverbs no_libibverbs iwarp_without_librdmacm no_provider \
    provider_of_another_abi no_verbs_module node_forbidden link_down no_subnet_manager \
    empty_gid_table efa; do
    job+=(: -host node2 -np 1 -env TEST_PROFILE "$profile" "$TEST_TRAFFIC" briefly)
done
finishes roce "${job[@]}"
warns 10
count_lines 10 '^  fix ' "$said"
says 'used by 2 of 13 ranks \(2[-, ]+3 on node2\)' \
    'libibverbs.so.1: cannot open' 'fix +install libibverbs1' \
    'librdmacm.so.1: cannot open' 'fix +install librdmacm1' \
    'newcard0: libibverbs has no provider for it' 'fix +install ibverbs-providers' \
    'the bnxt_re provider of libibverbs does not accept it \(kernel ABI [0-9]+\)' \
    'fix +run `modprobe ib_uverbs`' \
    'cannot open /dev/infiniband/uverbs0: Permission denied' 'fix +run `chmod 666' \
    'card0 port 1: the link is down' 'fix +start a subnet manager' \
    'card0 port 1: it has no address' 'efa_0 port 1: .*has no reliable connections'

# Without aggregation every rank is heard, and with TCP ruled out the warning is an error.
job=(mpirun -np 3 -host 'node1:2,node2:1')
finishes link_down "${job[@]}" --mca orte_base_help_aggregate 0 "$TEST_TRAFFIC" briefly
warns 3
WEFT_TRANSPORTS=shm,rdma stops link_down "${job[@]}" "$TEST_TRAFFIC"
says 'card0 port 1: the link is down'

# A job on one host needs no device, and so says nothing.
finishes link_down mpirun -np 2 "$TEST_TRAFFIC" briefly
warns 0
