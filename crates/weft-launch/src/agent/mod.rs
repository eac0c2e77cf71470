//! The agent: the daemon that manages the ranks of one host.

mod events;
mod library;
mod orphans;
mod passing;
mod ranks;
mod shutdown;
mod start;
mod supervisor;

use std::io::{self, Write};
use std::time::Instant;

use libc::{SIGCHLD, SIGKILL, SIGTERM};
use weft_counters::Reading;
use weft_pmi::Response;
use weft_pmi::watch::Request;

use crate::system::{self, Signals};
use crate::topology::Topology;
use crate::tree::Uplink;
use crate::wire::{AgentEvent, Command, Down, OrphanState, PASSED_SIGNALS, Up};
use orphans::Orphans;
use passing::Passing;
use ranks::Ranks;
use shutdown::{Recipient, Shutdown, Step};
use supervisor::{Side, Supervisor};

/// The flow-control window for output. Beyond it the pipes fill, and the ranks block.
const OUTPUT_WINDOW: isize = 1 << 19;

/// Takes commands on standard input until the job is over. Returns the exit status.
///
/// # Safety
/// The process must have a single thread, because it forks.
pub unsafe fn serve_as_agent() -> u8 {
    // SAFETY: `split` needs a single thread, as this function does, and none is started before it.
    let outcome = unsafe { supervisor::split() }.and_then(|side| match side {
        Side::Supervisor(status) => Ok(status),
        Side::Agent(supervisor) => Agent::new(supervisor)?.serve().map(|()| 0),
    });
    outcome.unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "Weft's agent: {}", weft_limits::explain(&error));
        1
    })
}

struct Agent {
    uplink: Uplink,
    /// `None` once it has died.
    supervisor: Option<Supervisor>,
    signals: Signals,
    ranks: Ranks,
    credit: isize,
    passing: Passing,
    shutdown: Shutdown,
    /// Set once the last rank has exited.
    orphans: Option<Orphans>,
    /// The uplink to the head is lost.
    is_detached: bool,
    /// From before the first rank, if the job wants a report.
    counters: Option<Reading>,
}

impl Agent {
    fn new(supervisor: Supervisor) -> io::Result<Self> {
        weft_limits::raise_open_files(weft_limits::MANY_FILES);
        Ok(Self {
            uplink: Uplink::open(None)?,
            supervisor: Some(supervisor),
            signals: Signals::catch_all()?,
            ranks: Ranks::new()?,
            credit: OUTPUT_WINDOW,
            passing: Passing::default(),
            shutdown: Shutdown::default(),
            orphans: None,
            is_detached: false,
            counters: None,
        })
    }

    fn serve(mut self) -> io::Result<()> {
        loop {
            self.take_signals();
            self.take_commands()?;
            self.ranks.is_held &= !self.shutdown.has_begun();
            self.ranks.serve_sockets();
            if self.is_detached || self.shutdown.has_begun() {
                // The head will ask for no backtrace now.
                self.ranks.release_crashed();
            }
            self.ranks.feed_input();
            let has_children = self.ranks.reap(self.shutdown.has_begun());
            if self.ranks.has_exited_wrappers() && !self.shutdown.has_begun() {
                self.interrupt(SIGTERM, Recipient::Other);
            }
            let drained = self.forward_output();
            let now = Instant::now();
            self.passing.take_due(now).into_iter().for_each(|signal| self.ranks.signal(signal));
            if self.shutdown.has_begun() {
                self.ranks.events.release();
            }
            self.ranks.events.take(now).into_iter().for_each(|event| self.report(event));
            if has_children {
                self.advance_shutdown(now);
            }
            let is_over = self.shutdown.has_begun() || self.orphans.is_some();
            if is_over && drained && (!has_children || self.shutdown.has_kill_timed_out(now)) {
                if has_children {
                    self.report(AgentEvent::Unkillable);
                }
                if let Some(growth) = self.counters.as_ref().and_then(Reading::growth_until_now) {
                    self.report(AgentEvent::CounterGrowth(growth));
                }
                return self.uplink.shut_down();
            }
            let was_lost = self.uplink.is_lost();
            self.uplink.flush();
            if was_lost == self.uplink.is_lost() {
                self.wait(has_children)?;
            }
        }
    }

    fn report(&mut self, event: AgentEvent) {
        self.uplink.send(&Up::From(self.uplink.host, event));
    }

    fn take_signals(&mut self) {
        for signal in self.signals.take().into_iter().filter(|&signal| signal != SIGCHLD) {
            self.interrupt(signal, Recipient::Agent);
        }
        match self.supervisor.as_mut().map(Supervisor::take_signals) {
            Some(Some(signals)) => {
                signals
                    .into_iter()
                    .for_each(|signal| self.interrupt(signal, Recipient::Supervisor));
            }
            Some(None) => {
                self.supervisor = None;
                self.report(AgentEvent::SupervisorLost);
                let signal = if self.ranks.is_fault_tolerant { SIGKILL } else { SIGTERM };
                self.shutdown.force(signal, Instant::now());
            }
            None => {}
        }
    }

    fn interrupt(&mut self, signal: i32, recipient: Recipient) {
        if PASSED_SIGNALS.contains(&signal) {
            return self.passing.handle_signal(signal, recipient, Instant::now());
        }
        self.report(AgentEvent::Interrupted(signal));
        self.terminate(signal, recipient);
    }

