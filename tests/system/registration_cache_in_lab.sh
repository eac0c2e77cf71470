# After a thousand exchanges of one `malloc` buffer, each guest's kernel has the region that it had after the first.
# @on rxe-connected
# @build tests/system/programs/exchanges.c
# shellcheck disable=SC2016 # each rank's shell expands it
list='PATH=/usr/sbin:/usr/bin; rdma resource show mr | grep -E "mrlen (20480|24576) " >>"regions.$(hostname)"'
expect 'passed on 2 ranks' mpirun -host node1,node2 --set rdma-eager-limit=16K "$TEST_EXCHANGES" "$list"
for host in node1 node2; do
    [[ $(wc -l <"regions.$host") == 2 && $(sort -u "regions.$host" | wc -l) == 1 ]] || fail "$(<"regions.$host")"
done
