//! What the service thread does: connections, timers and device events.

use std::time::{Duration, Instant};

use super::Endpoint;
use crate::link::Link;
use crate::net::address::Contact;
use crate::net::channel::{Channel, Route};
use crate::net::connector::{Outcome, send_verdict};
use crate::net::dial::Unreachable;
use crate::net::os::{Key, Socket};
use crate::peer::{Peer, Peers};
use crate::post::{Fault, Sink};

/// The least time between two runs of the timers. Each run sends every acknowledgement owed.
const TICK: Duration = Duration::from_millis(25);

impl<L: Link> Endpoint<L> {
    /// Call it when `control_fd` is readable, and every 50 ms. It includes a poll.
    pub fn service(&mut self, now: Instant, peers: &mut Peers, sink: &mut impl Sink) {
        let (latest, last_tick) = self.times.get_or_insert((now, now));
        *latest = now;
        if now >= *last_tick + TICK {
            *last_tick = now;
            self.tick(now);
        }

        let mut keys = Vec::new();
        self.control.ready(&mut keys);
        // Frames that the link has received come before a goodbye that overtook them.
        let mut happened = self.poll(sink);
        for key in keys {
            happened |= self.handle_key(key, now, peers, sink);
            self.handle_notices(sink);
        }
        for (peer, unreachable) in self.connector.poll_dials(now, &self.control) {
            self.give_up(peer, unreachable, sink);
            happened = true;
        }
        if let Ok(link) = &mut self.link {
            link.service(now, &mut self.table.events(sink));
        }
        happened |= self.poll(sink);
        if happened && std::mem::take(&mut self.may_be_asleep) {
            self.bell.ring();
        }
    }

    fn tick(&mut self, now: Instant) {
        self.connector.drop_silent_callers(now);
        self.table.for_each(|mut entry| {
            if entry.channel.frames.owes_ack() {
                entry.channel.frames.hasten_ack();
                entry.mark_pending();
            }
        });
    }

    /// True if a sleeping rank may care.
    fn handle_key(
        &mut self,
        key: Key,
        now: Instant,
        peers: &mut Peers,
        sink: &mut impl Sink,
    ) -> bool {
        match key {
            Key::Stream(peer) => return self.handle_stream(Peer(peer), sink),
            Key::Alarm => self.alarm.clear(),
            Key::Other => {}
            Key::Listener(index) => {
                if let Err(error) = self.connector.handle_listener(index, now, &self.control) {
                    sink.fault(Fault(format!(
                        "a rank on {} cannot accept a connection: {error}\n  \
                         fix      raise the limit on open files, which `ulimit -n` shows",
                        self.connector.me.address.host
                    )));
                }
            }
            Key::Handshake(index) => {
                match self.connector.handle_handshake(index, now, &self.control) {
                    Some(Outcome::Dialled { peer, socket, generation }) => {
                        self.adopt(peer, socket, generation, now, sink);
                        return true;
                    }
                    Some(Outcome::Called { contact, socket, generation }) => {
                        let Some(peer) = peers.intern(contact.name) else { return false };
                        self.handle_caller(peer, contact, socket, generation, now, sink);
                        return true;
                    }
                    None => {}
                }
            }
        }
        false
    }

    /// Decides between the caller's connection and ours. When both ends dial at once, the leader's
    /// wins. The loser's proof may still arrive afterwards, and its generation gives it away.
    fn handle_caller(
        &mut self,
        peer: Peer,
        contact: Contact,
        socket: Socket,
        generation: u32,
        now: Instant,
        sink: &mut impl Sink,
    ) {
        if !self.knows(peer) {
            self.table.insert(Channel::new(peer, contact));
        }
        let ours_wins = self.leads(peer) && self.connector.is_committed(peer);
        let channel = self.table.entry(peer).channel;
        if ours_wins || generation <= channel.generation || channel.route == Route::Gone {
            return send_verdict(&socket, false, channel.generation);
        }
        // The verdict lets the caller resend, so every older path is shut first.
        self.disconnect(peer, "the TCP connection beside it was replaced", sink);
        self.connector.cancel(peer);
        send_verdict(&socket, true, generation);
        self.adopt(peer, socket, generation, now, sink);
    }

    fn give_up(&mut self, peer: Peer, unreachable: Unreachable, sink: &mut impl Sink) {
        self.part_with(peer, sink);
        let channel = self.table.entry(peer).channel;
        let was_connected = channel.generation > 0;
        if self.is_draining && was_connected && unreachable.was_refused {
            // It finalized first, and its goodbye was lost.
            return;
        }
        let (here, there) = (&self.connector.me, &channel.contact);
        let mut text = format!(
            "rank {} on {} {} rank {} on {}",
            here.name.rank,
            here.address.host,
            if was_connected { "lost its connection to" } else { "cannot reach" },
            there.name.rank,
            there.address.host,
        );
        for attempt in &unreachable.tried {
            text += &format!("\n  tried    {attempt}");
        }
        text += if unreachable.was_refused {
            "\n  cause    that rank has ended, or a firewall rejects the connection"
        } else {
            "\n  cause    a firewall drops the connection, there is no route, or that rank is stopped"
        };
        text += "\n  fix      allow TCP between the hosts, or set WEFT_TCP_INTERFACE to a network \
                 that they share";
        sink.fault(Fault(text));
    }
}
