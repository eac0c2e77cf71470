//! A hold on one agent or relay: the process that leads to it, and the link.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::process::{Pid, Signal};

use super::link::Link;
use super::remote::{Remote, Role, Target};
use crate::system::follow_parent;
use crate::wire::{Down, GREETING, Up, VERSION};

/// How long ssh may take to exit once its channel has closed.
const TIME_TO_EXIT: Duration = Duration::from_secs(1);
/// The seconds of silence after which a job that has failed stops waiting for a host.
const PATIENCE_AFTER_FAILURE: u32 = 3;
const MOST_WORDS: usize = 4096;

enum State {
    Greeting(Link),
    Serving(Link),
    /// The link is closed and the process has yet to exit. Holds what went wrong, if anything did.
    Leaving(Option<String>),
    Gone,
}

pub(super) struct Connection {
    name: String,
    /// What goes with the link, to complete "lost ...".
    stake: String,
    /// As the user could type it to try again.
    command_line: String,
    /// What may help if the command fails to start anything.
    pub advice: Option<String>,
    process: Child,
    stderr: Option<OwnedFd>,
    /// The last of what the process wrote to standard error: ssh's own words.
    words: Vec<u8>,
    state: State,
    deadline: Option<Instant>,
    patience: Option<u32>,
}

impl Connection {
    /// Starts an agent or a relay for `target`: on this host, unless `remote` is given.
    pub fn open(target: &Target, role: Role, remote: Option<&Remote>) -> Result<Self, String> {
        let name = &target.name;
        let failed = |why: String| format!("cannot start ranks on {name}: {why}");
        let command = match remote {
            Some(remote) => remote.command(target, role),
            None => role.command_here().map_err(|error| failed(error.to_string()))?,
        };
        let program = command.get_program().to_owned();
        let words: Vec<_> = [&*program].into_iter().chain(command.get_args()).collect();
        let command_line = words.join(" ".as_ref()).display().to_string();
        let (process, mut link, stderr) = spawn(command, remote.is_some())
            .map_err(|error| failed(format!("cannot run {}: {error}", program.display())))?;
        let patience = remote.and_then(|remote| remote.host_timeout);
        link.set_patience(patience);
        link.send(&Down::Welcome { host: target.host, patience });
        Ok(Self {
            name: name.clone(),
            stake: match (role, remote) {
                (Role::Relay, None) => format!("Weft's relay on {name} and the hosts behind it"),
                _ => format!("{name} and the ranks on it"),
            },
            command_line,
            advice: None,
            process,
            stderr: Some(stderr),
            words: Vec::new(),
            state: State::Greeting(link),
            deadline: remote.map(|remote| Instant::now() + remote.launch_timeout),
            patience,
        })
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.state, State::Gone)
    }

    pub fn deadline(&self) -> Option<Instant> {
        match &self.state {
            State::Serving(link) => Some(link.next_beat()),
            _ => self.deadline,
        }
    }

    pub fn interests(&self) -> Vec<PollFd<'_>> {
        let mut interests: Vec<_> =
            self.stderr.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        if let State::Greeting(link) | State::Serving(link) = &self.state {
            interests.extend(link.interests());
        }
        interests
    }

    pub fn send(&mut self, message: &Down) {
        if let State::Greeting(link) | State::Serving(link) = &mut self.state {
            link.send(message);
        }
    }

    pub fn flush(&mut self) {
        if let State::Greeting(link) | State::Serving(link) = &mut self.state {
            // A broken link is noticed on the reading side, where its last messages are.
            let _ = link.output.flush();
        }
    }

    /// Prepares for the end. A host that has yet to answer is given up.
    pub fn expect_end(&mut self, is_urgent: bool) {
        match &mut self.state {
            State::Greeting(_) => self.hang_up(None, Duration::ZERO),
            State::Serving(link) if is_urgent => {
                self.patience = Some(PATIENCE_AFTER_FAILURE);
                link.set_patience(self.patience);
            }
            _ => {}
        }
    }

    /// Adds what has come to `news`, and the loss of the connection, once.
    pub fn poll(&mut self, news: &mut Vec<Up>) {
        self.read_words();
        if let Err(trouble) = self.read_link(news) {
            self.hang_up(Some(trouble), TIME_TO_EXIT);
        }
        let late = self.deadline.is_some_and(|deadline| deadline <= Instant::now());
        let is_silent = match &mut self.state {
            State::Serving(link) => !link.keep_alive(&Down::Beat),
            _ => false,
        };
        match &mut self.state {
            State::Greeting(_) if late => {
                let name = &self.name;
                let trouble =
                    format!("cannot start ranks on {name}: no answer within WEFT_LAUNCH_TIMEOUT");
                self.hang_up(Some(trouble), Duration::ZERO);
            }
            State::Serving(_) if is_silent => {
                let (stake, seconds) = (&self.stake, self.patience.unwrap_or_default());
                let trouble = format!("lost {stake}: it has been silent for {seconds} s");
                self.hang_up(Some(trouble), Duration::ZERO);
            }
            State::Leaving(trouble) => {
                if matches!(self.process.try_wait(), Ok(None)) {
                    if !late {
                        return;
                    }
                    let _ = rustix::process::kill_process_group(
                        Pid::from_child(&self.process),
                        Signal::KILL,
                    );
                    let _ = self.process.wait();
                }
                let trouble = trouble.take();
                self.read_words();
                (self.state, self.stderr, self.deadline) = (State::Gone, None, None);
                news.extend(trouble.map(|trouble| Up::Lost(self.with_evidence(trouble))));
            }
            _ => {}
        }
    }

    fn read_link(&mut self, news: &mut Vec<Up>) -> Result<(), String> {
        let (State::Greeting(link) | State::Serving(link)) = &mut self.state else { return Ok(()) };
        let open = link.fill();
        if let State::Greeting(link) = &mut self.state {
            let name = &self.name;
            let greeting = std::iter::from_fn(|| link.next_line())
                .find_map(|line| Some(line.split_once(GREETING)?.1.to_owned()));
            match greeting.as_deref() {
                Some(VERSION) => self.begin_serving(),
                Some(other) => {
                    self.advice = Some("install the same version on every host".to_owned());
                    return Err(format!("{name} has Weft {other:?}, and this is {VERSION:?}"));
                }
                None if open => return Ok(()),
                None => return Err(format!("cannot start ranks on {name}")),
            }
        }
        while let State::Serving(link) = &mut self.state {
            match link.next_message().map_err(|error| format!("lost {}: {error}", self.stake))? {
                Some(Up::Done) => self.hang_up(None, TIME_TO_EXIT),
                Some(Up::Beat) => {}
                Some(message) => news.push(message),
                None if open => break,
                None => return Err(format!("lost {}", self.stake)),
            }
        }
        Ok(())
    }

    fn begin_serving(&mut self) {
        if let State::Greeting(link) = std::mem::replace(&mut self.state, State::Gone) {
            (self.state, self.deadline, self.advice) = (State::Serving(link), None, None);
        }
    }

    /// An agent whose link closes ends its ranks by itself.
    fn hang_up(&mut self, trouble: Option<String>, time_to_exit: Duration) {
        (self.state, self.deadline) =
            (State::Leaving(trouble), Some(Instant::now() + time_to_exit));
    }

    fn read_words(&mut self) {
        let Some(stderr) = &self.stderr else { return };
        let mut buffer = [0; 1 << 16];
        match rustix::io::read(stderr, &mut buffer) {
            Ok(count @ 1..) => self.words.extend_from_slice(&buffer[..count]),
            Err(Errno::AGAIN | Errno::INTR) => {}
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
            if is_remote { follow_parent(parent, Signal::KILL) } else { Ok(()) }
        });
    }
    Ok((command.spawn()?, link, stderr.into()))
}
