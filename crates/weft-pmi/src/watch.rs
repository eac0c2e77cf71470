//! What a rank tells Weft's launcher about itself: where it waits, and where its time went.
//!
//! This has sockets of its own, which the rank hands over through PMI. The PMI socket will not do,
//! because the launcher asks first, and may ask a rank that is waiting there in a fence. Under
//! another launcher, a monitor on each host takes the place of Weft's.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use weft_diagnostic::Warning;

pub use crate::rank_set::{ProcId, RankSet};

/// The most bytes in one [`Report`] or [`Timeline`].
pub const MAX_PACKET_SIZE: usize = 1 << 16;

/// The argument that makes the `weft` program a monitor.
pub const MONITOR_FLAG: &str = "--serve-as-monitor";

/// The argument that has the `weft` program print the backtrace of its parent.
pub const CRASH_FLAG: &std::ffi::CStr = c"--print-crash";
/// The argument that has it print the source line of a binary and an address, which follow.
pub const LINE_FLAG: &str = "--print-source-line";
/// The longest that a crashed rank waits for its backtrace to be printed.
pub const CRASH_TIMEOUT: Duration = Duration::from_secs(15);

const PATHS_IN_A_PACKET: usize = 32;
/// The longest that a rank waits for the report to be printed.
const REPORT_TIMEOUT: Duration = Duration::from_secs(10);

/// What rank 0 tells the others of the monitor that it has started. Its settings hold for the job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Announcement {
    /// Leads to that monitor, and holds its secret.
    #[serde(with = "serde_bytes")]
    pub ticket: Vec<u8>,
    pub size: u32,
    pub title: String,
    pub wants_report: bool,
    pub finds_deadlocks: bool,
    pub is_checked: bool,
    /// With `WEFT_FAULT_TOLERANCE`.
    pub tolerance: Option<Tolerance>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Tolerance {
    /// As in a [`ProcId`].
    pub job: u64,
    /// `WEFT_HOST_TIMEOUT`.
    pub host_timeout: u32,
}

/// The fences that monitors hold in a job with fault tolerance, in their order. The launcher's own
/// would wait for the dead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    /// The monitors know each other, and would notice any death.
    Watched,
    /// No death would make the launcher end the job.
    Detached,
    Finalized,
}

/// How a rank has reached another of its job.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Path {
    pub peer: u32,
    pub transport: String,
    pub detail: String,
}

/// A rank asks for the deaths of others, as `MPI_Abort` does for those of its communicator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kill {
    pub victims: RankSet,
    /// The job's exit status, if no rank is left.
    pub code: i32,
    /// As for [`Client::abort`](crate::Client::abort).
    pub message: String,
}

