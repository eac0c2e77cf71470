//! The verbs that a transport needs for reliable connections and unreliable datagrams.

use std::any::Any;
use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, OnceLock};

use crate::error::{Error, Result};
use crate::inventory::{Address, Inventory};
use crate::runtime::{Job, Runtime};
use crate::sys::ibv;

/// A datagram starts this far into its receive buffer, whether or not it came with a GRH.
pub const GRH_BYTES: usize = 40;

/// An address handle, once it has been made or refused.
pub type PendingHandle<H> = Arc<OnceLock<Result<H>>>;

/// A host's RDMA stack.
pub trait Verbs: Send {
    type Device: Device;

    /// The devices as they are now.
    fn inventory(&mut self) -> Inventory;

    /// The same, except that a port for which [`Port::starts_with_default_partition`] holds may list
    /// no other. Reading a P_Key is a firmware command, and a table has 128.
    ///
    /// [`Port::starts_with_default_partition`]: crate::inventory::Port::starts_with_default_partition
    fn brief_inventory(&mut self) -> Inventory {
        self.inventory()
    }

    /// How far a device is from this process's CPUs. It means something only beside another's.
    fn distance(&mut self, _name: &str) -> u32 {
        0
    }

    /// Takes one of the device's contexts, of which some cards have very few. `address` is one of
    /// the device's own.
    fn open(&mut self, name: &str, address: &Address) -> Result<Self::Device>;

    /// Like `open`, for an InfiniBand or RoCE device that is to connect through rdma_cm.
    fn open_for_cm(&mut self, name: &str, address: &Address) -> Result<Self::Device> {
        self.open(name, address)
    }

    /// The bytes that this process may pin, if there is a limit.
    fn memlock_limit(&mut self) -> Option<u64>;

    /// Whether the child of a `fork` lacks the pages that are registered.
    fn hides_pages_from_children(&mut self) -> bool {
        false
    }

    fn runtime(&self) -> Arc<dyn Runtime>;
}

/// A device's protection domain. It keeps the device's context open, and any thread may use it.
pub trait Domain: Send + Sync {
    /// # Safety
    /// Whenever a request uses the keys, the memory is valid for `access` and has the pages that it
    /// had during this call.
    unsafe fn register(&self, start: *mut u8, len: usize, access: Access) -> Result<Registration>;

    /// Registers part of a dma-buf from an offset on, which requests then name by `addresses`. The
    /// registration keeps the memory, so the descriptor may be closed.
    fn register_dma_buf(
        &self,
        _from: (BorrowedFd, u64),
        _addresses: Range<u64>,
        _access: Access,
    ) -> Result<Registration> {
        Err(Error::unsupported("ibv_reg_dmabuf_mr"))
    }
}

/// Registered memory. Dropping it deregisters the memory, which may take milliseconds.
pub struct Registration {
    pub keys: Keys,
    owner: Box<dyn Any + Send + Sync>,
}

impl Registration {
    pub fn new(keys: Keys, owner: impl Send + Sync + 'static) -> Self {
        Self { keys, owner: Box::new(owner) }
    }

    /// What it was made with, for a domain whose keys do not fit [`Keys`].
    pub fn owner<T: 'static>(&self) -> Option<&T> {
        self.owner.downcast_ref()
    }
}

