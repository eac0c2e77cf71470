//! Shared memory between the processes of one host.
//!
//! Frames travel in a ring for each direction of a pair, and long ones in their sender's bounce
//! buffers. Reads and writes of a peer's memory use the kernel's cross-memory attach (CMA).

mod bounce;
mod cma;
mod connecting;
mod connection;
mod control;
mod long_frames;
#[cfg(test)]
mod loom_tests;
mod mapping;
mod pool;
mod ring;
mod segment;
mod sockets;
mod stores;
mod transfers;

use std::io;
use std::os::fd::OwnedFd;

use foldhash::HashMap;

use self::bounce::FreeList;
use self::cma::AddressSpace;
use self::connection::{BOUNCED, Connection, Inbound};
pub use self::mapping::SharedMemory;
use self::pool::{LONG_FRAME, Pool};
use self::ring::INLINE;
use self::segment::FRAME;
pub use self::sockets::Address;
use self::sockets::Sockets;
use self::stores::Stores;
pub use self::transfers::Direction;
use self::transfers::{Transfer, Transfers};
use crate::capabilities::{Capabilities, Rma};
use crate::fault::Fault;
use crate::frame::Frame;
use crate::memory::Memory;
use crate::peer::{Peer, ProcessName};
use crate::post::{Post, RemoteKey, Sink, Token};
use crate::random::random;

/// Frames taken from one ring in one poll, so that a busy peer cannot starve the others.
const BATCH: usize = 64;

