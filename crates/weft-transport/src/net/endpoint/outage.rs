//! Waiting for peers that no path reaches: calling them again, telling the user, and giving up.

use std::collections::BTreeSet;
use std::io;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use weft_settings::Settings;
use weft_settings::launch::describe_wait;

use super::Endpoint;
use crate::link::{Link, pair_warning};
use crate::net::address::Contact;
use crate::net::channel::{Channel, Loss, Route};
use crate::net::dial::{BRIEF, Unreachable};
use crate::net::marker::Marker;
use crate::net::os::Reservation;
use crate::peer::Peer;
use crate::post::{Fault, Sink};

/// After this long without TCP, a link that had died too would have said so.
const LINK_PROVEN: Duration = Duration::from_secs(20);

/// The time that RDMA needs to find a path once there is one.
const LINK_SEARCH: Duration = Duration::from_secs(12);

/// The host's other ranks have recovered by then, unless their outage goes on.
const REPORTER_LINGER: Duration = Duration::from_secs(10);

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
    /// By name. `None` where another rank holds it.
    rdma_worked: HashMap<u64, Option<Reservation>>,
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
            rdma_worked: HashMap::default(),
        }
    }

    fn limit(&self) -> Duration {
        Duration::from_secs(if self.seconds == 0 { u32::MAX } else { self.seconds }.into())
    }

    /// The fix in the error about a peer that was waited for.
    fn advice(&self) -> String {
        format!(
            "check the hosts, the cables and the switches; raise WEFT_HOST_TIMEOUT to wait longer \
             than {} s",
            self.seconds
        )
    }

    /// Marks a warning for the launcher, which merges those of all hosts. The count keeps a second
    /// outage from being taken for a repeat.
    fn warning(&self, text: &str, change: &str) -> String {
        format!("{text}\n{{outage}} {change} {}", self.reports)
    }
}

impl<L: Link> Endpoint<L> {
    fn marker_name(&self, marker: Marker) -> u64 {
        marker.name(self.connector.me.name.job)
    }

    /// Takes the launcher's word that some host cannot be reached just now.
    pub fn note_outage(&mut self) {
        self.outage.known_until = self.clock.now().map(|now| now + self.connector.timeout);
    }

    /// Where TCP is forbidden, lets this host's other ranks know that RDMA to `peer`'s host works.
    pub(super) fn note_link_works(&mut self, peer: Peer) {
        let Some(channel) = self.table.get(peer).filter(|_| !self.allows_tcp) else { return };
        let name = self.marker_name(Marker::RdmaWorked(&channel.contact.address));
        self.outage.rdma_worked.entry(name).or_insert_with(|| self.os.reserve(name).ok());
    }

    /// The link has no path, and TCP is forbidden. Ends the job with `fault`: at once, unless a
    /// path has worked before and so may come back.
    pub(super) fn await_link(
        &mut self,
        peer: Peer,
        (Fault(text), is_transient): (Fault, bool),
        sink: &mut impl Sink,
    ) {
        let Some(channel) = self.table.get(peer) else { return };
        let name = self.marker_name(Marker::RdmaWorked(&channel.contact.address));
        let has_worked = || is_transient && self.os.is_reserved(name);
        let since = channel.left_link_at.or_else(|| self.clock.now().filter(|_| has_worked()));
        let Some(since) = since else { return self.fail(peer, Fault(text), sink) };
        let fault = Fault(format!("{text}\n  fix      {}", self.outage.advice()));
        let channel = self.table.entry(peer).channel;
        channel.left_link_at = Some(since);
        channel.doom = Some((since + self.outage.limit() + LINK_SEARCH, fault));
        self.begin_outage(peer, sink);
    }

    /// A dial has found no address of `peer` that works.
    pub(super) fn handle_unreachable(
        &mut self,
        peer: Peer,
        unreachable: Unreachable,
        now: Instant,
        sink: &mut impl Sink,
    ) {
        let tcp_lost = self.marker_name(Marker::TcpLost);
        let channel = self.table.entry(peer).channel;
        if channel.is_released && unreachable.was_refused {
            return self.part_with(peer, sink);
        }
        let was_connected = channel.generation > 0;
        let loss = channel.loss.get_or_insert_with(|| Loss::new(now, None));
        loss.was_refused = unreachable.was_refused;
        if channel.route == Route::Link {
            let is_news = !loss.was_refused && !loss.is_reported && now >= loss.at + LINK_PROVEN;
            loss.is_reported |= is_news;
            if is_news {
                let hosts = self.hosts(peer);
                let what =
                    "have lost their TCP network; RDMA goes on, but cannot change rails without it";
                sink.warning(pair_warning(
                    &format!("{} {what}", hosts.join(" and ")),
                    &hosts,
                    what,
                ));
            }
            return;
        }
        if was_connected && unreachable.was_refused {
            if self.is_draining {
                // It finalized first, and its goodbye was lost.
                return self.part_with(peer, sink);
            } else if channel.frames.is_drained() {
                // It has all that we sent. Whether it should have ended is for its launcher to say.
                channel.doom = None;
                return self.end_outage(peer, sink);
            }
        }
        let is_known = self.outage.known_until.is_some_and(|until| now < until);
        let is_outage = !unreachable.was_refused
            && unreachable.shortage.is_none()
            && (was_connected || is_known || self.os.is_reserved(tcp_lost));
        // Only a dial that began after the limit shows that the outage has outlasted it.
        let since = loss.at.max(channel.left_link_at.unwrap_or(loss.at));
        if is_outage && now < since + self.outage.limit() + BRIEF {
            return self.begin_outage(peer, sink);
        }
        if channel.is_released {
            return self.part_with(peer, sink);
        }
        let advice = is_outage.then(|| self.outage.advice());
        let fault = explain(&self.connector.me, channel, &unreachable, advice);
        self.fail(peer, fault, sink);
    }

