//! The head, which is the `mpirun` process: an event loop over the agents and the terminal that
//! drives the state machine in [`jobs`].

mod columns;
mod console;
pub(crate) mod death_lines;
mod discovery;
pub(crate) mod disputes;
mod exit_codes;
pub(crate) mod failure;
pub mod fuzzing;
mod jobs;
mod labels;
mod lines;
mod monitored;
mod mpir;
mod output_files;
mod pattern_files;
mod plan;
mod report;
mod routes;
mod running;
mod shutdown;
mod signal_step;
mod trace;
mod warnings;
mod watch;

use std::io;
use std::time::{Duration, Instant};

use libc::{SIGCHLD, SIGCONT, SIGINT, SIGKILL, SIGPIPE, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP};
use weft_pmi::Contacts;
use weft_settings::launch::Launch;

use crate::placement::{HostId, HostTable};
use crate::request::Request;
use crate::system::{self, Signals, describe_signal};
use crate::tree::Children;
use crate::wire::{
    AgentEvent, Command, KILL_DELAY, PASSED_SIGNALS, Start, TERMINATING_SIGNALS, Up,
};
use console::{Console, ConsoleEvent};
use failure::{Failure, interruption};
use jobs::{Action, Jobs};
pub(crate) use monitored::Monitored;
use mpir::ProcTable;
use plan::Planner;
use routes::Routes;
use signal_step::SignalStep;
pub use signal_step::serve_signals;
pub use watch::statuses;
use watch::{DEADLOCK_STATUS, Verdict};
pub(crate) use watch::{Listener as StatusListener, Watch};

/// `timeout` sends its one signal twice, sooner than a person can press Ctrl-C again.
const DOUBLE_PRESS: Duration = Duration::from_millis(50);

/// Runs a job to its end, and returns the exit status. An error means that the launcher itself
/// could not go on; the failure of a job is reported on standard error.
pub fn run(request: &Request, settings: &Launch) -> io::Result<u8> {
    weft_limits::raise_open_files(weft_limits::MANY_FILES);
    let mut routes = Routes::new(request, settings)?;
    let grace_period = Duration::from_secs(settings.grace_period.into());
    let (mut planner, mut children) = (Planner::new(request, grace_period), Children::default());
    discovery::take(&mut planner, &mut routes, &mut children)?;
    let mut jobs = Jobs::new(request, planner).map_err(io::Error::other)?;
    jobs.prefetch = settings.launch_prefetch.0;
    let head = Head {
        routes,
        signals: Signals::catch(
            &[&[SIGCHLD, SIGTSTP][..], &TERMINATING_SIGNALS, &PASSED_SIGNALS].concat(),
        )?,
        signal_step: SignalStep::None,
        console: Console::open(&request.output, jobs.first_size())?,
        proc_table: ProcTable::new(jobs.first_size()),
        is_holding_ranks: mpir::is_being_debugged(),
        jobs,
        children,
        watch: Watch::new(
            request.timeout,
            settings.deadlock_check && !mpir::is_being_debugged(),
            settings.check,
        ),
        grace_period,
        first_signal: None,
        exit_deadline: None,
    };
    head.run()
}

struct Head<'a> {
    routes: Routes<'a>,
    jobs: Jobs<'a>,
    signals: Signals,
    signal_step: SignalStep,
    console: Console,
    children: Children,
    watch: Watch,
    proc_table: ProcTable,
    is_holding_ranks: bool,
    grace_period: Duration,
    first_signal: Option<(i32, Instant)>,
    /// Set by a signal. The launcher exits by then, even if its output is blocked.
    exit_deadline: Option<Instant>,
}

