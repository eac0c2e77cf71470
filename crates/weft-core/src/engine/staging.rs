//! A message in device memory, on its way to or from frames or a remote key.
//!
//! Frames are cut from, and collected in, chunks of pinned memory. The GPU copies one chunk while
//! the path carries another, and nothing here waits for more than a short copy.

use std::collections::VecDeque;
use std::ops::Range;

use weft_cuda::ipc::Export;
use weft_cuda::{Address, DeviceBlock, Fence, Gpu, HostBlock, usage};
use weft_transport::{Memory, Pointer};

use crate::datatype::{Buffer, RetainedBuffer};

/// A message has about this many chunks, within these lengths.
const CHUNKS: usize = 8;
const CHUNK_BYTES: (usize, usize) = (64 << 10, 1 << 20);

/// The chunks that a send keeps filled or filling.
const READ_AHEAD: usize = 3;

/// A longer message is pipelined, rather than take as much of the GPU's memory again.
const LONGEST_PACKED: usize = 256 << 20;

struct Chunk {
    block: HostBlock,
    /// Of the message's packed bytes.
    range: Range<usize>,
    fence: Fence,
}

pub struct Staging {
    buffer: RetainedBuffer,
    gpu: &'static Gpu,
    /// The memory that a path may read or write in place.
    exposed: Option<Memory>,
    /// That memory, if it is not the program's.
    packed: Option<DeviceBlock>,
    /// Oldest first, each with a copy that has started.
    chunks: VecDeque<Chunk>,
    /// The chunk that a receive is filling.
    open: Option<Chunk>,
    /// The end of the program's work on the buffer, and of all of ours.
    fence: Fence,
    has_work: bool,
}

impl Staging {
    /// # Safety
    /// The memory stays valid while the result lives, for writes too if it is written.
    pub unsafe fn new(buffer: Buffer, gpu: &'static Gpu) -> Self {
        let (exposed, packed, chunks, open, has_work) = Default::default();
        let (buffer, fence) = (buffer.retain(), gpu.program_fence());
        Self { buffer, gpu, exposed, packed, chunks, open, fence, has_work }
    }

    pub fn buffer(&self) -> Buffer<'_> {
        self.buffer.get()
    }

    pub fn exposed(&self) -> Option<Memory> {
        self.exposed
    }

    /// Whether the GPU has finished with the message, for now.
    pub fn is_settled(&self) -> bool {
        self.fence.is_done()
    }

    fn chunk_len(&self) -> usize {
        (self.buffer().len() / CHUNKS).next_power_of_two().clamp(CHUNK_BYTES.0, CHUNK_BYTES.1)
    }

    /// # Safety
    /// `packed` is as long as the range, and is kept until the message is settled.
    unsafe fn enqueue<const PACK: bool>(
        &mut self,
        range: Range<usize>,
        packed: (Address, bool),
    ) -> Fence {
        // SAFETY: `new` demands a valid buffer for as long as this lives, and `drop` waits for the GPU.
        self.fence = unsafe { self.buffer().enqueue::<PACK>(self.gpu, range, packed) };
        self.has_work = true;
        self.fence
    }

    fn expose_block(&mut self, len: usize) -> Option<Address> {
        self.packed = (len <= LONGEST_PACKED).then(|| DeviceBlock::new(self.gpu, len))?;
        let address = self.packed.as_ref()?.address();
        self.exposed = Some(Memory::new(Pointer::cuda(address), len));
        Some(address)
    }
}

/// The sender's side.
impl Staging {
    /// Finds memory that the peer can read, or starts to pack into some.
    pub fn expose_source(&mut self, by_ipc: bool) {
        let len = self.buffer().len();
        self.exposed = self.buffer().as_contiguous();
        if !by_ipc || !weft_cuda::options().allows_ipc {
            return;
        }
        let refusal = self.exposed.map(|run| Export::shareable(run.addr() as Address, len).err());
        if let Some(why) = refusal.unwrap_or(Some("the datatype has gaps"))
            && let Some(address) = self.expose_block(len)
        {
            usage::count("within a host", "a copy on the GPU first", why);
            // SAFETY: the block is kept with the message.
            unsafe { self.enqueue::<true>(0..len, (address, true)) }.wait_briefly();
        }
    }

