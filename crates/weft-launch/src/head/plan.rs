//! Maps the ranks of a request to hosts, and builds the command that starts them.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::io::IsTerminal;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use weft_pmi::{JobInfo, Layout, Spawn};

use crate::environment::Passed;
use crate::hosts::{HostList, MAX_RANKS};
use crate::pinning::Pinning;
use crate::placement::{HostId, HostTable, Slots, renumber};
use crate::rankfile::RankHost;
use crate::request::{Binding, HostChoices, Level, Program, Request, Spread};
use crate::topology::Topology;
use crate::wire::{ForwardedEnv, Invocation, JobId, RankId, Start};

/// Places the first job and those that it spawns.
pub(super) struct Planner<'a> {
    request: &'a Request,
    pub grace_period: Duration,
    pub host_table: HostTable,
    /// The answers of [`Planner::hosts_to_ask`].
    pub parts: HashMap<HostId, u32>,
    /// Where ranks go when no host is named for them.
    slots: Option<Slots>,
    /// The slots of dead ranks, which spawned ranks take first.
    vacated: VecDeque<HostId>,
    lost_hosts: BTreeSet<HostId>,
    universe_size: u32,
    /// By the first rank of each program. The jobs that a rank spawns get no more than it did.
    passed: BTreeMap<RankId, &'a Passed>,
}

impl<'a> Planner<'a> {
    pub fn new(request: &'a Request, grace_period: Duration) -> Self {
        let mut host_table = HostTable::new();
        host_table.is_all_local = request.stays_on_this_host;
        Self {
            request,
            grace_period,
            host_table,
            parts: HashMap::new(),
            slots: None,
            vacated: VecDeque::new(),
            lost_hosts: BTreeSet::new(),
            universe_size: 0,
            passed: BTreeMap::new(),
        }
    }

    pub fn first_job(&mut self) -> Result<Start, String> {
        let request = self.request;
        let passed =
            request.programs.iter().map(|it| it.passed.as_ref().unwrap_or(&request.passed));
        self.place(0, request.programs.iter().zip(passed))
    }

    pub fn spawned_job(
        &mut self,
        job: JobId,
        parent: RankId,
        spawn: Spawn,
    ) -> Result<Start, String> {
        let programs = Request::from_spawn(spawn).map_err(|error| error.to_string())?.programs;
        let passed =
            self.passed.range(..=parent).next_back().map_or(&self.request.passed, |it| it.1);
        self.place(job, programs.iter().zip(std::iter::repeat(passed)))
    }

    pub fn vacate(&mut self, host: HostId) {
        self.vacated.extend(Some(host).filter(|host| !self.lost_hosts.contains(host)));
    }

    /// No rank is placed on `host` again.
    pub fn lose(&mut self, host: HostId) {
        self.lost_hosts.insert(host);
        self.vacated.retain(|&it| it != host);
        self.slots.iter_mut().for_each(|slots| slots.remove(host));
    }

    pub fn forget(&mut self, job: JobId) {
        self.passed.retain(|first, _| first.job != job);
    }

