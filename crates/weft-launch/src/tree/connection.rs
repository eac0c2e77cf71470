//! The connection to a child in the launch tree (an agent, a relay or a step of relays): the local
//! process, such as ssh, and the channel through it.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::process::{Pid, Signal};

use super::channel::{Channel, OUTAGE_THRESHOLD};
use super::peers::{PeerError, Peers, Stage};
use crate::placement::HostId;
use crate::remote::{Remote, Role};
use crate::system::detach_child;
use crate::wire::{AgentEvent, Down, Target, Up, VERSION};

/// How long ssh may take to exit once its channel has closed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
/// The seconds of silence after which a job that has failed stops waiting for a host.
const TIMEOUT_AFTER_FAILURE: u32 = 3;
/// One read must empty the pipe, since only the tail is kept.
const PIPE_CAPACITY: usize = 1 << 16;
const MAX_STDERR_BYTES: usize = 4096;
const MAX_NAMES: usize = 4;

enum State {
    Open(Channel),
    /// The channel is closed and the process has yet to exit. Holds what went wrong, if anything did.
    Closing(Option<String>),
    Exited,
}

pub(super) struct Connection {
    peers: Peers,
    /// By the names of `peers`.
    host_ids: HashMap<String, HostId>,
    /// What has come before every host has sent its banner. Slurm ends a whole step when one task
    /// cannot start, and the other hosts' reports of that would hide the cause.
    early_messages: Vec<Up>,
    is_relay_here: bool,
    /// As the user could type it to try again.
    command_line: String,
    /// What may help if the command fails to start anything.
    pub advice: Option<String>,
    process: Child,
    stderr: Option<OwnedFd>,
    /// The tail of the process's standard error, such as ssh's own messages.
    stderr_tail: Vec<u8>,
    state: State,
    /// For the banners, and later for the exit.
    deadline: Option<Instant>,
    /// The seconds for which a peer may be silent.
    silence_timeout: Option<u32>,
    /// `WEFT_HOST_TIMEOUT`, unless the peer is on this host.
    host_timeout: Option<u32>,
}

impl Connection {
    /// Starts on this host, unless `remote` is given. Only a step has more than one target.
    pub fn open(targets: &[&Target], role: Role, remote: Option<&Remote>) -> Result<Self, String> {
        let hosts: Vec<_> = targets.iter().map(|target| &*target.name).collect();
        let failed = |why: String| format!("cannot start ranks on {}: {why}", listed(&hosts));
        let command = match remote {
            Some(remote) => remote.command(targets, role),
            None => role.command_here().map_err(|error| failed(error.to_string()))?,
        };
        let program = command.get_program().to_owned();
        let words: Vec<_> = [&*program].into_iter().chain(command.get_args()).collect();
        let command_line = words.join(" ".as_ref()).display().to_string();
        let (process, mut channel, stderr) = spawn(command, remote.is_some()).map_err(|error| {
            failed(format!("cannot run {}: {}", program.display(), weft_limits::explain(&error)))
        })?;
        let silence_timeout = remote.and_then(Remote::silence_timeout);
        channel.send(&Down::Hello { host: targets[0].host, silence_timeout });
        Ok(Self {
            peers: Peers::new(hosts, role == Role::Step),
            host_ids: targets.iter().map(|target| (target.name.clone(), target.host)).collect(),
            early_messages: Vec::new(),
            is_relay_here: role == Role::Relay && remote.is_none(),
            command_line,
            advice: None,
            process,
            stderr: Some(stderr),
            stderr_tail: Vec::new(),
            state: State::Open(channel),
            deadline: remote.map(|remote| Instant::now() + remote.launch_timeout),
            silence_timeout,
            host_timeout: remote.map(|remote| remote.host_timeout),
        })
    }

    pub fn has_exited(&self) -> bool {
        matches!(self.state, State::Exited)
    }

    pub fn deadline(&self) -> Option<Instant> {
        match &self.state {
            State::Open(channel) => {
                self.deadline.into_iter().chain([channel.next_heartbeat()]).min()
            }
            _ => self.deadline,
        }
    }

