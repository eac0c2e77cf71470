//! Waiting for peers that no path reaches: reconnecting, warning, and timing out.

use std::collections::BTreeSet;
use std::io;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use weft_diagnostic::Warning;
use weft_settings::Settings;

use super::Endpoint;
use crate::fault::{ConnectLog, Evidence, Fault, RdmaRequired};
use crate::link::Link;
use crate::net::channel::{Channel, Disconnection, Route};
use crate::net::host_flag::HostFlag;
use crate::net::os::Reservation;
use crate::net::schedule::ConnectFailure;
use crate::peer::Peer;
use crate::post::Sink;

/// After this long without TCP, a link that had failed too would have reported it.
const LINK_FAILURE_TIME: Duration = Duration::from_secs(20);

/// The time that RDMA needs to find a path once there is one.
const LINK_SEARCH: Duration = Duration::from_secs(12);

/// The host's other ranks have recovered by then, unless their outage goes on.
const REPORTER_LINGER: Duration = Duration::from_secs(10);

/// Each takes a descriptor, so a rank holds one for this many sockets. Other ranks hold the rest.
const SOCKETS_PER_FLAG: usize = 8;

pub(super) struct Outage {
    /// `WEFT_HOST_TIMEOUT`, where 0 is no limit.
    seconds: u32,
    /// Whether one rank reports for its host.
    is_aggregated: bool,
    /// The peers that frames cannot reach.
    peers: BTreeSet<Peer>,
    is_reported: bool,
    reports: u32,
    /// Each with when it is released, unless it is needed again.
    reporter: Option<(Reservation, Instant)>,
    tcp_lost: Option<(Reservation, Instant)>,
    /// The launcher has said that there is an outage, which explains silence until then.
    known_until: Option<Instant>,
    /// The flags about other hosts that this rank has had reason to set, and those that it holds.
    known_flags: HashSet<u64>,
    held_flags: Vec<Reservation>,
}

impl Outage {
    pub fn new(settings: &Settings) -> Self {
        Self {
            seconds: settings.launch.host_timeout,
            is_aggregated: settings.general.aggregate_warnings,
            peers: BTreeSet::new(),
            is_reported: false,
            reports: 0,
            reporter: None,
            tcp_lost: None,
            known_until: None,
            known_flags: HashSet::default(),
            held_flags: Vec::new(),
        }
    }

    fn limit(&self) -> Duration {
        Duration::from_secs(if self.seconds == 0 { u32::MAX } else { self.seconds }.into())
    }

    pub fn path_lost(&self, peer: Peer, evidence: Evidence) -> Fault {
        Fault::PathLost { peer, evidence: evidence.into(), timeout_seconds: self.seconds }
    }
}

impl<L: Link> Endpoint<L> {
    fn flag_name(&self, flag: HostFlag) -> u64 {
        flag.name(self.connector.me.name.job)
    }

    /// The launcher has reported that some host cannot be reached just now.
    pub fn note_outage(&mut self) {
        self.outage.known_until = self.clock.now().map(|now| now + self.connector.timeout);
    }

    /// Where TCP is forbidden, lets this host's other ranks know that RDMA to `peer`'s host works.
    pub(super) fn note_link_works(&mut self, peer: Peer) {
        let Some(channel) = self.table.get(peer).filter(|_| !self.allows_tcp) else { return };
        self.set_flag(self.flag_name(HostFlag::RdmaWorked(&channel.contact.address)));
    }

    /// Lets this host's other ranks know that `peer`'s host has answered.
    pub(super) fn note_reached(&mut self, peer: Peer) {
        let Some(channel) = self.table.get(peer) else { return };
        self.set_flag(self.flag_name(HostFlag::Reached(&channel.contact.address)));
    }

    fn set_flag(&mut self, name: u64) {
        let Outage { known_flags, held_flags, .. } = &mut self.outage;
        if known_flags.insert(name) && held_flags.len() < self.budget.sockets / SOCKETS_PER_FLAG {
            held_flags.extend(self.os.reserve(name));
        }
    }

    fn is_set(&self, flag: HostFlag) -> bool {
        let name = self.flag_name(flag);
        self.outage.known_flags.contains(&name) || self.os.is_reserved(name)
    }

