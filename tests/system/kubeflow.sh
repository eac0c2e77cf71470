# Jobs run as Kubeflow's MPI Operator starts them, in each of its modes: its variables, hostfiles
# and names, and workers whose sshd comes up after mpirun.
# @debian iproute2 openssh-client
# @build tests/system/programs/everyone.c
# @args OpenMPI
# @args Intel
# @args MPICH
# shellcheck source=tests/system/sshd.bash
source "$TEST_ROOT/tests/system/sshd.bash"
# shellcheck source=tests/system/cluster.bash
source "$TEST_ROOT/tests/system/cluster.bash"
isolate "$@"
add_hosts 2
set_up_ssh
# As in the operator's base image, whose ssh notes each new host key on standard error.
printf '%s\n' "IdentityFile $PWD/user_key" 'StrictHostKeyChecking no' 'UserKnownHostsFile /dev/null' \
    'KexAlgorithms curve25519-sha256' 'Port 2222' >ssh_config

# A pod's /etc/hosts has its own name with the cluster's domain, and the hostfile has it without.
hostname pi-launcher
echo '198.18.0.254 pi-launcher.pi.default.svc.cluster.local pi-launcher' >>/run/names
for n in 0 1; do
    on node$((n + 1)) hostname pi-worker-$n
    echo "198.18.0.$((n + 1)) pi-worker-$n.pi.default.svc" >>/run/names
done

attempts='-o ConnectionAttempts=10'
export K_MPI_JOB_ROLE=launcher NVIDIA_VISIBLE_DEVICES='' NVIDIA_DRIVER_CAPABILITIES=''
case $1 in
OpenMPI)
    line='%s.pi.default.svc slots=2\n'
    export OMPI_MCA_orte_keep_fqdn_hostnames=true OMPI_MCA_orte_default_hostfile=$PWD/hostfile \
        OMPI_MCA_plm_rsh_args=$attempts OMPI_MCA_orte_set_default_slots=2
    ;;
Intel)
    line='%s.pi.default.svc:2\n'
    export I_MPI_HYDRA_HOST_FILE=$PWD/hostfile I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS=$attempts I_MPI_PERHOST=2
    ;;
MPICH)
    line='%s.pi.default.svc:2\n'
    export HYDRA_HOST_FILE=$PWD/hostfile HYDRA_LAUNCH_EXTRA_ARGS=$attempts
    ;;
esac
# shellcheck disable=SC2059 # the format is the mode's
write_hostfile() { printf "$line" "$@" >hostfile; }

# The time-out holds for each of the attempts, so it may be shorter than the wait for sshd.
write_hostfile pi-worker-0 pi-worker-1
WEFT_LAUNCH_TIMEOUT=2 mpirun -n 4 hostname >names 2>said &
launcher=$!
was_refused() { on node2 nstat -asz TcpOutRsts | grep -qE 'TcpOutRsts +([3-9]|[0-9]{2})'; }
within 30 was_refused
for node in node1 node2; do start_sshd $node "$PWD/user_key.pub" -p 2222; done
wait $launcher || fail "mpirun did not wait for sshd: $(<said)"
[[ ! -s said ]] || fail "mpirun said: $(<said)"
[[ $(sort names | xargs) == 'pi-worker-0 pi-worker-0 pi-worker-1 pi-worker-1' ]] || fail "$(<names)"

# The flags of the operator's examples for Horovod.
expect '^4 ranks on 2 hosts' mpirun --allow-run-as-root -np 4 -bind-to none -map-by slot \
    -x NCCL_DEBUG=INFO -x LD_LIBRARY_PATH -x PATH -mca pml ob1 -mca btl ^openib "$TEST_EVERYONE"

# With runLauncherAsWorker, the launcher is in the hostfile, and has no sshd.
write_hostfile pi-launcher pi-worker-0
expect '^4 ranks on 2 hosts' mpirun "$TEST_EVERYONE"
