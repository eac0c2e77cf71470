//! Starts, watches and ends the ranks of a job.
//!
//! ```text
//! head (mpirun) ── pipes, or ssh ──> keeper ─> agent ─> ranks        one keeper and agent a host
//! ```
//!
//! The head decides: where ranks go, when a fence is complete, why the job ends. The agent does
//! all that touches a rank. The local host has an agent like any other, so there is one code path,
//! and a process that outlives a killed `mpirun` to clean up. All traffic between the two runs over
//! the agent's standard input and output, so no port is opened and no firewall matters.

mod agent;
mod head;
mod hosts;
mod install;
mod link;
mod locality;
mod placement;
mod redirect;
mod request;
mod system;
mod topology;
mod wire;

pub use agent::serve_as_agent;
pub use head::run;
pub use hosts::{HostError, HostList, MOST_RANKS};
pub use install::Install;
pub use redirect::{Environment, Redirection};
pub use request::{Binding, Program, Request};
pub use wire::AGENT_FLAG;
