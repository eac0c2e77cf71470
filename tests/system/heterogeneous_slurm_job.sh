# A heterogeneous Slurm job is used as it was allocated.
# @debian iproute2
# @build tests/system/programs/everyone.c
nodes=3
# shellcheck source=tests/system/slurm.bash
source "$TEST_ROOT/tests/system/slurm.bash"

# With a fanout of 1, one host of the second component starts the other.
cat >job_script <<'END'
#!/bin/bash -e
for fanout in 32 1; do
    echo "$fanout:" $(WEFT_LAUNCH_FANOUT=$fanout mpirun -np 1 sh -c 'echo a $(hostname)' : \
        -np 4 sh -c 'echo b $(hostname)' | sort)
done
mpirun "$TEST_EVERYONE"
END
shape=(-N1 -n1 -w node1 : -N2 --ntasks-per-node 2)
sbatch --output from_node "${shape[@]}" job_script
within 60 grep -qsE '^(error|passed)' from_node
salloc "${shape[@]}" bash -e job_script >from_login 2>&1 || fail "$(<from_login)"
for output in from_node from_login; do
    for fanout in 32 1; do expect "^$fanout: a node1 b node2 b node2 b node3 b node3$" cat $output; done
    expect '^5 ranks on 3 hosts' cat $output
done
