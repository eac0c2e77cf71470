//! What the user asks to have run.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use weft_pmi::Spawn;

use crate::allocation::Allocation;
use crate::environment::Passed;
use crate::hosts::{HostError, HostList};
use crate::pattern::Pattern;
use crate::pinning::Pinning;
use crate::rankfile::RankHost;

/// A job.
#[derive(Debug, Default)]
pub struct Request {
    pub programs: Vec<Program>,
    /// Set for every rank, on top of what is passed.
    pub environment: Vec<(OsString, OsString)>,
    pub passed: Passed,
    /// The hosts for programs that name none.
    pub allocation: Option<Allocation>,
    /// The command line says how to map ranks, so `WEFT_MAP_BY` does not apply.
    pub has_mapping: bool,
    /// Replaces the slot count of every host.
    pub ranks_per_host: Option<u32>,
    /// Map ranks to the hosts round-robin, instead of filling each host in turn.
    pub round_robin: bool,
    /// By default, ranks are numbered in the order in which they are mapped.
    pub numbering: Option<Numbering>,
    /// From a rankfile, which replaces all other mapping.
    pub rank_hosts: Option<Vec<RankHost>>,
    /// More ranks than slots are an error.
    pub forbids_oversubscription: bool,
    /// No rank is mapped to this host.
    pub avoids_this_host: bool,
    /// Every name stands for this host.
    pub stays_on_this_host: bool,
    /// `MPI_UNIVERSE_SIZE`, which 0 leaves unset. By default, the number of slots.
    pub universe_size: Option<u32>,
    pub binding: Binding,
    pub pinning: Pinning,
    /// By the names of hosts.
    pub host_choices: Vec<(String, HostChoices)>,
    /// Use the remote shell even in a Slurm job.
    pub avoids_srun: bool,
    /// Where other hosts have Weft, if not at the path that it has here.
    pub prefix: Option<PathBuf>,
    pub input: Input,
    pub output: Output,
    pub report_exit_codes: bool,
    pub report_bindings: bool,
    /// Print paths, times and traffic at the end.
    pub report_paths: bool,
    /// The job is ended if it runs for longer.
    pub timeout: Option<Duration>,
    /// The other ranks go on when one dies.
    pub is_fault_tolerant: bool,
}

/// What a hostfile asks of one host.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HostChoices {
    /// In place of the job's.
    pub binding: Option<(Binding, Pinning)>,
    /// The name or address of the interface for TCP.
    pub interface_address: Option<String>,
}

/// The rank that reads the launcher's standard input, if any does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Input(pub Option<u32>);

impl Default for Input {
    fn default() -> Self {
        Self(Some(0))
    }
}

/// The order in which mapped processes get their ranks: `--rank-by`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numbering {
    HostByHost,
    /// Host by host, and on each in the order of its cores.
    CoreByCore,
    RoundRobin,
}

/// What becomes of the ranks' output.
#[derive(Clone, Debug, Default)]
pub struct Output {
    /// What goes before each line.
    pub label: Option<Pattern>,
    /// Each rank's standard error is its standard output.
    pub is_merged: bool,
    /// The files that take standard output and standard error.
    pub files: [Option<Pattern>; 2],
    /// Also show what goes to those.
    pub shows_files: bool,
    /// A folder for a copy of each rank's streams.
    pub folder: Option<PathBuf>,
    /// With a folder: show nothing.
    pub only_in_folder: bool,
    /// A file for the timeline of MPI calls.
    pub trace: Option<PathBuf>,
}

impl Request {
    /// A spawned job is unbound, because its parents are using the same cores.
    pub fn from_spawn(spawn: Spawn) -> Result<Self, HostError> {
        let mut programs = Vec::new();
        for command in spawn.commands {
            programs.push(Program {
                ranks: Some(command.ranks),
                hosts: command.hosts.as_deref().map(HostList::parse).transpose()?,
                name: command.program,
                arguments: command.arguments,
                directory: Some(command.directory),
                environment: spawn.environment.clone(),
                passed: None,
            });
        }
        Ok(Self { programs, binding: Binding::NONE, ..Self::default() })
    }
}

/// One of a job's programs. They get their ranks in order.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// By default, one for each slot.
    pub ranks: Option<u32>,
    /// By default, those of the program before it, or else the allocation's, or else this host.
    pub hosts: Option<HostList>,
    pub name: OsString,
    pub arguments: Vec<OsString>,
    /// By default, this process's.
    pub directory: Option<OsString>,
    /// By default, the job's.
    pub passed: Option<Passed>,
    pub environment: Vec<(OsString, OsString)>,
}

/// A kind of topology object, called a part of the host here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Level {
    Thread,
    Core,
    /// The cores that share a level 3 cache.
    Cache,
    Numa,
    Package,
}

/// How much of its host a rank may run on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Extent {
    /// An equal share of the cores, which leaves room for threads.
    #[default]
    Share,
    Part(Level),
    All,
}

/// Which CPUs each rank gets, when its host has enough for all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    pub extent: Extent,
    /// The cores of each rank, or its hardware threads if the extent is a thread.
    pub width: Option<u32>,
    pub spread: Option<Spread>,
    /// Each hardware thread is a slot, and counts as a core.
    pub counts_threads: bool,
    /// The ranks of a host are numbered round these parts, one from each in turn.
    pub numbered_over: Option<Level>,
}

impl Binding {
    pub const NONE: Self = Self {
        extent: Extent::All,
        width: None,
        spread: None,
        counts_threads: false,
        numbered_over: None,
    };
}

/// How ranks are mapped to the parts of a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spread {
    pub over: Level,
    /// This many ranks for each part in turn, which also decides the host's slots. By default
    /// ranks go round the parts one at a time.
    pub ranks_each: Option<u32>,
    /// Number the ranks in the order of their cores, even though they go round the parts.
    pub is_in_order: bool,
}