/// What shared memory can do between two ranks, which may or may not copy at the same time.
pub const fn capabilities(single_copy: bool, is_pipeline_faster: bool) -> Capabilities {
    // A message of 128 KiB would lose a tenth of its time in the pipeline to a handshake.
    let eager = if is_pipeline_faster { 128 << 10 } else { 64 << 10 };
    let rma = if single_copy { Rma::Cma { is_pipeline_faster } } else { Rma::None };
    Capabilities { frame: FRAME, long_frame: LONG_FRAME, eager, rma }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConnectionId(u32);

impl ConnectionId {
    #[inline(always)]
    fn index(self) -> usize {
        self.0 as usize
    }
}

pub struct Shm {
    me: ProcessName,
    job_size: u32,
    sockets: Sockets,
    is_oversubscribed: bool,
    single_copy: bool,
    /// Boxed, because peers know its address.
    probe_word: Box<u64>,
    connections: Vec<Connection>,
    connection_of: HashMap<Peer, ConnectionId>,
    /// The places in `connections` whose peers have been forgotten.
    vacant: Vec<ConnectionId>,
    /// Apart from `connections`, so that an idle poll walks one small array.
    inbound: Vec<Inbound>,
    /// Where the latest frame went, and how many before it went there with no poll between.
    streak: (ConnectionId, u32),
    /// Made with the first ring. Its file goes to each peer.
    pool: Option<(Pool, OwnedFd)>,
    free: FreeList,
    /// Counts the frames that found no warm buffer.
    cold_frames: u32,
    transfers: Transfers,
    descriptors: HashMap<u64, OwnedFd>,
    /// This process finalizes, and has nothing of the program's left to send.
    is_draining: bool,
    fault: Option<Fault>,
}

impl Shm {
    pub fn open(
        me: ProcessName,
        job_size: u32,
        is_oversubscribed: bool,
        single_copy: bool,
    ) -> Result<Self, Fault> {
        let sockets = Sockets::open().map_err(|error| failure(me, "open a local socket", error))?;
        Ok(Self {
            me,
            job_size,
            sockets,
            is_oversubscribed,
            single_copy,
            probe_word: Box::new(random()),
            connections: Vec::new(),
            connection_of: HashMap::default(),
            vacant: Vec::new(),
            inbound: Vec::new(),
            streak: (ConnectionId(0), 0),
            pool: None,
            free: FreeList::default(),
            cold_frames: 0,
            transfers: Transfers::default(),
            descriptors: HashMap::default(),
            is_draining: false,
            fault: None,
        })
    }

    pub fn address(&self) -> Address {
        self.sockets.address()
    }

    /// Makes the ring to the peer, if there is none yet.
    #[inline]
    pub fn capabilities(&mut self, id: ConnectionId) -> Capabilities {
        if self.connections[id.index()].outbound.is_none() {
            self.connect(id);
        }
        let Connection { is_foreign, buffers, .. } = &self.connections[id.index()];
        let usual = capabilities(self.single_copy, !(self.is_oversubscribed || *is_foreign));
        // A long frame may wait only for buffers that its own peer has.
        let has_buffers = !is_foreign && (!self.free.is_empty() || buffers.has_transient());
        if has_buffers { usual } else { Capabilities { long_frame: FRAME, ..usual } }
    }

    #[inline(always)]
    pub fn try_send(&mut self, id: ConnectionId, kind: u8, frame: impl Frame) -> Post {
        if frame.size() > INLINE {
            return self.try_send_long(id, kind, frame);
        }
        self.push(
            id,
            kind.into(),
            frame.size(),
            #[inline(always)]
            |slot, _| frame.write(slot),
        )
    }

    #[inline(always)]
    fn push(
        &mut self,
        id: ConnectionId,
        label: u16,
        len: usize,
        fill: impl FnOnce(&mut [u8], &mut Stores),
    ) -> Post {
        let connection = &mut self.connections[id.index()];
        let Some(writer) = &connection.outbound else { return Post::Again };
        let streak = if self.streak.0 == id { self.streak.1 } else { 0 };
        writer.run_ahead(streak);
        self.streak = (id, streak.wrapping_add(1));
        connection.push(&self.sockets, label, len, fill)
    }

    /// The kernel can reach any mapped memory, so there is nothing to register.
    pub fn remote_key(&self, memory: Memory) -> Option<RemoteKey> {
        let (address, len) = (memory.addr() as u64, memory.len() as u64);
        self.single_copy.then(|| RemoteKey { address, len, ..RemoteKey::default() })
    }

    /// False if the kernel does not let this process reach the peer's memory.
    ///
    /// # Safety
    /// `local` stays valid for the transfer until `token` is reported.
    pub unsafe fn transfer(
        &mut self,
        id: ConnectionId,
        direction: Direction,
        (local, remote): (Memory, u64),
        token: Token,
    ) -> bool {
        let connection = id.index();
        if !self.connections[connection].memory.as_mut().is_some_and(AddressSpace::is_reachable) {
            return false;
        }
        let transfer = Transfer { connection, direction, local, remote, token };
        // SAFETY: `start` asks of the local memory what this function does.
        unsafe { self.transfers.start(transfer, &mut self.connections) };
        true
    }

    #[inline(always)]
    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        self.streak.1 = 0;
        let mut any = self.take_frames(sink);
        if !self.transfers.is_empty() {
            self.transfers.advance(&mut self.connections, sink);
            any = true;
        }
        if let Some(fault) = &self.fault {
            fault.report(sink);
        }
        any
    }

    #[inline(always)]
    fn take_frames(&mut self, sink: &mut impl Sink) -> bool {
        let mut any = false;
        for Inbound { reader, peer, connection } in &mut self.inbound {
            let (index, mut taken) = (*connection as usize, 0);
            while reader.pop(
                #[inline(always)]
                |ring, label, cell| {
                    let (kind, frame, buffer) = match u8::try_from(label) {
                        Ok(kind) => (kind, cell, None),
                        Err(_) if label == BOUNCED => {
                            let pool = self.pool.as_ref().map(|(pool, _)| pool);
                            let (kind, frame, buffer) = self.connections[index].find(cell, pool);
                            // SAFETY: the descriptor has made the buffer ours until it is released
                            // below, and the ring has ordered the peer's writes before this.
                            (kind, unsafe { &*frame }, Some(buffer))
                        }
                        Err(_) => {
                            return self.connections[index]
                                .buffers
                                .answer_recall(ring.given_back());
                        }
                    };
                    sink.frame(*peer, kind, frame);
                    if let Some(buffer) = buffer {
                        self.connections[index].buffers.release(buffer, ring.given_back());
                    }
                },
            ) {
                taken += 1;
                if taken == BATCH || sink.is_satisfied() {
                    break;
                }
            }
            any |= taken > 0;
            if taken > 0 && reader.memory.writer().needs_waking() {
                self.sockets.ring_doorbell(&self.connections[index].address);
            }
        }
        any
    }

    #[inline(always)]
    pub fn is_idle(&mut self) -> bool {
        self.streak.1 = 0;
        self.transfers.is_empty()
            && self.fault.is_none()
            && self.inbound.iter_mut().all(|inbound| inbound.reader.is_empty())
    }

    fn fail(&mut self, attempt: &str, error: io::Error) {
        self.fault.get_or_insert_with(|| failure(self.me, attempt, error));
    }
}

fn failure(me: ProcessName, attempt: &str, error: io::Error) -> Fault {
    Fault::system(format!("rank {}", me.rank), attempt, error)
}
