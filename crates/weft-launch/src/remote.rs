//! The commands that start an agent or a relay.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use weft_settings::launch::Launch;

use crate::install::Install;
use crate::request::Request;
use crate::slingshot;
use crate::wire::Target;

/// The argument that makes the `weft` program an agent, under any of its names.
pub const AGENT_FLAG: &str = "--serve-as-agent";
/// And the one that makes it a relay.
pub const RELAY_FLAG: &str = "--serve-as-relay";
/// A relay that is one of the tasks of a Slurm step.
pub const STEP_FLAG: &str = "--serve-in-step";
/// A step's task that only prints the signals that it gets.
pub const SIGNALS_FLAG: &str = "--serve-signals";

/// Tasks with all that the job has on their hosts, beside any other step. Without the last option,
/// a task that cannot start would be noticed only when its time to answer has passed.
const SRUN_OPTIONS: [&str; 6] =
    ["--whole", "--overlap", "--cpu-bind=none", "--mpi=none", "--quiet", "--kill-on-bad-exit=1"];

/// `srun` takes most of Slurm's variables for options, which were meant for ranks. These only say
/// which job, which cluster, and what the job wants of the network.
const SRUN_KEEPS: [&str; 6] = [
    "SLURM_JOB_ID",
    "SLURM_JOBID",
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_CLUSTER_NAME",
    "SLURM_NETWORK",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Agent,
    Relay,
    /// A relay on each host of a Slurm step.
    Step,
    Signals,
}

impl Role {
    fn flag(self) -> &'static str {
        match self {
            Self::Agent => AGENT_FLAG,
            Self::Relay => RELAY_FLAG,
            Self::Step => STEP_FLAG,
            Self::Signals => SIGNALS_FLAG,
        }
    }

    pub fn command_here(self) -> io::Result<Command> {
        let mut command = Command::new(Install::find()?.program());
        command.arg(self.flag());
        Ok(command)
    }
}

/// How other hosts are reached.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Remote {
    shell: String,
    program: OsString,
    /// Taken in place of `program` on a host that has it.
    preferred_program: Option<OsString>,
    pub launch_timeout: Duration,
    /// The seconds of outage to ride out, where 0 is any number.
    pub host_timeout: u32,
    /// The most hosts that one host starts.
    pub fanout: usize,
    /// The loss of one host must take no other with it, and must be known soon.
    is_fault_tolerant: bool,
    /// The fabric joins only hosts that one Slurm step has started.
    pub needs_one_step: bool,
}

/// How often ssh will try to connect. It takes the first value of an option.
fn attempts(shell: &str) -> u32 {
    let shell = shell.to_ascii_lowercase();
    let value = shell.split_whitespace().find_map(|word| word.split_once("connectionattempts="));
    value.and_then(|(_, count)| count.parse().ok()).unwrap_or(1).max(1)
}

/// With fault tolerance, a host that misses more heartbeats than this is given up. That is within
/// `host_timeout` seconds of its last word, unless they are too few to tell silence from delay.
pub(crate) fn heartbeats_to_miss(host_timeout: u32) -> Option<u32> {
    (host_timeout > 0).then(|| (host_timeout - 1).max(2))
}

impl Remote {
    pub fn new(settings: &Launch, install: &Install, request: &Request) -> Self {
        Self {
            shell: settings.remote_shell.clone(),
            program: install.program().into(),
            preferred_program: request.prefix.as_ref().map(|prefix| prefix.join("bin/weft").into()),
            launch_timeout: Duration::from_secs(
                settings.launch_timeout.saturating_mul(attempts(&settings.remote_shell)).into(),
            ),
            host_timeout: settings.host_timeout,
            is_fault_tolerant: request.is_fault_tolerant,
            needs_one_step: false,
            fanout: if settings.launch_fanout == 0 || request.is_fault_tolerant {
                usize::MAX
            } else {
                settings.launch_fanout as usize
            },
        }
    }

    /// The heartbeat time-out: the seconds of silence after which a channel is lost. It runs over
    /// the TCP of ssh or srun, which doubles its pause after each retransmission, up to 120 s. So a
    /// channel stays silent after an outage for up to as long again.
    pub fn silence_timeout(&self) -> Option<u32> {
        const MAX_BACKOFF_LEN: u32 = 120;
        /// For the last heartbeat before the outage, and the first after.
        const HEARTBEATS: u32 = 3;
        if self.is_fault_tolerant {
            return heartbeats_to_miss(self.host_timeout);
        }
        let backoff = self.host_timeout.min(MAX_BACKOFF_LEN);
        (self.host_timeout > 0).then(|| self.host_timeout.saturating_add(backoff + HEARTBEATS))
    }

    /// One `srun` feeds all hosts of its step alike, so a silent one can in time hold up the rest.
    pub fn may_share_step(&self) -> bool {
        self.needs_one_step || !self.is_fault_tolerant
    }

    pub fn command(&self, targets: &[&Target], role: Role) -> Command {
        let hosts: Vec<_> = targets.iter().map(|target| &*target.name).collect();
        let mut command;
        if matches!(role, Role::Step | Role::Signals) {
            command = Command::new("srun");
            command.args(["--nodes", "--ntasks"].map(|name| format!("{name}={}", hosts.len())));
            command.args(SRUN_OPTIONS).args(&targets[0].srun_options);
            if self.is_fault_tolerant && hosts.len() > 1 {
                command.args(["--no-kill", "--kill-on-bad-exit=0"]);
            }
            command.arg(format!("--nodelist={}", hosts.join(",")));
            // The working directory need not exist there, unless a rank is to run in it.
            command.args(["--chdir=/", "/bin/sh", "-c"]);
            for (name, _) in std::env::vars_os() {
                let is_slurms = [&b"SLURM_"[..], b"SRUN_"]
                    .iter()
                    .any(|start| name.as_bytes().starts_with(start));
                if is_slurms && !SRUN_KEEPS.iter().any(|kept| name == *kept)
                    || slingshot::is_credential(&name)
                {
                    command.env_remove(name);
                }
            }
        } else {
            let mut words = self.shell.split_whitespace();
            command = Command::new(words.next().unwrap_or_default());
            command.args(words).args(hosts);
        }
        command.arg(self.shell_command(role));
        command
    }

    /// The only text that a remote shell sees. All else travels over the channel, and so needs no
    /// quoting. It means the same to the C shell.
    fn shell_command(&self, role: Role) -> OsString {
        // A path holds no NUL, which is all that `shlex` can refuse.
        let quote = |path: &OsStr| {
            shlex::bytes::try_quote(path.as_bytes()).unwrap_or_default().into_owned()
        };
        let exec = |program| [b"exec ", &quote(program)[..], b" ", role.flag().as_bytes()].concat();
        let mut text = Vec::new();
        // Scripts written for another MPI give that MPI's prefix.
        if let Some(preferred) = self.preferred_program.as_deref() {
            text = [b"test -x ", &quote(preferred)[..], b" && ", &exec(preferred), b"; "].concat();
        }
        text.extend(exec(&self.program));
        OsString::from_vec(text)
    }
}
