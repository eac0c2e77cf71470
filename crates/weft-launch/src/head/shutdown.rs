//! The shutdown of the launch: the commands to the agents, and the messages to the user. No I/O.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::failure::{Failure, Kind};
use super::jobs::Action;
use crate::system::describe_signal;
use crate::wire::{Command, OrphanState};

/// Ranks often fail together while one of them prints why. And a rank may exit on a scheduler's
/// signal before the launcher has had its own.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(200);
/// Ranks that take longer than this to exit after a signal get a note.
const NOTE_DELAY: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Running,
    /// The job will be ended at this time.
    Failing(Instant),
    /// The grace period.
    Terminating,
    Ended,
}

pub(super) struct Shutdown {
    stage: Stage,
    grace_period: Duration,
    /// The signals that the ranks have been sent from outside.
    signals: BTreeSet<i32>,
    note_due: Option<(Instant, i32)>,
    failure: Option<Failure>,
    /// The first thing that went wrong in the grace period.
    later_error: Option<String>,
    mentioned: Vec<OrphanState>,
    /// The first orphans that were terminated, and on how many more hosts some were.
    ended_orphans: Option<(String, usize)>,
    pub actions: Vec<Action>,
}

impl Shutdown {
    pub fn new(grace_period: Duration) -> Self {
        Self {
            stage: Stage::Running,
            grace_period,
            signals: BTreeSet::new(),
            note_due: None,
            failure: None,
            later_error: None,
            mentioned: Vec::new(),
            ended_orphans: None,
            actions: Vec::new(),
        }
    }

    pub fn has_begun(&self) -> bool {
        self.stage != Stage::Running
    }

    pub fn is_grace_period(&self) -> bool {
        self.stage == Stage::Terminating
    }

    pub fn exit_status(&self) -> u8 {
        self.failure.as_ref().map_or(0, |failure| failure.status)
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self.stage {
            Stage::Failing(time) => Some(time),
            Stage::Terminating => self.note_due.map(|(time, _)| time),
            _ => None,
        }
    }

    pub fn advance(&mut self, now: Instant) {
        if self.deadline().is_none_or(|time| now < time) {
            return;
        }
        match self.note_due.take().filter(|_| self.is_grace_period()) {
            Some((_, signal)) => self.actions.push(Action::Print(format!(
                "note: the ranks have {} s to end after {}{}",
                self.grace_period.as_secs(),
                describe_signal(signal),
                if signal == libc::SIGINT { "; press Ctrl-C again to kill them" } else { "" }
            ))),
            None => self.force(libc::SIGTERM),
        }
    }

    /// Every rank has exited.
    pub fn finish(&mut self) {
        self.actions.push(Action::SendToAll(Command::Finish));
    }

    /// Passes `signal` on, and lets every rank end in its own time.
    pub fn terminate(&mut self, signal: i32, cause: Failure) {
        let is_fatal = self.failure.as_ref().is_some_and(Failure::is_fatal);
        match self.stage {
            Stage::Ended => return self.failure = self.failure.take().or(Some(cause)),
            Stage::Failing(_) if is_fatal => return,
            Stage::Terminating => {}
            Stage::Running | Stage::Failing(_) => {
                // These may be early effects of the same signal.
                self.failure.take_if(|failure| matches!(failure.kind, Kind::Exit | Kind::Other));
                self.failure.get_or_insert(cause);
                self.stage = Stage::Terminating;
                self.note_due = Some((Instant::now() + NOTE_DELAY, signal));
            }
        }
        if self.signals.insert(signal) {
            self.actions.push(Action::SendToAll(Command::Terminate { signal, from_relay: false }));
        }
    }

    /// Sends `signal` at once, and SIGKILL soon after.
    pub fn force(&mut self, signal: i32) {
        self.stage = Stage::Ended;
        self.actions.push(Action::SendToAll(Command::End(signal)));
    }

    pub fn fail(&mut self, failure: Failure) {
        match (self.stage, failure.kind) {
            (Stage::Terminating, Kind::Crash(signal)) if self.signals.contains(&signal) => {}
            (Stage::Terminating, Kind::Exit | Kind::AfterFinalize) => {}
            (_, Kind::Crash(libc::SIGTERM)) => self.terminate(libc::SIGTERM, failure),
            (Stage::Terminating, _) => {
                if failure.is_fatal() {
                    self.force(libc::SIGTERM);
                }
                self.later_error =
                    self.later_error.take().or(Some(failure.message).filter(|it| !it.is_empty()));
            }
            (stage, kind) => {
                if stage == Stage::Running && kind != Kind::AfterFinalize {
                    self.stage = Stage::Failing(Instant::now() + PAUSE_AFTER_FAILURE);
                }
                if self.failure.as_ref().is_none_or(|earlier| failure.outranks(earlier)) {
                    self.failure = Some(failure);
                }
            }
        }
    }

    /// The grace period has ended for `processes`, such as `gzip (pid 7) on node1`.
    pub fn handle_grace_expired(&mut self, processes: &str) {
        let seconds = self.grace_period.as_secs();
        let message = format!(
            "killed {processes}, still running {seconds} s later\n  fix      raise WEFT_GRACE_PERIOD"
        );
        self.fail(Failure::new(1, message));
    }

    /// Each state is reported once for the job.
    pub fn handle_orphans(&mut self, state: OrphanState, processes: String) {
        let line = match state {
            OrphanState::Ended => {
                let earlier = self.ended_orphans.take().map(|(first, more)| (first, more + 1));
                return self.ended_orphans = earlier.or(Some((processes, 0)));
            }
            _ if self.has_begun() || self.mentioned.contains(&state) => return,
            OrphanState::HoldingOutput => {
                format!("waiting for what still holds their output, among {processes}")
            }
            OrphanState::Awaited => {
                format!("waiting up to {} s for {processes}", self.grace_period.as_secs())
            }
        };
        self.mentioned.push(state);
        self.actions.push(Action::Print(format!("note: the ranks have exited; {line}")));
    }

    /// What was ended though no rank had failed.
    pub fn warning(&self) -> Option<String> {
        let (first, more) = self.ended_orphans.as_ref()?;
        let others =
            if *more > 0 { format!(", and others on {more} more hosts") } else { String::new() };
        Some(format!(
            "warning: ended what the ranks had left running: {first}{others}\n  \
             fix      have the rank's script wait for it or stop it"
        ))
    }

    /// The message about the failure, if there was one.
    pub fn reason(&self) -> Option<String> {
        let failure = self.failure.as_ref().filter(|failure| !failure.message.is_empty())?;
        let later_error = self.later_error.as_ref().map(|text| format!("\n  then     {text}"));
        Some(format!("error: {}{}", failure.message, later_error.unwrap_or_default()))
    }
}
