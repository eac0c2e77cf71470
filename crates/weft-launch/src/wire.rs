//! What the head and an agent say to each other.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use weft_pmi::{Answer, JobFacts, Phase, Question};

use crate::request::Binding;

/// The argument that makes the `weft` program an agent, under any of its names.
pub const AGENT_FLAG: &str = "--serve-as-agent";

/// An agent's first line is this and its version. What a login script printed before is skipped.
pub(crate) const GREETING: &str = "weft-agent-version=";
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// How long ranks have between the signal that asks them to end and SIGKILL.
pub(crate) const TIME_TO_OBEY: Duration = Duration::from_secs(2);

/// The first job is 0, and the jobs that it spawns follow.
pub(crate) type JobId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct RankId {
    pub job: JobId,
    pub rank: u32,
}

impl RankId {
    /// The rank that gets the launcher's standard input.
    pub const FIRST: Self = Self { job: 0, rank: 0 };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

pub(crate) type Variables = Vec<(OsString, OsString)>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Invocation {
    pub name: OsString,
    pub arguments: Vec<OsString>,
    pub directory: OsString,
    pub environment: Variables,
}

/// One host's part of a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Start {
    pub job: JobId,
    pub facts: JobFacts,
    pub invocations: Vec<Invocation>,
    /// Each rank here, with the index of its invocation.
    pub ranks: Vec<(u32, u32)>,
    pub environment: Variables,
    pub binding: Binding,
    pub stdout_is_terminal: bool,
}

/// From the head to an agent.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    Start(Start),
    /// Kill the ranks of a spawned job that could not start elsewhere.
    Cancel(JobId),
    Answer(JobId, Answer),
    /// Standard input for the first rank; empty at its end. One is under way at a time.
    Input(#[serde(with = "serde_bytes")] Vec<u8>),
    /// This much output has left the head, so the agent may send as much again.
    Credit(usize),
    Signal(i32),
    /// Send `signal` to whatever still runs after `grace`, then kill it, then leave.
    End {
        grace: Duration,
        signal: i32,
    },
}

/// From an agent to the head.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Notice {
    /// On success, the CPUs of each rank in the order of [`Start::ranks`]; none if it is unbound.
    Started(JobId, Result<Vec<Vec<usize>>, StartFailure>),
    Question(RankId, Question),
    /// Empty at the end of the stream.
    Output(RankId, Stream, #[serde(with = "serde_bytes")] Vec<u8>),
    InputTaken,
    /// Not sent for a rank that the agent itself has ended.
    Exited(RankId, Exit, Phase),
    /// The agent itself got this signal, and is ending its ranks.
    Interrupted(i32),
    /// Every process is gone and all output is sent.
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Exit {
    Status(u8),
    Signal(i32),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StartFailure {
    /// As a shell would give it: 127 for a program that is missing, 126 for one that cannot run.
    pub status: u8,
    pub reason: String,
}