    pub fn interests(&self) -> Vec<PollFd<'_>> {
        let mut interests: Vec<_> =
            self.stderr.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        if let State::Open(channel) = &self.state {
            interests.extend(channel.interests());
        }
        interests
    }

    pub fn send(&mut self, message: &Down) {
        if let State::Open(channel) = &mut self.state {
            channel.send(message);
        }
    }

    pub fn flush(&mut self) {
        if let State::Open(channel) = &mut self.state {
            // A broken channel is noticed on the reading side, where its last messages are.
            let _ = channel.output.flush();
        }
    }

    /// A host that has not connected yet is abandoned.
    pub fn prepare_shutdown(&mut self, is_urgent: bool) {
        if matches!(self.state, State::Open(_)) {
            self.peers.abandon_connecting();
            if self.peers.are_all_closed() {
                self.close(None, Duration::ZERO);
            } else if is_urgent {
                self.silence_timeout = Some(TIMEOUT_AFTER_FAILURE);
            }
        }
    }

    /// Adds what has come to `messages`, and the loss of each host, once. A loss that names no
    /// hosts is of all that are behind this connection.
    pub fn poll(&mut self, messages: &mut Vec<Up>) {
        self.read_stderr();
        if let Err(failure) = self.read_channel(messages) {
            self.close(Some(failure), EXIT_TIMEOUT);
        }
        let late = self.deadline.is_some_and(|deadline| deadline <= Instant::now());
        match &mut self.state {
            State::Open(_) if late => {
                let failure = self.failure_to_start() + ": no answer within WEFT_LAUNCH_TIMEOUT";
                self.close(Some(failure), Duration::ZERO);
            }
            State::Open(channel) => {
                channel.send_heartbeat(&Down::Heartbeat);
                let heartbeats = channel.heartbeats();
                self.time_out_silent(heartbeats, messages);
            }
            State::Closing(failure) => {
                if matches!(self.process.try_wait(), Ok(None)) {
                    if !late {
                        return;
                    }
                    let pid = Pid::from_child(&self.process);
                    // `srun` has a child that cancels the step when its parent is killed.
                    let _ = if self.peers.is_step {
                        rustix::process::kill_process(pid, Signal::KILL)
                    } else {
                        rustix::process::kill_process_group(pid, Signal::KILL)
                    };
                    let _ = self.process.wait();
                }
                let failure = failure.take();
                self.read_stderr();
                (self.state, self.stderr, self.deadline) = (State::Exited, None, None);
                messages.extend(
                    failure.map(|failure| Up::Lost(self.with_evidence(failure), Vec::new())),
                );
            }
            State::Exited => {}
        }
    }

    fn read_channel(&mut self, messages: &mut Vec<Up>) -> Result<(), String> {
        let State::Open(channel) = &mut self.state else { return Ok(()) };
        let (is_open, heartbeats) = (channel.fill(), channel.heartbeats());
        let outcome = self.peers.read(&mut channel.inbox, heartbeats, &mut self.early_messages);
        let is_starting = self.peers.any_at(Stage::Connecting);
        if !is_starting {
            messages.append(&mut self.early_messages);
            (self.deadline, self.advice) = (None, None);
        }
        if let Some(timeout) = self.host_timeout {
            let changes =
                self.peers.changes_of_silence(heartbeats.saturating_sub(OUTAGE_THRESHOLD));
            messages.extend(changes.map(|(host, is_silent)| match is_silent {
                true => Up::Silent(host.to_owned(), timeout),
                false => Up::Heard(host.to_owned()),
            }));
        }
        match outcome {
            Err(PeerError::OtherVersion { host, version }) => {
                self.advice = Some("install the same version on every host".to_owned());
                Err(format!("{host} has Weft {version:?}, and this is {VERSION:?}"))
            }
            Err(PeerError::Malformed { host, error }) => {
                Err(format!("{}: {error}", loss(&[&host], self.is_relay_here)))
            }
            Ok(()) if self.peers.are_all_closed() => {
                self.close(None, EXIT_TIMEOUT);
                Ok(())
            }
            Ok(()) if self.early_messages.iter().any(is_interruption) => {
                Err(self.failure_to_start())
            }
            Ok(()) if is_open => Ok(()),
            Ok(()) if is_starting => Err(self.failure_to_start()),
            Ok(()) => Err(loss(&self.peers.hosts_at(Stage::Connected), self.is_relay_here)),
        }
    }

    fn failure_to_start(&self) -> String {
        format!("cannot start ranks on {}", listed(&self.peers.hosts_at(Stage::Connecting)))
    }

    /// The other hosts of a step stay connected, so that their ranks shut down cleanly.
    fn time_out_silent(&mut self, heartbeats: u32, messages: &mut Vec<Up>) {
        let Some(seconds) = self.silence_timeout else { return };
        let silent = self.peers.time_out_silent(heartbeats.saturating_sub(seconds));
        if silent.is_empty() {
            return;
        }
        let hosts = silent.iter().map(|&name| self.host_ids[name]).collect();
        let who = if silent.len() == 1 { "it has" } else { "they have" };
        let failure =
            format!("{}: {who} been silent for {seconds} s", loss(&silent, self.is_relay_here));
        if self.peers.are_all_closed() {
            self.close(Some(failure), Duration::ZERO);
        } else {
            messages.push(Up::Lost(self.with_evidence(failure), hosts));
        }
    }

    /// An agent whose channel closes ends its ranks by itself.
    fn close(&mut self, failure: Option<String>, exit_timeout: Duration) {
        (self.state, self.deadline) =
            (State::Closing(failure), Some(Instant::now() + exit_timeout));
    }

    fn read_stderr(&mut self) {
        let Some(stderr) = &self.stderr else { return };
        self.stderr_tail.reserve(PIPE_CAPACITY);
        match rustix::io::read(stderr, spare_capacity(&mut self.stderr_tail)) {
            Ok(1..) | Err(Errno::AGAIN | Errno::INTR) => {}
            Ok(0) | Err(_) => self.stderr = None,
        }
        self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(MAX_STDERR_BYTES));
    }

    fn with_evidence(&mut self, mut message: String) -> String {
        message += &format!("\n  ran      {}", self.command_line);
        for line in String::from_utf8_lossy(&self.stderr_tail)
            .lines()
            .filter(|line| !line.trim().is_empty())
        {
            message += &format!("\n  it said  {}", line.trim_end());
        }
        if self.process.try_wait().is_ok_and(|status| status.and_then(|s| s.code()) == Some(127)) {
            message += "\n  fix      install Weft at the same path on every host, or give --prefix";
        } else if let Some(advice) = &self.advice {
            message += &format!("\n  fix      {advice}");
        }
        message
    }
}

