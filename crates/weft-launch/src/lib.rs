//! Starts, watches and ends the ranks of a job.
//!
//! ```text
//! head (mpirun) ─┬─> supervisor ─> agent ─> ranks                one pair on each host
//!                └─> relay ─┬─ ssh ──> supervisor ─> agent ─> ranks
//!                           ├─ ssh ──> relay ─> ...                 where hosts are many
//!                           └─ srun ─> relay ─> ...                 on each host of the step
//! ```
//!
//! The head maps ranks to hosts, completes fences and decides why the job ends. The agent is the
//! host's daemon, like Hydra's proxy or Slurm's step daemon: it starts, signals and reaps the
//! ranks, and serves PMI. The local host has an agent like any other, so there is one code path,
//! and a process that outlives a killed `mpirun` to clean up. All traffic between them runs over
//! standard input and output, so no port is opened and no firewall matters.
//!
//! A job that another launcher has started is only watched, by a monitor on each host.

mod agent;
mod allocation;
mod environment;
mod head;
mod host_ranges;
mod hosts;
mod install;
mod locality;
mod monitor;
mod notices;
mod outbox;
mod pattern;
mod pinning;
mod placement;
mod poll_set;
mod rankfile;
mod redirect;
mod remote;
mod request;
mod slingshot;
mod stacks;
#[doc(hidden)]
pub mod stand_in;
mod system;
mod topology;
mod tree;
mod wire;

pub use agent::serve_as_agent;
pub use allocation::Allocation;
pub use environment::Passed;
#[doc(hidden)]
pub use head::fuzzing;
pub use head::{run, serve_signals, statuses};
pub use hosts::{HostError, HostList, HostOptions, MAX_RANKS};
pub use install::Install;
pub use monitor::serve_as_monitor;
pub use pattern::Pattern;
pub use pinning::{Counted, CpuList, Pinning};
pub use rankfile::{RankHost, read_rankfile};
pub use redirect::{Environment, Redirection};
pub use remote::{AGENT_FLAG, RELAY_FLAG, SIGNALS_FLAG, STEP_FLAG};
pub use request::{
    Binding, Extent, HostChoices, Input, Level, Numbering, Output, Program, Request, Spread,
};
pub use stacks::{STACKS_FLAG, print_crash, print_line, read_stacks};
pub use tree::{serve_as_relay, serve_in_step};
