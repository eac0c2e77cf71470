# Runs the calling script beside a real Slurm, whose $nodes nodes, by default 2, have four CPUs each.
# $slurm_settings has more lines for slurm.conf.
# shellcheck shell=bash
[[ -x /usr/sbin/slurmctld && -x /usr/sbin/slurmd ]] ||
    skip "needs slurmctld, slurmd and slurm-client, which are not installed for you: they start servers"
# shellcheck source=tests/system/cluster.bash
source "$TEST_ROOT/tests/system/cluster.bash"
isolate "$@"
add_hosts "${nodes:=2}"

mkdir -p /run/slurm/state
export SLURM_CONF=/run/slurm/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=head
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/${proctrack:-linuxproc}
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,bf_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
MailProg=/bin/true
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/%n
TmpFS=/run/slurm/%n
SlurmctldPidFile=/run/slurm/slurmctld.pid
SlurmdPidFile=/run/slurm/%n.pid
NodeName=node[1-$nodes] CPUs=4
PartitionName=all Nodes=ALL Default=YES
${slurm_settings-}
END
/usr/sbin/slurmctld -D >slurm.log 2>&1 &
within 30 grep -qs 'Running as primary' slurm.log
for node in $(seq -f node%g "$nodes"); do
    mkdir "/run/slurm/$node"
    on "$node" /usr/sbin/slurmd -D >>slurm.log 2>&1 &
done
all_are_idle() { [[ $(sinfo --noheader --format '%D %t') == "$nodes idle" ]]; }
within 60 all_are_idle
