//! Shared memory between the processes of one host.
//!
//! Each process has one inbox for the frames of all its peers. A busy peer gets a ring of its own,
//! and then its long frames travel in its bounce buffers. Reads and writes of a peer's memory use the
//! kernel's cross-memory attach (CMA).

mod bounce;
mod cma;
mod connecting;
mod connection;
mod control;
mod deaths;
mod inbox;
mod inbox_segment;
mod ipc;
mod lease;
mod long_frames;
#[cfg(test)]
mod loom_tests;
mod mapping;
mod pool;
mod promotion;
mod receiving;
mod ring;
mod segment;
mod sockets;
mod stores;
#[cfg(test)]
mod tests;
mod transfers;
mod word;

use std::io;
use std::os::fd::OwnedFd;

use foldhash::{HashMap, HashSet};
use weft_settings::General;

use self::bounce::FreeList;
use self::cma::AddressSpace;
use self::connection::{Connection, Inbound, Outbound};
use self::inbox_segment::InboxSegment;
pub use self::mapping::SharedMemory;
use self::pool::{LONG_FRAME, Pool};
use self::promotion::Budget;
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
use crate::peer::{Peer, Peers, ProcessName};
use crate::post::{Faults, Post, RemoteKey, Token};
use crate::random::random;

/// A host is small if its ranks would take at most one part in this many of the budget of rings. By
/// default, rings from all of them then take less memory than an inbox.
const SMALL_HOST_PARTS: u32 = 4;

