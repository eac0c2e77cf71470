//! Disconnecting from a process of another job.

use std::io::IoSlice;

use zerocopy::IntoBytes;

use super::Endpoint;
use crate::link::Link;
use crate::net::channel::Route;
use crate::net::connector::send_reply;
use crate::net::os::Socket;
use crate::net::record::{Class, Header};
use crate::peer::Peer;
use crate::post::Sink;

impl<L: Link> Endpoint<L> {
    /// See [`Fabric::set_released`](crate::Fabric::set_released).
    pub fn set_released(&mut self, peer: Peer, is_released: bool) {
        if self.knows(peer) {
            self.table.entry(peer).channel.is_released = is_released;
        }
    }

    pub fn is_connected(&self, peer: Peer) -> bool {
        self.table.get(peer).is_some_and(|channel| channel.route != Route::Closed)
    }

    /// Sends the close record, and frees the connection and the link. False until our frames are
    /// acknowledged.
    pub fn forget(&mut self, peer: Peer, sink: &mut impl Sink) -> bool {
        let Some(channel) = self.table.get(peer) else { return true };
        if !self.is_drained_to(channel) {
            return false;
        }
        let entry = self.table.entry(peer);
        entry.channel.send_close(self.buffer.bytes(), entry.pool);
        self.close_channel(peer, sink);
        self.table.remove(peer);
        if let Ok(link) = &mut self.link {
            link.forget(peer);
        }
        true
    }
}

/// Answers a forgotten peer that reconnects because it has missed the close record.
pub(super) fn resend_close(socket: &dyn Socket, generation: u32) {
    send_reply(socket, true, generation);
    // If this one is lost too, the peer reconnects once more.
    let _ = socket.send(&[IoSlice::new(Header::new(Class::Close, false, 0).as_bytes())]);
}