    /// Dials the lost peers again. A host that does not answer gets one new dial each time, however
    /// many ranks it has.
    pub(super) fn redial(&mut self) {
        // A released peer is dialled after a refusal too, which then ends its channel.
        let is_wanted = |it: &Channel| it.is_sought() || (it.is_released && it.loss.is_some());
        let is_due =
            |channel: &&Channel| is_wanted(channel) && !self.connector.is_dialling(channel.peer);
        let mut due: Vec<_> = self.table.iter().filter(is_due).collect();
        if due.is_empty() {
            return;
        }
        let connected = self.table.iter().filter(|channel| channel.stream.is_some());
        let answering: HashSet<_> = connected.map(|channel| &channel.contact.address.ips).collect();
        let mut dialled = HashSet::default();
        due.retain(|channel| {
            let host = &channel.contact.address.ips;
            answering.contains(host) || dialled.insert(host)
        });
        for peer in Vec::from_iter(due.into_iter().map(|channel| channel.peer)) {
            self.await_route(peer);
        }
    }

    /// Holds the markers that are needed, and releases the rest.
    pub(super) fn update_markers(&mut self, now: Instant, sink: &mut impl Sink) {
        let is_silent = |channel: &Channel| match (&channel.stream, &channel.loss) {
            (Some(stream), _) => stream.silence.has_begun(),
            (None, Some(loss)) => channel.generation > 0 && !loss.was_refused,
            (None, None) => false,
        };
        if self.table.iter().any(is_silent) {
            let held = self.outage.tcp_lost.take().map(|(held, _)| held);
            let held = held.or_else(|| self.os.reserve(self.marker_name(Marker::TcpLost)).ok());
            // A first dial that began in the outage may fail this long after its end.
            self.outage.tcp_lost = held.map(|held| (held, now + self.connector.timeout));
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
            match self.os.reserve(self.marker_name(Marker::Reporter)) {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => return,
                held => self.outage.reporter = held.ok().map(|held| (held, now)),
            }
        }
        (self.outage.is_reported, self.outage.reports) = (true, self.outage.reports + 1);
        let (here, there) = (&self.connector.me.address.host, &channel.contact.address.host);
        let (way, cause) = match (&channel.stream, &channel.doom) {
            (Some(_), Some((_, Fault(why)))) => (" over RDMA", why.lines().next().unwrap_or(why)),
            _ => ("", NO_NETWORK),
        };
        let wait = describe_wait(self.outage.seconds);
        let text = format!("{here} cannot reach {there}{way}; {wait}\n  cause    {cause}");
        sink.warning(self.outage.warning(&text, "begins"));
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
        sink.warning(outage.warning("the outage is over, and the job goes on", "ends"));
    }

    /// The job ends, so the outage never does.
    pub(super) fn abandon_outage(&mut self) {
        self.outage.is_reported = false;
        self.outage.peers.clear();
    }
}

const NO_NETWORK: &str = "no network between the hosts works, or that host is down";

/// A host that refuses the connection is alive, so its rank is not. Silence is the network's.
/// `advice` is given for an outage that has been waited for.
fn explain(
    here: &Contact,
    channel: &Channel,
    unreachable: &Unreachable,
    advice: Option<String>,
) -> Fault {
    let there = &channel.contact;
    let mut text = format!(
        "rank {} on {} {} rank {} on {}",
        here.name.rank,
        here.address.host,
        if channel.generation > 0 { "lost its connection to" } else { "cannot reach" },
        there.name.rank,
        there.address.host,
    );
    if let Some(shortage) = &unreachable.shortage {
        return Fault(format!("{text}: {shortage}"));
    }
    if !channel.link_detail.is_empty() {
        text += &format!("\n  lost     RDMA from {}", channel.link_detail);
    }
    if let Some(error) = channel.loss.as_ref().and_then(|loss| loss.cause.as_ref()) {
        text += &format!("\n  lost     TCP: {error}");
    }
    for attempt in &unreachable.tried {
        text += &format!("\n  tried    {attempt}");
    }
    let allow =
        "allow TCP between the hosts, or set WEFT_TCP_INTERFACE to a network that they share";
    let (cause, fix) = match &advice {
        Some(advice) => (NO_NETWORK, advice.as_str()),
        None if channel.generation > 0 => (
            "that rank has ended; its host still answers",
            "look for that rank's own error, and for a crash or a kill in its host's log",
        ),
        None if unreachable.was_refused => {
            ("that rank has ended, or a firewall rejects the connection", allow)
        }
        None => ("a firewall drops the connection, or there is no route", allow),
    };
    Fault(format!("{text}\n  cause    {cause}\n  fix      {fix}"))
}
