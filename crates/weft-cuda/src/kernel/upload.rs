//! Keeps a datatype's table in the memory of each GPU that has packed it.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use zerocopy::IntoBytes;

use super::modules::{NO_ROOM, counted};
use super::pack::PACKING;
use super::table::{Node, Table};
use crate::{Address, DeviceBlock, Fence, Gpu, HostBlock, lock};

/// A table where the GPU can read it.
#[derive(Clone, Copy)]
pub struct Placed {
    pub(super) address: Address,
    pub(super) root: Node,
    /// As in [`Table`].
    pub(super) bits: u64,
    pub(super) upload: Option<Fence>,
}

impl Placed {
    /// Contiguous bytes.
    pub const RUN: Self = Self { address: 0, root: Node::RUN, bits: 0, upload: None };
}

/// The context owns the memory, since a datatype may outlive MPI.
#[derive(Default)]
pub(super) struct Tables(Mutex<Blocks>);

#[derive(Default)]
struct Blocks {
    live: HashMap<Address, DeviceBlock>,
    /// Blocks that the stream may use until their fence is done.
    retired: VecDeque<(Fence, Box<dyn Send>)>,
}

impl Tables {
    pub fn clear(&self) {
        *lock(&self.0) = Blocks::default();
    }
}

impl Gpu {
    /// Gives the pools the memory of tables that are no longer used.
    pub(crate) fn reap_tables(&self) {
        let retired = &mut lock(&self.kernels.tables.0).retired;
        while retired.pop_front_if(|(fence, _)| fence.is_done()).is_some() {}
    }

    fn upload(&'static self, table: &Table, root: Node) -> Option<Placed> {
        self.reap_tables();
        let bytes = table.words.as_bytes();
        let block = DeviceBlock::new(self, bytes.len())?;
        let (address, mut source) = (block.address(), HostBlock::new(self, bytes.len()));
        // SAFETY: both blocks are new and long enough, and are kept until the copy has ended.
        let fence = unsafe {
            source.bytes_mut().copy_from_slice(bytes);
            self.copy(address, source.address(), bytes.len())
        };
        let mut blocks = lock(&self.kernels.tables.0);
        blocks.live.insert(address, block);
        blocks.retired.push_back((fence, Box::new(source)));
        Some(Placed { address, root, bits: table.bits, upload: Some(fence) })
    }
}

/// The copies of one table. Dropping it frees them, and does not call the driver.
#[derive(Default)]
pub struct Uploads(Mutex<Vec<(&'static Gpu, Placed)>>);

impl Uploads {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// `build` fills the table and gives its root, unless the GPU has it. `None` if it has no room.
    pub fn on(&self, gpu: &'static Gpu, build: impl FnOnce(&mut Table) -> Node) -> Option<Placed> {
        let mut copies = lock(&self.0);
        if let Some(&(_, placed)) = copies.iter().find(|(holder, _)| holder.is(gpu)) {
            return Some(placed);
        }
        let mut table = Table::default();
        let root = build(&mut table);
        let placed = gpu.upload(&table, root);
        match placed {
            Some(placed) => copies.push((gpu, placed)),
            None => _ = counted(PACKING, Err(NO_ROOM)),
        }
        placed
    }
}

impl Drop for Uploads {
    fn drop(&mut self) {
        for (gpu, placed) in lock(&self.0).drain(..) {
            let mut blocks = lock(&gpu.kernels.tables.0);
            if let Some(block) = blocks.live.remove(&placed.address) {
                blocks.retired.push_back((gpu.fence(), Box::new(block)));
            }
        }
    }
}
