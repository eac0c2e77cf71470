//! One end's part in one try of a path.

use std::io;
use std::net::{IpAddr, SocketAddr};

use weft_settings::rdma::Connect;
use weft_settings::{Ports, Value};
use weft_verbs::inventory::Protocol;
use weft_verbs::{Device, Error, Route, Verbs};

use super::choice::{Abilities, Adjustments, End, Terms};
use super::credits::MAX_WINDOW;
use super::messages::{Invitation, Offer, Remedy, Setback, Trial};
use super::rails::{Place, Rails};
use super::shortage;
use super::watchdog::Watchdog;
use crate::link::Events;
use crate::peer::Peer;
use crate::random::random;

/// DSCP 26 with ECN. It is UCX's default, so switches are often lossless only there.
const LOSSLESS_CLASS: u8 = 106;

pub struct Attempt {
    pub place: Place,
    pub offer: Offer,
    /// Known once the peer's offer is.
    pub terms: Option<Terms>,
    pub trial: Trial,
    /// Whether our queue pair is still being connected. A notice says when it is.
    pub is_resolving: bool,
    /// Whether the connection goes through rdma_cm.
    is_call: bool,
    /// Which of the trial's ends is ours.
    side: usize,
    traffic_class: u8,
}

impl Attempt {
    /// Makes our queue pair.
    pub fn begin<V: Verbs>(
        peer: Peer,
        trial: &Trial,
        side: usize,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) -> Result<Self, Setback> {
        let end = &trial.ends[side];
        let first_packet = random::<u32>() & 0xff_ffff;
        let place = (rails.add_connection(peer, end))
            .map_err(|error| shortage::setback(error, (&end.device, peer), rails, events))?;
        let (device, connection) = rails[place].connection(place.connection());
        let port = match device.port_limits(end.port) {
            Ok(port) => port,
            Err(error) => {
                rails[place].release(place.connection(), events);
                return Err(next_path(error));
            }
        };
        let offer = Offer {
            queue_pair: connection.number,
            first_packet,
            lid: port.lid,
            window: connection.credits.window(),
            abilities: Abilities {
                mtu: port.mtu,
                message_bytes: port.message_bytes,
                needs_route_header: port.needs_route_header,
                reads: device.limits().reads,
            },
            ping_target: connection.ping_target(),
        };
        let usual_class = match end.address.protocol {
            Protocol::RoceV2 => port.traffic_class.unwrap_or(LOSSLESS_CLASS),
            _ => 0,
        };
        Ok(Self {
            place,
            offer,
            terms: None,
            trial: trial.clone(),
            is_resolving: false,
            is_call: false,
            side,
            traffic_class: rails.settings().rdma_traffic_class.unwrap_or(usual_class),
        })
    }

    pub fn protocol(&self) -> Protocol {
        self.ours().address.protocol
    }

    fn ours(&self) -> &End {
        &self.trial.ends[self.side]
    }

    fn theirs(&self) -> &End {
        &self.trial.ends[1 - self.side]
    }

    /// The follower's step. Afterwards it waits for probes.
    pub fn accept<V: Verbs>(
        &mut self,
        theirs: &Offer,
        rails: &mut Rails<V>,
    ) -> Result<Option<Invitation>, Setback> {
        let route = self.agree(theirs, rails)?;
        let is_asked = rails.settings().rdma_connect == Connect::Rdmacm
            && !self.trial.adjustments.avoid_rdma_cm;
        if self.protocol() != Protocol::Iwarp && !is_asked {
            return self.connect(&route, rails).map(|()| None);
        }
        // Elsewhere, rdma_cm's ports are not TCP's, and no firewall sees them.
        let range = rails.call_ports.filter(|_| self.protocol() == Protocol::Iwarp);
        self.through_rdma_cm(&route, rails, |device, pair, ip| {
            let proof = random();
            let port = listen_within(range, |port| {
                let at = SocketAddr::new(ip, port);
                device.expect_call(pair, at, proof, route.depths, route.traffic_class)
            })?;
            Ok(Some(Invitation { ip, port, proof }))
        })
    }