    fn terminate(&mut self, signal: i32, recipient: Recipient) {
        self.shutdown.terminate(signal, recipient, Instant::now());
        self.ranks.answer_all(&Response::GracePeriod);
    }

    fn take_commands(&mut self) -> io::Result<()> {
        for message in self.uplink.receive()? {
            let command = match message {
                Down::To(_, command) | Down::ToAll(command) => command,
                Down::Contacts(job, id, contacts) => {
                    Command::Response(job, Response::Contacts(vec![(id, contacts)]))
                }
                _ => continue,
            };
            match command {
                Command::Start(_) if self.shutdown.has_begun() => {}
                Command::Start(start) => {
                    self.shutdown.grace_period = start.grace_period;
                    if start.info.wants_report {
                        self.counters.get_or_insert_with(Reading::of_this_host);
                    }
                    self.ranks.start(&start, self.uplink.host);
                }
                Command::Count(level) => {
                    self.report(AgentEvent::Counted(Topology::detect().count(level) as u32));
                }
                Command::Cancel(job) => self.ranks.cancel(job),
                Command::Kill(ranks) => self.ranks.kill(&ranks),
                Command::Died(sets) => self.ranks.announce(sets),
                Command::Response(job, answer) => self.ranks.answer(job, answer),
                Command::Forget(_) => {}
                Command::Input(bytes) => self.ranks.give_input(&bytes),
                Command::Credit(bytes) => self.credit = self.credit.saturating_add_unsigned(bytes),
                Command::Signal(signal) => self.ranks.signal(signal),
                Command::Pass { signal, from_step } => {
                    let recipient = if from_step { Recipient::Relay } else { Recipient::Other };
                    self.interrupt(signal, recipient);
                }
                Command::QueryState { number, only } => self.ranks.query_state(number, only),
                Command::QueryStacks { number, only } => self.ranks.query_stacks(number, only),
                Command::ReleaseCrashed => self.ranks.release_crashed(),
                Command::Proceed => self.ranks.is_held = false,
                Command::Outage => self.ranks.tell_all(Request::Outage),
                Command::ReleaseSends => self.ranks.tell_all(Request::ReleaseSends),
                Command::Finish => self.orphans = Some(Orphans::new(Instant::now())),
                Command::Terminate { signal, from_relay } => {
                    let recipient = if from_relay { Recipient::Relay } else { Recipient::Other };
                    self.terminate(signal, recipient);
                }
                Command::End(signal) => self.shutdown.force(signal, Instant::now()),
                Command::Detach => self.detach(),
            }
        }
        if self.uplink.is_lost() && !self.is_detached {
            self.detach();
        }
        Ok(())
    }

    fn detach(&mut self) {
        self.is_detached = true;
        if self.ranks.is_fault_tolerant && !self.shutdown.has_begun() {
            // The other hosts may be going on without this one, and doing its work again.
            return self.shutdown.force(SIGKILL, Instant::now());
        }
        self.shutdown.lose_head(Instant::now());
        self.ranks.answer_all(&Response::Detached);
    }

    fn advance_shutdown(&mut self, now: Instant) {
        if self.shutdown.has_begun() && !self.ranks.any_running() {
            self.orphans.get_or_insert(Orphans::new(now));
        }
        let (hold_output, grace) = (!self.ranks.outputs.is_empty(), self.shutdown.grace_period);
        let orphans = self.orphans.as_mut().filter(|_| !self.shutdown.is_forced());
        if let Some(event) = orphans.and_then(|them| them.poll(hold_output, grace, now)) {
            if matches!(event, AgentEvent::Orphans(OrphanState::Ended, _)) {
                self.shutdown.force(SIGTERM, now);
            }
            self.report(event);
        }
        match self.shutdown.next_step(now) {
            Some(Step::Forward(signal)) => self.ranks.signal_all(signal),
            Some(Step::End(signal)) => self.ranks.end_all(signal),
            Some(Step::Expire) => {
                self.report(AgentEvent::GraceExpired(orphans::names()));
                self.ranks.end_all(SIGKILL);
            }
            None => {}
        }
    }

    /// True if nothing is left to read just now.
    fn forward_output(&mut self) -> bool {
        if self.is_detached {
            // Ranks that write as they end must not block.
            self.credit = OUTPUT_WINDOW;
        }
        while self.credit > 0 {
            let Some(((rank, stream), bytes)) = self.ranks.outputs.read_any() else { return true };
            self.credit -= bytes.len() as isize;
            self.report(AgentEvent::Output(rank, stream, bytes));
        }
        self.is_detached
    }

    fn wait(&self, has_children: bool) -> io::Result<()> {
        let mut interests = vec![self.signals.interest()];
        interests.extend(self.supervisor.as_ref().map(Supervisor::interest));
        interests.extend(self.ranks.interests());
        interests.extend(self.uplink.interests());
        if self.credit > 0 || self.is_detached {
            interests.push(self.ranks.outputs.interest());
        }
        let orphans = self.orphans.as_ref().filter(|_| !self.shutdown.is_forced());
        let steps = self.shutdown.deadline().into_iter().chain(orphans.map(Orphans::deadline));
        // With no process left, a step that is due has nothing to act on.
        let steps = steps.filter(|_| has_children);
        let deadlines = steps.chain(self.uplink.deadline()).chain(self.ranks.events.deadline());
        let deadlines = deadlines.chain(self.passing.deadline()).chain(self.ranks.deadline());
        system::wait(&mut interests, deadlines.min())
    }
}