    /// The command for the hosts, without the environment that remote ones need forwarded.
    fn place<'p>(
        &mut self,
        job: JobId,
        programs: impl Iterator<Item = (&'p Program, &'a Passed)>,
    ) -> Result<Start, String> {
        let mut hosts = Vec::new();
        let mut invocations = Vec::new();
        for (program, passed) in programs {
            let mapped = match self.request.rank_hosts.as_ref().filter(|_| job == 0) {
                Some(listed) => self.map_as_listed(program, listed, hosts.len())?,
                None => self.map(job, program, MAX_RANKS - hosts.len() as u32)?,
            };
            invocations.push(self.invocation(program, passed, mapped.len() as u32)?);
            self.passed.insert(RankId { job, rank: hosts.len() as u32 }, passed);
            hosts.extend(mapped);
        }
        let layout = Layout::from_hosts(&hosts).ok_or("the job has no ranks")?;
        let reader = self.request.input.0.filter(|_| job == 0);
        if let Some(rank) = reader.filter(|&rank| rank >= layout.size()) {
            return Err(format!(
                "--stdin names rank {rank}, and the last is {}",
                layout.size() - 1
            ));
        }
        let mut host_choices = BTreeMap::new();
        for (name, choices) in &self.request.host_choices {
            let binding = choices.binding.clone().filter(|_| job == 0);
            host_choices
                .insert(self.host_table.id(name), HostChoices { binding, ..choices.clone() });
        }
        Ok(Start {
            job,
            hosts: (0..layout.hosts())
                .map(|host| hosts[layout.rank_on(host, 0) as usize])
                .collect(),
            info: self.info(job, layout),
            invocations,
            environment: ForwardedEnv::Here,
            // The first job has divided the cores among itself.
            binding: if job == 0 { self.request.binding } else { Binding::NONE },
            pinning: if job == 0 { self.request.pinning.clone() } else { Pinning::None },
            host_choices,
            reader,
            merges_output: self.request.output.is_merged,
            stdout_is_terminal: std::io::stdout().is_terminal(),
            grace_period: self.grace_period,
            is_held: job == 0 && super::mpir::is_being_debugged(),
        })
    }

    /// The kind of part and the ranks for each, if the parts of a host decide its slots.
    fn ranks_by_part(&self) -> Option<(Level, u32)> {
        let Spread { over, ranks_each, .. } = self.request.binding.spread?;
        Some((over, ranks_each?)).filter(|_| self.request.ranks_per_host.is_none())
    }

    /// The other hosts that must count their parts before the first job can be placed.
    pub fn hosts_to_ask(&mut self) -> Option<(Level, Vec<HostId>)> {
        let (level, _) = self.ranks_by_part()?;
        let programs = &self.request.programs;
        let default = programs.first()?.hosts.is_none().then(|| self.default_hosts());
        let lists = default.iter().chain(programs.iter().flat_map(|program| &program.hosts));
        let mut hosts: BTreeSet<_> =
            lists.flat_map(HostList::entries).map(|(name, _)| self.host_table.id(name)).collect();
        hosts.remove(&HostTable::LOCAL);
        (!hosts.is_empty()).then(|| (level, Vec::from_iter(hosts)))
    }

    fn slots_of(&mut self, job: JobId, list: &HostList) -> Slots {
        let by_part = self.ranks_by_part();
        let each = |host| match by_part {
            _ if host == HostTable::LOCAL && self.request.avoids_this_host => Some(0),
            _ if job > 0 => None,
            Some((level, ranks)) => {
                let parts = self.parts.get(&host).copied();
                let parts = parts.unwrap_or_else(|| Topology::detect().count(level) as u32);
                Some(ranks.saturating_mul(parts.max(1)))
            }
            None => self.request.ranks_per_host,
        };
        Slots::new(list, each, self.request.round_robin, &mut self.host_table)
    }

    fn default_hosts(&self) -> HostList {
        match &self.request.allocation {
            Some(allocation) => allocation.hosts.clone(),
            None => {
                let slots = self.request.pinning.slots(Topology::detect(), self.request.binding);
                HostList::single("localhost".to_owned(), slots as u32)
            }
        }
    }

    /// The hosts that a rankfile gives the ranks of `program`, which begin at `first`.
    fn map_as_listed(
        &mut self,
        program: &Program,
        listed: &[RankHost],
        first: usize,
    ) -> Result<Vec<HostId>, String> {
        let end = program.ranks.map_or(listed.len().max(first + 1), |ranks| first + ranks as usize);
        let missing = || format!("the rankfile has no line for rank {}", listed.len());
        let named = program.hosts.as_ref().or(self.request.programs[0].hosts.as_ref());
        let hosts = named.cloned().unwrap_or_else(|| self.default_hosts());
        let id = |host: &RankHost| match host {
            RankHost::Named(name) => Ok(self.host_table.id(name)),
            RankHost::Nth(number) => match hosts.entries().get(*number) {
                Some((name, _)) => Ok(self.host_table.id(name)),
                None => Err(format!(
                    "the rankfile has +n{number}, and the job's last host is +n{}",
                    hosts.entries().len() - 1
                )),
            },
        };
        listed.get(first..end).ok_or_else(missing)?.iter().map(id).collect()
    }

    /// The host of each rank of `program`.
    fn map(&mut self, job: JobId, program: &Program, room: u32) -> Result<Vec<HostId>, String> {
        let (mut slots, is_new) = match (&program.hosts, &self.slots) {
            (Some(list), _) => (self.slots_of(job, list), true),
            (None, Some(slots)) => (slots.clone(), false),
            (None, None) => (self.slots_of(job, &self.default_hosts()), true),
        };
        let named = program.hosts.iter().flat_map(HostList::entries).map(|(name, _)| name);
        for name in named.filter(|_| job > 0) {
            if self.lost_hosts.contains(&self.host_table.id(name)) {
                return Err(format!("the host {} has been given up", weft_pmi::printable(name)));
            }
        }
        if slots.count() == 0 && !self.lost_hosts.is_empty() {
            return Err("every host that the job may use has been given up".to_owned());
        } else if slots.count() == 0 {
            return Err("--nolocal leaves no host; name others with -host or -hostfile".to_owned());
        }
        let ranks = program.ranks.unwrap_or(slots.count());
        let wanted = slots.used.saturating_add(ranks);
        if self.request.forbids_oversubscription && job == 0 && wanted > slots.count() {
            return Err(format!(
                "{wanted} ranks do not fit in {} slots, and --nooversubscribe forbids more",
                slots.count()
            ));
        }
        if ranks > room {
            return Err(format!("a job can have at most {MAX_RANKS} ranks"));
        }
        let mut vacated = || if is_new { None } else { self.vacated.pop_front() };
        let mut hosts = (0..ranks).map(|_| vacated().unwrap_or_else(|| slots.take())).collect();
        if let Some(numbering) = self.request.numbering.filter(|_| job == 0) {
            hosts = renumber(hosts, numbering);
        }
        if job == 0 && is_new {
            self.universe_size = self.universe_size.saturating_add(slots.count()).min(MAX_RANKS);
        }
        if job == 0 || !is_new {
            self.slots = Some(slots);
        }
        Ok(hosts)
    }

    fn info(&self, job: JobId, layout: Layout) -> JobInfo {
        let nanos = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        JobInfo {
            name: format!("weft-{:x}-{nanos:x}-{job}", std::process::id()),
            // Programs read a full universe as "spawning will fail", which is never so here.
            universe_size: match self.request.universe_size {
                Some(size) => Some(size).filter(|&size| size > 0),
                None => Some(self.universe_size).filter(|&size| size > layout.size()),
            },
            layout,
            wants_report: self.request.report_paths,
            wants_trace: self.request.output.trace.is_some(),
            stays_on_one_host: self.host_table.is_only_this_host(),
            is_fault_tolerant: self.request.is_fault_tolerant,
        }
    }

    fn invocation(
        &self,
        program: &Program,
        passed: &Passed,
        ranks: u32,
    ) -> Result<Invocation, String> {
        let directory = match program.directory.as_ref().map(Path::new) {
            Some(absolute) if absolute.is_absolute() => absolute.to_owned(),
            Some(relative) => working_directory()?.join(relative),
            None => working_directory()?,
        };
        Ok(Invocation {
            ranks,
            name: program.name.clone(),
            arguments: program.arguments.clone(),
            directory: directory.into(),
            inherits: *passed == Passed::All,
            environment: [&passed.listed(), &self.request.environment[..], &program.environment]
                .concat(),
        })
    }
}

/// Prefers the shell's spelling: where an automounter or a link leads may differ between hosts.
fn working_directory() -> Result<PathBuf, String> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let is_here = |path: &PathBuf| {
        path.is_absolute() && identity(path).is_some_and(|id| Some(id) == identity(Path::new(".")))
    };
    match std::env::var_os("PWD").map(PathBuf::from).filter(is_here) {
        Some(path) => Ok(path),
        None => std::env::current_dir()
            .map_err(|error| format!("cannot find the working directory: {error}")),
    }
}
