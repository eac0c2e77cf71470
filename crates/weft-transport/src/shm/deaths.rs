//! Takes back all that a dead peer had of this process's.
//!
//! No word in shared memory is a lock, so the living never wait for a peer that has died or is
//! stopped. It only keeps cells, buffers and a place in the budget of rings. Nothing here looks for
//! a death: that is the launcher's to declare.

use super::connection::{Connection, Inflow};
use super::{ConnectionId, Shm};
use crate::post::Sink;

impl Shm {
    /// The connection keeps its number, which frames in the inbox may still bear.
    pub(super) fn close_to_dead(&mut self, id: ConnectionId, sink: &mut impl Sink) {
        self.transfers.fail(id.index(), sink);
        let connection = &mut self.connections[id.index()];
        connection.buffers.seize(&mut self.free);
        self.budget.take_back(&connection.inflow);
        let Connection { peer, address, is_foreign, is_permanent, .. } = *connection;
        *connection = Connection::new(peer, address, is_foreign, is_permanent);
        connection.inflow = Inflow::GivenUp;
        for list in [&mut self.active, &mut self.ungreeted] {
            list.retain(|&other| other != id);
        }
        for rings in [&mut self.inbound, &mut self.parked] {
            rings.retain(|ring| ring.connection != id.0);
        }
        self.inbox.iter_mut().for_each(|inbox| inbox.reader.seize(id.0));
        self.free_cells();
    }
}
