# `weft status` lists the jobs that are stopped beside those that answer.
jobs=()
trap 'kill -CONT "${jobs[@]}"; kill "${jobs[@]}"' EXIT
for _ in 1 2 3; do
    mpirun -np 1 sleep 100 >/dev/null 2>&1 &
    jobs+=($!)
    until weft status $! >/dev/null 2>&1; do sleep 0.05; done
done
kill -STOP "${jobs[0]}" "${jobs[1]}"

weft status >table
expect "^process ${jobs[0]}: it does not answer, and may be stopped$" cat table
expect "^process ${jobs[1]}: it does not answer, and may be stopped$" cat table
expect "^mpirun ${jobs[2]}: sleep" cat table
