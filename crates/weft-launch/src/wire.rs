//! The protocol between the head, the relays and the agents.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use weft_counters::Reading;
use weft_pmi::watch::{Crash, Kill, Profile, RankSet, RankState, Suspicion};
use weft_pmi::{Contacts, ContactsId, JobInfo, Phase, Response, Upcall};

use crate::pinning::Pinning;
use crate::placement::HostId;
use crate::remote::Remote;
use crate::request::{Binding, HostChoices, Level};
use crate::stacks::Stacks;

/// The first line of an agent or a relay is this and its version. What a login script printed
/// before is skipped.
pub(crate) const BANNER: &str = "weft-agent-version=";
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The signals that ask a job to end, and begin its grace period.
pub(crate) const TERMINATING_SIGNALS: [i32; 3] = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM];
/// The signals that are meant for the ranks, such as a scheduler's warning of the time limit.
pub(crate) const PASSED_SIGNALS: [i32; 6] =
    [libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM, libc::SIGURG, libc::SIGXCPU, libc::SIGQUIT];
/// How long the ranks of a job that has failed have between SIGTERM and SIGKILL.
pub(crate) const KILL_DELAY: Duration = Duration::from_secs(2);

/// The first job is 0, and the jobs that it spawns follow.
pub(crate) type JobId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct RankId {
    pub job: JobId,
    pub rank: u32,
}

impl std::fmt::Display for RankId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.job {
            0 => write!(formatter, "{}", self.rank),
            job => write!(formatter, "{} of spawned job {job}", self.rank),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
    /// Each piece is one encoded [`weft_pmi::watch::Timeline`].
    Timeline,
}

impl Stream {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
            Self::Timeline => "timeline",
        }
    }
}

pub(crate) type Variables = Vec<(OsString, OsString)>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Invocation {
    /// How many ranks run it. Each invocation's ranks follow those of the one before.
    pub ranks: u32,
    pub name: OsString,
    pub arguments: Vec<OsString>,
    pub directory: OsString,
    /// Whether it gets the job's [`ForwardedEnv`] variables.
    pub inherits: bool,
    pub environment: Variables,
}

/// What becomes of the environment of `mpirun` on a host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ForwardedEnv {
    /// The agent is a child of `mpirun`, and has it already.
    Here,
    /// It replaces the values of the login there.
    Replacing(Variables),
    /// It is overridden by what `srun` has set for the host, such as its GPUs.
    AfterSrun(Variables),
}

/// A job, of which each host starts its own part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Start {
    pub job: JobId,
    pub info: JobInfo,
    /// What each host of `info.layout` stands for.
    pub hosts: Vec<HostId>,
    pub invocations: Vec<Invocation>,
    pub environment: ForwardedEnv,
    pub binding: Binding,
    pub pinning: Pinning,
    pub host_choices: BTreeMap<HostId, HostChoices>,
    /// The rank that gets the launcher's standard input.
    pub reader: Option<u32>,
    pub merges_output: bool,
    pub stdout_is_terminal: bool,
    pub grace_period: Duration,
    /// For a debugger, the ranks wait in `MPI_Init` until [`Command::Proceed`].
    pub is_held: bool,
}

impl Start {
    /// Each rank on `host`, with the index of its invocation.
    pub fn ranks_on(&self, host: HostId) -> Vec<(u32, u32)> {
        let mut numbers = self.hosts.iter().zip(0..self.info.layout.hosts());
        numbers.find(|&(&it, _)| it == host).map_or(Vec::new(), |(_, it)| self.ranks_on_nth(it))
    }

    /// The same by the host's number in the job.
    pub fn ranks_on_nth(&self, number: u32) -> Vec<(u32, u32)> {
        let ends = self.invocations.iter().scan(0u32, |end, invocation| {
            *end = end.saturating_add(invocation.ranks);
            Some(*end)
        });
        let mut programs = ends.zip(0..).peekable();
        let with_program = |rank| {
            while programs.next_if(|&(end, _)| end <= rank).is_some() {}
            Some((rank, programs.peek()?.1))
        };
        self.info.layout.ranks_on(number).map_while(with_program).collect()
    }
}

/// A host that needs an agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Target {
    pub host: HostId,
    pub name: String,
    pub by_srun: bool,
    /// Hosts share a step if these are equal.
    pub srun_options: Vec<String>,
}

/// Away from the head.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Down {
    /// The first message on a channel. `silence_timeout` is the heartbeat time-out, in seconds.
    Hello {
        host: HostId,
        silence_timeout: Option<u32>,
    },
    Heartbeat,
    /// To a relay: start agents on these hosts.
    Launch(Vec<Target>, Remote),
    /// To the relays of a step: each takes the group that begins with its own host.
    LaunchInStep(Vec<Vec<Target>>, Remote),
    /// Sent once down each shared branch of the tree.
    To(Vec<HostId>, Command),
    ToAll(Command),
    /// For a host behind this channel that has asked. They travel over each channel once.
    Contacts(JobId, ContactsId, Contacts),
}

