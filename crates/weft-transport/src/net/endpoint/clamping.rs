//! Goes on with short TCP segments where long ones are lost.
//!
//! The clamp holds for all of this rank's later connections. The narrow port may be this host's
//! own, and each peer would otherwise have to find it again.

use weft_diagnostic::Warning;

use super::Endpoint;
use crate::link::Link;
use crate::net::black_hole::{Action, Finding, SAFE_MSS, SAFE_MTU};
use crate::peer::Peer;
use crate::post::Sink;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Clamp {
    Off,
    /// Until the next connection shows whether there is an outage instead.
    OnTrial,
    On,
}

impl<L: Link> Endpoint<L> {
    /// True if the connection to `peer` has stalled on a long segment, and is to be replaced.
    pub(super) fn check_black_hole(&mut self, peer: Peer) -> bool {
        let channel = self.table.entry(peer).channel;
        let (Some(stream), Some(now)) = (&channel.stream, self.clock.now()) else { return false };
        let action =
            channel.black_hole.check(now, stream.socket.backlog(), self.clamp == Clamp::On);
        if action == Some(Action::ClampAndReconnect) && self.clamp == Clamp::Off {
            self.set_clamp(Clamp::OnTrial);
        }
        action.is_some()
    }

    /// There is a new connection to `peer`.
    pub(super) fn judge_clamp(&mut self, peer: Peer, sink: &mut impl Sink) {
        let monitor = &mut self.table.entry(peer).channel.black_hole;
        match self.clock.now().and_then(|now| monitor.handle_connected(now)) {
            Some(Finding::BlackHole { mtu }) => {
                self.set_clamp(Clamp::On);
                let hosts = self.hosts(peer);
                sink.warning(Warning::TcpBlackHole { hosts, mtu, safe_mtu: SAFE_MTU });
            }
            Some(Finding::Outage) if self.clamp == Clamp::OnTrial => self.set_clamp(Clamp::Off),
            _ => {}
        }
    }

    fn set_clamp(&mut self, clamp: Clamp) {
        self.clamp = clamp;
        let mss = (clamp != Clamp::Off).then_some(SAFE_MSS);
        self.os.set_mss(mss);
        // The peer may be the first to reconnect.
        self.connector.listeners().for_each(|listener| listener.set_mss(mss));
    }
}
