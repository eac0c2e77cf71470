//! All that the network needs of the operating system. The simulator implements it too.

use std::io::{self, IoSlice};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::time::Duration;

/// One of an endpoint's two level-triggered sets of descriptors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Set {
    /// Listeners, handshakes, and connections that carry no frames. The service thread watches it.
    Control,
    /// Connections that carry frames.
    Data,
}

/// What made a [`Set`] readable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Listener(u32),
    Handshake(u32),
    /// The connection to the peer of this number.
    Stream(u32),
    Timer,
    /// A descriptor that only ends a sleep.
    Other,
}

/// One address of one of this host's interfaces.
#[derive(Clone, Debug)]
pub struct Interface {
    pub name: String,
    pub ip: IpAddr,
    pub prefix_len: u8,
    /// In Mb/s, or 0 where the driver does not say.
    pub speed: u32,
    pub is_down: bool,
}

/// Long segments that a connection has yet to deliver, although the peer has room for them.
#[derive(Clone, Copy, Debug)]
pub struct Backlog {
    /// What the kernel takes the path's MTU to be.
    pub mtu: u32,
    /// Since the connection was made.
    pub bytes_acked: u64,
}

/// Holds a name until it is dropped.
pub type Reservation = Box<dyn Send>;

/// One endpoint's sockets, timer and doorbell. Nothing in it blocks.
pub trait Os: Send {
    /// Readable while anything in the set is.
    fn fd(&self, set: Set) -> BorrowedFd<'_>;

    /// Watches a descriptor that lasts as long as the endpoint, as [`Key::Other`].
    fn add(&self, set: Set, fd: BorrowedFd) -> io::Result<()>;

    /// Replaces `keys` with some of those that are ready.
    fn ready(&self, set: Set, keys: &mut Vec<Key>);

    /// Makes [`Key::Timer`] ready after `delay`, unless the timer is set already.
    fn set_timer(&mut self, delay: Duration);

    fn clear_timer(&mut self);

    /// Makes [`Set::Data`] readable.
    fn ring_doorbell(&mut self);

    fn clear_doorbell(&mut self);

    /// Listens for the family of the address only, and returns the port. With port 0 any will do.
    fn listen(&self, address: SocketAddr) -> io::Result<(Box<dyn Socket>, u16)>;

    /// Starts connecting. Until that ends a send takes nothing, and then it gives any error.
    fn connect(&self, address: SocketAddr) -> io::Result<Box<dyn Socket>>;

    /// Limits the segment size of later connects, on a system that has segments.
    fn set_mss(&mut self, _bytes: Option<u32>) {}

    /// Takes a name among the processes of this host. It is `AddrInUse` while another holds it.
    fn reserve(&self, name: u64) -> io::Result<Reservation>;

    fn is_reserved(&self, name: u64) -> bool;

    /// How many more descriptors the process may open.
    fn spare_files(&self) -> usize;

    fn interfaces(&self) -> io::Result<Vec<Interface>>;

    fn host_name(&self) -> String;

    fn random(&self) -> io::Result<[u8; 32]>;
}

/// A nonblocking TCP socket.
pub trait Socket: Send {
    fn accept(&self) -> io::Result<Box<dyn Socket>>;

    fn local_ip(&self) -> Option<IpAddr>;

    fn peer_ip(&self) -> Option<IpAddr>;

    /// The number of bytes taken, which is 0 when there is no room.
    fn send(&self, parts: &[IoSlice]) -> io::Result<usize>;

    /// The number of bytes received, which is 0 when there are none yet. The end is an error.
    fn receive(&self, into: &mut [u8]) -> io::Result<usize>;

    /// Makes both ends read the end of the stream, after what has already arrived.
    fn shutdown(&self);

    /// Has `set` alone report input, and also room for output if `output` is set.
    fn watch(&mut self, set: Set, key: Key, output: bool) -> io::Result<()>;

    /// Has no set report it.
    fn unwatch(&mut self);

    /// Whether it is probed every [`KEEPALIVE`](super::KEEPALIVE) while idle, as it is at first.
    fn set_keepalive(&self, is_on: bool);

    /// Grows with all that the peer's kernel sends, acknowledgements and keepalives included.
    /// `None` where the system does not count.
    fn segments_received(&self) -> Option<u32>;

    /// Like [`Os::set_mss`], for the connections that a listener will accept.
    fn set_mss(&self, _bytes: Option<u32>) {}

    fn backlog(&self) -> Option<Backlog> {
        None
    }
}
