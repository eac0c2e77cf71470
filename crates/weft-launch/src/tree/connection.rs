//! A hold on an agent, a relay or a step of relays: the process that leads there, and the link.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::process::{Pid, Signal};

use super::far_ends::{FarEnds, Stage, Trouble};
use super::link::{LONG_SILENCE, Link};
use crate::remote::{Remote, Role};
use crate::system::follow_parent;
use crate::wire::{Down, Notice, Target, Up, VERSION};

/// How long ssh may take to exit once its channel has closed.
const TIME_TO_EXIT: Duration = Duration::from_secs(1);
/// The seconds of silence after which a job that has failed stops waiting for a host.
const PATIENCE_AFTER_FAILURE: u32 = 3;
/// One read must empty the pipe, since the last words are the ones to keep.
const PIPE_CAPACITY: usize = 1 << 16;
const MOST_WORDS: usize = 4096;
const MOST_NAMES: usize = 4;

enum State {
    Open(Link),
    /// The link is closed and the process has yet to exit. Holds what went wrong, if anything did.
    Leaving(Option<String>),
    Gone,
}

pub(super) struct Connection {
    far_ends: FarEnds,
    /// What has come before every host has greeted. Slurm ends a whole step when one task cannot
    /// start, and the other hosts' reports of that would hide the cause.
    early_news: Vec<Up>,
    is_relay_here: bool,
    /// As the user could type it to try again.
    command_line: String,
    /// What may help if the command fails to start anything.
    pub advice: Option<String>,
    process: Child,
    stderr: Option<OwnedFd>,
    /// The last of what the process wrote to standard error: ssh's own words.
    words: Vec<u8>,
    state: State,
    /// For the greetings, and later for the exit.
    deadline: Option<Instant>,
    /// The seconds for which a far end may be silent.
    patience: Option<u32>,
    /// `WEFT_HOST_TIMEOUT`, unless the far end is on this host.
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
        let (process, mut link, stderr) = spawn(command, remote.is_some()).map_err(|error| {
            failed(format!("cannot run {}: {}", program.display(), weft_limits::explain(&error)))
        })?;
        let patience = remote.and_then(Remote::patience);
        link.send(&Down::Welcome { host: targets[0].host, patience });
        Ok(Self {
            far_ends: FarEnds::new(hosts, role == Role::Step),
            early_news: Vec::new(),
            is_relay_here: role == Role::Relay && remote.is_none(),
            command_line,
            advice: None,
            process,
            stderr: Some(stderr),
            words: Vec::new(),
            state: State::Open(link),
            deadline: remote.map(|remote| Instant::now() + remote.launch_timeout),
            patience,
            host_timeout: remote.map(|remote| remote.host_timeout),
        })
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.state, State::Gone)
    }

    pub fn deadline(&self) -> Option<Instant> {
        match &self.state {
            State::Open(link) => self.deadline.into_iter().chain([link.next_beat()]).min(),
            _ => self.deadline,
        }
    }

    pub fn interests(&self) -> Vec<PollFd<'_>> {
        let mut interests: Vec<_> =
            self.stderr.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        if let State::Open(link) = &self.state {
            interests.extend(link.interests());
        }
        interests
    }

    pub fn send(&mut self, message: &Down) {
        if let State::Open(link) = &mut self.state {
            link.send(message);
        }
    }

    pub fn flush(&mut self) {
        if let State::Open(link) = &mut self.state {
            // A broken link is noticed on the reading side, where its last messages are.
            let _ = link.output.flush();
        }
    }

    /// Prepares for the end. A host that has yet to answer is given up.
    pub fn expect_end(&mut self, is_urgent: bool) {
        if matches!(self.state, State::Open(_)) {
            self.far_ends.give_up_greetings();
            if self.far_ends.have_all_left() {
                self.hang_up(None, Duration::ZERO);
            } else if is_urgent {
                self.patience = Some(PATIENCE_AFTER_FAILURE);
            }
        }
    }

    /// Adds what has come to `news`, and the loss of each host, once.
    pub fn poll(&mut self, news: &mut Vec<Up>) {
        self.read_words();
        if let Err(trouble) = self.read_link(news) {
            self.hang_up(Some(trouble), TIME_TO_EXIT);
        }
        let late = self.deadline.is_some_and(|deadline| deadline <= Instant::now());
        match &mut self.state {
            State::Open(_) if late => {
                let trouble = self.failure_to_start() + ": no answer within WEFT_LAUNCH_TIMEOUT";
                self.hang_up(Some(trouble), Duration::ZERO);
            }
            State::Open(link) => {
                link.keep_alive(&Down::Beat);
                let beats = link.beats();
                self.give_up_silent(beats, news);
            }
            State::Leaving(trouble) => {
                if matches!(self.process.try_wait(), Ok(None)) {
                    if !late {
                        return;
                    }
                    let pid = Pid::from_child(&self.process);
                    // `srun` has a child that cancels the step when its parent is killed.
                    let _ = if self.far_ends.is_step {
                        rustix::process::kill_process(pid, Signal::KILL)
                    } else {
                        rustix::process::kill_process_group(pid, Signal::KILL)
                    };
                    let _ = self.process.wait();
                }
                let trouble = trouble.take();
                self.read_words();
                (self.state, self.stderr, self.deadline) = (State::Gone, None, None);
                news.extend(trouble.map(|trouble| Up::Lost(self.with_evidence(trouble))));
            }
            State::Gone => {}
        }
    }

    fn read_link(&mut self, news: &mut Vec<Up>) -> Result<(), String> {
        let State::Open(link) = &mut self.state else { return Ok(()) };
        let (is_open, beats) = (link.fill(), link.beats());
        let outcome = self.far_ends.read(&mut link.inbox, beats, &mut self.early_news);
        let is_starting = self.far_ends.any_at(Stage::Greeting);
        if !is_starting {
            news.append(&mut self.early_news);
            (self.deadline, self.advice) = (None, None);
        }
        if let Some(timeout) = self.host_timeout {
            let changes = self.far_ends.changes_of_silence(beats.saturating_sub(LONG_SILENCE));
            news.extend(changes.map(|(host, is_silent)| match is_silent {
                true => Up::Silent(host.to_owned(), timeout),
                false => Up::Heard(host.to_owned()),
            }));
        }
        match outcome {
            Err(Trouble::OtherVersion { host, version }) => {
                self.advice = Some("install the same version on every host".to_owned());
                Err(format!("{host} has Weft {version:?}, and this is {VERSION:?}"))
            }
            Err(Trouble::Garbled { host, error }) => {
                Err(format!("{}: {error}", loss(&[&host], self.is_relay_here)))
            }
            Ok(()) if self.far_ends.have_all_left() => {
                self.hang_up(None, TIME_TO_EXIT);
                Ok(())
            }
            Ok(()) if self.early_news.iter().any(is_interruption) => Err(self.failure_to_start()),
            Ok(()) if is_open => Ok(()),
            Ok(()) if is_starting => Err(self.failure_to_start()),
            Ok(()) => Err(loss(&self.far_ends.hosts_at(Stage::Serving), self.is_relay_here)),
        }
    }

    fn failure_to_start(&self) -> String {
        format!("cannot start ranks on {}", listed(&self.far_ends.hosts_at(Stage::Greeting)))
    }

    /// The other hosts of a step stay connected, so that their ranks end in good order.
    fn give_up_silent(&mut self, beats: u32, news: &mut Vec<Up>) {
        let Some(seconds) = self.patience else { return };
        let silent = self.far_ends.give_up_silent(beats.saturating_sub(seconds));
        if silent.is_empty() {
            return;
        }
        let who = if silent.len() == 1 { "it has" } else { "they have" };
        let trouble =
            format!("{}: {who} been silent for {seconds} s", loss(&silent, self.is_relay_here));
        if self.far_ends.have_all_left() {
            self.hang_up(Some(trouble), Duration::ZERO);
        } else {
            news.push(Up::Lost(self.with_evidence(trouble)));
        }
    }

    /// An agent whose link closes ends its ranks by itself.
    fn hang_up(&mut self, trouble: Option<String>, time_to_exit: Duration) {
        (self.state, self.deadline) =
            (State::Leaving(trouble), Some(Instant::now() + time_to_exit));
    }

    fn read_words(&mut self) {
        let Some(stderr) = &self.stderr else { return };
        self.words.reserve(PIPE_CAPACITY);
        match rustix::io::read(stderr, spare_capacity(&mut self.words)) {
            Ok(1..) | Err(Errno::AGAIN | Errno::INTR) => {}
            Ok(0) | Err(_) => self.stderr = None,
        }
        self.words.drain(..self.words.len().saturating_sub(MOST_WORDS));
    }

    fn with_evidence(&mut self, mut message: String) -> String {
        message += &format!("\n  ran      {}", self.command_line);
        for line in
            String::from_utf8_lossy(&self.words).lines().filter(|line| !line.trim().is_empty())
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

fn is_interruption(news: &Up) -> bool {
    matches!(news, Up::From(_, Notice::Interrupted(_)))
}

pub(crate) fn listed(hosts: &[&str]) -> String {
    match hosts.split_at_checked(MOST_NAMES) {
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

fn spawn(mut command: Command, is_remote: bool) -> io::Result<(Child, Link, OwnedFd)> {
    let (our_input, its_output) = io::pipe()?;
    let (its_input, our_output) = io::pipe()?;
    let (stderr, its_stderr) = io::pipe()?;
    rustix::io::ioctl_fionbio(&stderr, true)?;
    let link = Link::new(our_input.into(), our_output.into())?;
    command.stdin(Stdio::from(its_input)).stdout(its_output).stderr(its_stderr);
    let parent = rustix::process::getpid();
    // SAFETY: the closure only makes system calls.
    unsafe {
        command.pre_exec(move || {
            // Away from the terminal, Ctrl-C cannot cut the link and ssh cannot wait for a password.
            rustix::process::setsid()?;
            if !is_remote {
                return Ok(());
            }
            // A scheduler sends these to every process of a job, and ssh leaves them ignored.
            for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2] {
                libc::signal(signal, libc::SIG_IGN);
            }
            follow_parent(parent, Signal::KILL)
        });
    }
    Ok((command.spawn()?, link, stderr.into()))
}