/// What shared memory can do between two ranks, which may or may not copy at the same time.
pub const fn capabilities(single_copy: bool, is_pipeline_faster: bool) -> Capabilities {
    // A message of 128 KiB would lose a tenth of its time in the pipeline to a handshake.
    let eager = if is_pipeline_faster { 128 << 10 } else { 64 << 10 };
    let rma = if single_copy { Rma::Cma { is_pipeline_faster } } else { Rma::None };
    Capabilities { frame: FRAME, long_frame: LONG_FRAME, eager, rma, has_ipc: true }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConnectionId(u32);

impl ConnectionId {
    #[inline(always)]
    fn index(self) -> usize {
        self.0 as usize
    }
}

/// This process's inbox.
struct Inbox {
    reader: inbox::Reader<InboxSegment>,
    /// It goes to each peer.
    file: OwnedFd,
    /// Since the last look for empty rings.
    polls: u32,
}

impl Inbox {
    fn new(segment: InboxSegment, file: OwnedFd) -> Self {
        Self { reader: inbox::Reader::new(segment), file, polls: 0 }
    }
}

pub struct Shm {
    me: ProcessName,
    job_size: u32,
    sockets: Sockets,
    is_oversubscribed: bool,
    /// No peer has to prove busy: each gets a permanent ring with the first frame for it.
    is_small_host: bool,
    single_copy: bool,
    /// Boxed, because peers know its address.
    probe_word: Box<u64>,
    connections: Vec<Connection>,
    connection_of: HashMap<Peer, ConnectionId>,
    /// The places in `connections` whose peers have been forgotten.
    vacant: Vec<ConnectionId>,
    /// The dead, whose messages may still wait at the socket.
    given_up: HashSet<Peer>,
    /// The connections that have rings, recent frames or a refused one. Nothing walks the others.
    active: Vec<ConnectionId>,
    /// Made with the first greeting.
    inbox: Option<Inbox>,
    /// The peers that wait for our greeting.
    ungreeted: Vec<ConnectionId>,
    /// The rings that are polled. Apart from `connections`, so that a poll walks one small array.
    inbound: Vec<Inbound>,
    parked: Vec<Inbound>,
    budget: Budget,
    /// Where the latest frame went, and how many before it went there with no poll between.
    streak: (ConnectionId, u32),
    /// It exists while a ring from this process does. Its file goes to each peer.
    pool: Option<(Pool, OwnedFd)>,
    free: FreeList,
    /// Counts the frames that found no warm buffer.
    cold_frames: u32,
    transfers: Transfers,
    descriptors: HashMap<u64, OwnedFd>,
    /// This process finalizes, and has nothing of the program's left to send.
    is_draining: bool,
    faults: Faults,
}

impl Shm {
    pub fn open(
        me: ProcessName,
        (job_size, local_ranks): (u32, u32),
        is_oversubscribed: bool,
        &General { single_copy, shm_rings, .. }: &General,
    ) -> Result<Self, Fault> {
        let sockets = Sockets::open().map_err(|error| failure(me, "open a local socket", error))?;
        Ok(Self {
            me,
            job_size,
            sockets,
            is_oversubscribed,
            is_small_host: local_ranks <= shm_rings / SMALL_HOST_PARTS,
            single_copy,
            probe_word: Box::new(random()),
            connections: Vec::new(),
            connection_of: HashMap::default(),
            vacant: Vec::new(),
            given_up: HashSet::default(),
            active: Vec::new(),
            inbox: None,
            ungreeted: Vec::new(),
            inbound: Vec::new(),
            parked: Vec::new(),
            budget: Budget::new(shm_rings),
            streak: (ConnectionId(0), 0),
            pool: None,
            free: FreeList::default(),
            cold_frames: 0,
            transfers: Transfers::default(),
            descriptors: HashMap::default(),
            is_draining: false,
            faults: Faults::default(),
        })
    }

    pub fn address(&self) -> Address {
        self.sockets.address()
    }

    /// Connects to the peer, if that is still to do.
    #[inline]
    pub fn capabilities(&mut self, id: ConnectionId) -> Capabilities {
        if self.connections[id.index()].open_ring().is_none() {
            self.connect(id);
        }
        let Connection { outbound, is_foreign, buffers, .. } = &self.connections[id.index()];
        let usual = capabilities(self.single_copy, !(self.is_oversubscribed || *is_foreign));
        // A long frame may wait only for buffers that its own peer has.
        let has_buffers = matches!(outbound, Outbound::Open(_))
            && !is_foreign
            && (!self.free.is_empty() || buffers.has_transient());
        if has_buffers { usual } else { Capabilities { long_frame: FRAME, ..usual } }
    }

    #[inline(always)]
    pub fn try_send(&mut self, id: ConnectionId, kind: u8, frame: impl Frame) -> Post {
        if frame.size() > INLINE || self.connections[id.index()].open_ring().is_none() {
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
        let Some(writer) = connection.open_ring() else { return Post::Again };
        let streak = if self.streak.0 == id { self.streak.1 } else { 0 };
        writer.run_ahead(streak);
        self.streak = (id, streak.wrapping_add(1));
        connection.push(&self.sockets, label, len, fill)
    }

    /// The kernel can reach any mapped memory, so there is nothing to register.
    pub fn remote_key(&self, memory: Memory) -> Option<RemoteKey> {
        if !memory.is_host() {
            return ipc::remote_key(memory);
        }
        let (address, len) = (memory.addr() as u64, memory.len() as u64);
        self.single_copy.then(|| RemoteKey { address, len, ..RemoteKey::default() })
    }

    /// False if the kernel or the CUDA driver does not let this process reach the peer's memory.
    ///
    /// # Safety
    /// `local` stays valid for the transfer until `token` is reported.
    pub unsafe fn transfer(
        &mut self,
        (id, peers): (ConnectionId, &mut Peers),
        direction: Direction,
        (local, rkey, remote): (Memory, &RemoteKey, u64),
        token: Token,
    ) -> bool {
        let connection = id.index();
        let transfer = Transfer { connection, direction, local, remote, token, on_gpu: None };
        if let Some(export) = ipc::export_in(rkey) {
            let is_read = matches!(direction, Direction::Read);
            // SAFETY: the copy is kept until it has ended, and only then is the token reported.
            let on_gpu = unsafe {
                ipc::Copy::start(
                    self.connections[connection].peer,
                    &export,
                    (local, remote),
                    is_read,
                )
            };
            return on_gpu
                .map(|it| self.transfers.watch(Transfer { on_gpu: Some(it), ..transfer }))
                .is_some();
        }
        if !local.is_host() {
            return false;
        }
        if self.single_copy && self.connections[connection].memory.is_none() {
            // A frame in the inbox may be read before the greeting that went ahead of it.
            self.accept_all(peers);
        }
        if !self.connections[connection].memory.as_mut().is_some_and(AddressSpace::is_reachable) {
            return false;
        }
        // SAFETY: `start` asks of the local memory what this function does.
        unsafe { self.transfers.start(transfer, &mut self.connections) };
        true
    }

    #[inline]
    fn activate(&mut self, id: ConnectionId) {
        if !std::mem::replace(&mut self.connections[id.index()].is_active, true) {
            self.active.push(id);
        }
    }

    fn fail(&mut self, attempt: &str, error: io::Error) {
        self.faults.push(failure(self.me, attempt, error));
    }
}

fn failure(me: ProcessName, attempt: &str, error: io::Error) -> Fault {
    Fault::system(format!("rank {}", me.rank), attempt, error)
}
