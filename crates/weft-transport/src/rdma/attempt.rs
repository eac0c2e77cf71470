//! One end's part in one try of a path.

use std::net::SocketAddr;

use weft_verbs::inventory::Protocol;
use weft_verbs::{Device, Error, Route, Verbs};

use super::choice::{Abilities, Adjustments, End, Terms};
use super::credits::MAX_WINDOW;
use super::messages::{Invitation, Offer, Remedy, Setback, Trial};
use super::rails::{Place, Rails};
use super::watchdog::Watchdog;
use crate::link::Events;
use crate::peer::Peer;
use crate::random::random;

/// Finding a MAC address can time out merely because many ranks ask at once.
const RESOLVE_TRIES: usize = 3;

pub struct Attempt {
    pub place: Place,
    pub offer: Offer,
    /// Known once the peer's offer is.
    pub terms: Option<Terms>,
    pub trial: Trial,
    /// Which of the trial's ends is ours.
    side: usize,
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
        let place = rails.add_connection(peer, end).map_err(|error| Setback {
            text: explain(error, rails.memlock()),
            remedy: Remedy::AvoidDevice,
        })?;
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
        Ok(Self { place, offer, terms: None, trial: trial.clone(), side })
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
        let terms = self.agree(theirs, rails)?;
        if self.protocol() != Protocol::Iwarp {
            return self.connect(theirs, terms, rails).map(|()| None);
        }
        let class = rails.settings().rdma_traffic_class;
        let (device, connection) = rails[self.place].connection(self.place.connection());
        let (at, proof) = (self.ours().address.ip(), random());
        let port = device.expect_call(&mut connection.queue.pair, at, proof, terms.reads, class);
        Ok(Some(Invitation { port: port.map_err(next_path)?, proof }))
    }

    /// The leader's step. It sends the probes, or on iWARP makes the call that they wait for.
    pub fn proceed<V: Verbs>(
        &mut self,
        theirs: &Offer,
        invitation: Option<Invitation>,
        rails: &mut Rails<V>,
    ) -> Result<(), Setback> {
        let terms = self.agree(theirs, rails)?;
        let Some(Invitation { port, proof }) = invitation else {
            self.connect(theirs, terms, rails)?;
            return self.send_probes(rails);
        };
        let class = rails.settings().rdma_traffic_class;
        let (device, connection) = rails[self.place].connection(self.place.connection());
        let (from, to) =
            (self.ours().address.ip(), SocketAddr::new(self.theirs().address.ip(), port));
        device
            .call(&mut connection.queue.pair, from, to, proof, terms.reads, class)
            .map_err(next_path)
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

    /// Explains a connection that failed or fell silent, for the reason `symptom`.
    pub fn diagnose<V: Verbs>(&self, symptom: String, rails: &mut Rails<V>) -> Setback {
        let only_small_passed = self.probes_sent(rails) == 1 && self.protocol() != Protocol::Iwarp;
        let Some(Terms { mtu, .. }) = self.terms.filter(|_| only_small_passed) else {
            return Setback { text: symptom, remedy: Remedy::NextPath };
        };
        // 1024 is what fits an ordinary Ethernet frame.
        let most_mtu = Some((mtu / 2).min(1024));
        let smaller = Remedy::Adjust(Adjustments { most_mtu, ..self.trial.adjustments });
        Setback {
            text: format!("a small packet arrived, and one of {mtu} B did not"),
            remedy: if mtu > 512 { smaller } else { Remedy::NextPath },
        }
    }

    fn agree<V: Verbs>(&mut self, theirs: &Offer, rails: &mut Rails<V>) -> Result<Terms, Setback> {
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
        Ok(*self.terms.insert(terms))
    }

    fn connect<V: Verbs>(
        &self,
        theirs: &Offer,
        terms: Terms,
        rails: &mut Rails<V>,
    ) -> Result<(), Setback> {
        let settings = rails.settings();
        let route_header = (self.ours().address.index, self.theirs().address.gid);
        let route = Route {
            port: self.ours().port,
            remote_lid: theirs.lid,
            remote_number: theirs.queue_pair,
            route_header: terms.uses_route_header.then_some(route_header),
            mtu: terms.mtu,
            first_packet_out: self.offer.first_packet,
            first_packet_in: theirs.first_packet,
            depths: terms.reads,
            service_level: settings.rdma_service_level,
            traffic_class: settings.rdma_traffic_class,
            ack_timeout: settings.rdma_ack_timeout,
        };
        let (device, connection) = rails[self.place].connection(self.place.connection());
        let mut connected = device.connect(&mut connection.queue.pair, &route);
        for _ in 1..RESOLVE_TRIES {
            if connected.is_err_and(|error| error.errno == libc::ETIMEDOUT) {
                connected = device.connect(&mut connection.queue.pair, &route);
            }
        }
        connected.map_err(|error| match error.errno {
            // Older kernels and libraries do not say that a virtual function needs the header.
            libc::EINVAL if !terms.uses_route_header => {
                let adjustments =
                    Adjustments { force_route_header: true, ..self.trial.adjustments };
                Setback { text: error.to_string(), remedy: Remedy::Adjust(adjustments) }
            }
            _ => next_path(error),
        })
    }
}

fn next_path(error: Error) -> Setback {
    Setback { text: error.to_string(), remedy: Remedy::NextPath }
}

/// Adds the likely cause to a failure to open a device or to make a queue pair.
fn explain(error: Error, memlock: Option<u64>) -> String {
    match (error.verb, error.errno, memlock) {
        ("ibv_open_device", ..) => {
            format!("{error}; the device may have too few contexts for this many ranks")
        }
        ("ibv_create_qp", libc::EOPNOTSUPP, _) => {
            format!("{error}; the device has no reliable connections")
        }
        (_, libc::ENOMEM | libc::EPERM | libc::EAGAIN, Some(limit)) => format!(
            "{error}; a rank may lock only {} KiB of memory: raise memlock in \
             /etc/security/limits.conf, with LimitMEMLOCK= or with --ulimit memlock",
            limit >> 10
        ),
        _ => error.to_string(),
    }
}
