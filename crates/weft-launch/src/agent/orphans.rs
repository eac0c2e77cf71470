//! How long to wait for orphans: the processes that ranks have left running.

use std::time::{Duration, Instant};

use rustix::process::{self, Pid};

use super::supervisor;
use crate::wire::{AgentEvent, OrphanState};

/// Orphans are not reported before this, and a daemon is waited for no longer.
const DAEMON_DELAY: Duration = Duration::from_secs(1);
/// A grandchild's exit and a new session raise no event.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const MAX_NAMES: usize = 4;

pub(super) struct Orphans {
    next_poll: Instant,
    output_closed_at: Option<Instant>,
    reported: Option<OrphanState>,
}

impl Orphans {
    pub fn new(now: Instant) -> Self {
        Self { next_poll: now + DAEMON_DELAY, output_closed_at: None, reported: None }
    }

    pub fn deadline(&self) -> Instant {
        self.next_poll
    }

    /// Returns an [`AgentEvent::Orphans`] whenever their state changes.
    pub fn poll(&mut self, hold_output: bool, grace: Duration, now: Instant) -> Option<AgentEvent> {
        if !hold_output {
            self.output_closed_at.get_or_insert(now);
        }
        if now < self.next_poll {
            return None;
        }
        self.next_poll = now + POLL_INTERVAL;
        let state = match self.output_closed_at.map(|time| now - time) {
            None => OrphanState::HoldingOutput,
            Some(waited) if supervisor::children().into_iter().all(is_daemon) => {
                (waited >= DAEMON_DELAY).then_some(OrphanState::Ended)?
            }
            Some(waited) if waited >= grace => OrphanState::Ended,
            Some(_) => OrphanState::Awaited,
        };
        (self.reported.replace(state) != Some(state)).then(|| AgentEvent::Orphans(state, names()))
    }
}

/// It has left the session of the ranks, and so means to run for ever.
fn is_daemon(pid: Pid) -> bool {
    process::getsid(Some(pid)).ok() != process::getsid(None).ok()
}

/// Such as `gzip (pid 7), tee (pid 9)`.
pub(super) fn names() -> String {
    let children = supervisor::children();
    let name = |pid: &Pid| {
        let pid = pid.as_raw_nonzero();
        let name = std::fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
        format!("{} (pid {pid})", weft_pmi::printable(String::from_utf8_lossy(&name).trim_end()))
    };
    let names = children.iter().take(MAX_NAMES).map(name).collect::<Vec<_>>().join(", ");
    match children.len() {
        0 => "processes".to_owned(),
        1..=MAX_NAMES => names,
        count => format!("{names} and {} more", count - MAX_NAMES),
    }
}
