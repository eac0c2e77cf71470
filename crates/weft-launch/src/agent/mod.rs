//! The process that looks after the ranks of one host.

mod ending;
mod family;
mod keeper;
mod leftovers;
mod ranks;
mod start;
mod watched;

use std::io::{self, Write};
use std::time::Instant;

use libc::{SIGCHLD, SIGKILL, SIGTERM};
use weft_pmi::Answer;

use crate::system::{self, Signals};
use crate::topology::Topology;
use crate::tree::Uplink;
use crate::wire::{Down, Fate, Notice, Order, TERMINATING_SIGNALS, Up};
use ending::{Ending, Recipient, Step};
use keeper::{Keeper, Side};
use leftovers::Leftovers;
use ranks::Ranks;

/// Output that may be on its way to the user. Beyond it the pipes fill, and the ranks wait.
const OUTPUT_WINDOW: isize = 1 << 19;

/// Takes orders on standard input until the job is over. Returns the exit status.
///
/// # Safety
/// The process must have a single thread, because it forks.
pub unsafe fn serve_as_agent() -> u8 {
    // SAFETY: the caller's promise.
    let outcome = unsafe { keeper::split() }.and_then(|side| match side {
        Side::Keeper(status) => Ok(status),
        Side::Agent(keeper) => Agent::new(keeper)?.serve().map(|()| 0),
    });
    outcome.unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "Weft's agent: {}", weft_limits::explain(&error));
        1
    })
}

struct Agent {
    uplink: Uplink,
    /// `None` once it has died.
    keeper: Option<Keeper>,
    signals: Signals,
    ranks: Ranks,
    credit: isize,
    ending: Ending,
    /// Set once no rank runs, and no more will.
    leftovers: Option<Leftovers>,
    /// Nothing reaches the head any more.
    is_detached: bool,
}

impl Agent {
    fn new(keeper: Keeper) -> io::Result<Self> {
        weft_limits::raise_open_files(weft_limits::MANY_FILES);
        Ok(Self {
            uplink: Uplink::open(None)?,
            keeper: Some(keeper),
            signals: Signals::catch(&[&[SIGCHLD][..], &TERMINATING_SIGNALS].concat())?,
            ranks: Ranks::new()?,
            credit: OUTPUT_WINDOW,
            ending: Ending::default(),
            leftovers: None,
            is_detached: false,
        })
    }

    fn serve(mut self) -> io::Result<()> {
        loop {
            self.take_signals();
            self.take_orders()?;
            self.ranks.serve_sockets();
            self.ranks.feed_input();
            let has_children = self.ranks.reap(self.ending.has_begun());
            if self.ranks.any_unwrapped() && !self.ending.has_begun() {
                self.interrupt(SIGTERM, Recipient::Other);
            }
            let drained = self.forward_output();
            std::mem::take(&mut self.ranks.notices)
                .into_iter()
                .for_each(|notice| self.tell(notice));
            let now = Instant::now();
            if has_children {
                self.press_ending(now);
            }
            let is_over = self.ending.has_begun() || self.leftovers.is_some();
            if is_over && drained && (!has_children || self.ending.is_hopeless(now)) {
                if has_children {
                    self.tell(Notice::Unkillable);
                }
                return self.uplink.say_goodbye();
            }
            let was_lost = self.uplink.is_lost();
            self.uplink.flush();
            if was_lost == self.uplink.is_lost() {
                self.wait(has_children)?;
            }
        }
    }

    fn tell(&mut self, notice: Notice) {
        self.uplink.send(&Up::From(self.uplink.host, notice));
    }

    fn take_signals(&mut self) {
        for signal in self.signals.take().into_iter().filter(|&signal| signal != SIGCHLD) {
            self.interrupt(signal, Recipient::Agent);
        }
        match self.keeper.as_mut().map(Keeper::take_signals) {
            Some(Some(signals)) => {
                signals.into_iter().for_each(|signal| self.interrupt(signal, Recipient::Keeper));
            }
            Some(None) => {
                self.keeper = None;
                self.tell(Notice::KeeperLost);
                self.ending.force(SIGTERM, Instant::now());
            }
            None => {}
        }
    }

