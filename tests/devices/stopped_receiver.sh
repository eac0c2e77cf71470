# A rank that stops receiving is named in a warning after a minute, and is waited for.
# @on rxe
# @build tests/mpi/failover/stopped_peer.c
expect 'passed on 2' sh -c "mpirun -np 2 -host node1,node2 $TEST_STOPPED_PEER 70 2>said"
expect '^warning: rank 1 on node2 has taken no message for 60 s' cat said
expect '^1$' grep -c '^warning' said
