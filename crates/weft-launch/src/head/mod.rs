//! The process that the user starts: it carries messages between the agents, the terminal and the
//! decisions in [`jobs`].

mod connection;
mod console;
mod jobs;
mod lines;
mod plan;
mod report;
mod verdict;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::time::{Duration, Instant};

use libc::{
    SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP,
    SIGUSR1, SIGUSR2,
};
use weft_settings::launch::Launch;

use crate::install::Install;
use crate::placement::{HostId, Roster};
use crate::request::Request;
use crate::system::{self, Signals, describe_signal};
use crate::wire::{Notice, Order, RankId, Stream, TIME_TO_OBEY};
use connection::Connection;
use console::{Console, ConsoleEvent};
use jobs::{Action, Jobs};
use verdict::Failure;

/// Runs a job to its end, and returns the exit status. An error means that the launcher itself
/// could not go on; the failure of a job is reported on standard error.
pub fn run(request: &Request, settings: &Launch) -> io::Result<u8> {
    system::raise_open_file_limit();
    let head = Head {
        settings,
        install: Install::find()?,
        jobs: Jobs::new(request).map_err(io::Error::other)?,
        signals: Signals::catch(&[
            SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGUSR1, SIGUSR2,
        ])?,
        console: Console::open()?,
        connections: BTreeMap::new(),
        leave_by: None,
        time_limit: request.timeout.map(|timeout| (Instant::now() + timeout, timeout)),
    };
    head.run()
}

struct Head<'a> {
    settings: &'a Launch,
    install: Install,
    jobs: Jobs<'a>,
    signals: Signals,
    console: Console,
    connections: BTreeMap<HostId, Connection>,
    /// Set by a signal, after which not even output that nobody reads may keep the launcher.
    leave_by: Option<Instant>,
    /// When the job runs out of time, and how much it had.
    time_limit: Option<(Instant, Duration)>,
}