/// Towards the head.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Up {
    Heartbeat,
    From(HostId, AgentEvent),
    /// The channel to this host has been silent for a while. It is waited for, by this
    /// `WEFT_HOST_TIMEOUT`.
    Silent(String, u32),
    /// The channel to this host works again.
    Heard(String),
    /// Why a host, and all that was reached through it, is lost, and which hosts those are.
    Lost(String, Vec<HostId>),
    /// Every process from here down is gone, and all output is sent.
    Done,
}

/// From the head to an agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    Start(Box<Start>),
    /// Ask how many such parts the host has.
    Count(Level),
    /// Kill the ranks of a spawned job that could not start elsewhere.
    Cancel(JobId),
    /// With fault tolerance: kill these ranks, and report their exits.
    Kill(Vec<RankId>),
    /// With fault tolerance: tell every rank of these deaths.
    Died(Vec<RankSet>),
    Response(JobId, Response),
    /// A spawned job has ended, so relays drop its contacts.
    Forget(JobId),
    /// Standard input for the rank that reads it; empty at its end. One is in flight at a time.
    Input(#[serde(with = "serde_bytes")] Vec<u8>),
    /// This much output has left the head, so the agent may send as much again.
    Credit(usize),
    Signal(i32),
    /// One of [`PASSED_SIGNALS`], which may reach the host in other ways too.
    Pass {
        signal: i32,
        from_step: bool,
    },
    /// Tell the ranks that a channel is silent, so that they do not blame a firewall.
    Outage,
    /// Ask one rank, or all, for its state.
    QueryState {
        number: u64,
        only: Option<RankId>,
    },
    /// Take the stacks of one rank, or of all.
    QueryStacks {
        number: u64,
        only: Option<RankId>,
    },
    /// Let the ranks that have crashed die.
    ReleaseCrashed,
    /// Let the sends go that `--check` holds back.
    ReleaseSends,
    /// Serve the ranks that have been held for a debugger.
    Proceed,
    /// Every rank has exited. Exit once their orphans are gone too.
    Finish,
    /// Forward a signal from outside, and exit once all processes have ended or the grace period
    /// has.
    Terminate {
        signal: i32,
        from_relay: bool,
    },
    /// Send this signal to whatever still runs, then kill it, then exit.
    End(i32),
    /// From a relay that has lost its channel to the head.
    Detach,
}

impl Command {
    /// Whether the agent exits after it.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Finish | Self::Terminate { .. }) || self.is_urgent()
    }

    /// Whether the job has failed, so that a silent host is not waited for.
    pub fn is_urgent(&self) -> bool {
        matches!(self, Self::End(_) | Self::Detach)
    }
}

/// From an agent to the head.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum AgentEvent {
    Started(JobId, Result<Bound, StartFailure>),
    Counted(u32),
    Upcall(RankId, Upcall),
    /// Empty at the end of the stream.
    Output(RankId, Stream, #[serde(with = "serde_bytes")] Vec<u8>),
    InputTaken,
    /// The reply to a query. `None` for a rank that is not between `MPI_Init` and the end of
    /// `MPI_Finalize`.
    RankState(RankId, u64, Option<RankState>),
    Profile(RankId, Profile),
    /// The rank waits for [`Command::ReleaseCrashed`].
    Crashed(RankId, Crash),
    /// The reply to a query, for all of the host's ranks.
    Stacks(u64, Stacks),
    /// For debuggers, and of the first job only.
    Processes(Processes),
    /// Not sent for a rank that the agent itself has ended. With lines that name the host's limits,
    /// if they may be the cause.
    Exited(RankId, Exit, Phase, String),
    /// These ranks have finalized and exited with 0. Nearly all ranks end so, and one message
    /// serves for a whole host.
    Finished(JobId, Vec<u32>),
    /// With fault tolerance: the rank counts as dead. Its exit, or that of its wrapper script, is
    /// yet to come.
    Left(RankId),
    /// With fault tolerance: these two pass on the [`weft_pmi::watch::Report`] of the same name.
    Suspicion(RankId, Suspicion),
    Kill(RankId, Kill),
    /// This signal came to the host from outside the job.
    Interrupted(i32),
    /// The agent's supervisor has been killed.
    SupervisorLost,
    /// These processes have outlasted the grace period.
    GraceExpired(String),
    /// These processes have outlasted the ranks.
    Orphans(OrphanState, String),
    /// Processes have outlasted SIGKILL, and the agent exits without them.
    Unkillable,
    /// For `--report`: how the ports' counters have grown since the host's first rank started.
    CounterGrowth(Reading),
}

/// The ranks of a host that run one program.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Processes {
    pub program: OsString,
    /// Each rank, with its process id.
    pub pids: Vec<(u32, i32)>,
}

/// What becomes of the processes that ranks have left running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum OrphanState {
    /// They are waited for until they close it.
    HoldingOutput,
    /// They are waited for until the grace period is over.
    Awaited,
    Ended,
}

/// How a host has bound its ranks.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Bound {
    /// The CPUs of each rank, in rank order; none if it is unbound.
    pub cpus: Vec<Vec<usize>>,
    /// Why the ranks are unbound, if the user did not ask for that.
    pub remark: Option<String>,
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