    /// The link has no path, and TCP is not allowed. That is a fault at once, unless a path has
    /// worked before and so may come back.
    pub(super) fn await_link(
        &mut self,
        peer: Peer,
        required: RdmaRequired,
        is_transient: bool,
        sink: &mut impl Sink,
    ) {
        let Some(channel) = self.table.get(peer) else { return };
        let has_worked =
            || is_transient && self.is_set(HostFlag::RdmaWorked(&channel.contact.address));
        let since = channel.left_link_at.or_else(|| self.clock.now().filter(|_| has_worked()));
        let Some(since) = since else {
            let evidence = Evidence::Rdma(required).into();
            return self.fail(peer, Fault::Unreachable { peer, evidence }, sink);
        };
        let channel = self.table.entry(peer).channel;
        channel.left_link_at = Some(since);
        channel.link_deadline = Some((since + self.outage.limit() + LINK_SEARCH, required.into()));
        self.begin_outage(peer, sink);
    }

    /// No address of `peer` has accepted a connection.
    pub(super) fn handle_unreachable(
        &mut self,
        peer: Peer,
        failure: ConnectFailure,
        now: Instant,
        sink: &mut impl Sink,
    ) {
        let is_flagged = self.table.get(peer).is_some_and(|channel| {
            self.is_set(HostFlag::TcpLost)
                || self.is_set(HostFlag::Reached(&channel.contact.address))
        });
        let mut entry = self.table.entry(peer);
        entry.activate();
        let channel = entry.channel;
        if channel.route == Route::Datagram && !(failure.was_needed && channel.needs_connection()) {
            channel.datagrams.back_off();
            channel.disconnection = None;
            if !(channel.needs_connection() || self.is_draining || failure.shortage.is_some()) {
                sink.warning(Warning::NoPromotion { hosts: self.hosts(peer) });
            }
            return self.await_route(peer);
        }
        if channel.is_direct() && !channel.silence.is_silent {
            return;
        }
        if channel.is_released && failure.was_refused {
            return self.close_channel(peer, sink);
        }
        let (was_connected, began) = (channel.was_reached(), failure.began.unwrap_or(now));
        let disconnection =
            channel.disconnection.get_or_insert_with(|| Disconnection::new(began, None));
        disconnection.was_refused = failure.was_refused;
        if channel.route == Route::Link && !channel.is_connectionless {
            let is_due = !disconnection.was_refused
                && !disconnection.is_reported
                && now >= disconnection.at + LINK_FAILURE_TIME;
            disconnection.is_reported |= is_due;
            if is_due {
                sink.warning(Warning::TcpLost { hosts: self.hosts(peer) });
            }
            return;
        }
        if was_connected && failure.was_refused {
            if self.is_draining {
                // It finalized first, and its close record was lost.
                return self.close_channel(peer, sink);
            } else if channel.frames.is_drained() && !channel.has_direct_transfers {
                // It has all that we sent. Whether it should have ended is for its launcher to say.
                channel.link_deadline = None;
                return self.end_outage(peer, sink);
            }
        }
        let is_known = self.outage.known_until.is_some_and(|until| now < until);
        let is_outage = !failure.was_refused
            && failure.shortage.is_none()
            && (was_connected || is_known || is_flagged);
        // Only a connect that began after the time-out shows that the outage has outlasted it.
        let since = disconnection.at.max(channel.left_link_at.unwrap_or(disconnection.at));
        if is_outage && began < since + self.outage.limit() {
            return self.begin_outage(peer, sink);
        }
        if channel.is_released {
            return self.close_channel(peer, sink);
        }
        let ends = [&self.connector.me, &channel.contact].map(|it| it.rank_on_host());
        if let Some(error) = failure.shortage {
            let fault = Fault::system(&ends[0], &format!("reach {}", ends[1]), error);
            return self.fail(peer, fault, sink);
        }
        let Some(channel) = self.table.get(peer) else { return };
        let lost_rdma = Some(self.link_detail(channel)).filter(|detail| !detail.is_empty());
        let lost_tcp = channel.disconnection.as_ref().and_then(|it| it.cause.as_ref());
        let evidence = Evidence::Tcp(ConnectLog {
            ends,
            was_connected,
            lost_rdma: lost_rdma.or_else(|| self.describe_datagrams(channel)),
            lost_tcp: lost_tcp.map(io::Error::to_string),
            tried: failure.tried,
            was_refused: failure.was_refused,
        });
        // A firewall can refuse a first connection too, so that proves no death.
        let fault = match (is_outage, was_connected) {
            (true, _) => self.outage.path_lost(peer, evidence),
            (false, true) => Fault::PeerFailed { peer, evidence: evidence.into() },
            (false, false) => Fault::Unreachable { peer, evidence: evidence.into() },
        };
        self.fail(peer, fault, sink);
    }

