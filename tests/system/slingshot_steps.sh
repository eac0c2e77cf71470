# On Slingshot, one Slurm step starts all hosts, and each rank has its own agent's credentials.
# @debian iproute2
# As switch/hpe_slingshot does, the prolog gives a step of several hosts a network, and each host a service.
cat >prolog <<'END'
#!/bin/sh
[ "$SLURM_STEP_NUM_NODES" -gt 1 ] 2>/dev/null || exit 0
echo "export SLINGSHOT_VNIS=net$SLURM_JOB_ID.$SLURM_STEP_ID"
echo "export SLINGSHOT_SVC_IDS=$SLURMD_NODENAME"
END
chmod +x prolog
nodes=3 slurm_settings="TaskProlog=$PWD/prolog"
# shellcheck source=tests/system/slurm.bash
source "$TEST_ROOT/tests/system/slurm.bash"

cat >show <<'END'
#!/bin/sh
echo "$(hostname):${SLINGSHOT_SVC_IDS-none}:${SLINGSHOT_VNIS-none}:${FI_CXI_RX_MATCH_MODE-none}"
END
cat >job <<'END'
#!/bin/bash -e
mpirun "$@" ./show | sort | xargs
END
chmod +x show job
export FI_CXI_RX_MATCH_MODE=software WEFT_LAUNCH_FANOUT=1
alike='^node1:node1:(net[0-9.]+:software) node2:node2:\1 node3:node3:\1$'
in_job() { salloc --quiet --nodes 3 "$@"; }

# Elsewhere the hosts are started by a tree of steps.
expect '^node1:none:none:software node2:none' in_job ./job -ppn 1

# A login node with no adapter asks Slurm.
mkdir bin
printf '#!/bin/sh\necho "SwitchType              = switch/hpe_slingshot"\n' >bin/scontrol
chmod +x bin/scontrol
PATH=$PWD/bin:$PATH expect "$alike" in_job ./job -ppn 1

mount -t tmpfs none /sys/class
mkdir -p /sys/class/cxi/cxi0
expect "$alike" in_job ./job -ppn 1
expect '^node1:node1:(net[0-9.]+:none) node2:node2:\1 ' in_job ./job -ppn 1 -genvnone

# Each of these runs on a host of the job, with credentials that are not for the ranks.
export SLINGSHOT_VNIS=stale SLINGSHOT_SVC_IDS=stale
in_step() { in_job srun --nodes 1 --ntasks 1 --nodelist node2 "$@"; }
expect "$alike" in_step ./job -ppn 1 -x SLINGSHOT_VNIS -x SLINGSHOT_SVC_IDS
expect "$alike" in_step ./job --map-by ppr:1:package
expect '^node3:none:none:software$' in_step ./job -np 1 -host node3
sbatch --quiet --nodes 3 --output batch job -ppn 1
within 60 grep -qs node batch
expect "$alike" cat batch

# Over a remote shell they are passed on only if they are named.
export WEFT_REMOTE_SHELL="env -u SLINGSHOT_VNIS -u SLINGSHOT_SVC_IDS -u FI_CXI_RX_MATCH_MODE /run/enter"
expect '^node1:none:none:software$' ./job -host node1
expect '^node1:none:stale:software$' ./job -host node1 -x SLINGSHOT_VNIS
