//! Pinned copies of device buffers, which the stream itself fills and empties.

use weft_cuda::{Address, HostBlock};

use super::queue::Queue;
use crate::collective::Workspace;
use crate::datatype::{Buffer, Datatype, Memory, Predefined, RetainedBuffer};
use crate::{Result, error};

/// A buffer of the program's and, if that is in device memory, room for its packed bytes.
pub(super) struct Staged {
    original: RetainedBuffer,
    block: Option<(usize, HostBlock)>,
}

impl Staged {
    pub fn view(&self) -> View {
        let len = self.original.get().len();
        let packed = self.block.as_ref().map(|(_, block)| Memory::host(block.address() as _, len));
        View { original: self.original.clone(), packed }
    }
}

impl Queue {
    pub fn reserve(&mut self, buffer: Buffer) -> Result<Staged> {
        let (original, len) = (buffer.retain(), buffer.len());
        if buffer.is_empty() {
            // SAFETY: the count is that of a valid buffer.
            let nowhere =
                unsafe { Buffer::at(Memory::EMPTY.start(), buffer.count(), buffer.datatype()) };
            return Ok(Staged { original: nowhere.retain(), block: None });
        }
        if buffer.is_host() {
            return Ok(Staged { original, block: None });
        }
        let capacity = len.next_power_of_two();
        let block = match self.spare.iter().position(|&(spare, _)| spare == capacity) {
            Some(index) => self.spare.swap_remove(index).1,
            None => HostBlock::pinned(self.stream.gpu(), capacity)
                .ok_or_else(|| error!(NoMem, "cannot pin memory for a copy of {len} bytes"))?,
        };
        Ok(Staged { original, block: Some((capacity, block)) })
    }

    /// The buffer's last use is in the stream.
    pub fn recycle(&mut self, staged: Staged) {
        self.spare.extend(staged.block);
    }

    /// # Safety
    /// The buffer is readable at this point of the stream.
    pub unsafe fn copy_out(&mut self, staged: &Staged) {
        // SAFETY: packing only reads the buffer.
        unsafe { self.copy(staged, true) }
    }

    /// # Safety
    /// The buffer is writable at this point of the stream.
    pub unsafe fn copy_in(&mut self, staged: &Staged) {
        // SAFETY: unpacking writes the buffer.
        unsafe { self.copy(staged, false) }
    }

    /// # Safety
    /// As for `copy_out` if `packs`, and for `copy_in` if not.
    unsafe fn copy(&mut self, staged: &Staged, packs: bool) {
        let Some((_, block)) = &staged.block else { return };
        let (buffer, gpu, mut packed) = (staged.original.get(), self.stream.gpu(), block.address());
        let (datatype, origin) = (buffer.datatype(), buffer.origin().addr() as Address);
        let at = |offset: isize| origin.wrapping_add_signed(offset as i64);
        let suits_kernel = buffer.as_contiguous().is_none() && buffer.lies_on(gpu, 0..buffer.len());
        let packing =
            suits_kernel.then(|| datatype.packing(gpu, origin, 0, buffer.len())).flatten();
        if let Some(launch) = packing.and_then(|packing| packing.prepare(gpu, packed, packs)) {
            self.in_use.push(datatype.clone());
            // SAFETY: the block is pinned and holds the packed bytes, and the datatype is kept.
            return unsafe { self.stream.launch(launch) };
        }
        for run in datatype.runs(0, buffer.len()) {
            let (to, from) =
                if packs { (packed, at(run.offset)) } else { (at(run.offset), packed) };
            // SAFETY: the run is part of the buffer, and the block is pinned and holds all the runs.
            unsafe { self.stream.copy(to, from, run.len) };
            packed += run.len as Address;
        }
    }
}

/// What the stream's thread has of a [`Staged`].
pub(super) struct View {
    original: RetainedBuffer,
    packed: Option<Memory>,
}

impl View {
    /// In host memory, with the same packed bytes.
    pub fn message(&self) -> Buffer<'_> {
        let datatype = Datatype::predefined(Predefined::Packed);
        self.packed.map_or(self.original.get(), |packed| {
            // SAFETY: the count is the length of a block.
            unsafe { Buffer::at(packed.start(), packed.len(), datatype) }
        })
    }

    /// In host memory, with the same datatype.
    ///
    /// # Safety
    /// The stream is not using the copy.
    pub unsafe fn unpacked(&self) -> Result<Unpacked<'_>> {
        let model = self.original.get();
        let Some(packed) = self.packed else { return Ok(Unpacked::Direct(model)) };
        if model.as_contiguous().is_some_and(|data| data.start() == model.origin()) {
            // SAFETY: the count is that of a valid buffer.
            let buffer = unsafe { Buffer::at(packed.start(), model.count(), model.datatype()) };
            return Ok(Unpacked::Direct(buffer));
        }
        let workspace = Workspace::new(model.count(), model.datatype())?;
        // SAFETY: the workspace is new, and has as many packed bytes as the copy.
        unsafe { workspace.buffer().unpack_from(0, packed) };
        Ok(Unpacked::Spread(workspace, packed))
    }
}

pub(super) enum Unpacked<'a> {
    Direct(Buffer<'a>),
    Spread(Workspace<'a>, Memory),
}

impl Unpacked<'_> {
    pub fn buffer(&self) -> Buffer<'_> {
        match self {
            Self::Direct(buffer) => *buffer,
            Self::Spread(workspace, _) => workspace.buffer(),
        }
    }

    /// Puts what has been written where the stream will find it.
    ///
    /// # Safety
    /// The stream is not using the copy.
    pub unsafe fn repack(&self) {
        if let Self::Spread(workspace, packed) = self {
            // SAFETY: both are ours, and have equally many packed bytes.
            unsafe { workspace.buffer().pack_into(0, *packed) }
        }
    }
}
