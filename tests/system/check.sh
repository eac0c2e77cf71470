# `mpirun --check` names each kind of misuse once, with its ranks and lines, and passes its twin.
# @on shm mixed
# @timeout 240
# shellcheck source=tests/system/misuse.bash
source "$TEST_ROOT/tests/system/misuse.bash"
checked=(mpirun -np 3 --check ./misuse)

# These two mostly sleep, until the deadlock is found.
ends 1 buffering "${checked[@]}" buffering &
buffering=$!
ends 35 deadlock "${checked[@]}" deadlock &
deadlock=$!

ends 0 out "${checked[@]}"
is_silent out
mistakes=(type fields probed persistent partitioned changed overlap gathered groups fence exposure
    locked origin answer request message)
ends 0 out mpirun -np 3 ./misuse "${mistakes[@]}" leak
is_silent out

ends 1 out "${checked[@]}" "${mistakes[@]}"
expect '^finished$' cat out
expect '^error: check: 17 errors in all$' cat out
any='\d'
finds out 'received as another' "$(party "$any" 'MPI_Isend of 4 MPI_INT to rank \d, with tag 7' ints)" \
    "$(party "$any" 'MPI_Recv of 8 MPI_FLOAT' floats)"
finds out 'received as another' "$(party 0 'MPI_Send of 2 MPI_INT .*' 'no struct')" \
    "$(party 1 'MPI_Irecv of 16 bytes of MPI_INT and MPI_FLOAT' 'a struct')"
finds out 'received as another' '.*\n.*\n' "$(party 1 'MPI_Mrecv of 2 MPI_UNSIGNED' probed)"
finds out 'received as another' '.*\n.*\n' "$(party 1 'MPI_Precv_init of 8 MPI_FLOAT' partitioned)"
finds out 'is changed' "$(party "$any" 'MPI_Send_init .*' persistent)"
finds out 'is changed' "$(party "$any" 'MPI_Isend .*' changed)"
finds out 'is changed' "$(party "$any" 'MPI_Get .*' fetched)"
finds out overlaps "$(party "$any" 'MPI_Irecv writes .*' 'first receive')" \
    "$(party "$any" 'MPI_Irecv writes .*' 'second receive')"
finds out overlaps "$(party 0 'MPI_Irecv writes .*' 'the answer')" "$(party 0 'MPI_Send reads .*' 'the question')"
finds out 'type of data' "$(party 0 'MPI_Gather expects 2 MPI_INT from rank 2' gathered)" \
    "$(party 2 'MPI_Gather sends 2 MPI_FLOAT to rank 0' gathered)"
finds out 'type of data' "$(party 0 'MPI_Bcast expects 1 MPI_FLOAT from rank 2' 'two groups')"
put=$(party 1 'MPI_Put writes byte \d+ of the window at rank 0' 'a put')
get=$(party 2 'MPI_Get reads .*' 'a get')
finds out conflict "($put$get|$get$put)"
finds out conflict "($(party '[12]' 'MPI_Put .*' exposed)){2}"
finds out conflict "$(party "$any" 'MPI_Put .*' 'not flushed')" "$(party "$any" 'MPI_Get .*' 'read back')"
finds out 'at the origin' "$(party "$any" 'MPI_Put of 1 MPI_INT, with 1 MPI_FLOAT .*' 'other types')"
finds out 'never completed' "$(party "$any" MPI_Irecv 'left pending')"
finds out 'never received' "$(party "$any" 'MPI_Isend .* tag 98' 'not received')"

WEFT_CHECK_IGNORE='libother, /misuse' ends 0 out "${checked[@]}" type leak
is_silent out
WEFT_CHECK_IGNORE=libother, ends 0 out "${checked[@]}" leak
expect '^warning: check: ' cat out
finds out 'communicator handles are never freed' "$(party "$any" 'MPI_Comm_dup made 2 of them' leaked)"

# stops CASE HEADLINE PATTERN...: the job ends at the mistake.
stops() {
    ends 1 out "${checked[@]}" "$1"
    finds out "${@:2}"
    if grep finished out; then fail "the job has gone on"; fi
}
stops call 'different collective calls' "$(party '[01]' MPI_Bcast 'a broadcast')" "$(party 2 MPI_Reduce 'a reduce')"
stops constructor 'different collective calls' '.*\n.*\n' "$(party '[12]' MPI_Comm_dup 'a constructor')"
stops root 'different roots' "$(party '[01]' 'MPI_Bcast with root 0' roots)" "$(party 2 'MPI_Bcast with root 1' roots)"
stops operation 'different operations' "$(party 0 'MPI_Iallreduce with MPI_SUM' operations)" \
    "$(party 1 'MPI_Iallreduce with MPI_MAX' operations)"
stops counts 'amount of data' "$(party 1 'MPI_Alltoallv sends 1 MPI_INT to rank 2' counts)" \
    "$(party 2 'MPI_Alltoallv expects 2 MPI_INT from rank 1' counts)"
refused '^error: check: a message is longer' "${checked[@]}" length

wait $buffering
wait $deadlock
finds buffering 'send is buffered' "$(party "$any" 'MPI_Send to rank \d, with tag 3' 'sends first')" \
    "$(party "$any" 'MPI_Recv, .*' 'receives later')"
expect '^finished$' cat buffering
expect 'the job is deadlocked' cat deadlock
expect "deadlock at .*misuse[.]c:$(grep -n '// waits for ever$' "$misuse_source" | cut -d: -f1)$" cat deadlock
