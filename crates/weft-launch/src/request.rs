//! What the user asks to have run.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use weft_pmi::Spawn;

use crate::hosts::{HostError, HostList};

/// A job.
#[derive(Debug, Default)]
pub struct Request {
    pub programs: Vec<Program>,
    /// Set for every rank, on top of this process's environment.
    pub environment: Vec<(OsString, OsString)>,
    /// Replaces the slot count of every host.
    pub ranks_per_host: Option<u32>,
    pub binding: Binding,
    pub report_bindings: bool,
    pub report_paths: bool,
    /// The job is ended if it runs for longer.
    pub timeout: Option<Duration>,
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
            });
        }
        Ok(Self { programs, binding: Binding::None, ..Self::default() })
    }
}

/// One of a job's programs. They get their ranks in order.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// By default, one for each slot.
    pub ranks: Option<u32>,
    /// By default, those of the program before it, or else this host.
    pub hosts: Option<HostList>,
    pub name: OsString,
    pub arguments: Vec<OsString>,
    /// By default, this process's.
    pub directory: Option<OsString>,
    pub environment: Vec<(OsString, OsString)>,
}

/// Which cores a rank may run on, when its host has at least one for each rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Binding {
    /// An equal share of the cores, which leaves room for threads.
    #[default]
    Share,
    Core,
    None,
}