fn is_interruption(messages: &Up) -> bool {
    matches!(messages, Up::From(_, AgentEvent::Interrupted(_)))
}

pub(crate) fn listed(hosts: &[&str]) -> String {
    match hosts.split_at_checked(MAX_NAMES) {
        Some((first, rest @ [_, _, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => hosts.join(", "),
    }
}

fn loss(hosts: &[&str], is_relay_here: bool) -> String {
    match (listed(hosts), hosts.len()) {
        (name, _) if is_relay_here => {
            format!("lost Weft's relay on {name} and the hosts behind it")
        }
        (name, 1) => format!("lost {name} and the ranks on it"),
        (names, _) => format!("lost the link to {names}, and the ranks on them"),
    }
}

fn spawn(mut command: Command, is_remote: bool) -> io::Result<(Child, Channel, OwnedFd)> {
    let (our_input, its_output) = io::pipe()?;
    let (its_input, our_output) = io::pipe()?;
    let (stderr, its_stderr) = io::pipe()?;
    rustix::io::ioctl_fionbio(&stderr, true)?;
    let channel = Channel::new(our_input.into(), our_output.into())?;
    command.stdin(Stdio::from(its_input)).stdout(its_output).stderr(its_stderr);
    detach_child(&mut command, is_remote);
    Ok((command.spawn()?, channel, stderr.into()))
}