impl Head<'_> {
    fn run(mut self) -> io::Result<u8> {
        self.act();
        while !self.connections.values().all(Connection::is_gone) && !self.must_leave() {
            self.wait()?;
            self.take_signals();
            self.take_console_events();
            self.take_notices();
            self.check_time_limit();
            self.act();
        }
        self.connections.clear();
        self.time_limit = None;
        let explained = self.jobs.exit_status() != 0;
        self.console.close(self.jobs.report() + &self.jobs.reason());
        self.leave_by = self.leave_by.map(|_| Instant::now() + Duration::from_millis(500));
        while !self.take_console_events() && !self.must_leave() {
            self.wait()?;
            self.take_signals();
        }
        if !explained && self.jobs.exit_status() != 0 && self.leave_by.is_none() {
            // The last of the output could not be written.
            let _ = io::Write::write_all(&mut io::stderr(), self.jobs.reason().as_bytes());
        }
        Ok(self.jobs.exit_status())
    }

    fn check_time_limit(&mut self) {
        let expired = self.time_limit.take_if(|(deadline, _)| *deadline <= Instant::now());
        if let Some((_, timeout)) = expired.filter(|_| !self.jobs.is_ending()) {
            // ETIMEDOUT, as under Open MPI. 124 would be taken for the work of `timeout`.
            self.jobs
                .fail(Failure::new(110, format!("the job ran past its time limit of {timeout:?}")));
        }
    }

    fn must_leave(&self) -> bool {
        self.leave_by.is_some_and(|time| time <= Instant::now())
    }

    fn wait(&self) -> io::Result<()> {
        let mut interests = vec![self.signals.interest(), self.console.interest()];
        interests.extend(self.connections.values().flat_map(Connection::interests));
        let deadlines = self.connections.values().filter_map(Connection::deadline);
        system::wait(
            &mut interests,
            deadlines.chain(self.leave_by).chain(self.time_limit.map(|limit| limit.0)).min(),
        )
    }

    fn take_signals(&mut self) {
        for signal in self.signals.take() {
            match signal {
                SIGCHLD => {}
                SIGUSR1 | SIGUSR2 => self.pass_on(signal),
                SIGTSTP => {
                    self.pass_on(SIGSTOP);
                    let _ = signal_hook::low_level::raise(SIGSTOP);
                    self.pass_on(SIGCONT);
                }
                // Only a person presses twice. `timeout` sends its one SIGTERM two ways.
                SIGINT if self.leave_by.is_some() => self.jobs.end(Duration::ZERO, SIGKILL),
                _ => {
                    self.leave_by.get_or_insert(Instant::now() + 2 * TIME_TO_OBEY);
                    self.jobs.end(Duration::ZERO, signal);
                    let message = format!("the job was ended by {}", describe_signal(signal));
                    self.jobs.fail(Failure::from_signal(signal, message));
                }
            }
        }
    }

    fn pass_on(&mut self, signal: i32) {
        for connection in self.connections.values_mut() {
            connection.send(&Order::Signal(signal));
            connection.flush();
        }
    }

    /// True once the console has closed.
    fn take_console_events(&mut self) -> bool {
        for event in self.console.take_events() {
            match event {
                ConsoleEvent::Input(bytes) => {
                    let host = self.jobs.host_of(RankId::FIRST);
                    self.jobs
                        .actions
                        .extend(host.map(|host| Action::Send(host, Order::Input(bytes))));
                }
                ConsoleEvent::Written(host, bytes) => {
                    self.connections.entry(host).and_modify(|connection| connection.credit(bytes));
                }
                // As in `mpirun ... | head`, where any other program would die quietly too.
                ConsoleEvent::Broken(_, error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    self.jobs.fail(Failure::from_signal(SIGPIPE, String::new()));
                }
                ConsoleEvent::Broken(stream, error) => {
                    let name = if stream == Stream::Stdout { "output" } else { "error" };
                    self.jobs
                        .fail(Failure::new(1, format!("cannot write to standard {name}: {error}")));
                }
                ConsoleEvent::Closed => return true,
            }
        }
        false
    }

    fn take_notices(&mut self) {
        let mut notices = Vec::new();
        for (&host, connection) in &mut self.connections {
            let outcome = connection.poll(&mut notices);
            for notice in notices.drain(..) {
                match notice {
                    Notice::Started(job, outcome) => self.jobs.handle_started(host, job, outcome),
                    Notice::Question(rank, question) => self.jobs.handle_question(rank, question),
                    Notice::Exited(rank, exit, phase) => self.jobs.handle_exit(rank, exit, phase),
                    Notice::Output(rank, stream, bytes) => {
                        self.console.forward(host, rank, stream, bytes)
                    }
                    Notice::InputTaken => self.console.request_input(),
                    Notice::Interrupted(signal) => {
                        let name = self.jobs.roster().name(host);
                        let message = format!(
                            "Weft's agent on {name} was ended by {}",
                            describe_signal(signal)
                        );
                        self.jobs.fail(Failure::from_signal(signal, message));
                    }
                    Notice::Done => {}
                }
            }
            if let Err(message) = outcome {
                self.jobs.fail(Failure::new(1, message));
            }
        }
    }

    fn act(&mut self) {
        while !self.jobs.actions.is_empty() {
            for action in std::mem::take(&mut self.jobs.actions) {
                match action {
                    Action::Send(host, order) => self.send(host, &order),
                    Action::Say(line) => self.console.say(line),
                    Action::ReadInput => self.console.request_input(),
                    Action::End { grace, signal } => {
                        self.connections
                            .values_mut()
                            .for_each(|connection| connection.end(grace, signal));
                    }
                }
            }
        }
        self.connections.values_mut().for_each(Connection::flush);
    }

    /// A host's agent is started by the first order for it.
    fn send(&mut self, host: HostId, order: &Order) {
        match self.connections.entry(host) {
            Entry::Occupied(mut connection) => connection.get_mut().send(order),
            Entry::Vacant(_) if self.jobs.is_ending() => {}
            Entry::Vacant(place) => {
                let remote = (host != Roster::LOCAL).then_some(self.settings);
                match Connection::open(
                    self.jobs.roster().name(host),
                    self.install.program(),
                    remote,
                ) {
                    Ok(connection) => place.insert(connection).send(order),
                    Err(message) => self.jobs.fail(Failure::new(1, message)),
                }
            }
        }
    }
}