/// An open device with one protection domain. What it creates may be dropped in any order, and must
/// be passed only to the device that created it. A clone, of it or of a queue, is the same one.
pub trait Device: Clone + Send + 'static {
    type CompletionQueue: Clone + Send;
    type SharedQueue: Clone + Send;
    type QueuePair: Send;
    type AddressHandle: Send + Sync;

    fn limits(&self) -> DeviceLimits;

    /// The queue pairs that the device has for all processes together, if it says.
    fn most_queue_pairs(&self) -> Option<u32> {
        None
    }

    /// Likewise for registrations.
    fn most_regions(&self) -> Option<u32> {
        None
    }

    /// Fails with `ENETDOWN` unless the port is active.
    fn port_limits(&self, port: u8) -> Result<PortLimits>;

    fn domain(&self) -> &Arc<dyn Domain>;

    fn create_completion_queue(&self, entries: u32) -> Result<Self::CompletionQueue>;

    fn create_shared_queue(&self, receives: u32) -> Result<Self::SharedQueue>;

    /// Runs slow calls on another thread, one job after another. A `ticket` comes back in
    /// [`Event::Finished`].
    fn run_in_background(&self, job: Job, ticket: Option<u32>) -> Result<()>;

    /// Returns the queue pair, its number, and the inline size that the device granted.
    fn create_queue_pair(
        &self,
        service: Service,
        sizes: QueuePairSizes,
        completions: &Self::CompletionQueue,
        shared: Option<&Self::SharedQueue>,
    ) -> Result<(Self::QueuePair, u32, u32)>;

    /// Ties a new queue pair to a port, after which it takes receives. iWARP has no partitions.
    fn bind(
        &self,
        pair: &mut Self::QueuePair,
        port: u8,
        partition_index: Option<u16>,
    ) -> Result<()>;

    /// InfiniBand and RoCE: starts taking a bound queue pair to RTS, and does not wait.
    /// [`Event::Connected`] or [`Event::ConnectionFailed`] follows.
    fn connect(&self, pair: &mut Self::QueuePair, path: &PathAttributes) -> Result<()>;

    /// Like `connect`, for a thread that may block. No event follows.
    fn connect_and_wait(&self, _pair: &mut Self::QueuePair, _path: &PathAttributes) -> Result<()> {
        Err(Error::unsupported("ibv_modify_qp"))
    }

    /// Takes a datagram queue pair from any state to RTS, and keeps its number. Requests that it
    /// held are dropped, and need not complete.
    fn start_datagrams(&self, pair: &mut Self::QueuePair, at: DatagramBinding) -> Result<()>;

    /// Does not wait for the network. If the result is not there on return, [`Event::Resolved`]
    /// follows.
    fn create_address_handle(&self, to: AddressAttributes) -> PendingHandle<Self::AddressHandle>;

    /// After a request fails, no other is carried out until `start_datagrams`.
    ///
    /// # Safety
    /// As for `post_send`, and the handle lives until the request has completed.
    unsafe fn post_datagram(
        &self,
        pair: &mut Self::QueuePair,
        request: &SendRequest,
        to: (&Self::AddressHandle, RemoteQueuePair),
    ) -> Result<()>;

    /// The IP address by which rdma_cm knows the port with `address`.
    fn cm_address(&self, address: &Address) -> Result<IpAddr> {
        Ok(address.ip())
    }

    /// InfiniBand and RoCE: lets a bound queue pair use `cm_listen` or `cm_connect` in place of
    /// `connect`. rdma_cm then decides the peer's address and the PSNs.
    fn cm_prepare(&self, _pair: &mut Self::QueuePair, _path: &PathAttributes) {}

    /// Accepts one connect request that carries `private_data`, and returns the port to connect to.
    /// [`Event::Connected`] or [`Event::ConnectionFailed`] follows.
    ///
    /// An IP address keeps the port that it was first given; 0 lets the kernel choose. One that is
    /// taken gives `EADDRINUSE`.
    fn cm_listen(
        &self,
        pair: &mut Self::QueuePair,
        at: SocketAddr,
        private_data: [u8; 16],
        depths: ReadDepths,
        traffic_class: u8,
    ) -> Result<u16>;

    /// The active end for `cm_listen`, with the same events. This end must send first.
    fn cm_connect(
        &self,
        pair: &mut Self::QueuePair,
        from: IpAddr,
        to: SocketAddr,
        private_data: [u8; 16],
        depths: ReadDepths,
        traffic_class: u8,
    ) -> Result<()>;

    /// Moves a queue pair to the error state. Outstanding requests complete as flushed.
    fn shut(&self, pair: &mut Self::QueuePair) -> Result<()>;

    /// # Safety
    /// The buffer is registered, and stays so until the request has completed. A send or write that
    /// is not signalled has completed once a later request has.
    unsafe fn post_send(&self, pair: &mut Self::QueuePair, request: &SendRequest) -> Result<()>;

    /// # Safety
    /// Each buffer is registered for writing, and is the device's until it has completed.
    unsafe fn post_receives(&self, pair: &mut Self::QueuePair, receives: &[Receive]) -> Result<()>;

    /// # Safety
    /// As for `post_receives`.
    unsafe fn post_shared_receives(
        &self,
        queue: &mut Self::SharedQueue,
        receives: &[Receive],
    ) -> Result<()>;

    /// Fills the start of `into`, and says how far.
    fn poll(&self, queue: &mut Self::CompletionQueue, into: &mut [Completion]) -> Result<usize>;

    /// Makes the queue's next completion turn `wakeup_fd` readable.
    fn arm(&self, queue: &mut Self::CompletionQueue) -> Result<()>;

    fn wakeup_fd(&self) -> BorrowedFd<'_>;

    fn clear_wakeups(&self);

    /// One of these is readable while `next_event` has something.
    fn event_fds(&self) -> Vec<BorrowedFd<'_>>;

    fn next_event(&self) -> Option<Event>;
}

