//! The buffers of one rank's program.

use crate::cluster::Cluster;
use crate::messages::content;
use crate::world::Seat;

/// The idle ones. None is freed, so which addresses recur depends only on the seed.
#[derive(Default)]
pub struct Buffers(Vec<Vec<u8>>);

impl Buffers {
    pub fn empty(&mut self, len: usize, seat: &Seat) -> Vec<u8> {
        if let Some(position) = self.0.iter().rposition(|buffer| buffer.len() == len) {
            return self.0.remove(position);
        }
        let buffer = vec![0; len];
        let start = buffer.as_ptr().addr();
        seat.world().rdma.program_buffers.get_or_insert_default().insert(start, start + len);
        buffer
    }

    pub fn filled(&mut self, serial: usize, len: usize, seat: &Seat) -> Vec<u8> {
        let mut buffer = self.empty(len, seat);
        buffer.copy_from_slice(content(serial, len));
        buffer
    }

    /// Overwrites the buffer, so that a late read of it gets wrong data. Half get new pages too.
    pub fn put_back(&mut self, mut buffer: Vec<u8>, cluster: &Cluster, rank: usize) {
        buffer.fill(0xdd);
        let mut world = cluster.world();
        if world.site.dice.one_in(2) {
            world.rdma.discard(rank, &buffer);
        }
        self.0.push(buffer);
    }
}
