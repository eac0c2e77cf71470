//! The memory that buffered sends are copied into (MPI 5.0, section 3.6).
//!
//! The bookkeeping lives outside that memory, so a message needs less than any ABI promises.

mod gaps;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Wake, Waker};

use foldhash::HashMap;
use weft_transport::Peer;

use self::gaps::Gaps;
use super::Process;
use crate::datatype::Buffer;
use crate::engine::{Context, Envelope, Request, SendMode};
use crate::mutex::lock;
use crate::{Result, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BufferOwner {
    Process,
    Session(u64),
    Comm(Context),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMemory {
    /// Weft allocates what each message needs.
    Automatic,
    User {
        address: usize,
        len: usize,
    },
}

/// A buffered message that has not left yet.
struct Parcel {
    send: Request,
    address: usize,
    len: usize,
    _automatic: Vec<u8>,
}

/// Notes the serial number of a parcel when its send completes.
struct Departure {
    serial: u64,
    departed: Arc<Mutex<Vec<u64>>>,
}

impl Wake for Departure {
    fn wake(self: Arc<Self>) {
        lock(&self.departed).push(self.serial);
    }
}

struct Attached {
    memory: SendMemory,
    gaps: Gaps,
    /// By serial number.
    parcels: BTreeMap<u64, Parcel>,
    departed: Arc<Mutex<Vec<u64>>>,
}

impl Attached {
    fn new(memory: SendMemory) -> Self {
        let mut gaps = Gaps::default();
        if let SendMemory::User { address, len } = memory {
            gaps.add(address..address + len);
        }
        Self { memory, gaps, parcels: BTreeMap::new(), departed: Arc::default() }
    }

    fn reclaim(&mut self, process: &Process) {
        if self.parcels.is_empty() {
            return;
        }
        let departed = std::mem::take(&mut *lock(&self.departed));
        for serial in departed {
            let parcel = self.parcels.remove(&serial).expect("a parcel departs once");
            process.test_unnamed(parcel.send);
            self.release(parcel.address, parcel.len);
        }
    }

    fn release(&mut self, address: usize, len: usize) {
        if self.memory != SendMemory::Automatic {
            self.gaps.add(address..address + len);
        }
    }
}

#[derive(Default)]
struct Table {
    buffers: HashMap<BufferOwner, Attached>,
    parcels_made: u64,
}

#[derive(Default)]
pub struct Attachments(Mutex<Table>);

impl Attachments {
    fn lock(&self) -> MutexGuard<'_, Table> {
        lock(&self.0)
    }
}

impl Process {
    /// # Safety
    /// The memory stays valid, and is left alone, until it is detached.
    pub unsafe fn attach_buffer(&self, owner: BufferOwner, memory: SendMemory) -> Result<()> {
        let buffers = &mut self.attachments.lock().buffers;
        if buffers.contains_key(&owner) {
            return Err(error!(Buffer, "a buffer is attached already; detach it first"));
        }
        buffers.insert(owner, Attached::new(memory));
        Ok(())
    }

    /// Waits until the buffer's messages have left. `None` if none is attached.
    pub fn detach_buffer(&self, owner: BufferOwner) -> Option<SendMemory> {
        self.wait_until(|| self.has_flushed(owner, u64::MAX).then_some(()));
        self.attachments.lock().buffers.remove(&owner).map(|attached| attached.memory)
    }

    /// A mark for [`Self::has_flushed`] that covers the messages buffered so far.
    pub fn buffered_so_far(&self) -> u64 {
        self.attachments.lock().parcels_made
    }

    pub fn has_flushed(&self, owner: BufferOwner, mark: u64) -> bool {
        self.attachments.lock().buffers.get_mut(&owner).is_none_or(|attached| {
            attached.reclaim(self);
            attached.parcels.keys().next().is_none_or(|&oldest| oldest > mark)
        })
    }

    pub(super) fn flush_every_buffer(&self) {
        let owners: Vec<_> = self.attachments.lock().buffers.keys().copied().collect();
        for owner in owners {
            self.detach_buffer(owner);
        }
    }

    /// Copies `data` into the buffer of the first of `owners` that has one, and sends it from there.
    ///
    /// # Safety
    /// `data` is valid for reads.
    pub unsafe fn send_buffered(
        &self,
        owners: &[BufferOwner],
        data: Buffer,
        to: Peer,
        envelope: Envelope,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let attempt = || unsafe { self.try_buffered(owners, data, to, envelope) };
        attempt().or_else(|_| {
            // Answers that free some room may be waiting.
            self.progress();
            attempt()
        })
    }

    /// # Safety
    /// `data` is valid for reads.
    unsafe fn try_buffered(
        &self,
        owners: &[BufferOwner],
        data: Buffer,
        to: Peer,
        envelope: Envelope,
    ) -> Result<()> {
        let len = data.len();
        let table = &mut *self.attachments.lock();
        let owner = owners.iter().find(|owner| table.buffers.contains_key(owner));
        if len == 0 {
            // SAFETY: there is no memory to keep valid.
            let send = unsafe { self.isend(Buffer::empty(), to, envelope, SendMode::Standard) };
            self.with_engine(|engine| engine.detach(send));
            return Ok(());
        }
        let attached = owner.and_then(|owner| table.buffers.get_mut(owner)).ok_or_else(|| {
            error!(Buffer, "a buffered send of {len} bytes needs MPI_Buffer_attach first")
        })?;
        attached.reclaim(self);
        let mut automatic = Vec::<u8>::new();
        let address = match attached.memory {
            SendMemory::Automatic => {
                (automatic.try_reserve_exact(len))
                    .map_err(|_| error!(NoMem, "cannot allocate {len} bytes for a buffered send"))?;
                automatic.as_mut_ptr().expose_provenance()
            }
            SendMemory::User { len: size, .. } => (attached.gaps.take(len))
                .ok_or_else(|| {
                    let used: usize = attached.parcels.values().map(|parcel| parcel.len).sum();
                    error!(Buffer, "the message has {len} bytes; the attached buffer has {size}, of which {used} are in use")
                })?,
        };
        let room = std::ptr::with_exposed_provenance_mut(address);
        // SAFETY: `room` is `len` bytes that no other parcel uses, and that stay reserved until the
        // send has completed. The caller vouches for `data`.
        let send = unsafe {
            data.pack_to(0, room, len);
            let packed = Buffer::new(room, len, Buffer::empty().datatype());
            self.isend(packed, to, envelope, SendMode::Standard)
        };
        if send != Request::SENT {
            table.parcels_made += 1;
            let (serial, departed) = (table.parcels_made, attached.departed.clone());
            let waker = Waker::from(Arc::new(Departure { serial, departed }));
            if self.test_or_wake(send, &waker).is_none() {
                attached
                    .parcels
                    .insert(serial, Parcel { send, address, len, _automatic: automatic });
                return Ok(());
            }
        }
        attached.release(address, len);
        Ok(())
    }
}
