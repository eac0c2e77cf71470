# A deadlock between hosts is found over RDMA too.
# @on rxe
# @build tests/system/programs/stuck.c
# @status 35
# @prints error: the job is deadlocked
# @prints rank 1 to receive (tag 3, MPI_COMM_WORLD)
# @prints cycle: 0 -> 1 -> 0
exec mpirun -host node1,node2 "$TEST_STUCK" both_send
