//! One MPI process: the engine, its lock, its service thread, and the loop that waits on it.
//!
//! [`Process`] only owns the parts. Those that use the engine hold a [`Progress`], and none knows
//! the `Process`.

mod agreement;
mod attached;
mod backoff;
mod deaths;
mod flag_wait;
mod hook_table;
mod hooks;
mod launcher;
mod lifecycle;
mod locality;
mod lock;
mod lookups;
mod messages;
mod observer;
mod pace;
mod peers;
mod progress;
mod progress_thread;
mod requests;
mod service;
mod shared;
mod sleepers;
mod tasks;
#[cfg(test)]
mod tests;
mod thread;
mod tick;
mod wakeup;
mod watch;
mod worker;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use weft_settings::Settings;
use weft_transport::{Peer, ProcessName};

pub use self::attached::{AttachedBuffers, BufferOwner, SendMemory};
pub use self::flag_wait::ListedWait;
pub use self::hook_table::{HookId, ProgressHook};
pub use self::hooks::Hooks;
pub use self::launcher::Launcher;
pub use self::locality::{HostMap, Locality};
pub use self::messages::Messages;
pub use self::observer::{
    CallName, ExternalWait, HeldSends, Listing, Observer, enter_call, leave_call, note_call,
};
pub use self::peers::Peers;
pub use self::progress::Progress;
pub use self::progress_thread::ProgressThread;
pub use self::requests::{Generalized, Pending, RequestState, Requests};
use self::service::Service;
pub(crate) use self::tasks::each_turn;
pub(crate) use self::thread::OrderedThread;
pub use self::worker::Worker;
pub use crate::engine::{
    Completion, Context, Counters, Engine, Envelope, Health, Members, Message, Pattern, Request,
    SendMode, Status, Witness,
};

pub struct Process {
    /// First, so that it is dropped before the observer.
    _crash_handler: Option<watch::crash::CrashHandler>,
    pub progress: Progress,
    pub messages: Messages,
    pub requests: Requests,
    pub hooks: Hooks,
    pub peers: Peers,
    pub buffers: AttachedBuffers,
    pub locality: Locality,
    pub launcher: Arc<Launcher>,
    pub observer: Arc<Observer>,
    service: Mutex<Option<Service>>,
    settings: Settings,
    name: ProcessName,
    size: usize,
    /// Whether the first ranks of the hosts watch each other.
    has_heartbeats: bool,
    contexts_made: AtomicU64,
}

impl Process {
    #[inline]
    pub fn me(&self) -> Peer {
        Peer(self.name.rank as u32)
    }

    /// The rank in `MPI_COMM_WORLD`.
    pub fn rank(&self) -> usize {
        self.name.rank as usize
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// A context that no other call, here or in any other process, returns.
    ///
    /// Within a job that is certain: the ranks count through disjoint residues. Each job starts
    /// at a random point among 2^60, so connected jobs do not collide either.
    pub fn new_context(&self) -> Context {
        let serial = self.contexts_made.fetch_add(1, Relaxed) * self.size as u64 + self.name.rank;
        Context(self.name.job.wrapping_add(serial).wrapping_mul(Context::LANES) | 1 << 63)
    }

    /// Reports something that does not end the job, once for all ranks that say the same.
    pub fn warn(&self, warning: &crate::Warning) {
        self.launcher.warn(warning);
    }

    /// Ends the whole job. An empty `message` stands for a plain `MPI_Abort`.
    pub fn abort(&self, code: i32, message: &str) -> ! {
        self.launcher.abort(code, message)
    }

    /// Ends this process and `peers`. That takes fault tolerance, and otherwise the whole job ends.
    pub fn abort_peers(&self, peers: impl Iterator<Item = Peer>, code: i32, message: &str) -> ! {
        let Some(deaths) = &self.progress.shared.deaths else { self.abort(code, message) };
        let names = peers.chain([self.me()]).map(|peer| deaths::proc_id(self.peers.name_of(peer)));
        let mut victims = BTreeSet::from_iter(names);
        let is_whole_job = victims.iter().filter(|id| id.job == self.name.job).count() == self.size;
        // The launcher may kill this process at once.
        launcher::flush_stdout();
        if is_whole_job {
            victims.retain(|id| id.job != self.name.job);
        }
        deaths.kill(victims, code, message);
        if is_whole_job { self.abort(code, message) } else { launcher::exit(code) }
    }
}
