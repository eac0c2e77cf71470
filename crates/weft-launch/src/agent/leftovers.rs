//! How long the processes that ranks have left running are waited for.

use std::time::{Duration, Instant};

use rustix::process::{self, Pid};

use super::keeper;
use crate::wire::{Fate, Notice};

/// A wait this short needs no explaining, and is all that a daemon gets.
const MOMENT: Duration = Duration::from_secs(1);
/// No event tells of a grandchild's exit, or of a new session.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const MOST_NAMES: usize = 4;

pub(super) struct Leftovers {
    next_look: Instant,
    output_closed_at: Option<Instant>,
    told: Option<Fate>,
}

impl Leftovers {
    pub fn new(now: Instant) -> Self {
        Self { next_look: now + MOMENT, output_closed_at: None, told: None }
    }

    pub fn deadline(&self) -> Instant {
        self.next_look
    }

    /// Returns a [`Notice::Leftovers`] whenever their fate changes.
    pub fn look(&mut self, hold_output: bool, grace: Duration, now: Instant) -> Option<Notice> {
        if !hold_output {
            self.output_closed_at.get_or_insert(now);
        }
        if now < self.next_look {
            return None;
        }
        self.next_look = now + POLL_INTERVAL;
        let fate = match self.output_closed_at.map(|time| now - time) {
            None => Fate::HoldOutput,
            Some(waited) if keeper::children().into_iter().all(is_daemon) => {
                (waited >= MOMENT).then_some(Fate::Ended)?
            }
            Some(waited) if waited >= grace => Fate::Ended,
            Some(_) => Fate::Awaited,
        };
        (self.told.replace(fate) != Some(fate)).then(|| Notice::Leftovers(fate, names()))
    }
}

/// It has left the session of the ranks, and so means to run for ever.
fn is_daemon(pid: Pid) -> bool {
    process::getsid(Some(pid)).ok() != process::getsid(None).ok()
}

/// Such as `gzip (pid 7), tee (pid 9)`.
pub(super) fn names() -> String {
    let children = keeper::children();
    let name = |pid: &Pid| {
        let pid = pid.as_raw_nonzero();
        let name = std::fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
        format!("{} (pid {pid})", weft_pmi::printable(String::from_utf8_lossy(&name).trim_end()))
    };
    let names = children.iter().take(MOST_NAMES).map(name).collect::<Vec<_>>().join(", ");
    match children.len() {
        0 => "processes".to_owned(),
        1..=MOST_NAMES => names,
        count => format!("{names} and {} more", count - MOST_NAMES),
    }
}
