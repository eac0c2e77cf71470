//! Pairs on a link that needs no connection.
//!
//! Such a pair connects only when its link has failed, or has been silent for a whole check. The
//! connection then tells a stopped peer from a dead one and from a dead path, and the link goes on
//! meanwhile.

use super::Endpoint;
use crate::link::Link;
use crate::net::address::Contact;
use crate::net::channel::{LinkState, Route};
use crate::peer::Peer;
use crate::post::Sink;

impl<L: Link> Endpoint<L> {
    pub(super) fn add_channel(&mut self, peer: Peer, contact: Contact) {
        self.table.insert(peer, contact);
        if let (Some(introduction), Ok(link)) =
            (self.table.start_direct(peer, true), &mut self.link)
            && !link.open(peer, introduction)
        {
            let channel = self.table.entry(peer).channel;
            (channel.route, channel.link_state) = (Route::Held, LinkState::Closed);
        }
    }

    /// Connects while the link is silent, and stops trying once it is not.
    pub(super) fn check_silence(&mut self, peer: Peer, sink: &mut impl Sink) {
        let channel = self.table.entry(peer).channel;
        let (true, Ok(link)) = (channel.is_direct(), &self.link) else { return };
        let (activity, was_silent) = (link.activity(peer), channel.silence.is_silent);
        let is_waiting = activity.has_transfers || !channel.frames.is_drained();
        channel.silence.check(is_waiting, (channel.frames.acknowledged(), activity.steps));
        if channel.silence.is_silent {
            self.await_route(peer);
        } else if was_silent {
            channel.disconnection = None;
            if !self.connector.is_committed(peer) {
                self.connector.cancel(peer);
            }
            self.end_outage(peer, sink);
        }
    }
}