#[derive(Clone, Copy, Debug)]
pub struct DeviceLimits {
    pub queue_depth: u32,
    pub completion_entries: u32,
    /// 0 if the device has no shared receive queues. Only creating one proves that it has.
    pub shared_receives: u32,
    pub reads: ReadDepths,
}

#[derive(Clone, Copy, Debug)]
pub struct PortLimits {
    pub lid: u16,
    /// In bytes.
    pub mtu: u32,
    /// The most bytes in one request.
    pub message_bytes: u32,
    pub needs_grh: bool,
    /// What the administrator has set for all of the port's RoCE traffic.
    pub traffic_class: Option<u8>,
}

/// How many RDMA reads may be outstanding on a queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ReadDepths {
    pub outgoing: u8,
    pub incoming: u8,
}

/// The transport service of a queue pair: RC or UD.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Connection,
    Datagram,
}

#[derive(Clone, Copy, Debug)]
pub struct QueuePairSizes {
    pub sends: u32,
    /// Ignored with a shared receive queue.
    pub receives: u32,
    pub inline_bytes: u32,
}

/// What the device may do to registered memory. It may always read it for this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub local_write: bool,
    pub remote_read: bool,
    /// Implies `local_write`.
    pub remote_write: bool,
    /// Makes `madvise` refuse to discard the pages, after which the device would use stale ones.
    pub locks_pages: bool,
    /// Lets the device's writes land in any order, which some hosts need for the link's full rate.
    /// Only a completion then says that data is there. A device may ignore it.
    pub relaxed_ordering: bool,
}

impl Access {
    pub const LOCAL_READ: Self = Self {
        local_write: false,
        remote_read: false,
        remote_write: false,
        locks_pages: false,
        relaxed_ordering: false,
    };
}

#[derive(Clone, Copy, Debug)]
pub struct Keys {
    pub local: u32,
    pub remote: u32,
}

/// The way from one of our ports to a remote one, on InfiniBand or RoCE.
#[derive(Clone, Copy, Debug)]
pub struct AddressAttributes {
    pub port: u8,
    /// 0 on RoCE.
    pub remote_lid: u16,
    /// The index of our GID and the peer's GID, if packets carry a GRH.
    pub grh: Option<(u8, Ipv6Addr)>,
    pub service_level: u8,
    pub traffic_class: u8,
}