    fn interrupt(&mut self, signal: i32, recipient: Recipient) {
        self.tell(Notice::Interrupted(signal));
        self.terminate(signal, recipient);
    }

    fn terminate(&mut self, signal: i32, recipient: Recipient) {
        self.ending.terminate(signal, recipient, Instant::now());
        self.ranks.answer_all(&Answer::GracePeriod);
    }

    fn take_orders(&mut self) -> io::Result<()> {
        for message in self.uplink.receive()? {
            let (Down::To(_, order) | Down::ToAll(order)) = message else { continue };
            match order {
                Order::Start(_) if self.ending.has_begun() => {}
                Order::Start(start) => {
                    self.ending.grace_period = start.grace_period;
                    self.ranks.start(&start, self.uplink.host);
                }
                Order::Count(level) => {
                    self.tell(Notice::Counted(Topology::detect().count(level) as u32));
                }
                Order::Cancel(job) => self.ranks.cancel(job),
                Order::Answer(job, answer) => self.ranks.answer(job, answer),
                Order::Input(bytes) => self.ranks.give_input(&bytes),
                Order::Credit(bytes) => self.credit = self.credit.saturating_add_unsigned(bytes),
                Order::Signal(signal) => self.ranks.signal(signal),
                Order::Inquire { number, only } => self.ranks.inquire(number, only),
                Order::Outage => self.ranks.announce_outage(),
                Order::Finish => self.leftovers = Some(Leftovers::new(Instant::now())),
                Order::Terminate { signal, from_relay } => {
                    let recipient = if from_relay { Recipient::Relay } else { Recipient::Other };
                    self.terminate(signal, recipient);
                }
                Order::End(signal) => self.ending.force(signal, Instant::now()),
                Order::Detach => self.detach(),
            }
        }
        if self.uplink.is_lost() && !self.is_detached {
            self.detach();
        }
        Ok(())
    }

    fn detach(&mut self) {
        self.is_detached = true;
        self.ending.lose_head(Instant::now());
        self.ranks.answer_all(&Answer::OpenFences);
    }

    fn press_ending(&mut self, now: Instant) {
        if self.ending.has_begun() && !self.ranks.any_running() {
            self.leftovers.get_or_insert(Leftovers::new(now));
        }
        let (hold_output, grace) = (!self.ranks.outputs.is_empty(), self.ending.grace_period);
        let leftovers = self.leftovers.as_mut().filter(|_| !self.ending.is_forced());
        if let Some(notice) = leftovers.and_then(|them| them.look(hold_output, grace, now)) {
            if matches!(notice, Notice::Leftovers(Fate::Ended, _)) {
                self.ending.force(SIGTERM, now);
            }
            self.tell(notice);
        }
        match self.ending.next_step(now) {
            Some(Step::Forward(signal)) => self.ranks.signal_all(signal),
            Some(Step::End(signal)) => self.ranks.end_all(signal),
            Some(Step::Expire) => {
                self.tell(Notice::Overdue(leftovers::names()));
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
            self.tell(Notice::Output(rank, stream, bytes));
        }
        self.is_detached
    }

    fn wait(&self, has_children: bool) -> io::Result<()> {
        let mut interests = vec![self.signals.interest()];
        interests.extend(self.keeper.as_ref().map(Keeper::interest));
        interests.extend(self.ranks.interests());
        interests.extend(self.uplink.interests());
        if self.credit > 0 || self.is_detached {
            interests.push(self.ranks.outputs.interest());
        }
        let leftovers = self.leftovers.as_ref().filter(|_| !self.ending.is_forced());
        let steps = self.ending.deadline().into_iter().chain(leftovers.map(Leftovers::deadline));
        // With no process left, a step that is due has nothing to act on.
        let steps = steps.filter(|_| has_children);
        system::wait(&mut interests, steps.chain(self.uplink.deadline()).min())
    }
}
