//! Opening and closing a session.

use std::sync::atomic::{AtomicU64, Ordering};

use weft_core::info::{AssertedKinds, MEMORY_KINDS, request_memory_kinds};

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
    let hints = hints(info);
    let level = match hints.get("thread_level") {
        None => ThreadLevel::Multiple,
        Some(name) => ThreadLevel::named(name).ok_or_else(|| {
            error!(InfoValue, "info has thread_level={name}, which is not an MPI_THREAD_ constant")
        })?,
    };
    let errhandler = errhandler.as_deref().unwrap_or(&Errhandler::Fatal);
    errhandler.check_for(<Session as Kind>::CLASS)?;
    runtime::acquire(User::Session, level == ThreadLevel::Multiple)?;
    let serial = OPENED.fetch_add(1, Ordering::Relaxed);
    let id = Id::register(Session { level, serial })?;
    request_memory_kinds(serial, hints.get(MEMORY_KINDS));
    errhandler::assign(id, errhandler)?;
    session.set(id)
}

pub fn MPI_Session_finalize(session: InOut<Session>) -> Result<()> {
    process()?.buffers.detach(session.object()?.buffer_owner());
    request_memory_kinds(session.object()?.serial, None);
    session.free()?;
    runtime::release()
}

pub fn MPI_Session_get_info(session: Ref<Session>, info_used: Out<Info>) -> Result<()> {
    let info = Info::default();
    info.lock().set("thread_level", session.level.constant().name);
    AssertedKinds::default().describe(
        &mut info.lock(),
        process()?.settings(),
        Some(session.serial),
    );
    info_used.set(info)
}