    /// Reconnects to the lost peers. A silent host gets one attempt each time, however many ranks
    /// it has.
    pub(super) fn reconnect_lost(&mut self) {
        // A released peer is tried after a refusal too, which then closes its channel.
        let is_wanted =
            |it: &Channel| it.wants_reconnect() || (it.is_released && it.disconnection.is_some());
        let is_due =
            |channel: &&Channel| is_wanted(channel) && !self.connector.is_connecting(channel.peer);
        let mut due: Vec<_> = self.table.active().filter(is_due).collect();
        if due.is_empty() {
            return;
        }
        let connected = self.table.active().filter(|channel| channel.stream.is_some());
        let answering: HashSet<_> = connected.map(|channel| &channel.contact.address.ips).collect();
        let mut tried_hosts = HashSet::default();
        due.retain(|channel| {
            let host = &channel.contact.address.ips;
            answering.contains(host) || tried_hosts.insert(host)
        });
        for peer in Vec::from_iter(due.into_iter().map(|channel| channel.peer)) {
            self.await_route(peer);
        }
    }

    /// Sets the host flags that apply, and clears the rest.
    pub(super) fn update_flags(&mut self, now: Instant, sink: &mut impl Sink) {
        let is_silent = |channel: &Channel| match (&channel.stream, &channel.disconnection) {
            (Some(stream), _) => stream.keepalive.as_ref().is_some_and(|it| it.is_overdue()),
            (None, Some(disconnection)) => channel.was_reached() && !disconnection.was_refused,
            (None, None) => false,
        };
        if self.table.active().any(is_silent) {
            let reservation = self.outage.tcp_lost.take().map(|(reservation, _)| reservation);
            let reservation =
                reservation.or_else(|| self.os.reserve(self.flag_name(HostFlag::TcpLost)).ok());
            // A first connect that began in the outage may fail this long after its end.
            self.outage.tcp_lost =
                reservation.map(|reservation| (reservation, now + self.connector.timeout));
        }
        self.outage.tcp_lost.take_if(|(_, until)| now >= *until);
        self.report_outage(sink);
        self.outage.reporter.take_if(|(_, until)| !self.outage.is_reported && now >= *until);
    }

    fn begin_outage(&mut self, peer: Peer, sink: &mut impl Sink) {
        if self.outage.peers.insert(peer) && self.outage.peers.len() == 1 {
            self.report_outage(sink);
        }
    }

    pub(super) fn is_in_outage(&self, peer: Peer) -> bool {
        self.outage.peers.contains(&peer)
    }

    /// Warns of an outage, unless this rank or another of its host has.
    fn report_outage(&mut self, sink: &mut impl Sink) {
        let waiting = self.outage.peers.first().and_then(|&peer| self.table.get(peer));
        let (Some(channel), Some(now), false) =
            (waiting, self.clock.now(), self.outage.is_reported)
        else {
            return;
        };
        if self.outage.is_aggregated && self.outage.reporter.is_none() {
            match self.os.reserve(self.flag_name(HostFlag::Reporter)) {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => return,
                reservation => {
                    self.outage.reporter = reservation.ok().map(|reservation| (reservation, now))
                }
            }
        }
        (self.outage.is_reported, self.outage.reports) = (true, self.outage.reports + 1);
        let rdma_failure = channel.link_deadline.as_ref().filter(|_| channel.stream.is_some());
        sink.warning(Warning::OutageBegan {
            from: self.connector.me.address.host.clone(),
            to: channel.contact.address.host.clone(),
            rdma_failure: rdma_failure.map(|(_, required)| required.explain().summary),
            timeout_seconds: self.outage.seconds,
            number: self.outage.reports,
        });
    }

    /// Frames for `peer` have a route again, or need none.
    pub(super) fn end_outage(&mut self, peer: Peer, sink: &mut impl Sink) {
        let outage = &mut self.outage;
        let was_last = outage.peers.remove(&peer) && outage.peers.is_empty();
        if !was_last || !std::mem::take(&mut outage.is_reported) {
            return;
        }
        if let (Some((_, until)), Some(now)) = (&mut outage.reporter, self.clock.now()) {
            *until = now + REPORTER_LINGER;
        }
        sink.warning(Warning::OutageEnded { number: outage.reports });
    }

    /// After a fault, the end of the outage is not reported.
    pub(super) fn abandon_outage(&mut self) {
        self.outage.is_reported = false;
        self.outage.peers.clear();
    }
}
