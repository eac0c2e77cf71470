//! What the service thread does: connections, timers and device events.

use std::io;
use std::time::{Duration, Instant};

use super::Endpoint;
use super::closing::repeat_goodbye;
use crate::link::Link;
use crate::net::address::Contact;
use crate::net::channel::{Channel, Notice, Route};
use crate::net::connector::{Outcome, send_verdict};
use crate::net::input::Broken;
use crate::net::os::{Key, Set, Socket};
use crate::net::record::Class;
use crate::net::vigil;
use crate::peer::{Peer, Peers};
use crate::post::{Fault, Sink};

/// The least time between two runs of the timers. Each run sends every acknowledgement owed.
const TICK: Duration = Duration::from_millis(25);

impl<L: Link> Endpoint<L> {
    /// Call it when `control_fd` is readable, and every 50 ms. It includes a poll.
    pub fn service(&mut self, now: Instant, peers: &mut Peers, sink: &mut impl Sink) {
        let now = self.clock.advance(now);
        let mut keys = Vec::new();
        self.os.ready(Set::Control, &mut keys);
        // Frames that the link has received come before a goodbye that overtook them.
        let mut happened = self.poll(sink);
        for key in keys {
            happened |= self.handle_key(key, now, peers, sink);
            self.handle_notices(sink);
        }
        if is_due(&mut self.next_tick, TICK, now) {
            self.tick(now);
            if let Some(error) = self.table.pool.take_failure() {
                let (me, why) = (&self.connector.me, weft_limits::explain(&error));
                let who = format!("rank {} on {}", me.name.rank, me.address.host);
                sink.fault(Fault(format!("{who} has no memory for its messages: {why}")));
            }
        }
        if is_due(&mut self.next_vigil, vigil::INTERVAL, now) {
            self.keep_vigil(sink);
            self.connector.keep_vigil(now).into_iter().for_each(|text| sink.warning(text));
            self.update_markers(now, sink);
            self.redial();
        }
        for (peer, unreachable) in self.connector.poll_dials(now, &*self.os) {
            self.handle_unreachable(peer, unreachable, now, sink);
            happened = true;
        }
        if let Ok(link) = &mut self.link {
            link.service(now, &mut self.table.events(sink));
        }
        happened |= self.poll(sink);
        if happened && std::mem::take(&mut self.may_be_asleep) {
            self.os.ring_bell();
        }
    }

    fn tick(&mut self, now: Instant) {
        self.connector.drop_silent_callers(now);
        self.table.for_each(|mut entry| {
            entry.channel.frames.release(entry.pool);
            if entry.channel.frames.owes_ack() {
                entry.channel.frames.hasten_ack();
                entry.mark_pending();
            }
            if entry.channel.has_returned() {
                entry.notices.push_back((entry.channel.peer, Notice::Returned));
            } else if entry.channel.doom.as_ref().is_some_and(|&(deadline, _)| now >= deadline) {
                entry.notices.push_back((entry.channel.peer, Notice::Doomed));
            }
        });
    }

    /// Looks for dead paths that nothing has reported, and for peers that have stopped receiving.
    fn keep_vigil(&mut self, sink: &mut impl Sink) {
        self.table.for_each(|mut entry| {
            let channel = &mut *entry.channel;
            let Some(stream) = &mut channel.stream else { return };
            if stream.silence.check(stream.socket.segments_received()) {
                let lost = Broken::Lost(io::ErrorKind::TimedOut.into());
                return entry.notices.push_back((channel.peer, Notice::Broken(lost)));
            }
            let link = self.link.as_ref().ok().filter(|_| channel.route == Route::Link);
            let activity = link.map(|link| link.activity(channel.peer)).unwrap_or_default();
            let has_frames = !channel.frames.is_drained();
            let ours = (channel.frames.acknowledged(), activity.steps);
            if channel.neglect.check(has_frames && channel.doom.is_none(), ours) {
                sink.warning(format!(
                    "rank {} on {} has taken no message for {} s, and its senders wait for it\n  \
                     cause    that rank is stopped, or its host is too short of memory to run it\n  \
                     fix      let it go on; `ps` there shows its state",
                    channel.contact.name.rank,
                    channel.contact.address.host,
                    vigil::LONG_NEGLECT.as_secs()
                ));
            }
            if link.is_some() && channel.stall.check(has_frames || activity.has_transfers, ours) {
                channel.tell_progress(Class::Check, false, 0);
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
            Key::Alarm => self.os.clear_alarm(),
            Key::Other => {}
            Key::Listener(index) => {
                if let Err(error) = self.connector.handle_listener(index, now) {
                    sink.fault(Fault(format!(
                        "a rank on {} cannot accept a connection: {}",
                        self.connector.me.address.host,
                        weft_limits::explain(&error)
                    )));
                }
            }
            Key::Handshake(index) => match self.connector.handle_handshake(index, now, &*self.os) {
                Some(Outcome::Dialled { peer, socket, generation }) => {
                    self.adopt(peer, socket, generation, sink);
                    return true;
                }
                Some(Outcome::Called { contact, socket, generation }) => {
                    let Some(peer) = peers.intern(contact.name) else { return false };
                    self.handle_caller(peer, contact, socket, generation, sink);
                    return true;
                }
                None => {}
            },
        }
        false
    }

    /// Decides between the caller's connection and ours. When both ends dial at once, the leader's
    /// wins. The loser's proof may still arrive afterwards, and its generation gives it away.
    fn handle_caller(
        &mut self,
        peer: Peer,
        contact: Contact,
        socket: Box<dyn Socket>,
        generation: u32,
        sink: &mut impl Sink,
    ) {
        if !self.knows(peer) {
            if generation > 1 && contact.name.job != self.connector.me.name.job {
                return repeat_goodbye(&*socket, generation);
            }
            self.table.insert(Channel::new(peer, contact));
        }
        let ours_wins = self.leads(peer) && self.connector.is_committed(peer);
        let channel = self.table.entry(peer).channel;
        if ours_wins || generation <= channel.generation || channel.route == Route::Gone {
            return send_verdict(&*socket, false, channel.generation);
        }
        // The verdict lets the caller resend, so the older connection is shut first.
        self.disconnect(peer, sink);
        self.connector.cancel(peer);
        send_verdict(&*socket, true, generation);
        self.adopt(peer, socket, generation, sink);
    }
}

/// True at most once in each `period`.
fn is_due(next: &mut Option<Instant>, period: Duration, now: Instant) -> bool {
    let is_due = now >= *next.get_or_insert(now + period);
    if is_due {
        *next = Some(now + period);
    }
    is_due
}