/// A rank's transport has given up on a peer. The launcher sees to it that one of the two dies.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suspicion {
    pub suspect: ProcId,
    /// The path between the two hosts is at fault, and not the peer's process.
    pub blames_network: bool,
    pub evidence: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Report {
    /// The reply to the query with this number.
    RankState(u64, RankState),
    Profile(Profile),
    /// These two are from a rank that waits in the last fence, and so cannot use PMI.
    Warning(Warning),
    Abort(String),
    /// These two are for a monitor, which cannot learn them through PMI. This one has the rank.
    Join(u32, Announcement),
    Paths(Vec<Path>),
    /// The rank waits in its signal handler until the other end shuts the socket down.
    Crash(Crash),
    /// These are for a job with fault tolerance.
    Suspicion(Suspicion),
    Kill(Kill),
    /// For a monitor: the rank waits for [`Request::Passed`].
    Reached(Stage),
    /// From the rank that starts a monitor other than the first: the ticket of its listener.
    Ticket(Vec<u8>),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Crash {
    pub signal: i32,
    /// The one that could not be accessed.
    pub address: Option<u64>,
    /// The program counter, the stack pointer, the frame pointer and the link register.
    pub registers: [u64; 4],
}

impl Crash {
    pub const MAX_PACKET_SIZE: usize = 64;

    /// Returns when the rank may die. Safe in a signal handler.
    pub fn report(self, socket: BorrowedFd) {
        let mut space = [0; Self::MAX_PACKET_SIZE];
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        if let Ok(packet) = postcard::to_slice(&Report::Crash(self), &mut space)
            && rustix::net::send(socket, packet, flags).is_ok()
        {
            wait_for_hang_up(socket, CRASH_TIMEOUT);
        }
    }
}

fn wait_for_hang_up(socket: BorrowedFd, timeout: Duration) {
    let deadline = Instant::now() + timeout;
    let left = || Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok();
    let hang_up = &mut [PollFd::new(&socket, PollFlags::RDHUP)];
    let _ = rustix::io::retry_on_intr(|| rustix::event::poll(hang_up, left().as_ref()));
}

/// What a rank is doing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RankState {
    pub me: ProcId,
    pub activity: Activity,
    /// The first few that are unfinished, and how many more there are.
    pub operations: Vec<Operation>,
    pub more_operations: u32,
    /// Set if nothing but a message that is yet to be sent can move this rank.
    pub quiescence: Option<Quiescence>,
    /// Grows while a thread waits for a send that `--check` holds back.
    pub held_polls: u64,
    /// The other jobs that could send it one.
    pub connected_jobs: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Activity {
    /// With the name of its latest call, if that is known.
    Running(String),
    /// With the call of each thread that waits.
    Waiting(Vec<String>),
    /// It waits for the rest of its job to call `MPI_Finalize`.
    Finalizing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quiescence {
    /// Changes when anything arrives or completes, and when a new wait begins.
    pub epoch: u64,
    /// How often the rank has woken, found nothing, and gone back to sleep.
    pub wakeups: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Operation {
    pub is_send: bool,
    /// `None` for any source.
    pub peer: Option<ProcId>,
    /// The tag and the communicator, in words.
    pub detail: String,
}

/// Where a rank's time and data went.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Profile {
    /// From the start of `MPI_Init` to the end of `MPI_Finalize`.
    pub nanos: u64,
    pub calls: Vec<CallTotal>,
    /// Bytes sent to the ranks of its own job that got the most.
    pub sent_to: Vec<(u32, u64)>,
    pub sent_in_all: u64,
    /// How often each collective algorithm ran: its operation, its name, and among which ranks.
    pub algorithms: Vec<([String; 3], u64)>,
    /// How often device memory went each way: for what, the way, and why it was not a faster one.
    pub gpu_paths: Vec<([String; 3], u64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallTotal {
    pub name: String,
    pub count: u64,
    pub nanos: u64,
}

/// A stretch of a rank's calls.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timeline {
    pub names: Vec<String>,
    pub spans: Vec<Span>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Span {
    /// An index into [`Timeline::names`].
    pub name: u16,
    pub thread: u32,
    /// Nanoseconds since 1970.
    pub start: u64,
    pub nanos: u64,
    /// More than one where a program polled.
    pub calls: u32,
}

/// Reads a packet that a [`Watch`] has sent.
pub fn decode<T: DeserializeOwned>(packet: &[u8]) -> Option<T> {
    postcard::from_bytes(packet).ok()
}

/// From the launcher to a rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// Asks for a [`Report::RankState`] with this number.
    QueryState(u64),
    /// Comes each second while the launcher cannot reach some host.
    Outage,
    /// Whether the monitors reach every rank, and so would notice the death of any.
    AllAreWatched(bool),
    /// The monitor has explained a deadlock, and the rank is to abort with this code.
    EndDeadlock(u8),
    /// The job is deadlocked, perhaps only because `--check` holds sends back.
    ReleaseSends,
    /// With fault tolerance: these ranks are dead, or cut off for good.
    Died(RankSet),
    /// Every living rank has reached this stage.
    Passed(Stage),
}

impl Report {
    /// For a socket that is no [`Watch`] yet. It never waits.
    pub fn send(&self, socket: &OwnedFd) {
        send(socket, self, SendFlags::DONTWAIT);
    }
}

impl Request {
    /// Never waits. A rank whose socket is full is stopped, and its silence will say so.
    pub fn send(&self, socket: &OwnedFd) {
        self.try_send(socket);
    }

    /// False if there is no room.
    pub fn try_send(&self, socket: &OwnedFd) -> bool {
        send(socket, self, SendFlags::DONTWAIT)
    }
}

/// A rank's end.
#[derive(Debug)]
pub struct Watch {
    reports: OwnedFd,
    /// Apart, because a slow disk must hold the timeline back and not the reports.
    timeline: Option<OwnedFd>,
    pub wants_profile: bool,
    /// The other end is a monitor, and not the launcher.
    pub is_with_monitor: bool,
    all_are_watched: AtomicBool,
}

impl Watch {
    /// Also returns the launcher's ends: that for reports, then that for the timeline.
    pub(crate) fn new(wants_profile: bool, wants_trace: bool) -> io::Result<(Self, Vec<OwnedFd>)> {
        let mut launcher_ends = Vec::new();
        let mut open = || {
            let (family, kind) = (AddressFamily::UNIX, SocketType::SEQPACKET);
            let (near, far) = rustix::net::socketpair(family, kind, SocketFlags::CLOEXEC, None)?;
            launcher_ends.push(far);
            io::Result::Ok(near)
        };
        let (reports, timeline) = (open()?, wants_trace.then(open).transpose()?);
        let (is_with_monitor, all_are_watched) = Default::default();
        let watch = Self { reports, timeline, wants_profile, is_with_monitor, all_are_watched };
        Ok((watch, launcher_ends))
    }

    /// Joins the monitor at the other end of `socket`.
    pub fn with_monitor(socket: OwnedFd, rank: u32, job: &Announcement) -> Self {
        Report::Join(rank, job.clone()).send(&socket);
        Self {
            reports: socket,
            timeline: None,
            wants_profile: job.wants_report,
            is_with_monitor: true,
            all_are_watched: AtomicBool::new(false),
        }
    }

    /// The latest [`Request::AllAreWatched`], as long as the monitor lives.
    pub fn all_are_watched(&self) -> bool {
        self.all_are_watched.load(Relaxed)
    }

    pub fn wants_timeline(&self) -> bool {
        self.timeline.is_some()
    }

    pub fn next_request(&self) -> Option<Request> {
        let mut packet = [0; RankSet::MAX_PACKET_SIZE];
        let len = match rustix::net::recv(&self.reports, &mut packet, RecvFlags::DONTWAIT) {
            Err(Errno::AGAIN | Errno::INTR) => return None,
            outcome => outcome.map_or(0, |(len, _)| len),
        };
        let request = decode(&packet[..len]);
        match request {
            Some(Request::AllAreWatched(is_so)) => self.all_are_watched.store(is_so, Relaxed),
            None => self.all_are_watched.store(false, Relaxed),
            Some(_) => {}
        }
        request
    }

    pub fn report_paths(&self, paths: &[Path]) {
        for some in paths.chunks(PATHS_IN_A_PACKET) {
            if !send(&self.reports, &Report::Paths(some.to_vec()), SendFlags::empty()) {
                return;
            }
        }
    }

    /// With a monitor, this returns once that has printed the report and gone. The launcher would
    /// kill it as soon as its ranks had exited.
    pub fn report_profile(&self, profile: Profile) {
        if !self.is_with_monitor {
            return self.report(&Report::Profile(profile));
        }
        send(&self.reports, &Report::Profile(profile), SendFlags::empty());
        wait_for_hang_up(self.reports.as_fd(), REPORT_TIMEOUT);
    }

    /// Never waits: a launcher that has no room for an answer will ask again.
    pub fn report(&self, report: &Report) {
        report.send(&self.reports);
    }

    /// Waits for room, since nobody would ask for this again.
    pub fn deliver(&self, report: &Report) {
        send(&self.reports, report, SendFlags::empty());
    }

    /// False if there is no room, and the caller would not wait for it.
    pub fn extend_timeline(&self, timeline: &Timeline, may_wait: bool) -> bool {
        let flags = if may_wait { SendFlags::empty() } else { SendFlags::DONTWAIT };
        self.timeline.as_ref().is_none_or(|socket| send(socket, timeline, flags))
    }
}

/// Readable when the launcher has sent something, or has gone.
impl AsFd for Watch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reports.as_fd()
    }
}

/// False if there is no room. Other errors mean that the other end has gone.
fn send(socket: &OwnedFd, message: &impl Serialize, flags: SendFlags) -> bool {
    let packet = postcard::to_stdvec(message).expect("messages are plain data");
    debug_assert!(packet.len() <= MAX_PACKET_SIZE);
    let send = || rustix::net::send(socket, &packet, flags | SendFlags::NOSIGNAL);
    rustix::io::retry_on_intr(send) != Err(Errno::AGAIN)
}