    /// The leader's step. It sends the probes, or starts the connection that they wait for.
    pub fn proceed<V: Verbs>(
        &mut self,
        theirs: &Offer,
        invitation: Option<Invitation>,
        rails: &mut Rails<V>,
    ) -> Result<(), Setback> {
        let route = self.agree(theirs, rails)?;
        let Some(Invitation { ip, port, proof }) = invitation else {
            self.connect(&route, rails)?;
            return if self.is_resolving { Ok(()) } else { self.send_probes(rails) };
        };
        self.through_rdma_cm(&route, rails, |device, pair, from| {
            let to = SocketAddr::new(ip, port);
            (device.call(pair, from, to, proof, route.depths, route.traffic_class))
                .map_err(|error| error.to_string())
        })
    }

    /// Takes our end's `step` in a call, which gets our IP address.
    fn through_rdma_cm<V: Verbs, T>(
        &mut self,
        route: &Route,
        rails: &mut Rails<V>,
        step: impl FnOnce(
            &V::Device,
            &mut <V::Device as Device>::QueuePair,
            IpAddr,
        ) -> Result<T, String>,
    ) -> Result<T, Setback> {
        self.is_call = true;
        let (device, connection) = rails[self.place].connection(self.place.connection());
        let pair = &mut connection.queue.pair;
        if self.protocol() != Protocol::Iwarp {
            device.prepare_call(pair, route);
        }
        let ip = device.call_address(&self.ours().address).map_err(|error| error.to_string());
        let outcome = ip.and_then(|ip| step(device, pair, ip));
        outcome.map_err(|text| self.after_failure(text, Remedy::NextPath, rails))
    }

    pub fn send_probes<V: Verbs>(&self, rails: &mut Rails<V>) -> Result<(), Setback> {
        let Some(terms) = self.terms else { return Ok(()) };
        // iWARP cuts its packets to the interface's MTU, whatever the port reports.
        let bytes = if self.protocol() == Protocol::Iwarp { 4096 } else { terms.mtu };
        let (device, connection) = rails[self.place].connection(self.place.connection());
        connection.send_probes(device, bytes).map_err(next_path)
    }

    pub fn probes_sent<V: Verbs>(&self, rails: &mut Rails<V>) -> u64 {
        rails[self.place].connection(self.place.connection()).1.probes_sent()
    }

    /// Starts what only a proven path needs.
    pub fn finish<V: Verbs>(&self, theirs: &Offer, rails: &mut Rails<V>) {
        let (_, connection) = rails[self.place].connection(self.place.connection());
        if self.protocol() == Protocol::Iwarp && connection.transfers.are_possible() {
            connection.watchdog = Some(Watchdog::new(theirs.ping_target));
        }
    }

    /// What the user should hear about a path that has been proved. The launcher shows each text
    /// once, and puts all who sent it in the place of `{ranks}`.
    pub fn warnings<V: Verbs>(&self, rails: &Rails<V>) -> Vec<String> {
        let (adjustments, device) = (self.trial.adjustments, &self.ours().device);
        let narrow = self.terms.filter(|_| adjustments.most_mtu.is_some()).map(|terms| {
            format!(
                "RDMA carries only {} B a packet for {{ranks}}, less than their ports offer\n  \
                 cause    something between the hosts drops frames of the hosts' MTU\n  \
                 fix      raise the MTU of the switches, or lower that of the interfaces",
                terms.mtu
            )
        });
        let failure = rails.rdma_cm_failure.as_ref().filter(|_| adjustments.avoid_rdma_cm);
        let without_cm = failure.map(|failure| {
            format!(
                "rdma_cm failed for {{ranks}}, so RDMA was set up without it\n  \
                 tried    {device}: {failure}\n  \
                 fix      give the port an IP address, install librdmacm1 and run `modprobe \
                 rdma_ucm`; or do not ask for rdmacm"
            )
        });
        narrow.into_iter().chain(without_cm).collect()
    }

    /// What `--report` adds to the description of the path.
    pub fn detail(&self, theirs: &Offer) -> String {
        let Some(terms) = self.terms.filter(|_| self.protocol() != Protocol::Iwarp) else {
            return String::new();
        };
        let mut offered = [self.offer.abilities.mtu, theirs.abilities.mtu];
        offered.rotate_left(self.side);
        let mut text = format!(", MTU {}", terms.mtu);
        if offered != [terms.mtu; 2] {
            text += &format!(" (the ports offer {} and {})", offered[0], offered[1]);
        }
        if self.is_call { text + ", through rdma_cm" } else { text }
    }

