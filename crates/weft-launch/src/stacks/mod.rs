//! Takes the stacks of a host's ranks, for its agent or its monitor.
//!
//! A *reader*, which is a `weft` process of its own, does the work. So a large program or a hung
//! file system holds no job up, and the memory for debug information is given back.

mod reader;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use serde::{Deserialize, Serialize};
use weft_pmi::watch::Crash;

use crate::wire::RankId;
pub use reader::{print_crash, print_line, read_stacks};
pub(crate) use text::describe_crash;

/// The argument that makes the `weft` program a reader.
pub const STACKS_FLAG: &str = "--read-stacks";

/// How long a reader has.
pub(crate) const STACKS_TIMEOUT: Duration = Duration::from_secs(10);

/// The calls of a thread as the user sees them, from the innermost.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Calls {
    pub is_of_main_thread: bool,
    pub lines: Vec<String>,
}

/// Each stack once, with the ranks that have it.
pub(crate) type Stacks = BTreeMap<Calls, BTreeSet<RankId>>;

#[derive(Serialize, Deserialize)]
struct Target {
    id: RankId,
    pid: i32,
    crash: Option<Crash>,
}

struct Reader {
    query: u64,
    ranks: Vec<RankId>,
    child: Child,
    output: PipeReader,
    bytes: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct HostStacks {
    /// The ranks that wait in their signal handlers.
    crashed: BTreeMap<RankId, Crash>,
    readers: Vec<Reader>,
    answers: Vec<(u64, Stacks)>,
}

impl HostStacks {
    pub fn note_crash(&mut self, id: RankId, crash: Crash) {
        self.crashed.insert(id, crash);
    }

    pub fn crashed(&self) -> impl Iterator<Item = (RankId, Crash)> {
        self.crashed.iter().map(|(&id, &crash)| (id, crash))
    }

    /// Lets the rank die, if it has crashed. `socket` is the one that it has reported on.
    pub fn release(&mut self, id: RankId, socket: Option<&OwnedFd>) {
        if let (Some(_), Some(socket)) = (self.crashed.remove(&id), socket) {
            let _ = rustix::net::shutdown(socket, rustix::net::Shutdown::Write);
        }
    }

    /// Each rank comes with its process id.
    pub fn query(&mut self, query: u64, ranks: impl Iterator<Item = (RankId, i32)>) {
        let target = |(id, pid)| Target { id, pid, crash: self.crashed.get(&id).copied() };
        let targets = Vec::from_iter(ranks.map(target));
        let ranks = Vec::from_iter(targets.iter().map(|target| target.id));
        if ranks.is_empty() {
            return;
        }
        match start_reader(&targets) {
            Ok((child, output)) => {
                self.readers.push(Reader { query, ranks, child, output, bytes: Vec::new() });
            }
            Err(error) => self.answers.push((query, unread(ranks, &error.to_string()))),
        }
    }

    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.readers.iter().map(|reader| PollFd::new(&reader.output, PollFlags::IN))
    }

    /// Each has the number of its query.
    pub fn take_answers(&mut self) -> Vec<(u64, Stacks)> {
        let has_ended = |reader: &mut Reader| reader.output.read_to_end(&mut reader.bytes).is_ok();
        for mut reader in self.readers.extract_if(.., has_ended) {
            // An agent may have reaped it already.
            let _ = reader.child.wait();
            let stacks = postcard::from_bytes(&reader.bytes);
            let stacks =
                stacks.unwrap_or_else(|_| unread(reader.ranks, "the reader did not finish"));
            self.answers.push((reader.query, stacks));
        }
        std::mem::take(&mut self.answers)
    }
}

fn start_reader(targets: &[Target]) -> io::Result<(Child, PipeReader)> {
    let (output, input) = io::pipe()?;
    rustix::io::ioctl_fionbio(&output, true)?;
    let request = postcard::to_stdvec(targets).map_err(io::Error::other)?;
    // This path holds even if Weft has been upgraded since the job began.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("weft").arg(STACKS_FLAG);
    let mut child = command.stdin(Stdio::piped()).stdout(input).stderr(Stdio::null()).spawn()?;
    // If this fails the reader has died, which shows in its output.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(&request));
    Ok((child, output))
}

impl Calls {
    pub fn unread(why: &str) -> Self {
        Self { is_of_main_thread: true, lines: vec![format!("(no stack: {why})")] }
    }
}

fn unread(ranks: Vec<RankId>, why: &str) -> Stacks {
    [(Calls::unread(why), ranks.into_iter().collect())].into()
}