    /// The packed bytes from `offset` on, as far as one chunk goes. `None` while they are on their way.
    /// Offsets never go back.
    pub fn download(&mut self, offset: usize) -> Option<&[u8]> {
        let is_first = self.chunks.is_empty() && offset == 0;
        let mut next = self.chunks.back().map_or(offset, |last| last.range.end);
        while self.chunks.pop_front_if(|chunk| chunk.range.end <= offset).is_some() {}
        while self.chunks.len() < READ_AHEAD && next < self.buffer().len() {
            let range = next..self.buffer().len().min(next + self.chunk_len());
            let block = HostBlock::new(self.gpu, range.len());
            // SAFETY: the chunk is dropped only once its bytes have left, or with the message.
            let fence = unsafe { self.enqueue::<true>(range.clone(), block.place()) };
            fence.mark();
            next = range.end;
            self.chunks.push_back(Chunk { block, range, fence });
        }
        let Chunk { block, range, fence } = self.chunks.front()?;
        if is_first {
            usage::count("sending", "through pinned memory", "");
        }
        // The message should leave before a nonblocking call returns.
        let is_ready = if is_first { fence.wait_briefly() } else { fence.is_done() };
        // SAFETY: the copy into the block has ended.
        is_ready.then(|| &unsafe { block.bytes() }[offset - range.start..])
    }
}

/// The receiver's side.
impl Staging {
    /// Finds memory that `len` packed bytes can be read into.
    pub fn expose_target(&mut self, len: usize) {
        self.exposed = self.buffer().as_contiguous();
        if self.exposed.is_none() {
            self.expose_block(len);
        }
    }

    /// Takes the packed bytes from `offset` on, which follow those of the last call.
    pub fn upload(&mut self, mut offset: usize, mut bytes: &[u8]) {
        // If a read was tried, it has failed.
        (self.exposed, self.packed) = (None, None);
        while !bytes.is_empty() {
            let (gpu, fence) = (self.gpu, self.fence);
            let room = self.chunk_len().min(self.buffer().len() - offset);
            let Chunk { block, range, .. } = self.open.get_or_insert_with(|| Chunk {
                block: HostBlock::new(gpu, room),
                range: offset..offset,
                fence,
            });
            // SAFETY: no copy of an open chunk has started.
            let free = &mut unsafe { block.bytes_mut() }[range.len()..];
            let part = bytes.split_off(..free.len().min(bytes.len())).expect("it is no longer");
            free[..part.len()].copy_from_slice(part);
            offset += part.len();
            range.end = offset;
            if part.len() == free.len() {
                while self.chunks.pop_front_if(|chunk| chunk.fence.is_done()).is_some() {}
                self.close_chunk();
            }
        }
    }

    fn close_chunk(&mut self) {
        if let Some(chunk) = self.open.take() {
            // SAFETY: the chunk is kept until its fence is done.
            let fence = unsafe { self.enqueue::<false>(chunk.range.clone(), chunk.block.place()) };
            self.chunks.push_back(Chunk { fence, ..chunk });
        }
    }

    /// For a receive that has all its bytes. It starts the last copies, and says whether there were none.
    pub fn finish(&mut self) -> bool {
        self.close_chunk();
        if let Some(packed) = self.exposed.take().filter(|_| self.packed.is_some()) {
            // SAFETY: the block is kept with the message.
            unsafe { self.enqueue::<false>(0..packed.len(), (packed.addr() as Address, true)) };
        }
        !self.has_work
    }
}

/// A send that is cancelled or cut short may leave copies behind.
impl Drop for Staging {
    fn drop(&mut self) {
        if self.has_work {
            self.fence.wait();
        }
    }
}
