//! The process that looks after the ranks of one host.

mod family;
mod keeper;
mod ranks;
mod start;
mod watched;

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGKILL, SIGTERM};

use crate::link::Link;
use crate::system::{self, Signals};
use crate::wire::{GREETING, Notice, Order, TIME_TO_OBEY, VERSION};
use ranks::Ranks;

/// Output that may be on its way to the user. Beyond it the pipes fill, and the ranks wait.
const OUTPUT_WINDOW: isize = 1 << 19;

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
    link: Link,
    head_is_gone: bool,
    signals: Signals,
    ranks: Ranks,
    credit: isize,
    ending: Option<Ending>,
}

impl Agent {
    fn new() -> io::Result<Self> {
        system::raise_open_file_limit();
        let input = io::stdin().as_fd().try_clone_to_owned()?;
        let mut link = Link::new(input, io::stdout().as_fd().try_clone_to_owned()?)?;
        link.output.push(format!("{GREETING}{VERSION}\n").as_bytes());
        link.output.flush()?;
        Ok(Self {
            link,
            head_is_gone: false,
            signals: Signals::catch(&[SIGCHLD, SIGTERM, SIGINT, SIGHUP])?,
            ranks: Ranks::new()?,
            credit: OUTPUT_WINDOW,
            ending: None,
        })
    }

    fn serve(mut self) -> io::Result<()> {
        loop {
            self.take_signals();
            self.take_orders()?;
            self.ranks.serve_pmi();
            self.ranks.feed_input();
            let has_children = self.ranks.reap();
            if has_children {
                self.press_ending();
            }
            let drained = self.forward_output();
            self.ranks.notices.drain(..).for_each(|notice| self.link.send(&notice));
            if self.ending.is_some() && !has_children && drained {
                return self.say_goodbye();
            }
            if self.link.output.flush().is_err() {
                self.lose_head();
            }
            self.wait()?;
        }
    }

    fn take_signals(&mut self) {
        for signal in self.signals.take().into_iter().filter(|&signal| signal != SIGCHLD) {
            self.link.send(&Notice::Interrupted(signal));
            self.end(Duration::ZERO, SIGTERM);
        }
    }

    fn take_orders(&mut self) -> io::Result<()> {
        if self.head_is_gone || !self.link.fill() {
            self.lose_head();
            return Ok(());
        }
        while let Some(order) = self.link.next_message()? {
            match order {
                Order::Start(start) => self.ranks.start(&start),
                Order::Cancel(job) => self.ranks.cancel(job),
                Order::Answer(job, answer) => self.ranks.answer(job, answer),
                Order::Input(bytes) => self.ranks.give_input(&bytes),
                Order::Credit(bytes) => self.credit = self.credit.saturating_add_unsigned(bytes),
                Order::Signal(signal) => self.ranks.signal(signal),
                Order::End { grace, signal } => self.end(grace, signal),
            }
        }
        Ok(())
    }

    fn lose_head(&mut self) {
        if !std::mem::replace(&mut self.head_is_gone, true) {
            self.end(Duration::ZERO, SIGTERM);
        }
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
            let pause = if signal == SIGKILL { RETRY } else { TIME_TO_OBEY };
            self.ending = Some(Ending { signal: SIGKILL, at: now + pause });
        }
    }

    /// True if nothing is left to read just now.
    fn forward_output(&mut self) -> bool {
        if self.head_is_gone {
            // Ranks that write as they end must not block.
            self.credit = OUTPUT_WINDOW;
        }
        while self.credit > 0 {
            let Some(((rank, stream), bytes)) = self.ranks.outputs.read_any() else { return true };
            self.credit -= bytes.len() as isize;
            if !self.head_is_gone {
                self.link.send(&Notice::Output(rank, stream, bytes));
            }
        }
        self.head_is_gone
    }

    fn wait(&self) -> io::Result<()> {
        let mut interests = vec![self.signals.interest()];
        interests.extend(self.ranks.interests());
        if !self.head_is_gone {
            interests.extend(self.link.interests());
        }
        if self.credit > 0 || self.head_is_gone {
            interests.push(self.ranks.outputs.interest());
        }
        let now = Instant::now();
        // With no process left, a step that is due has nothing to act on.
        let deadline =
            self.ending.map(|ending| ending.at).filter(|&at| at > now || self.ranks.any_left());
        system::wait(&mut interests, deadline)
    }

    /// Stays until the head hangs up. To close a socket while credits still arrive could reset the
    /// connection and lose the last output.
    fn say_goodbye(mut self) -> io::Result<()> {
        self.link.send(&Notice::Done);
        while !self.head_is_gone && self.link.output.flush().is_ok() && self.link.fill() {
            system::wait(&mut self.link.interests().collect::<Vec<_>>(), None)?;
        }
        Ok(())
    }
}
