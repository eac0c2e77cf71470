//! Device memory of another process on this host.
//!
//! Opening a handle takes as long as hundreds of copies, so mappings are kept, by buffer id. A mapping
//! also keeps memory alive that its owner has freed, so an idle one is soon closed.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::driver::{IPC_LAZY_ENABLE_PEER_ACCESS, IpcHandle, Status};
use crate::pool::IDLE;
use crate::{Address, Allocation, Gpu, lock, options};

/// Beyond this many, the idle mapping that was used longest ago is closed.
const MOST_IMPORTS: usize = 256;

/// Names an allocation to another process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Export {
    handle: IpcHandle,
    buffer_id: u64,
    /// In the owner's address space.
    base: Address,
}

impl Export {
    /// The allocation that holds a range, or why it cannot be shared.
    pub fn of(address: Address, len: usize) -> Result<Self, &'static str> {
        let allocation = Self::shareable(address, len)?;
        let (gpu, mut handle) = (Gpu::holding(&allocation), IpcHandle::new_zeroed());
        let _current = gpu.enter();
        // SAFETY: it stores one handle.
        unsafe { (gpu.driver.cuIpcGetMemHandle)(&mut handle, allocation.base) }
            .result()
            .map_err(Status::name)?;
        Ok(Self { handle, buffer_id: allocation.buffer_id, base: allocation.base })
    }

    pub fn shareable(address: Address, len: usize) -> Result<Allocation, &'static str> {
        match Allocation::of(address) {
            _ if !options().allows_ipc => Err("WEFT_GPU_IPC is off"),
            Some(it) if it.has_ipc_handle && it.contains(address..address + len as u64) => Ok(it),
            Some(it) if it.is_managed => Err("managed memory has no IPC handle"),
            _ => Err("memory of a pool or of cuMemMap has no IPC handle"),
        }
    }
}

/// Another process's allocation, open in one context here.
pub struct Mapping {
    gpu: &'static Gpu,
    local_base: Address,
    remote_base: Address,
}

impl Mapping {
    pub fn translate(&self, remote: Address) -> Address {
        self.local_base + (remote - self.remote_base)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let _current = self.gpu.enter();
        // SAFETY: whoever works on the memory holds a reference.
        _ = unsafe { (self.gpu.driver.cuIpcCloseMemHandle)(self.local_base) };
    }
}

struct Import {
    owner: u64,
    export: Export,
    /// A refusal is kept too, so that it costs one try.
    mapping: Result<Arc<Mapping>, Status>,
    /// Since when the sweeps have found it unused.
    idle_since: Option<Instant>,
}

impl Import {
    fn is_unused(&self) -> bool {
        !self.mapping.as_ref().is_ok_and(|mapping| Arc::strong_count(mapping) > 1)
    }
}

/// The most recently used is last.
#[derive(Default)]
pub(crate) struct Imports(Mutex<Vec<Import>>);

impl Gpu {
    /// Maps an allocation, or says why it cannot. `owner` tells the exporting processes apart.
    pub fn import(
        &'static self,
        owner: u64,
        export: &Export,
    ) -> Result<Arc<Mapping>, &'static str> {
        let mut imports = lock(&self.imports.0);
        let mapping = match imports.iter().rposition(|it| it.owner == owner && it.export == *export)
        {
            Some(index) => imports.remove(index).mapping,
            None => {
                // The owner has freed what was at this address.
                imports.retain(|it| (it.owner, it.export.base) != (owner, export.base));
                if imports.len() >= MOST_IMPORTS {
                    imports.iter().position(Import::is_unused).map(|oldest| imports.remove(oldest));
                }
                // Or it has freed something that overlaps, which some drivers refuse to map over.
                self.open(export).or_else(|_| {
                    imports
                        .retain(|it| it.owner != owner || it.mapping.is_err() || !it.is_unused());
                    self.open(export)
                })
            }
        };
        imports.push(Import { owner, export: *export, mapping: mapping.clone(), idle_since: None });
        mapping.map_err(Status::name)
    }

    fn open(&'static self, export: &Export) -> Result<Arc<Mapping>, Status> {
        let (_current, mut local_base) = (self.enter(), 0);
        // SAFETY: the driver checks the handle, and stores one address.
        unsafe {
            (self.driver.cuIpcOpenMemHandle_v2)(
                &mut local_base,
                export.handle,
                IPC_LAZY_ENABLE_PEER_ACCESS,
            )
        }
        .result()?;
        Ok(Arc::new(Mapping { gpu: self, local_base, remote_base: export.base }))
    }

    pub(crate) fn close_imports(&self, is_final: bool) {
        let is_idle = |it: &mut Import| {
            is_final
                || (it.is_unused()
                    && it.idle_since.get_or_insert_with(Instant::now).elapsed() >= IDLE)
        };
        // They are closed after the lock is released.
        let _idle: Vec<_> = lock(&self.imports.0).extract_if(.., is_idle).collect();
    }
}
