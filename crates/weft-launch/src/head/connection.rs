//! The head's hold on one agent: the process that leads to it, and the link.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::process::{Pid, Signal};
use weft_settings::launch::Launch;

use crate::link::Link;
use crate::system::follow_parent;
use crate::wire::{AGENT_FLAG, GREETING, Notice, Order, TIME_TO_OBEY, VERSION};

/// How long ssh may take to exit once its channel has closed.
const TIME_TO_EXIT: Duration = Duration::from_secs(1);
/// How long past the time for SIGKILL an agent may say nothing.
const TIME_TO_REPORT: Duration = Duration::from_secs(2);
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
    /// As the user could type it to try again.
    command_line: String,
    process: Child,
    stderr: Option<OwnedFd>,
    /// The last of what the process wrote to standard error: ssh's own words.
    words: Vec<u8>,
    state: State,
    deadline: Option<Instant>,
    /// How long the agent may be silent, once it has been told to end.
    allowed_silence: Option<Duration>,
    /// Output that the agent has sent and has no credit for yet.
    unwritten: usize,
}

impl Connection {
    /// Starts the agent `program`; through the remote shell if `remote` is given.
    pub fn open(name: &str, program: &Path, remote: Option<&Launch>) -> Result<Self, String> {
        let words: Vec<OsString> = match remote {
            Some(settings) => {
                let shell = settings.remote_shell.split_whitespace().chain([name]);
                shell.map(OsString::from).chain([remote_command(program)]).collect()
            }
            None => vec![program.into(), AGENT_FLAG.into()],
        };
        let command_line = words.join(" ".as_ref()).display().to_string();
        let (process, link, stderr) = spawn(&words, remote.is_some()).map_err(|error| {
            format!("cannot start ranks on {name}: cannot run {}: {error}", words[0].display())
        })?;
        let timeout = remote.map(|settings| Duration::from_secs(settings.launch_timeout.into()));
        Ok(Self {
            name: name.to_owned(),
            command_line,
            process,
            stderr: Some(stderr),
            words: Vec::new(),
            state: State::Greeting(link),
            deadline: timeout.map(|timeout| Instant::now() + timeout),
            allowed_silence: None,
            unwritten: 0,
        })
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.state, State::Gone)
    }

    pub fn deadline(&self) -> Option<Instant> {
        // An agent that waits for the user to read is not at fault.
        self.deadline.filter(|_| self.unwritten == 0 || !matches!(self.state, State::Serving(_)))
    }

    pub fn interests(&self) -> Vec<PollFd<'_>> {
        let mut interests: Vec<_> =
            self.stderr.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        if let State::Greeting(link) | State::Serving(link) = &self.state {
            interests.extend(link.interests());
        }
        interests
    }

    pub fn send(&mut self, order: &Order) {
        if let State::Greeting(link) | State::Serving(link) = &mut self.state {
            link.send(order);
        }
    }

    pub fn flush(&mut self) {
        if let State::Greeting(link) | State::Serving(link) = &mut self.state {
            // A broken link is noticed on the reading side, where its last messages are.
            let _ = link.output.flush();
        }
    }

    pub fn credit(&mut self, bytes: usize) {
        self.unwritten -= bytes;
        self.send(&Order::Credit(bytes));
        self.renew_deadline();
    }

    pub fn end(&mut self, grace: Duration, signal: i32) {
        if matches!(self.state, State::Greeting(_)) {
            return self.hang_up(None, Duration::ZERO);
        }
        self.send(&Order::End { grace, signal });
        self.allowed_silence = Some(grace + TIME_TO_OBEY + TIME_TO_REPORT);
        self.renew_deadline();
    }

    /// Adds what the agent has said to `notices`. Fails, once, if the agent is lost.
    pub fn poll(&mut self, notices: &mut Vec<Notice>) -> Result<(), String> {
        self.read_words();
        if let Err(trouble) = self.read_link(notices) {
            self.hang_up(Some(trouble), TIME_TO_EXIT);
        }
        let late = self.deadline().is_some_and(|deadline| deadline <= Instant::now());
        let name = &self.name;
        match &mut self.state {
            State::Greeting(_) if late => {
                let trouble =
                    format!("cannot start ranks on {name}: no answer within WEFT_LAUNCH_TIMEOUT");
                self.hang_up(Some(trouble), Duration::ZERO);
            }
            State::Serving(_) if late => {
                let trouble = format!("{name} did not confirm that its processes have ended");
                self.hang_up(Some(trouble), Duration::ZERO);
            }
            State::Leaving(trouble) => {
                if matches!(self.process.try_wait(), Ok(None)) {
                    if !late {
                        return Ok(());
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
                return trouble.map_or(Ok(()), |trouble| Err(self.with_evidence(trouble)));
            }
            _ => {}
        }
        Ok(())
    }

    fn read_link(&mut self, notices: &mut Vec<Notice>) -> Result<(), String> {
        let name = self.name.clone();
        let (State::Greeting(link) | State::Serving(link)) = &mut self.state else { return Ok(()) };
        let open = link.fill();
        if let State::Greeting(link) = &mut self.state {
            let greeting = std::iter::from_fn(|| link.next_line())
                .find_map(|line| Some(line.split_once(GREETING)?.1.to_owned()));
            match greeting.as_deref() {
                Some(VERSION) => self.begin_serving(),
                Some(other) => {
                    return Err(format!("{name} has Weft {other:?}, and this is {VERSION:?}"));
                }
                None if open => return Ok(()),
                None => return Err(format!("cannot start ranks on {name}")),
            }
        }
        while let State::Serving(link) = &mut self.state {
            match link.next_message().map_err(|error| format!("lost {name}: {error}"))? {
                Some(Notice::Done) => self.hang_up(None, TIME_TO_EXIT),
                Some(notice) => {
                    if let Notice::Output(_, _, bytes) = &notice {
                        self.unwritten += bytes.len();
                    }
                    self.renew_deadline();
                    notices.push(notice);
                }
                None if open => break,
                None => return Err(format!("lost {name} and the ranks on it")),
            }
        }
        Ok(())
    }

    fn begin_serving(&mut self) {
        if let State::Greeting(link) = std::mem::replace(&mut self.state, State::Gone) {
            (self.state, self.deadline) = (State::Serving(link), None);
        }
    }

    fn renew_deadline(&mut self) {
        if matches!(self.state, State::Serving(_)) {
            self.deadline = self.allowed_silence.map(|silence| Instant::now() + silence);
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
            message += "\n  fix      install Weft at the same path on every host";
        }
        message
    }
}

fn spawn(words: &[OsString], is_remote: bool) -> io::Result<(Child, Link, OwnedFd)> {
    let (our_input, its_output) = io::pipe()?;
    let (its_input, our_output) = io::pipe()?;
    let (stderr, its_stderr) = io::pipe()?;
    rustix::io::ioctl_fionbio(&stderr, true)?;
    let link = Link::new(our_input.into(), our_output.into())?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::from(its_input)).stdout(its_output).stderr(its_stderr);
    let head = rustix::process::getpid();
    // SAFETY: the closure only makes system calls.
    unsafe {
        command.pre_exec(move || {
            // Away from the terminal, Ctrl-C cannot cut the link and ssh cannot wait for a password.
            rustix::process::setsid()?;
            if is_remote { follow_parent(head, Signal::KILL) } else { Ok(()) }
        });
    }
    Ok((command.spawn()?, link, stderr.into()))
}

/// The only text that a remote shell sees. All else travels over the link, and so needs no quoting.
fn remote_command(program: &Path) -> OsString {
    let mut command = b"exec '".to_vec();
    for &byte in program.as_os_str().as_bytes() {
        match byte {
            b'\'' => command.extend(br"'\''"),
            _ => command.push(byte),
        }
    }
    command.extend(format!("' {AGENT_FLAG}").bytes());
    OsString::from_vec(command)
}
