//! What is said of libfabric's networks wherever their faults show: on a host, between hosts, or in a paste.

pub const INSTALL_LIBFABRIC: &str = "on EFA, run AWS's EFA installer and put /opt/amazon/efa/lib64 (or lib) in \
    LD_LIBRARY_PATH. On Slingshot, run `module load libfabric`. On Omni-Path, install libfabric 1.15 \
    or later, or Debian's libfabric1. A container needs the library too";

pub const SECURITY_GROUP: &str = "EFA's packets are not IP, so only a rule that names the security group \
    itself lets them pass. A rule for addresses, even 0.0.0.0/0, admits only TCP and the like";

pub const ADMIT_THE_GROUP: &str = "give the instances' security group an inbound and an outbound rule for all \
    traffic, each with the group's own id. Keep the instances in one subnet";

pub const NO_CREDENTIALS: &str = "a process needs a service and a virtual network (VNI) from the batch system. \
    Slurm gives none to a batch script, to a login by ssh, or by default to a step of one host";

pub const GET_CREDENTIALS: &str = "start the ranks with srun, or with Weft's mpirun in a Slurm job and no \
    WEFT_REMOTE_SHELL. For one host add --network=single_node_vni, which the site's SwitchParameters must allow";

pub const UNLIKE_NETWORKS: &str = "Slingshot passes packets only within one virtual network (VNI), and Slurm \
    gives each step its own";

pub const ONE_STEP: &str = "start all ranks in one step, and do not copy SLINGSHOT_* from another; \
    `echo $SLINGSHOT_VNIS` must start with the same number in every rank";

/// The summary of a host's finding, which says nothing about a job on several hosts.
pub const NONE_HERE: &str =
    "this process has no credentials for Slingshot, though a job on several hosts may";
