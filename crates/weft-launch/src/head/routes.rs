//! By which means the head reaches each other host.

use std::collections::HashSet;
use std::io;

use weft_settings::launch::Launch;

use crate::install::Install;
use crate::placement::{HostId, Roster};
use crate::remote::Remote;
use crate::request::Request;
use crate::tree::Branch;
use crate::wire::Target;

pub(super) struct Routes<'a> {
    remote: Remote,
    srun_hosts: HashSet<&'a str>,
    /// Slurm's name for this host, if this is a batch script's process.
    batch_host: Option<String>,
    here_is_in_step: bool,
}

impl<'a> Routes<'a> {
    pub fn new(request: &'a Request, settings: &Launch) -> io::Result<Self> {
        // A remote shell that the user has chosen is used even under Slurm.
        let may_use_srun =
            !request.avoids_srun && settings.remote_shell == Launch::default().remote_shell;
        let slurm = request.allocation.iter().filter(|batch| batch.is_slurm && may_use_srun);
        let srun_hosts = slurm.flat_map(|slurm| slurm.hosts.entries()).map(|(name, _)| &**name);
        let srun_hosts: HashSet<_> = srun_hosts.collect();
        let is_in_step = std::env::var_os("SLURM_STEP_ID").is_some();
        let name = std::env::var("SLURMD_NODENAME").ok();
        Ok(Self {
            remote: Remote::new(settings, &Install::find()?, request.prefix.as_ref()),
            batch_host: name.filter(|name| !is_in_step && srun_hosts.contains(&**name)),
            srun_hosts,
            here_is_in_step: false,
        })
    }

    /// Decides whether the ranks of this host join the step of the other `hosts`. Slurm kills all
    /// of a batch script's own processes as soon as the script has died of SIGTERM.
    pub fn choose_for_this_host(&mut self, roster: &Roster, hosts: &[HostId]) {
        let needs_step = hosts.iter().any(|&host| self.target(roster, host).by_srun);
        self.here_is_in_step = needs_step && self.batch_host.is_some();
    }

    /// Whether the head starts the agent of `host` as its own child.
    pub fn is_direct(&self, host: HostId) -> bool {
        host == Roster::LOCAL && !self.here_is_in_step
    }

    pub fn target(&self, roster: &Roster, host: HostId) -> Target {
        let in_step =
            self.batch_host.as_deref().filter(|_| host == Roster::LOCAL && self.here_is_in_step);
        let name = in_step.unwrap_or(roster.name(host)).to_owned();
        Target { host, by_srun: !self.is_direct(host) && self.srun_hosts.contains(&*name), name }
    }

    /// Starts an agent on each of these hosts that has none, through the relay.
    pub fn reach(&self, branch: &mut Branch, roster: &Roster, hosts: &[HostId]) {
        let new = hosts.iter().filter(|&&host| !branch.reaches(host));
        let new = new.map(|&host| self.target(roster, host)).collect();
        branch.delegate(&self.target(roster, Roster::LOCAL), new, &self.remote);
    }
}