#[derive(Clone, Copy, Debug)]
pub struct DatagramBinding {
    pub port: u8,
    pub partition_index: u16,
    /// Datagrams with another are dropped. One with the top bit set would need privileges.
    pub q_key: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct RemoteQueuePair {
    pub number: u32,
    pub q_key: u32,
}

/// What RTR and RTS need to know.
#[derive(Clone, Copy, Debug)]
pub struct PathAttributes {
    pub address: AddressAttributes,
    pub remote_number: u32,
    /// A power of two from 256 to 4096.
    pub mtu: u32,
    pub send_psn: u32,
    pub receive_psn: u32,
    pub depths: ReadDepths,
    /// The wait for an acknowledgement is 4.096 µs times two to this power.
    pub ack_timeout: u8,
}

/// Part of a registration.
#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    pub address: u64,
    pub len: u32,
    pub key: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Send,
    Read { address: u64, key: u32 },
    Write { address: u64, key: u32 },
}

#[derive(Clone, Copy, Debug)]
pub struct SendRequest {
    pub id: u64,
    pub operation: Operation,
    pub buffer: Buffer,
    /// A hint to copy the data into the request. Some devices ignore it.
    pub inline: bool,
    /// Whether success is reported. Failure always is.
    pub signalled: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Receive {
    pub id: u64,
    pub buffer: Buffer,
}

/// A finished request, in the form in which the device's library writes it.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Completion(ibv::ibv_wc);

impl Completion {
    pub fn new(id: u64, queue_pair: u32, status: Status, len: u32) -> Self {
        let (wr_id, qp_num, status, byte_len) = (id, queue_pair, status.0, len);
        Self(ibv::ibv_wc { wr_id, qp_num, status, byte_len, ..Default::default() })
    }

    #[inline]
    pub fn id(&self) -> u64 {
        self.0.wr_id
    }

    #[inline]
    pub fn queue_pair(&self) -> u32 {
        self.0.qp_num
    }

    #[inline]
    pub fn status(&self) -> Status {
        Status(self.0.status)
    }

    /// Valid only for a receive that succeeded.
    #[inline]
    pub fn received_bytes(&self) -> usize {
        self.0.byte_len as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub u32);

impl Status {
    pub const SUCCESS: Self = Self(ibv::IBV_WC_SUCCESS);
    /// The request was not tried, because the queue pair had failed or been shut.
    pub const FLUSHED: Self = Self(ibv::IBV_WC_WR_FLUSH_ERR);
    pub const RETRIES_EXCEEDED: Self = Self(ibv::IBV_WC_RETRY_EXC_ERR);
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let meaning = match self.0 {
            ibv::IBV_WC_SUCCESS => "success",
            ibv::IBV_WC_LOC_LEN_ERR => "a message was too long",
            ibv::IBV_WC_LOC_QP_OP_ERR => "the device could not carry out a request",
            ibv::IBV_WC_LOC_PROT_ERR => "the device was denied local memory",
            ibv::IBV_WC_WR_FLUSH_ERR => "the connection was closed",
            ibv::IBV_WC_REM_INV_REQ_ERR => "the peer's device rejected a request",
            ibv::IBV_WC_REM_ACCESS_ERR => "the peer's device denied access to memory",
            ibv::IBV_WC_REM_OP_ERR => "the peer's device could not carry out a request",
            ibv::IBV_WC_RETRY_EXC_ERR => "the peer's device did not answer",
            ibv::IBV_WC_RNR_RETRY_EXC_ERR => "the peer had no buffer",
            _ => "a request failed",
        };
        write!(f, "{meaning} (status {})", self.0)
    }
}

/// Something that happened outside any request. Queue pairs are given by number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Connected(u32),
    ConnectionFailed(u32, Error),
    /// The peer closed an rdma_cm connection, or it was lost.
    Disconnected(u32),
    /// The device put the queue pair in its error state.
    QueuePairFailed(u32),
    PortDown(u8),
    PortUp(u8),
    /// The job with this ticket has run.
    Finished(u32),
    /// An address handle has been made or refused.
    Resolved,
    /// The inventory is out of date.
    AddressesChanged,
    /// Nothing more can be done with the device, or with queues that all its connections share.
    DeviceFailed,
}
