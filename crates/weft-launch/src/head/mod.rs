//! The process that the user starts: it carries messages between the agents, the terminal and the
//! decisions in [`jobs`].

mod census;
mod columns;
mod console;
mod copies;
mod ending;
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
use crate::wire::{Notice, Order, RankId, Start, TIME_TO_OBEY, Up};
use console::{Console, ConsoleEvent};
use jobs::{Action, Jobs};
use plan::Planner;
use routes::Routes;
use verdict::{Failure, interruption};
use watch::Watch;
pub use watch::statuses;

/// `timeout` sends its one signal twice, sooner than a person can press Ctrl-C again.
const DOUBLE_PRESS: Duration = Duration::from_millis(50);

/// Runs a job to its end, and returns the exit status. An error means that the launcher itself
/// could not go on; the failure of a job is reported on standard error.
pub fn run(request: &Request, settings: &Launch) -> io::Result<u8> {
    weft_limits::raise_open_files(weft_limits::MANY_FILES);
    let routes = Routes::new(request, settings)?;
    let grace_period = Duration::from_secs(settings.grace_period.into());
    let (mut planner, mut branch) = (Planner::new(request, grace_period), Branch::default());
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
        grace_period,
        first_signal: None,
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
    grace_period: Duration,
    first_signal: Option<(i32, Instant)>,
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
            if self.jobs.outage().take_announcement(Instant::now()) {
                self.branch.send_to_all(&Order::Outage);
            }
            self.watch.advance(&mut self.jobs);
            self.jobs.release_warnings(Some(Instant::now()));
            self.jobs.ending.advance(Instant::now());
            self.act();
        }
        self.branch = Branch::default();
        self.jobs.release_warnings(None);
        self.act();
        let explained = self.jobs.ending.exit_status() != 0;
        self.jobs.ending.warning().into_iter().for_each(|warning| self.console.say(warning));
        self.console.close(self.jobs.report() + &self.reason());
        let soon = Instant::now() + Duration::from_millis(500);
        self.leave_by = match self.first_signal {
            // Someone is waiting at the keyboard.
            Some((SIGINT | SIGQUIT, _)) => Some(soon),
            _ => self.leave_by.map(|time| time.max(soon)),
        };
        while !self.take_console_events() && !self.must_leave() {
            self.wait()?;
            self.take_signals();
        }
        if !explained && self.jobs.ending.exit_status() != 0 && self.leave_by.is_none() {
            // The last of the output could not be written.
            let _ = io::Write::write_all(&mut io::stderr(), self.reason().as_bytes());
        }
        Ok(self.jobs.ending.exit_status())
    }

    fn reason(&self) -> String {
        self.jobs
            .ending
            .reason()
            .map(|reason| weft_pmi::printable_message(&reason) + "\n")
            .unwrap_or_default()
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
                self.jobs.ending.deadline(),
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
                _ => self.obey(signal),
            }
        }
    }

    fn obey(&mut self, signal: i32) {
        let now = Instant::now();
        let (_, first_at) = *self.first_signal.get_or_insert((signal, now));
        let cause = format!("the job was ended by {}", describe_signal(signal));
        let mut leave_by = now + 2 * TIME_TO_OBEY;
        match signal {
            SIGINT if now > first_at + DOUBLE_PRESS => self.jobs.ending.force(SIGKILL),
            SIGQUIT => self.jobs.ending.force(SIGQUIT),
            _ => leave_by += self.grace_period,
        }
        self.jobs.terminate(signal, Failure::from_signal(signal, cause));
        self.leave_by = self.leave_by.into_iter().chain([leave_by]).min();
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
                    let why = weft_limits::explain(&error);
                    self.jobs.fail(Failure::new(1, format!("cannot write to {place}: {why}")));
                }
                ConsoleEvent::Closed => return true,
            }
        }
        false
    }

    fn take_news(&mut self) {
        for news in self.branch.take_news() {
            match news {
                Up::From(host, notice) if host == Roster::LOCAL || self.branch.reaches(host) => {
                    self.take_notice(host, notice)
                }
                Up::Silent(host, timeout) => {
                    self.jobs.outage().handle_silence(host, timeout, Instant::now())
                }
                Up::Heard(host) => self.jobs.outage().handle_heard(&host, Instant::now()),
                Up::Lost(message) => self.jobs.fail(Failure::new(1, message)),
                _ => {}
            }
        }
    }

    fn take_notice(&mut self, host: HostId, notice: Notice) {
        let name = |head: &Self| head.jobs.roster().name(host).to_owned();
        match notice {
            Notice::Started(job, outcome) => self.jobs.handle_started(host, job, outcome),
            Notice::Question(rank, question) => self.jobs.handle_question(rank, question),
            Notice::Exited(rank, exit, phase, limits) => {
                self.jobs.handle_exit(rank, exit, phase, &limits)
            }
            Notice::Output(rank, stream, bytes) => self.console.forward(host, rank, stream, bytes),
            Notice::Counted(_) => {}
            Notice::InputTaken => self.console.request_input(),
            Notice::Condition(rank, number, condition) => {
                self.watch.handle_condition(rank, number, condition);
            }
            Notice::Profile(rank, profile) => self.jobs.handle_profile(rank, profile),
            Notice::Interrupted(signal) => {
                let message = interruption(self.jobs.roster(), host, signal);
                self.jobs.terminate(signal, Failure::from_signal(signal, message));
            }
            Notice::KeeperLost => {
                let message = format!("the keeper of Weft's agent on {} was killed", name(self));
                self.jobs.fail(Failure::new(1, message));
            }
            Notice::Overdue(names) => {
                self.jobs.ending.handle_overdue(&format!("{names} on {}", name(self)));
            }
            Notice::Leftovers(fate, names) => {
                self.jobs.ending.handle_leftovers(fate, format!("{names} on {}", name(self)));
            }
            Notice::Unkillable => {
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
        if start.job == 0 {
            self.routes.choose_for_this_host(self.jobs.roster(), &start.hosts);
        }
        let here = self.routes.target(self.jobs.roster(), Roster::LOCAL);
        let others: Vec<_> =
            start.hosts.iter().copied().filter(|&host| !self.routes.is_direct(host)).collect();
        if !others.is_empty() {
            self.routes.reach(&mut self.branch, self.jobs.roster(), &others);
            for (hosts, start) in self.routes.address(self.jobs.roster(), &start, &others) {
                self.branch.send(&hosts, &Order::Start(Box::new(start)));
            }
        }
        if others.len() < start.hosts.len() {
            if !self.branch.reaches(here.host) {
                self.branch.start_agent_here(&here);
            }
            self.branch.send(&[here.host], &Order::Start(start));
        }
    }
}
