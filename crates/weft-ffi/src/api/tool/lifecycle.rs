//! Starting and ending the tool interface, which is independent of the rest of MPI.

use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::control::ControlHandle;
use super::conventions::{ToolResult, USERS};
use super::performance::{Experiment, LevelHandle};
use crate::api::environment::threads::ThreadLevel;
use crate::prelude::*;

pub fn MPI_T_init_thread(required: Int, provided: Out<Int>) -> ToolResult {
    USERS.fetch_add(1, AcqRel);
    Ok(provided.set(ThreadLevel::covering(required).constant())?)
}

pub fn MPI_T_finalize() -> ToolResult {
    let before = USERS.fetch_update(AcqRel, Acquire, |users| users.checked_sub(1));
    if before.map_err(|_| MPI_T_ERR_NOT_INITIALIZED)? == 1 {
        release_all::<ControlHandle>();
        release_all::<LevelHandle>();
        release_all::<Experiment>();
    }
    Ok(())
}

fn release_all<K: Kind>() {
    while let Some(id) = Id::<K>::find(|_| true) {
        id.release();
    }
}