impl Head<'_> {
    fn run(mut self) -> io::Result<u8> {
        self.act();
        while !self.children.has_exited() && !self.is_past_exit_deadline() {
            self.wait()?;
            self.take_signals();
            self.take_console_events();
            self.take_messages();
            if self.jobs.outage().take_announcement(Instant::now()) {
                self.children.send_to_all(&Command::Outage);
            }
            if self.proc_table.advance() && self.is_holding_ranks {
                self.children.send_to_all(&Command::Proceed);
            }
            self.advance_watch();
            self.jobs.release_warnings(Some(Instant::now()));
            self.jobs.settle_disputes(Instant::now());
            self.jobs.shutdown.advance(Instant::now());
            self.act();
        }
        self.children = Children::default();
        self.signal_step.finish();
        self.jobs.release_warnings(None);
        self.act();
        let explained = self.jobs.shutdown.exit_status() != 0;
        self.jobs.shutdown.warning().into_iter().for_each(|warning| self.console.print(warning));
        self.jobs.exit_codes().into_iter().for_each(|line| self.console.print_result(line));
        self.console.close(self.jobs.report() + &self.reason());
        let soon = Instant::now() + Duration::from_millis(500);
        self.exit_deadline = match self.first_signal {
            // Someone is waiting at the keyboard.
            Some((SIGINT | SIGQUIT, _)) => Some(soon),
            _ => self.exit_deadline.map(|time| time.max(soon)),
        };
        while !self.take_console_events() && !self.is_past_exit_deadline() {
            self.wait()?;
            self.take_signals();
        }
        if !explained && self.jobs.shutdown.exit_status() != 0 && self.exit_deadline.is_none() {
            // The last of the output could not be written.
            let _ = io::Write::write_all(&mut io::stderr(), self.reason().as_bytes());
        }
        Ok(self.jobs.shutdown.exit_status())
    }

    fn advance_watch(&mut self) {
        match self.watch.advance(&mut self.jobs) {
            Some(Verdict::Crash(text)) => self.console.print(text),
            Some(Verdict::Deadlock(why)) => self.jobs.fail(Failure::new(DEADLOCK_STATUS, why)),
            // ETIMEDOUT, as under Open MPI. 124 would be taken for the work of `timeout`.
            Some(Verdict::TimeLimit(why)) => self.jobs.terminate(SIGTERM, Failure::new(110, why)),
            None => {}
        }
    }

    fn reason(&self) -> String {
        self.jobs
            .shutdown
            .reason()
            .map(|reason| weft_pmi::printable_message(&reason) + "\n")
            .unwrap_or_default()
    }

    fn is_past_exit_deadline(&self) -> bool {
        self.exit_deadline.is_some_and(|time| time <= Instant::now())
    }

    fn wait(&self) -> io::Result<()> {
        let mut interests = vec![self.signals.interest(), self.console.interest()];
        interests.extend(self.children.interests());
        let mut deadlines = vec![self.exit_deadline];
        if !self.children.has_exited() {
            interests.extend(self.watch.interest().into_iter().chain(self.signal_step.interest()));
            deadlines.extend([
                self.children.deadline(),
                self.watch.deadline(),
                self.signal_step.deadline(),
                self.jobs.warnings_deadline(),
                self.jobs.deaths_deadline(),
                self.jobs.shutdown.deadline(),
            ]);
        }
        system::wait(&mut interests, deadlines.into_iter().flatten().min())
    }

    fn take_signals(&mut self) {
        for signal in self.signals.take() {
            match signal {
                SIGCHLD => {}
                SIGTSTP => {
                    self.forward_signal(SIGSTOP);
                    let _ = signal_hook::low_level::raise(SIGSTOP);
                    self.forward_signal(SIGCONT);
                }
                _ => self.handle_signal(signal, false),
            }
        }
        self.signal_step.take_signals().into_iter().for_each(|it| self.handle_signal(it, true));
    }

    fn handle_signal(&mut self, signal: i32, from_step: bool) {
        if signal != SIGQUIT && PASSED_SIGNALS.contains(&signal) {
            self.children.send_to_all(&Command::Pass { signal, from_step });
        } else if !from_step || self.first_signal.is_none() {
            // One SIGINT that comes in both ways is no second Ctrl-C.
            self.handle_termination(signal);
        }
    }

    fn handle_termination(&mut self, signal: i32) {
        let now = Instant::now();
        let (_, first_at) = *self.first_signal.get_or_insert((signal, now));
        let cause = format!("the job was ended by {}", describe_signal(signal));
        let mut exit_deadline = now + 2 * KILL_DELAY;
        match signal {
            SIGINT if now > first_at + DOUBLE_PRESS => self.jobs.shutdown.force(SIGKILL),
            SIGQUIT => self.jobs.shutdown.force(SIGQUIT),
            _ => exit_deadline += self.grace_period,
        }
        self.jobs.terminate(signal, Failure::from_signal(signal, cause));
        self.exit_deadline = self.exit_deadline.into_iter().chain([exit_deadline]).min();
    }

    fn forward_signal(&mut self, signal: i32) {
        self.children.send_to_all(&Command::Signal(signal));
        self.children.flush();
    }

    /// True once the console has closed.
    fn take_console_events(&mut self) -> bool {
        for event in self.console.take_events() {
            match event {
                ConsoleEvent::Input(bytes) => {
                    self.children.send(self.jobs.reader_host().as_slice(), &Command::Input(bytes));
                }
                ConsoleEvent::Written(host, bytes) => {
                    self.children.send(&[host], &Command::Credit(bytes))
                }
                // As in `mpirun ... | head`, where any other program would die quietly too.
                ConsoleEvent::Broken(_, error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    self.jobs.fail(Failure::from_signal(SIGPIPE, String::new()));
                }
                ConsoleEvent::Broken(place, error) => {
                    let why = weft_limits::explain(&error);
                    self.jobs.fail(Failure::new(1, format!("cannot write to {place}: {why}")));
                }
                ConsoleEvent::Closed => return true,
            }
        }
        false
    }

    fn take_messages(&mut self) {
        for messages in self.children.take_messages() {
            match messages {
                Up::From(host, event)
                    if host == HostTable::LOCAL || self.children.reaches(host) =>
                {
                    self.handle_agent_event(host, event)
                }
                Up::Silent(host, timeout) => {
                    self.jobs.outage().handle_silence(host, timeout, Instant::now())
                }
                Up::Heard(host) => self.jobs.outage().handle_heard(&host, Instant::now()),
                Up::Lost(message, hosts) => self.jobs.handle_loss(&hosts, message),
                _ => {}
            }
        }
    }

    fn handle_agent_event(&mut self, host: HostId, event: AgentEvent) {
        let name = |head: &Self| head.jobs.host_table().name(host).to_owned();
        match event {
            AgentEvent::Started(job, outcome) => self.jobs.handle_started(host, job, outcome),
            AgentEvent::Upcall(rank, upcall) => self.jobs.handle_upcall(rank, upcall),
            AgentEvent::Exited(rank, exit, phase, limits) => {
                self.jobs.handle_exit(rank, exit, phase, &limits)
            }
            AgentEvent::Finished(job, ranks) => self.jobs.handle_finished(job, &ranks),
            AgentEvent::Left(rank) => self.jobs.handle_left(rank),
            AgentEvent::Suspicion(rank, suspicion) => self.jobs.handle_suspicion(rank, suspicion),
            AgentEvent::Kill(rank, kill) => self.jobs.handle_kill(rank, kill),
            AgentEvent::Output(rank, stream, bytes) => {
                self.console.forward(host, rank, stream, bytes)
            }
            AgentEvent::Counted(_) => {}
            AgentEvent::InputTaken => self.console.request_input(),
            AgentEvent::RankState(rank, number, state) => {
                self.watch.handle_rank_state(rank, number, state);
            }
            AgentEvent::Crashed(rank, crash) => {
                self.watch.handle_crash(rank, crash, &mut self.jobs)
            }
            AgentEvent::Stacks(number, stacks) => self.watch.handle_stacks(number, stacks),
            AgentEvent::Processes(processes) => {
                let host = name(self);
                self.proc_table.add(host, processes);
            }
            AgentEvent::Profile(rank, profile) => self.jobs.handle_profile(rank, profile),
            AgentEvent::CounterGrowth(growth) => self.jobs.handle_counter_growth(host, &growth),
            AgentEvent::Interrupted(signal) => {
                let message = interruption(self.jobs.host_table(), host, signal);
                self.jobs.terminate(signal, Failure::from_signal(signal, message));
            }
            AgentEvent::SupervisorLost => {
                let message =
                    format!("the supervisor of Weft's agent on {} was killed", name(self));
                self.jobs.handle_loss(&[host], message);
            }
            AgentEvent::GraceExpired(names) => {
                self.jobs.shutdown.handle_grace_expired(&format!("{names} on {}", name(self)));
            }
            AgentEvent::Orphans(state, names) => {
                self.jobs.shutdown.handle_orphans(state, format!("{names} on {}", name(self)));
            }
            AgentEvent::Unkillable => {
                let name = name(self);
                let message = format!("processes on {name} have not ended, even after SIGKILL");
                self.jobs.fail(Failure::new(1, message));
            }
        }
    }

    fn act(&mut self) {
        for action in self.jobs.take_actions() {
            match action {
                Action::Start(start) => self.start(start),
                Action::Send(hosts, command) => self.children.send(&hosts, &command),
                Action::SendToAll(command) => self.children.send_to_all(&command),
                Action::NoContacts(job, id) => {
                    self.children.provide_contacts(job, id, Contacts::default())
                }
                Action::Print(line) => self.console.print(line),
                Action::ReadInput => self.console.request_input(),
            }
        }
        self.children.flush();
    }

    /// A host's agent is started by the first job that has ranks there.
    fn start(&mut self, start: Box<Start>) {
        if start.job == 0 {
            self.routes.choose_for_this_host(self.jobs.host_table(), &start.hosts);
            self.signal_step = self.routes.signal_step().map_or(SignalStep::None, SignalStep::plan);
        }
        self.console.name_hosts(&start.hosts, self.jobs.host_table());
        let here = self.routes.target(self.jobs.host_table(), HostTable::LOCAL);
        let others: Vec<_> =
            start.hosts.iter().copied().filter(|&host| !self.routes.is_direct(host)).collect();
        if !others.is_empty() {
            self.routes.reach(&mut self.children, self.jobs.host_table(), &others);
            for (hosts, start) in self.routes.address(self.jobs.host_table(), &start, &others) {
                self.children.send(&hosts, &Command::Start(Box::new(start)));
            }
        }
        if others.len() < start.hosts.len() {
            if !self.children.reaches(here.host) {
                self.children.start_agent_here(&here);
            }
            self.children.send(&[here.host], &Command::Start(start));
        }
    }
}
