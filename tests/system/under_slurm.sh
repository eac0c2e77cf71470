# Jobs run under a real Slurm with two nodes: by srun with PMI and with PMIx, and by mpirun.
# @debian iproute2 libpmix2 libpmix-dev libmpich-dev libopenmpi-dev
# @timeout 240
# shellcheck source=tests/system/slurm.bash
source "$TEST_ROOT/tests/system/slurm.bash"
mpicc -o everyone "$TEST_ROOT/tests/system/programs/everyone.c"
mpicc -o leaders "$TEST_ROOT/tests/system/programs/leaders.c"
leaders() { "$@" ./leaders | sort -n | xargs; }

for protocol in pmi2 pmix; do
    expect '^4 ranks on 2 hosts' srun --mpi=$protocol -N 2 -n 4 ./everyone
    expect '^3 ranks on 2 hosts' srun --mpi=$protocol -N 2 -n 3 --distribution=cyclic ./everyone
    expect '^2 ranks on 1 hosts' srun --mpi=$protocol -N 1 -n 2 ./everyone
    # From 33 ranks on, contacts are published by host.
    expect '^35 ranks on 2 hosts' srun --mpi=$protocol -N 2 -n 35 --overcommit -m cyclic ./everyone
    # Neither a barrier nor the heartbeats take any but the first ranks to another host.
    expect '^0 1$' leaders srun --mpi=$protocol -N 2 -n 6 --ntasks-per-node 3 -m cyclic
    refused 'rank 3 on node2 called MPI_Abort with code 42' \
        srun --mpi=$protocol -N 2 --ntasks-per-node 2 ./everyone abort
    within 30 none_left everyone
done

# Slurm's own default is to let the other tasks go on after a crash.
# ends_step PROTOCOL NODES ENDING
ends_step() {
    local status=0
    timeout 60 srun "--mpi=$1" -N "$2" -n 2 ./everyone "$3" >ended 2>&1 || status=$?
    ((status != 0 && status != 124)) || fail "'$*' gave $status: $(<ended)"
    within 30 none_left everyone
}
for nodes in 1 2; do
    ends_step pmix $nodes vanish
    ends_step pmi2 $nodes vanish
done
ends_step pmix 2 late
ends_step pmi2 1 leave
expect '^error: rank 1 on node. exited without calling MPI_Finalize$' cat ended

# Programs that were built for other MPIs.
mpicc.mpich -o mpich_ring "$TEST_ROOT/tests/system/programs/ring.c"
mpicc.openmpi -o openmpi_ring "$TEST_ROOT/tests/system/programs/ring.c"
(
    eval "$(weft env)"
    expect 'rank 3 of 4: Weft' srun --mpi=pmi2 -N 2 -n 4 ./mpich_ring
    expect 'rank 3 of 4: Weft' srun --mpi=pmix -N 2 -n 4 ./openmpi_ring
)

refused 'add --mpi=pmi2 or --mpi=pmix to srun' srun --mpi=none -n 2 ./everyone
refused 'give srun --mpi=pmi2' srun --mpi=cray_shasta -n 2 ./everyone
# Later versions of that plugin set this too.
refused 'give srun --mpi=pmi2' srun --mpi=cray_shasta -n 2 env PMI_SIZE=2 ./everyone
mpicc -o appnum "$TEST_ROOT/tests/system/programs/appnum.c"
expect '^rank 1 has appnum 0$' srun --mpi=pmix -n 2 ./appnum
expect '^1 ranks on 1 hosts' srun --mpi=none -n 1 ./everyone

# No host has an sshd, so only srun can have started these.
cat >job_script <<'END'
#!/bin/bash -e
mpirun ./everyone
WEFT_LAUNCH_PREFETCH=0 mpirun ./everyone >on_demand
WEFT_LAUNCH_FANOUT=1 mpirun -ppn 1 ./everyone
mpirun sh -c 'echo "$PMI_RANK $(hostname) $SLURMD_NODENAME $SLURM_NTASKS $OMP_NUM_THREADS"' | sort | xargs
head -c 300000 /dev/urandom >bytes
mpirun -np 1 -host node2 cat <bytes | cmp - bytes
mpirun --output-filename copies:nocopy cat bytes bytes
for rank in 0 1 2 3; do cat bytes bytes | cmp - copies/1/rank.$rank/stdout; done
mpirun ./everyone abort || echo "status $?"
END
check_batch() {
    expect '^4 ranks on 2 hosts' cat "$1"
    expect '^4 ranks on 2 hosts' cat on_demand
    expect '^2 ranks on 2 hosts' cat "$1"
    expect '^0 node1 node1 4 2 1 node1 node1 4 2 2 node2 node2 4 2 3 node2 node2 4 2$' cat "$1"
    expect '^error: rank 3 on node2 called MPI_Abort with code 42$' cat "$1"
    expect '^status 42$' cat "$1"
}
export OMP_NUM_THREADS=2
shape=(--nodes 2 --ntasks 4 --ntasks-per-node 2 --cpus-per-task 2)
salloc "${shape[@]}" bash -e job_script >from_login 2>&1 || fail "$(<from_login)"
check_batch from_login

# The host at fault is named, though Slurm ends the other's task too.
mkdir -p partial/bin
cat >partial/bin/weft <<'END'
#!/bin/sh
[ "$SLURMD_NODENAME" = node1 ] && exec weft "$@"
exit 127
END
chmod +x partial/bin/weft
refused '^error: cannot start ranks on .*node2' salloc "${shape[@]}" mpirun --prefix partial ./everyone

# What is left out does not get into the step at all, as the agent's own environment shows.
export SECRET=1
# shellcheck disable=SC2016
expect '^2 0$' salloc "${shape[@]}" mpirun -np 1 -host node2 -genvlist OMP_NUM_THREADS \
    sh -c 'echo "$OMP_NUM_THREADS $(cat /proc/$$/environ /proc/$PPID/environ | grep -ca SECRET)"'

# One step serves both hosts.
expect '^node\[1-2\]$' salloc "${shape[@]}" mpirun -ppn 1 squeue --steps --noheader --format %N
sbatch "${shape[@]}" --output from_node job_script
within 60 grep -qs '^status' from_node
check_batch from_node
within 30 none_left everyone
