//! Why a job failed: the one message and the exit status.

use weft_pmi::Phase;

use crate::placement::{HostId, HostTable};
use crate::system::describe_signal;
use crate::wire::Exit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A rank failed after `MPI_Finalize`. Nobody waits for it, so the others may finish.
    AfterFinalize,
    /// A rank exited before that.
    Exit,
    /// The program called `MPI_Abort`.
    Abort,
    /// The library met a fatal error, which may be that another rank has gone.
    Error,
    /// A rank was killed by this signal.
    Crash(i32),
    Other,
}

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub status: u8,
    /// Empty if nothing is to be printed.
    pub message: String,
    pub kind: Kind,
}

impl Failure {
    pub fn new(status: u8, message: String) -> Self {
        Self { status, message, kind: Kind::Other }
    }

    pub fn from_signal(signal: i32, message: String) -> Self {
        Self::new((128 + signal) as u8, message)
    }

    pub fn from_abort(who: &str, code: i32, text: &str) -> Self {
        // An exit status has eight bits, and a failure must not turn into success.
        let status = if code != 0 && code as u8 == 0 { 1 } else { code as u8 };
        let (message, kind) = match text.trim_end() {
            "" => (format!("{who} called MPI_Abort with code {code}"), Kind::Abort),
            text => (format!("{who}: {text}"), Kind::Error),
        };
        Self { status, message, kind }
    }

    /// `None` for a clean exit, or that an abort has explained.
    pub fn from_exit(who: &str, exit: Exit, phase: Phase) -> Option<Self> {
        let (status, what, kind) = match (exit, phase) {
            (_, Phase::Aborted) | (Exit::Status(0), Phase::Uninitialized | Phase::Finalized) => {
                return None;
            }
            (Exit::Signal(signal), _) => (
                (128 + signal) as u8,
                format!("was killed by {}", describe_signal(signal)),
                Kind::Crash(signal),
            ),
            (Exit::Status(status), Phase::Initialized) => (
                status.max(1),
                format!("exited with status {status} without calling MPI_Finalize"),
                Kind::Exit,
            ),
            (Exit::Status(status), _) => {
                let kind = if phase == Phase::Finalized { Kind::AfterFinalize } else { Kind::Exit };
                (status, format!("exited with status {status}"), kind)
            }
        };
        Some(Self { status, message: format!("{who} {what}"), kind })
    }

    /// Whether it ends the job even in the grace period.
    pub fn is_fatal(&self) -> bool {
        matches!(self.kind, Kind::Abort | Kind::Crash(_))
    }

    /// Whether this failure, though reported later, is the better explanation. The peers of a
    /// crashed rank may notice and abort before the crash is reported.
    pub fn outranks(&self, earlier: &Failure) -> bool {
        matches!((earlier.kind, self.kind), (Kind::Abort | Kind::Error, Kind::Crash(_)))
    }
}

pub(super) fn interruption(host_table: &HostTable, host: HostId, signal: i32) -> String {
    format!("the job was ended by {} on {}", describe_signal(signal), host_table.name(host))
}
