//! Starting and ending MPI in the world model (MPI 5.0, sections 11.2 and 11.4).

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use super::threads::ThreadLevel;
use crate::api::attribute;
use crate::api::comm::handle::{self as comms, SELF, WORLD};
use crate::api::dynamic;
use crate::api::info::environment::describe_job;
use crate::prelude::*;
use crate::runtime::{self, User};

struct World {
    level: ThreadLevel,
    main_thread: libc::pthread_t,
}

static INIT_CALLED: AtomicBool = AtomicBool::new(false);
static WORLD_MODEL: OnceLock<World> = OnceLock::new();
static FINALIZE_CALLED: AtomicBool = AtomicBool::new(false);
static FINALIZED: AtomicBool = AtomicBool::new(false);

pointer_param!(
    /// Weft takes nothing from the command line.
    ArgumentVector,
    "char ***{}"
);

fn this_thread() -> libc::pthread_t {
    // SAFETY: `pthread_self` only reads the thread pointer.
    unsafe { libc::pthread_self() }
}

fn world() -> Result<&'static World> {
    WORLD_MODEL.get().ok_or_else(|| error!(Other, "called before MPI_Init"))
}

fn init(level: ThreadLevel, abi: Abi) -> Result<()> {
    if INIT_CALLED.swap(true, Ordering::AcqRel) {
        return Err(error!(
            Other,
            "MPI has been initialized before, and that can be done only once"
        ));
    }
    let process = runtime::acquire(User::World, level == ThreadLevel::Multiple)?;
    comms::open_builtins(process);
    describe_job(process, level.constant().name, abi);
    WORLD_MODEL.get_or_init(|| World { level, main_thread: this_thread() });
    WORLD.get().map_or(Ok(()), |world| dynamic::state::connect_to_parent(&world))
}

pub fn MPI_Init(abi: Abi, _argc: Option<InOut<Int>>, _argv: ArgumentVector) -> Result<()> {
    init(ThreadLevel::Single, abi)
}

pub fn MPI_Init_thread(
    _argc: Option<InOut<Int>>,
    _argv: ArgumentVector,
    required: Int,
    provided: Out<Int>,
) -> Result<()> {
    let level = ThreadLevel::covering(required);
    init(level, required.arg.abi)?;
    provided.set(level.constant())
}

pub fn MPI_Finalize() -> Result<()> {
    world()?;
    if FINALIZE_CALLED.swap(true, Ordering::AcqRel) {
        return Err(error!(Other, "MPI_Finalize has been called before"));
    }
    // Libraries hang their own clean-up on these attributes, and it may still use all of MPI.
    for id in [SELF, WORLD] {
        if let Some(comm) = id.get() {
            attribute::comm::clear(comm)
                .inspect_err(|_| FINALIZE_CALLED.store(false, Ordering::Release))?;
        }
    }
    dynamic::state::finish(process()?);
    let released = runtime::release();
    FINALIZED.store(true, Ordering::Release);
    released.map(|()| comms::close_builtins())
}

pub fn MPI_Initialized(flag: Out<bool>) -> Result<()> {
    flag.set(WORLD_MODEL.get().is_some())
}

pub fn MPI_Finalized(flag: Out<bool>) -> Result<()> {
    flag.set(FINALIZED.load(Ordering::Acquire))
}

pub fn MPI_Query_thread(provided: Out<Int>) -> Result<()> {
    provided.set(world()?.level.constant())
}

pub fn MPI_Is_thread_main(flag: Out<bool>) -> Result<()> {
    flag.set(world()?.main_thread == this_thread())
}

/// Without fault tolerance it ends the whole job whatever `comm` is, as the standard allows.
pub fn MPI_Abort(comm: Handle<Comm>, errorcode: Int) -> Result<()> {
    match runtime::started() {
        Some(process) => match comm.get() {
            Ok(comm) => comm.abort(errorcode.int(), ""),
            Err(_) => process.abort(errorcode.int(), ""),
        },
        None => {
            let message = format!("MPI_Abort was called with code {errorcode}");
            crate::error::abort(errorcode.int(), &message)
        }
    }
}
