//! Communicators as handles.

use std::collections::VecDeque;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use weft_core::comm::Comm;
use weft_core::process::{Context, Process};

use crate::api::vendor::mpich::stream_comm;
use crate::constants::names::{MPI_COMM_SELF, MPI_COMM_WORLD};
use crate::error::errhandler::Errhandler;
use crate::handle::{self, Id};
use crate::handle_kind;

pub const WORLD: Id<Comm> = Id::builtin(MPI_COMM_WORLD);
pub const SELF: Id<Comm> = Id::builtin(MPI_COMM_SELF);

/// The objects of `MPI_COMM_WORLD` and `MPI_COMM_SELF`.
static BUILTIN: OnceLock<[Arc<Comm>; 2]> = OnceLock::new();

/// The same from `MPI_Init` to `MPI_Finalize`, and null otherwise, so that a look-up is one load.
static VISIBLE: [AtomicPtr<Comm>; 2] = [const { AtomicPtr::new(ptr::null_mut()) }; 2];

handle_kind!(Comm, Comm, {
    #[inline]
    fn builtin(code: i32) -> Option<&'static Self> {
        let slot = VISIBLE.get(code.wrapping_sub(WORLD.code()) as u32 as usize)?;
        // SAFETY: null, or an object that `BUILTIN` holds for ever.
        unsafe { slot.load(Ordering::Acquire).as_ref() }
    }

    fn share_builtin(&self) -> Option<Arc<Self>> {
        BUILTIN.get()?.iter().find(|comm| ptr::eq(Arc::as_ptr(comm), self)).cloned()
    }
});

pub fn open_builtins(process: &Arc<Process>) {
    let comms = BUILTIN.get_or_init(|| [Comm::world(process), Comm::own(process)]);
    for (slot, comm) in VISIBLE.iter().zip(comms) {
        slot.store(Arc::as_ptr(comm).cast_mut(), Ordering::Release);
    }
}

pub fn close_builtins() {
    for (slot, id) in VISIBLE.iter().zip([WORLD, SELF]) {
        slot.store(ptr::null_mut(), Ordering::Release);
        handle::detach(id.code());
    }
}

/// The communicator of an operation that failed, if it still has a handle. `None` also stands for
/// `MPI_COMM_SELF`, whose context is shared by the requests that have no communicator.
pub fn with_context(context: Context) -> Option<Id<Comm>> {
    match context.base() {
        Context::WORLD => Some(WORLD),
        base => Id::find(|comm: &Comm| {
            comm.team().context().base() == base || stream_comm::has_context(comm, base)
        }),
    }
}

/// The error handlers of the communicators that were freed last. A program that recovers frees the
/// broken one, and may only later ask how its requests ended.
static FREED: Mutex<VecDeque<(Context, Arc<Errhandler>)>> = Mutex::new(VecDeque::new());
const MOST_FREED: usize = 1024;

pub(super) fn remember_handler(context: Context, handler: Arc<Errhandler>) {
    let mut freed = FREED.lock().unwrap();
    freed.truncate(MOST_FREED - 1);
    freed.push_front((context.base(), handler));
}

pub fn handler_of_freed(context: Context) -> Option<Arc<Errhandler>> {
    let freed = FREED.lock().unwrap();
    freed.iter().find(|(base, _)| *base == context.base()).map(|(_, handler)| handler.clone())
}
