//! What HPE's Slingshot needs from the launcher.
//!
//! Its adapters pass packets only within one virtual network. Slurm's `switch/hpe_slingshot` gives
//! each step a network of its own, and each host of the step a service that admits the user to it.
//! A batch script gets neither, and by default nor does a step of one host. So all hosts of a job
//! must be started by one step, and a rank must get the credentials that its own agent was given.

use std::ffi::{OsStr, OsString};
use std::process::{Command, Stdio};

/// What the plugin sets, by the start of `NAME=`. The last ones are for collectives in the switches.
const OF_A_STEP: [&str; 9] = [
    "SLINGSHOT_VNIS=",
    "SLINGSHOT_SVC_IDS=",
    "SLINGSHOT_DEVICES=",
    "SLINGSHOT_TCS=",
    "FI_CXI_COLL_JOB_ID=",
    "FI_CXI_COLL_JOB_STEP_ID=",
    "FI_CXI_COLL_MCAST_TOKEN=",
    "FI_CXI_COLL_FABRIC_MGR_URL=",
    "FI_CXI_HWCOLL_",
];

/// Whether a variable holds only for the step and the host that it was set for.
pub(crate) fn is_credential(name: &OsStr) -> bool {
    crate::environment::is_among(name, &OF_A_STEP)
}

/// Those of this process.
pub(crate) fn credentials() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().filter(|(name, _)| is_credential(name))
}

/// Whether the hosts of this Slurm job are on Slingshot. A login node may have no adapter to tell
/// by, and `may_ask` allows a request to Slurm's controller there.
pub(crate) fn is_the_fabric(may_ask: bool) -> bool {
    credentials().next().is_some()
        || std::fs::read_dir("/sys/class/cxi").is_ok_and(|mut adapters| adapters.next().is_some())
        || may_ask && slurm_has_the_plugin()
}

fn slurm_has_the_plugin() -> bool {
    let answer = Command::new("scontrol").args(["show", "config"]).stdin(Stdio::null()).output();
    answer.is_ok_and(|it| String::from_utf8_lossy(&it.stdout).contains("switch/hpe_slingshot"))
}