    /// Explains a connection that failed or fell silent, for the reason `symptom`.
    pub fn diagnose<V: Verbs>(&self, symptom: String, rails: &mut Rails<V>) -> Setback {
        let only_small_passed = self.probes_sent(rails) == 1 && self.protocol() != Protocol::Iwarp;
        let Some(Terms { mtu, .. }) = self.terms.filter(|_| only_small_passed) else {
            return self.after_failure(symptom, Remedy::Unanswered, rails);
        };
        // 1024 is what fits an ordinary Ethernet frame.
        let most_mtu = Some((mtu / 2).min(1024));
        let smaller = Remedy::Adjust(Adjustments { most_mtu, ..self.trial.adjustments });
        Setback {
            text: format!("a small packet arrived, and one of {mtu} B did not"),
            remedy: if mtu > 512 { smaller } else { Remedy::NextPath },
        }
    }

    /// InfiniBand and RoCE do not need rdma_cm, so a path that fails with it is tried without.
    fn after_failure<V: Verbs>(
        &self,
        text: String,
        remedy: Remedy,
        rails: &mut Rails<V>,
    ) -> Setback {
        if !self.is_call || self.protocol() == Protocol::Iwarp {
            return Setback { text, remedy };
        }
        rails.rdma_cm_failure = Some(text.clone());
        let adjustments = Adjustments { avoid_rdma_cm: true, ..self.trial.adjustments };
        Setback { text, remedy: Remedy::Adjust(adjustments) }
    }

    /// Settles the terms, and returns the way to the peer's queue pair.
    fn agree<V: Verbs>(&mut self, theirs: &Offer, rails: &mut Rails<V>) -> Result<Route, Setback> {
        if !(2..=MAX_WINDOW).contains(&theirs.window) {
            let text = format!("the peer offered {} credits", theirs.window);
            return Err(Setback { text, remedy: Remedy::NextPath });
        }
        let terms = Terms::agree(
            self.protocol(),
            self.trial.adjustments,
            self.offer.abilities,
            theirs.abilities,
        );
        let (_, connection) = rails[self.place].connection(self.place.connection());
        connection.credits.start(theirs.window);
        connection.transfers.start(terms.reads.outgoing, terms.piece_bytes);
        self.terms = Some(terms);
        let settings = rails.settings();
        let route_header = (self.ours().address.index, self.theirs().address.gid);
        Ok(Route {
            port: self.ours().port,
            remote_lid: theirs.lid,
            remote_number: theirs.queue_pair,
            route_header: terms.uses_route_header.then_some(route_header),
            mtu: terms.mtu,
            first_packet_out: self.offer.first_packet,
            first_packet_in: theirs.first_packet,
            depths: terms.reads,
            service_level: settings.rdma_service_level,
            traffic_class: self.traffic_class,
            ack_timeout: settings.rdma_ack_timeout,
        })
    }

    fn connect<V: Verbs>(&mut self, route: &Route, rails: &mut Rails<V>) -> Result<(), Setback> {
        let (device, connection) = rails[self.place].connection(self.place.connection());
        let Err(error) = device.connect(&mut connection.queue.pair, route) else { return Ok(()) };
        match error.errno {
            libc::EINPROGRESS => {
                self.is_resolving = true;
                Ok(())
            }
            // Older kernels and libraries do not say that a virtual function needs the header.
            libc::EINVAL if route.route_header.is_none() => {
                let adjustments =
                    Adjustments { force_route_header: true, ..self.trial.adjustments };
                Err(Setback { text: error.to_string(), remedy: Remedy::Adjust(adjustments) })
            }
            libc::ETIMEDOUT => Err(Setback { text: error.to_string(), remedy: Remedy::Unanswered }),
            _ => Err(next_path(error)),
        }
    }
}

/// Returns the port that `listen` has taken.
fn listen_within(
    range: Option<Ports>,
    mut listen: impl FnMut(u16) -> Result<u16, Error>,
) -> Result<u16, String> {
    let as_io =
        |error: Error| io::Error::new(io::Error::from_raw_os_error(error.errno).kind(), error);
    Ports::listen_within(range, |port| listen(port).map_err(as_io)).map_err(|error| match range {
        Some(range) if error.kind() == io::ErrorKind::AddrInUse => format!(
            "every port of WEFT_TCP_PORTS={} is in use\n  \
             fix      allow two ports for each rank of a host, since iWARP takes one of its own",
            range.show()
        ),
        _ => error.to_string(),
    })
}

fn next_path(error: Error) -> Setback {
    Setback { text: error.to_string(), remedy: Remedy::NextPath }
}
