//! The process that looks after the ranks of one host.

mod family;
mod keeper;
mod ranks;
mod start;
mod watched;

use std::io::{self, Write};
use std::time::{Duration, Instant};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGKILL, SIGTERM};

use crate::system::{self, Signals};
use crate::topology::Topology;
use crate::tree::Uplink;
use crate::wire::{Down, Notice, Order, TIME_TO_OBEY, Up};
use ranks::Ranks;

/// Output that may be on its way to the user. Beyond it the pipes fill, and the ranks wait.
const OUTPUT_WINDOW: isize = 1 << 19;
/// A process that outlasts SIGKILL by this much is stuck in the kernel.
const TIME_TO_DIE: Duration = Duration::from_secs(10);

/// Takes orders on standard input until the job is over. Returns the exit status.
///
/// # Safety
/// The process must have a single thread, because it forks.
pub unsafe fn serve_as_agent() -> u8 {
    // SAFETY: the caller's promise.
    let outcome = unsafe { keeper::split() }.and_then(|keeper_status| match keeper_status {
        Some(status) => Ok(status),
        None => Agent::new()?.serve().map(|()| 0),
    });
    outcome.unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "Weft's agent: {error}");
        1
    })
}

/// The next step in ending every process.
#[derive(Clone, Copy)]
struct Ending {
    signal: i32,
    at: Instant,
}

struct Agent {
    uplink: Uplink,
    signals: Signals,
    ranks: Ranks,
    credit: isize,
    ending: Option<Ending>,
    first_kill: Option<Instant>,
}

impl Agent {
    fn new() -> io::Result<Self> {
        system::raise_open_file_limit();
        Ok(Self {
            uplink: Uplink::open(None)?,
            signals: Signals::catch(&[SIGCHLD, SIGTERM, SIGINT, SIGHUP])?,
            ranks: Ranks::new()?,
            credit: OUTPUT_WINDOW,
            ending: None,
            first_kill: None,
        })
    }

    fn serve(mut self) -> io::Result<()> {
        loop {
            self.take_signals();
            self.take_orders()?;
            self.ranks.serve_sockets();
            self.ranks.feed_input();
            let has_children = self.ranks.reap();
            if has_children {
                self.press_ending();
            }
            let drained = self.forward_output();
            std::mem::take(&mut self.ranks.notices)
                .into_iter()
                .for_each(|notice| self.tell(notice));
            let is_hopeless = self.first_kill.is_some_and(|time| time.elapsed() > TIME_TO_DIE);
            if self.ending.is_some() && drained && (!has_children || is_hopeless) {
                if has_children {
                    self.tell(Notice::Unkillable);
                }
                return self.uplink.say_goodbye();
            }
            let was_lost = self.uplink.is_lost();
            self.uplink.flush();
            if was_lost == self.uplink.is_lost() {
                self.wait()?;
            }
        }
    }

    fn tell(&mut self, notice: Notice) {
        self.uplink.send(&Up::From(self.uplink.host, notice));
    }

    fn take_signals(&mut self) {
        for signal in self.signals.take().into_iter().filter(|&signal| signal != SIGCHLD) {
            self.tell(Notice::Interrupted(signal));
            self.end(Duration::ZERO, SIGTERM);
        }
    }

    fn take_orders(&mut self) -> io::Result<()> {
        for message in self.uplink.receive()? {
            let (Down::To(_, order) | Down::ToAll(order)) = message else { continue };
            match order {
                Order::Start(start) => self.ranks.start(&start, self.uplink.host),
                Order::Count(level) => {
                    self.tell(Notice::Counted(Topology::detect().count(level) as u32));
                }
                Order::Cancel(job) => self.ranks.cancel(job),
                Order::Answer(job, answer) => self.ranks.answer(job, answer),
                Order::Input(bytes) => self.ranks.give_input(&bytes),
                Order::Credit(bytes) => self.credit = self.credit.saturating_add_unsigned(bytes),
                Order::Signal(signal) => self.ranks.signal(signal),
                Order::Inquire { number, only } => self.ranks.inquire(number, only),
                Order::End { grace, signal, .. } => self.end(grace, signal),
            }
        }
        if self.uplink.is_lost() {
            self.end(Duration::ZERO, SIGTERM);
        }
        Ok(())
    }

    /// A later request can hasten the end, but never puts it off.
    fn end(&mut self, grace: Duration, signal: i32) {
        let at = Instant::now() + grace;
        let hastens = |next: Ending| signal == SIGKILL || (next.signal != SIGKILL && at < next.at);
        if self.ending.is_none_or(hastens) {
            self.ending = Some(Ending { signal, at });
        }
    }

    /// SIGKILL is sent again on every turn, because each death may leave new orphans.
    fn press_ending(&mut self) {
        const RETRY: Duration = Duration::from_millis(20);
        let now = Instant::now();
        if let Some(Ending { signal, .. }) = self.ending.filter(|ending| ending.at <= now) {
            self.ranks.end_all(signal);
            if signal == SIGKILL {
                self.first_kill.get_or_insert(now);
            }
            let pause = if signal == SIGKILL { RETRY } else { TIME_TO_OBEY };
            self.ending = Some(Ending { signal: SIGKILL, at: now + pause });
        }
    }

    /// True if nothing is left to read just now.
    fn forward_output(&mut self) -> bool {
        if self.uplink.is_lost() {
            // Ranks that write as they end must not block.
            self.credit = OUTPUT_WINDOW;
        }
        while self.credit > 0 {
            let Some(((rank, stream), bytes)) = self.ranks.outputs.read_any() else { return true };
            self.credit -= bytes.len() as isize;
            self.tell(Notice::Output(rank, stream, bytes));
        }
        self.uplink.is_lost()
    }

    fn wait(&self) -> io::Result<()> {
        let mut interests = vec![self.signals.interest()];
        interests.extend(self.ranks.interests());
        interests.extend(self.uplink.interests());
        if self.credit > 0 || self.uplink.is_lost() {
            interests.push(self.ranks.outputs.interest());
        }
        let now = Instant::now();
        // With no process left, a step that is due has nothing to act on.
        let deadline =
            self.ending.map(|ending| ending.at).filter(|&at| at > now || self.ranks.any_left());
        system::wait(&mut interests, deadline.into_iter().chain(self.uplink.deadline()).min())
    }
}
