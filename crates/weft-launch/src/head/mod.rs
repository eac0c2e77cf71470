//! The process that the user starts: it carries messages between the agents, the terminal and the
//! decisions in [`jobs`].

mod census;
mod columns;
mod console;
mod copies;
pub mod fuzzing;
mod jobs;
mod labels;
mod lines;
mod plan;
mod report;
mod routes;
mod trace;
mod verdict;
mod warnings;
mod watch;

use std::io;
use std::time::{Duration, Instant};

use libc::{
    SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP,
    SIGUSR1, SIGUSR2,
};
use weft_settings::launch::Launch;

use crate::placement::{HostId, Roster};
use crate::request::Request;
use crate::system::{self, Signals, describe_signal};
use crate::tree::Branch;
use crate::wire::{Carried, Notice, Order, RankId, Start, TIME_TO_OBEY, Up};
use console::{Console, ConsoleEvent};
use jobs::{Action, Jobs};
use plan::Planner;
use routes::Routes;
use verdict::{Failure, interruption};
use watch::Watch;
pub use watch::statuses;

/// Runs a job to its end, and returns the exit status. An error means that the launcher itself
/// could not go on; the failure of a job is reported on standard error.
pub fn run(request: &Request, settings: &Launch) -> io::Result<u8> {
    system::raise_open_file_limit();
    let routes = Routes::new(request, settings)?;
    let (mut planner, mut branch) = (Planner::new(request), Branch::default());
    census::take(&mut planner, &routes, &mut branch)?;
    let jobs = Jobs::new(request, planner).map_err(io::Error::other)?;
    let head = Head {
        routes,
        signals: Signals::catch(&[
            SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGUSR1, SIGUSR2,
        ])?,
        console: Console::open(&request.output, jobs.first_size())?,
        jobs,
        branch,
        watch: Watch::new(request.timeout, settings.deadlock_check),
        leave_by: None,
    };
    head.run()
}

struct Head<'a> {
    routes: Routes<'a>,
    jobs: Jobs<'a>,
    signals: Signals,
    console: Console,
    branch: Branch,
    watch: Watch,
    /// Set by a signal, after which not even output that nobody reads may keep the launcher.
    leave_by: Option<Instant>,
}

impl Head<'_> {
    fn run(mut self) -> io::Result<u8> {
        self.act();
        while !self.branch.is_gone() && !self.must_leave() {
            self.wait()?;
            self.take_signals();
            self.take_console_events();
            self.take_news();
            self.watch.advance(&mut self.jobs);
            self.jobs.release_warnings(Some(Instant::now()));
            self.act();
        }
        self.branch = Branch::default();
        self.jobs.release_warnings(None);
        self.act();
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

    fn must_leave(&self) -> bool {
        self.leave_by.is_some_and(|time| time <= Instant::now())
    }

    fn wait(&self) -> io::Result<()> {
        let mut interests = vec![self.signals.interest(), self.console.interest()];
        interests.extend(self.branch.interests());
        let mut deadlines = vec![self.leave_by];
        if !self.branch.is_gone() {
            interests.extend(self.watch.interest());
            deadlines.extend([
                self.branch.deadline(),
                self.watch.deadline(),
                self.jobs.warnings_deadline(),
            ]);
        }
        system::wait(&mut interests, deadlines.into_iter().flatten().min())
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
        self.branch.send_to_all(&Order::Signal(signal));
        self.branch.flush();
    }

    /// True once the console has closed.
    fn take_console_events(&mut self) -> bool {
        for event in self.console.take_events() {
            match event {
                ConsoleEvent::Input(bytes) => {
                    self.branch
                        .send(self.jobs.host_of(RankId::FIRST).as_slice(), &Order::Input(bytes));
                }
                ConsoleEvent::Written(host, bytes) => {
                    self.branch.send(&[host], &Order::Credit(bytes))
                }
                // As in `mpirun ... | head`, where any other program would die quietly too.
                ConsoleEvent::Broken(_, error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    self.jobs.fail(Failure::from_signal(SIGPIPE, String::new()));
                }
                ConsoleEvent::Broken(place, error) => {
                    self.jobs.fail(Failure::new(1, format!("cannot write to {place}: {error}")));
                }
                ConsoleEvent::Closed => return true,
            }
        }
        false
    }

    fn take_news(&mut self) {
        for news in self.branch.take_news() {
            match news {
                Up::From(host, notice) if self.branch.reaches(host) => {
                    self.take_notice(host, notice)
                }
                Up::Lost(message) => self.jobs.fail(Failure::new(1, message)),
                _ => {}
            }
        }
    }

    fn take_notice(&mut self, host: HostId, notice: Notice) {
        match notice {
            Notice::Started(job, outcome) => self.jobs.handle_started(host, job, outcome),
            Notice::Question(rank, question) => self.jobs.handle_question(rank, question),
            Notice::Exited(rank, exit, phase) => self.jobs.handle_exit(rank, exit, phase),
            Notice::Output(rank, stream, bytes) => self.console.forward(host, rank, stream, bytes),
            Notice::Counted(_) => {}
            Notice::InputTaken => self.console.request_input(),
            Notice::Condition(rank, number, condition) => {
                self.watch.handle_condition(rank, number, condition);
            }
            Notice::Profile(rank, profile) => self.jobs.handle_profile(rank, profile),
            Notice::Interrupted(signal) => {
                let message = interruption(self.jobs.roster(), host, signal);
                self.jobs.fail(Failure::from_signal(signal, message));
            }
            Notice::Unkillable => {
                let name = self.jobs.roster().name(host);
                let message = format!("processes on {name} have not ended, even after SIGKILL");
                self.jobs.fail(Failure::new(1, message));
            }
        }
    }

    fn act(&mut self) {
        for action in std::mem::take(&mut self.jobs.actions) {
            match action {
                Action::Start(start) => self.start(start),
                Action::Send(hosts, order) => self.branch.send(&hosts, &order),
                Action::SendToAll(order) => self.branch.send_to_all(&order),
                Action::Say(line) => self.console.say(line),
                Action::ReadInput => self.console.request_input(),
            }
        }
        self.branch.flush();
    }

    /// A host's agent is started by the first job that has ranks there.
    fn start(&mut self, start: Box<Start>) {
        let target = |host| self.routes.target(self.jobs.roster(), host);
        let here = target(Roster::LOCAL);
        let others: Vec<_> =
            start.hosts.iter().copied().filter(|&host| host != here.host).collect();
        if !others.is_empty() {
            self.routes.reach(&mut self.branch, self.jobs.roster(), &others);
            let variables = plan::carried_environment();
            let kinds = [
                (false, Carried::Replacing(variables.clone())),
                (true, Carried::AfterSrun(variables)),
            ];
            for (by_srun, environment) in kinds {
                let alike = others.iter().filter(|&&host| target(host).by_srun == by_srun);
                let hosts: Vec<_> = alike.copied().collect();
                let start = Start { environment, ..Start::clone(&start) };
                self.branch.send(&hosts, &Order::Start(Box::new(start)));
            }
        }
        if start.hosts.contains(&here.host) {
            if !self.branch.reaches(here.host) {
                self.branch.start_agent_here(&here);
            }
            self.branch.send(&[here.host], &Order::Start(start));
        }
    }
}
