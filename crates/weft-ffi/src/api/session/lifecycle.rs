//! Opening and closing a session.

use std::sync::atomic::{AtomicU64, Ordering};

use super::Session;
use crate::api::environment::threads::ThreadLevel;
use crate::prelude::*;
use crate::runtime::{self, User};

pub fn MPI_Session_init(
    info: Option<Ref<Info>>,
    errhandler: Option<Ref<Errhandler>>,
    session: Out<Session>,
) -> Result<()> {
    static OPENED: AtomicU64 = AtomicU64::new(0);
    let level = match hints(info).get("thread_level") {
        None => ThreadLevel::Multiple,
        Some(name) => ThreadLevel::named(name).ok_or_else(|| {
            error!(InfoValue, "info has thread_level={name}, which is not an MPI_THREAD_ constant")
        })?,
    };
    let errhandler = errhandler.as_deref().unwrap_or(&Errhandler::Fatal);
    errhandler.check_for(<Session as Kind>::CLASS)?;
    runtime::acquire(User::Session, level == ThreadLevel::Multiple)?;
    let id = Id::register(Session { level, serial: OPENED.fetch_add(1, Ordering::Relaxed) })?;
    errhandler::assign(id, errhandler)?;
    session.set(id)
}

pub fn MPI_Session_finalize(session: InOut<Session>) -> Result<()> {
    process()?.buffers.detach(session.object()?.buffer_owner());
    session.free()?;
    runtime::release()
}

pub fn MPI_Session_get_info(session: Ref<Session>, info_used: Out<Info>) -> Result<()> {
    let info = Info::default();
    info.lock().set("thread_level", session.level.constant().name);
    info.lock().set("mpi_memory_alloc_kinds", "mpi,system");
    info_used.set(info)
}
