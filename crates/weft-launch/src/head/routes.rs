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
}

impl<'a> Routes<'a> {
    pub fn new(request: &'a Request, settings: &Launch) -> io::Result<Self> {
        // A remote shell that the user has chosen is used even under Slurm.
        let may_use_srun =
            !request.avoids_srun && settings.remote_shell == Launch::default().remote_shell;
        let slurm = request.allocation.iter().filter(|batch| batch.is_slurm && may_use_srun);
        let srun_hosts = slurm.flat_map(|slurm| slurm.hosts.entries()).map(|(name, _)| &**name);
        Ok(Self {
            remote: Remote::new(settings, &Install::find()?, request.prefix.as_ref()),
            srun_hosts: srun_hosts.collect(),
        })
    }

    pub fn target(&self, roster: &Roster, host: HostId) -> Target {
        let name = roster.name(host).to_owned();
        Target { host, by_srun: self.srun_hosts.contains(&*name), name }
    }

    /// Starts an agent on each of these other hosts that has none.
    pub fn reach(&self, branch: &mut Branch, roster: &Roster, hosts: &[HostId]) {
        let new = hosts.iter().filter(|&&host| !branch.reaches(host));
        let new = new.map(|&host| self.target(roster, host)).collect();
        branch.delegate(&self.target(roster, Roster::LOCAL), new, &self.remote);
    }
}
