//! The memory that buffered sends are copied into (MPI 5.0, section 3.6).
//!
//! The bookkeeping lives outside that memory, so a message needs less than any ABI promises.

mod gaps;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use foldhash::HashMap;
use weft_transport::Peer;

use self::gaps::Gaps;
use super::messages::Messages;
use super::requests::Requests;
use crate::datatype::{Buffer, Memory};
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
    User(Memory),
}

/// A buffered message that has not left yet.
struct BufferedSend {
    send: Request,
    /// Its place in an attached buffer.
    offset: usize,
    len: usize,
    _automatic: Vec<u8>,
}

/// Notes the serial number of a buffered send when it completes.
struct SendWaker {
    serial: u64,
    completed: Arc<Mutex<Vec<u64>>>,
}

impl Wake for SendWaker {
    fn wake(self: Arc<Self>) {
        lock(&self.completed).push(self.serial);
    }
}

struct Attached {
    memory: SendMemory,
    gaps: Gaps,
    /// By serial number.
    sends: BTreeMap<u64, BufferedSend>,
    completed: Arc<Mutex<Vec<u64>>>,
}

impl Attached {
    fn new(memory: SendMemory) -> Self {
        let mut gaps = Gaps::default();
        if let SendMemory::User(memory) = memory {
            gaps.add(0..memory.len());
        }
        Self { memory, gaps, sends: BTreeMap::new(), completed: Arc::default() }
    }

    fn reclaim(&mut self, requests: &Requests) {
        if self.sends.is_empty() {
            return;
        }
        let completed = std::mem::take(&mut *lock(&self.completed));
        for serial in completed {
            let buffered = self.sends.remove(&serial).expect("a send completes once");
            requests.test_internal(buffered.send);
            self.release(buffered.offset, buffered.len);
        }
    }

    fn release(&mut self, offset: usize, len: usize) {
        if self.memory != SendMemory::Automatic {
            self.gaps.add(offset..offset + len);
        }
    }
}

#[derive(Default)]
struct Table {
    buffers: HashMap<BufferOwner, Attached>,
    sends_made: u64,
}

pub struct AttachedBuffers {
    messages: Messages,
    table: Mutex<Table>,
}

impl AttachedBuffers {
    pub(super) fn new(messages: Messages) -> Self {
        Self { messages, table: Mutex::default() }
    }

    /// # Safety
    /// The memory stays valid, and is left alone, until it is detached.
    pub unsafe fn attach(&self, owner: BufferOwner, memory: SendMemory) -> Result<()> {
        let buffers = &mut lock(&self.table).buffers;
        if buffers.contains_key(&owner) {
            return Err(error!(Buffer, "a buffer is attached already; detach it first"));
        }
        buffers.insert(owner, Attached::new(memory));
        Ok(())
    }

    /// Waits until the buffer's messages have left. `None` if none is attached.
    pub fn detach(&self, owner: BufferOwner) -> Option<SendMemory> {
        self.messages
            .requests
            .progress
            .wait_until(|| self.has_flushed(owner, u64::MAX).then_some(()));
        lock(&self.table).buffers.remove(&owner).map(|attached| attached.memory)
    }

    /// A mark for [`Self::has_flushed`] that covers the messages buffered so far.
    pub fn buffered_so_far(&self) -> u64 {
        lock(&self.table).sends_made
    }

    pub fn has_flushed(&self, owner: BufferOwner, mark: u64) -> bool {
        lock(&self.table).buffers.get_mut(&owner).is_none_or(|attached| {
            attached.reclaim(&self.messages.requests);
            attached.sends.keys().next().is_none_or(|&oldest| oldest > mark)
        })
    }

    pub(super) fn detach_all(&self) {
        let owners: Vec<_> = lock(&self.table).buffers.keys().copied().collect();
        for owner in owners {
            self.detach(owner);
        }
    }

    /// Copies `data` into the buffer of the first of `owners` that has one, and sends it from there.
    ///
    /// # Safety
    /// `data` is valid for reads.
    pub unsafe fn send(
        &self,
        owners: &[BufferOwner],
        data: Buffer,
        to: Peer,
        envelope: Envelope,
    ) -> Result<()> {
        // SAFETY: an attempt reads `data` only while it runs, which is within this call.
        let attempt = || unsafe { self.try_send(owners, data, to, envelope) };
        attempt().or_else(|_| {
            // Answers that free some room may be waiting.
            self.messages.requests.progress.poll();
            attempt()
        })
    }

    /// # Safety
    /// `data` is valid for reads.
    unsafe fn try_send(
        &self,
        owners: &[BufferOwner],
        data: Buffer,
        to: Peer,
        envelope: Envelope,
    ) -> Result<()> {
        let len = data.len();
        let table = &mut *lock(&self.table);
        let owner = owners.iter().find(|owner| table.buffers.contains_key(owner));
        if len == 0 {
            // SAFETY: there is no memory to keep valid.
            let send = unsafe {
                self.messages.isend(Buffer::empty(), to, envelope, SendMode::Nonblocking)
            };
            self.messages.requests.progress.with_engine(|engine| engine.detach(send));
            return Ok(());
        }
        let attached = owner.and_then(|owner| table.buffers.get_mut(owner)).ok_or_else(|| {
            error!(Buffer, "a buffered send of {len} bytes needs MPI_Buffer_attach first")
        })?;
        attached.reclaim(&self.messages.requests);
        let mut automatic = Vec::<u8>::new();
        let (offset, packed) = match attached.memory {
            SendMemory::Automatic => {
                (automatic.try_reserve_exact(len)).map_err(|_| {
                    error!(NoMem, "cannot allocate {len} bytes for a buffered send")
                })?;
                (0, Memory::host(automatic.as_mut_ptr(), len))
            }
            SendMemory::User(memory) => {
                let offset = attached.gaps.take(len).ok_or_else(|| {
                    let used: usize = attached.sends.values().map(|buffered| buffered.len).sum();
                    let size = memory.len();
                    error!(
                        Buffer,
                        "the message has {len} bytes; the attached buffer has {size}, of which \
                         {used} are in use"
                    )
                })?;
                (offset, memory.slice(offset..offset + len))
            }
        };
        // SAFETY: `packed` is `len` bytes that no other message uses, and that stay reserved until
        // the send has completed. `data` is read only here, within this call.
        let send = unsafe {
            data.pack_into(0, packed);
            self.messages.isend(Buffer::from_memory(packed), to, envelope, SendMode::Nonblocking)
        };
        if send != Request::SENT {
            table.sends_made += 1;
            let (serial, completed) = (table.sends_made, attached.completed.clone());
            let waker = Waker::from(Arc::new(SendWaker { serial, completed }));
            if self.messages.requests.test_or_wake(send, &waker).is_none() {
                attached
                    .sends
                    .insert(serial, BufferedSend { send, offset, len, _automatic: automatic });
                return Ok(());
            }
        }
        attached.release(offset, len);
        Ok(())
    }
}
