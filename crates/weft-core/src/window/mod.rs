//! One-sided communication (MPI 5.0, chapter 12).
//!
//! A target is reached in one of three ways:
//!
//! - **Loads and stores**, where its part is mapped here: this process itself, and the others of
//!   its host in a window that Weft allocated.
//! - **The transport's read and write**, for contiguous puts and gets: of any size over RDMA, and
//!   otherwise large ones.
//! - **Active messages** for all else. The target applies them in order, on the service thread if
//!   the program is computing.
//!
//! Accumulates never use a device's atomics: one that is lost with its path could not be replayed,
//! and it would not be atomic against the processor's. Each fragment is applied under the part's
//! spin lock instead, whichever way it came.
//!
//! [`State`] has the protocols. [`Window`] drives it as a progress hook, and does the waiting.

mod access;
mod action;
mod control;
mod create;
mod hints;
mod ledger;
mod operation;
mod parts;
mod state;
mod survey;
mod synchronize;
mod table;

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

pub use self::access::Issued;
pub use self::action::Action;
use self::control::Control;
pub use self::control::LockKind;
use self::hints::Hints;
pub use self::operation::{Operation, Target};
pub use self::parts::{Flavor, MappedPart, Part, Parts};
pub use self::state::{Started, State, Ticket, Wait};
pub use self::table::PartTable;
use crate::collective::Team;
use crate::comm::Comm;
use crate::datatype::Memory;
use crate::engine::{Context, Engine, HookId};
use crate::group::Group;
use crate::info::{Attributes, Info, Name};
use crate::mutex::lock;
use crate::process::{Process, ProgressHook};
use crate::{Error, ErrorClass, Result, error};

pub struct Window {
    /// A duplicate that only this window uses.
    comm: Arc<Comm>,
    parts: Arc<Parts>,
    /// The lowest rank whose part is not empty.
    first_used: Option<usize>,
    /// Leads to the [`State`], until the window is freed.
    hook: HookId,
    /// Taken before the engine's lock.
    is_freed: Mutex<bool>,
    has_device_memory: AtomicBool,
    /// Threads may lose counts.
    mapped_flushes: AtomicU32,
    attributes: Attributes,
    name: Name,
    hints: Mutex<Hints>,
}

impl ProgressHook for State {
    fn poll(&mut self, engine: &mut Engine, id: HookId) {
        State::poll(self, engine, id);
    }

    fn peers_failed(&mut self, engine: &mut Engine, _: HookId) {
        self.handle_failures(engine);
    }
}

impl Window {
    fn process(&self) -> &Process {
        self.comm.process()
    }

    #[inline]
    fn with_state<R>(&self, work: impl FnOnce(&mut State, &mut Engine) -> R) -> R {
        self.process().hooks.with(self.hook, work)
    }

    #[cold]
    fn announced(&self, error: Error) -> Error {
        if error.class() == ErrorClass::ProcFailed {
            self.team().await_failure();
        }
        error
    }

    /// The control words of `rank`, if loads and stores may reach it without asking the state.
    #[inline(always)]
    fn locked_and_mapped(&self, rank: usize) -> Option<&Control> {
        self.parts.control(rank).filter(|_| self.parts.bypasses_state())
    }

    /// The context of the window's requests.
    pub fn context(&self) -> Context {
        self.comm.team().context()
    }

    pub fn team(&self) -> &Team {
        self.comm.team()
    }

    pub fn displacement_unit(&self, rank: usize) -> usize {
        self.parts.all.get(rank).displacement_unit
    }

    pub fn group(&self) -> &Group {
        self.comm.team().local()
    }

    pub fn flavor(&self) -> Flavor {
        self.parts.flavor
    }

    /// This process's own part.
    pub fn local(&self) -> MappedPart {
        self.parts.describe(self.comm.rank())
    }

    /// The part of `rank` if loads and stores reach it, and otherwise an empty one. `None` asks for
    /// the first part that is not empty.
    pub fn shared_query(&self, rank: Option<usize>) -> Result<MappedPart> {
        if self.flavor() == Flavor::Dynamic {
            return Err(error!(RmaFlavor, "win is a dynamic window, which shares no memory"));
        }
        Ok(self.parts.describe(rank.or(self.first_used).unwrap_or(self.comm.rank())))
    }

    /// Adds memory to a dynamic window.
    ///
    /// # Safety
    /// The memory stays valid for reads and writes until it is detached or the window is freed.
    pub unsafe fn attach(&self, memory: Memory) -> Result<()> {
        if !memory.is_host() {
            self.has_device_memory.store(true, Relaxed);
            self.wait_for_kernels();
        }
        // SAFETY: `State::attach` demands of the memory what this function does.
        self.with_state(|state, _| unsafe { state.attach(memory) })
    }

    pub fn detach(&self, base: *const u8) -> Result<()> {
        self.with_state(|state, _| state.detach(base))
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
        lock(&self.hints).to_info(&self.comm)
    }

    /// Changes only the hints that `info` names. Unknown keys and values are ignored.
    pub fn set_info(&self, info: &Info) {
        lock(&self.hints).update(info);
    }
}
