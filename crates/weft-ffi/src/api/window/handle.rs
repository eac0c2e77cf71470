//! Windows as handles.

use std::ffi::c_int;
use std::sync::Arc;

use weft_core::window::{self, Flavor};

use crate::api::attribute::keyval::Cache;
use crate::prelude::*;

/// The object behind an `MPI_Win`.
pub struct Window {
    pub core: Arc<window::Window>,
    /// The predefined attributes, which the program reads through pointers to them.
    pub(super) size: isize,
    pub(super) displacement_unit: c_int,
    pub(super) flavor: c_int,
    pub(super) model: c_int,
}

handle_kind!(Window, Win);

impl Window {
    pub(super) fn new(core: Arc<window::Window>, abi: Abi) -> Self {
        let flavor = match core.flavor() {
            Flavor::Create => MPI_WIN_FLAVOR_CREATE,
            Flavor::Allocate => MPI_WIN_FLAVOR_ALLOCATE,
            Flavor::Shared => MPI_WIN_FLAVOR_SHARED,
            Flavor::Dynamic => MPI_WIN_FLAVOR_DYNAMIC,
        };
        let local = core.local();
        Self {
            size: local.size as isize,
            displacement_unit: local
                .displacement_unit
                .try_into()
                .unwrap_or(MPI_UNDEFINED.value(abi)),
            flavor: flavor.value(abi),
            model: MPI_WIN_UNIFIED.value(abi),
            core,
        }
    }

    /// One of the window's ranks, or `None` for `MPI_PROC_NULL`.
    #[inline(always)]
    pub(super) fn rank(&self, rank: Int) -> Result<Option<usize>> {
        if rank.is(MPI_PROC_NULL) {
            return Ok(None);
        }
        rank.below(self.core.group().size(), ErrorClass::Rank).map(Some)
    }
}

pub(super) fn cache(win: &Ref<Window>) -> Cache<'_, Window> {
    Cache::new(win.id(), win.core.attributes())
}
