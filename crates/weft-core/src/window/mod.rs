//! One-sided communication (MPI 5.0, chapter 12).
//!
//! A target is reached in one of three ways:
//!
//! - **Loads and stores**, where its memory is mapped here: this process itself, and the others of
//!   its host in a window that Weft allocated.
//! - **The transport's read and write**, for large contiguous puts and gets.
//! - **Commands** for all else. The target's `server` carries them out in order, on the service
//!   thread if the program is computing.
//!
//! Accumulates never use a device's atomics: one that is lost with its path could not be replayed,
//! and it would not be atomic against the processor's. Each piece runs under the target's
//! `control` latch instead, whichever way it came.

mod access;
mod action;
mod attached;
mod client;
mod control;
mod create;
mod epoch;
mod hints;
mod memory;
mod server;
mod synchronize;
mod wire;

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

pub use self::access::{Issued, Target};
use self::client::Client;
use self::control::Control;
pub use self::control::LockKind;
use self::epoch::Epochs;
use self::hints::Hints;
use self::memory::Memory;
pub use self::memory::{Flavor, Segment};
use crate::comm::Comm;
use crate::group::Group;
use crate::info::{Attributes, Info, Name};
use crate::mutex::lock;
use crate::process::{AgentId, Context, Process};
use crate::{Result, error};

pub struct Window {
    /// A duplicate that only this window uses.
    comm: Arc<Comm>,
    memory: Arc<Memory>,
    server: AgentId,
    /// Taken before the engine's lock, and never held across a wait.
    origin: Mutex<Origin>,
    /// The epoch is `lock_all`'s, so a mapped target needs nothing from `origin`.
    is_all_locked: AtomicBool,
    /// Threads may lose counts.
    quick_flushes: AtomicU32,
    attributes: Attributes,
    name: Name,
    hints: Mutex<Hints>,
}

/// What this process has under way as an origin.
struct Origin {
    epochs: Epochs,
    client: Client,
}

impl Window {
    fn process(&self) -> &Process {
        self.comm.process()
    }

    /// The control words of `rank`, if it is known without a lock that loads and stores may reach it.
    #[inline(always)]
    fn open_to_loads(&self, rank: usize) -> Option<&Control> {
        self.memory.control(rank).filter(|_| self.is_all_locked.load(Relaxed))
    }

    /// The context of the window's requests.
    pub fn context(&self) -> Context {
        self.comm.team().context()
    }

    pub fn group(&self) -> &Group {
        self.comm.team().local()
    }

    pub fn flavor(&self) -> Flavor {
        self.memory.flavor
    }

    /// This process's own part.
    pub fn local(&self) -> Segment {
        self.memory.segment(self.comm.rank())
    }

    /// The part of `rank` if loads and stores reach it, and otherwise an empty one. `None` asks for
    /// the first part that is not empty.
    pub fn shared_query(&self, rank: Option<usize>) -> Result<Segment> {
        if self.flavor() == Flavor::Dynamic {
            return Err(error!(RmaFlavor, "win is a dynamic window, which shares no memory"));
        }
        let first = || (0..self.comm.size()).find(|&rank| self.memory.parts[rank].size > 0);
        Ok(self.memory.segment(rank.or_else(first).unwrap_or(self.comm.rank())))
    }

    /// Adds memory to a dynamic window.
    ///
    /// # Safety
    /// The memory stays valid until it is detached or the window is freed.
    pub unsafe fn attach(&self, base: *mut u8, size: usize) -> Result<()> {
        self.require_dynamic()?;
        lock(&self.memory.attached).attach(base.expose_provenance(), size)
    }

    pub fn detach(&self, base: *const u8) -> Result<()> {
        self.require_dynamic()?;
        lock(&self.memory.attached).detach(base.addr())
    }

    fn require_dynamic(&self) -> Result<()> {
        match self.flavor() {
            Flavor::Dynamic => Ok(()),
            _ => Err(error!(RmaFlavor, "win was not made by MPI_Win_create_dynamic")),
        }
    }

    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// Empty until it is set.
    pub fn name(&self) -> Vec<u8> {
        self.name.get()
    }

    /// Trailing spaces are not part of a name.
    pub fn set_name(&self, name: &[u8]) {
        self.name.set(name);
    }

    /// The hints in force, defaults included.
    pub fn info(&self) -> Info {
        lock(&self.hints).to_info()
    }

    /// Changes only the hints that `info` names. Unknown keys and values are ignored.
    pub fn set_info(&self, info: &Info) {
        lock(&self.hints).update(info);
    }
}
