//! The part of a link that needs no connection.

use crate::post::Post;

/// The most bytes in [`Datagrams::address`].
pub const ADDRESS_BYTES: usize = 200;

/// Every path carries datagrams of this length.
pub const LEAST_DATAGRAM_BYTES: usize = 256;

/// Where a peer takes datagrams. Only the link knows what the fields mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Destination {
    /// What the peer has in common with other ranks of its host: its ports, and the paths to them.
    pub ports: u32,
    pub queue_pairs: [u32; 2],
}

/// Sends datagrams, which may be lost, doubled or reordered. They arrive as
/// [`Events::datagram`](super::Events::datagram). The defaults suit a link that has none.
///
/// The paths between two processes are numbered from 0, best first, and alike at both ends.
pub trait Datagrams {
    /// What another process passes to [`Self::destination`]. Empty if this one takes no datagrams.
    /// The same for life.
    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    /// `None` if no path could carry a datagram there. `hosts` are ours and the peer's. Only the
    /// first call for a host does any real work, and none waits for the network.
    fn destination(&mut self, _hosts: [&str; 2], _address: &[u8]) -> Option<Destination> {
        None
    }

    /// How many paths there are. The number never changes.
    fn paths(&self, _to: Destination) -> u8 {
        0
    }

    /// The most bytes in a datagram, or `None` while the path is known not to work.
    fn datagram_bytes(&self, _to: Destination, _path: u8) -> Option<usize> {
        None
    }

    /// Sends a copy of `parts` as one datagram. [`Post::Again`] if there is no room, or the
    /// address is still being resolved; a later poll or service then finds work.
    fn send_datagram(&mut self, _to: Destination, _path: u8, _parts: &[&[u8]]) -> Post {
        Post::Again
    }

    /// Names the devices and their parameters, for the report.
    fn describe(&self, _to: Destination, _path: u8) -> String {
        String::new()
    }
}
