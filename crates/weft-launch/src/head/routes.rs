//! Chooses the launch method for each host: a child process, the remote shell or `srun`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;

use weft_settings::launch::Launch;

use crate::environment::{self, OF_ANY_LOGIN, Passed};
use crate::install::Install;
use crate::locality::ThisHost;
use crate::placement::{HostId, HostTable};
use crate::remote::{Remote, Role};
use crate::request::Request;
use crate::slingshot;
use crate::tree::Children;
use crate::wire::{ForwardedEnv, Start, Target};

pub(super) struct Routes<'a> {
    remote: Remote,
    /// Each with the options that its step needs.
    srun_hosts: HashMap<&'a str, Vec<String>>,
    /// Slurm's name for this host, if this is a batch script's process.
    batch_host: Option<String>,
    /// Slurm's name for this host, if its ranks must be in the step of the others.
    slingshot_host: Option<String>,
    here_is_in_step: bool,
}

impl<'a> Routes<'a> {
    pub fn new(request: &'a Request, settings: &Launch) -> io::Result<Self> {
        // A remote shell that the user has chosen is used even under Slurm.
        let may_use_srun =
            !request.avoids_srun && settings.remote_shell == Launch::default().remote_shell;
        let components =
            request.allocation.iter().filter(|_| may_use_srun).flat_map(|it| &it.components);
        let mut passed = request.programs.iter().flat_map(|it| &it.passed).chain([&request.passed]);
        let passes_all = passed.all(|passed| *passed == Passed::All);
        let export = if passes_all { "ALL".to_owned() } else { OF_ANY_LOGIN.join(",") };
        let mut srun_hosts = HashMap::new();
        for component in components {
            let options = [&component.srun_options[..], &[format!("--export={export}")]].concat();
            for (name, _) in component.hosts.entries() {
                srun_hosts.entry(&**name).or_insert_with(|| options.clone());
            }
        }
        let is_in_step = std::env::var_os("SLURM_STEP_ID").is_some();
        let name = std::env::var("SLURMD_NODENAME").ok();
        let mut remote = Remote::new(settings, &Install::find()?, request);
        if super::mpir::is_being_debugged() {
            // The debugger may keep this process stopped, and so silent, for hours.
            remote.host_timeout = 0;
        }
        // A host of the job would show the fabric itself, and few hosts get one step in any case.
        let may_ask = name.is_none() && srun_hosts.len() > remote.fanout;
        let mut slingshot_host = None;
        if srun_hosts.len() > 1 && slingshot::is_the_fabric(may_ask) {
            (remote.fanout, remote.needs_one_step) = (usize::MAX, true);
            let here = ThisHost::new();
            let is_here = |host: &&&str| name.as_deref() == Some(host) || here.is_called(host);
            slingshot_host = srun_hosts.keys().find(is_here).map(|&host| host.to_owned());
        }
        Ok(Self {
            remote,
            slingshot_host,
            batch_host: name.filter(|name| !is_in_step && srun_hosts.contains_key(&**name)),
            srun_hosts,
            here_is_in_step: false,
        })
    }

    /// Decides whether the ranks of this host join the step of the other `hosts`. Slurm kills all
    /// of a batch script's own processes as soon as the script has died of SIGTERM.
    pub fn choose_for_this_host(&mut self, host_table: &HostTable, hosts: &[HostId]) {
        let needs_step = hosts.iter().any(|&host| self.target(host_table, host).by_srun);
        self.here_is_in_step |= needs_step && self.slurm_name().is_some();
    }

    fn slurm_name(&self) -> Option<&str> {
        self.batch_host.as_deref().or(self.slingshot_host.as_deref())
    }

    /// What to reach for the sake of `hosts` before any job is placed. On Slingshot, this host
    /// could not join their step later.
    pub fn with_this_host(&mut self, host_table: &HostTable, hosts: &[HostId]) -> Vec<HostId> {
        if self.slingshot_host.is_some() {
            self.choose_for_this_host(host_table, hosts);
        }
        hosts.iter().copied().chain(self.here_is_in_step.then_some(HostTable::LOCAL)).collect()
    }

    /// The `srun` for a [`SignalStep`](super::signal_step::SignalStep), if this host needs one.
    pub fn signal_step(&self) -> Option<std::process::Command> {
        let name = self.batch_host.clone().filter(|_| !self.here_is_in_step)?;
        let srun_options = self.srun_hosts[&*name].clone();
        let target = Target { host: HostTable::LOCAL, name, by_srun: true, srun_options };
        let mut srun = self.remote.command(&[&target], Role::Signals);
        srun.env("SLURM_JOB_NAME", "weft-signals");
        Some(srun)
    }

    /// Whether the head starts the agent of `host` as its own child.
    pub fn is_direct(&self, host: HostId) -> bool {
        host == HostTable::LOCAL && !self.here_is_in_step
    }

    pub fn target(&self, host_table: &HostTable, host: HostId) -> Target {
        let in_step =
            self.slurm_name().filter(|_| host == HostTable::LOCAL && self.here_is_in_step);
        let name = in_step.unwrap_or(host_table.name(host)).to_owned();
        let options = self.srun_hosts.get(&*name).filter(|_| !self.is_direct(host));
        Target {
            host,
            by_srun: options.is_some(),
            srun_options: options.cloned().unwrap_or_default(),
            name,
        }
    }

    /// The command for each group of `hosts`, with no variable that its own ranks do not get.
    pub fn address(
        &self,
        host_table: &HostTable,
        start: &Start,
        hosts: &[HostId],
    ) -> Vec<(Vec<HostId>, Start)> {
        // Otherwise one copy serves all hosts, whichever programs they run.
        let is_limited = start.invocations.iter().any(|invocation| !invocation.inherits);
        let mut programs: HashMap<HostId, BTreeSet<u32>> = HashMap::new();
        for (number, &host) in (0..).zip(&start.hosts).filter(|_| is_limited) {
            programs.insert(host, start.ranks_on_nth(number).into_iter().map(|it| it.1).collect());
        }
        let mut groups: BTreeMap<_, Vec<HostId>> = BTreeMap::new();
        for &host in hosts {
            groups
                .entry((self.target(host_table, host).by_srun, programs.get(&host)))
                .or_default()
                .push(host);
        }
        let command = |((by_srun, programs), hosts): ((bool, Option<&BTreeSet<u32>>), _)| {
            let mut start = start.clone();
            for (invocation, index) in start.invocations.iter_mut().zip(0..) {
                if programs.is_some_and(|programs| !programs.contains(&index)) {
                    (invocation.inherits, invocation.environment) = (false, Vec::new());
                }
            }
            let is_needed = start.invocations.iter().any(|invocation| invocation.inherits);
            let variables = if is_needed { environment::forwarded() } else { Vec::new() };
            start.environment = if by_srun {
                ForwardedEnv::AfterSrun(variables)
            } else {
                ForwardedEnv::Replacing(variables)
            };
            (hosts, start)
        };
        groups.into_iter().map(command).collect()
    }

    /// Starts an agent on each of these hosts that has none, through the relay.
    pub fn reach(&self, children: &mut Children, host_table: &HostTable, hosts: &[HostId]) {
        let new = hosts.iter().filter(|&&host| !children.reaches(host));
        let new = new.map(|&host| self.target(host_table, host)).collect();
        children.delegate(&self.target(host_table, HostTable::LOCAL), new, &self.remote);
    }
}
