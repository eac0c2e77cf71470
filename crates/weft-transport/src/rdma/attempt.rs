//! One end's queue pair in one attempt to connect over a path.

use std::io;
use std::net::{IpAddr, SocketAddr};

use weft_diagnostic::{Explanation, Label, Warning};
use weft_settings::rdma::Connect;
use weft_settings::{Ports, Value};
use weft_verbs::inventory::Protocol;
use weft_verbs::{AddressAttributes, Device, Error, PathAttributes, Verbs};

use super::choice::{self, End, PathParameters, PortCapabilities, Workarounds};
use super::connection::ConnectionError;
use super::credits::{LEAST_WINDOW, MAX_WINDOW};
use super::messages::{ListenAddress, PathConfig, QpInfo, Recovery, SetupError};
use super::rails::{ConnectionId, Rails};
use super::watchdog::Watchdog;
use crate::link::Events;
use crate::random::random;

pub struct Attempt {
    pub id: ConnectionId,
    pub qp: QpInfo,
    /// Known once the peer's [`QpInfo`] has arrived.
    pub parameters: Option<PathParameters>,
    pub config: PathConfig,
    /// Our queue pair is on its way to RTS without rdma_cm. An event says when it is there.
    pub is_connecting: bool,
    /// Whether the connection goes through rdma_cm.
    uses_cm: bool,
    /// Which of the path's ends is ours.
    side: usize,
    traffic_class: u8,
}

impl Attempt {
    /// Takes over a new connection.
    pub fn begin<V: Verbs>(
        id: ConnectionId,
        config: &PathConfig,
        side: usize,
        rails: &mut Rails<V>,
        events: &mut impl Events,
    ) -> Result<Self, SetupError> {
        let end = &config.ends[side];
        let psn = random::<u32>() & 0xff_ffff;
        let port = rails[id].port_limits(end.port).map_err(|error| {
            rails[id].release(id.connection(), events);
            next_path(error)
        })?;
        let first_window = rails[id].first_window(id.connection());
        let (device, connection) = rails[id].connection(id.connection());
        let qp = QpInfo {
            queue_pair: connection.number,
            psn,
            lid: port.lid,
            window: connection.credits.window(),
            first_window,
            capabilities: PortCapabilities {
                mtu: port.mtu,
                message_bytes: port.message_bytes,
                needs_grh: port.needs_grh,
                reads: device.limits().reads,
            },
            ping_target: connection.ping_target(),
        };
        Ok(Self {
            id,
            qp,
            parameters: None,
            config: config.clone(),
            is_connecting: false,
            uses_cm: false,
            side,
            traffic_class: choice::traffic_class(
                rails.settings(),
                end.address.protocol,
                port.traffic_class,
            ),
        })
    }

    pub fn protocol(&self) -> Protocol {
        self.ours().address.protocol
    }

    fn ours(&self) -> &End {
        &self.config.ends[self.side]
    }

    fn theirs(&self) -> &End {
        &self.config.ends[1 - self.side]
    }

    /// The follower's step. Afterwards it waits for probes.
    pub fn accept<V: Verbs>(
        &mut self,
        theirs: &QpInfo,
        rails: &mut Rails<V>,
    ) -> Result<Option<ListenAddress>, SetupError> {
        let path = self.negotiate(theirs, rails)?;
        let is_asked = rails.settings().rdma_connect == Connect::Rdmacm
            && !self.config.workarounds.avoid_rdma_cm;
        if self.protocol() != Protocol::Iwarp && !is_asked {
            return self.connect(&path, rails).map(|()| None);
        }
        // Elsewhere, rdma_cm's ports are not TCP's, and no firewall sees them.
        let range = rails.cm_ports.filter(|_| self.protocol() == Protocol::Iwarp);
        self.through_rdma_cm(&path, rails, |device, pair, ip| {
            let private_data = random();
            let port = listen_within(range, |port| {
                let at = SocketAddr::new(ip, port);
                device.cm_listen(pair, at, private_data, path.depths, path.address.traffic_class)
            })?;
            Ok(Some(ListenAddress { ip, port, private_data }))
        })
    }

    /// The leader's step: starts to connect. The probes follow once that is done.
    pub fn proceed<V: Verbs>(
        &mut self,
        theirs: &QpInfo,
        listener: Option<ListenAddress>,
        rails: &mut Rails<V>,
    ) -> Result<(), SetupError> {
        let path = self.negotiate(theirs, rails)?;
        let Some(ListenAddress { ip, port, private_data }) = listener else {
            return self.connect(&path, rails);
        };
        self.through_rdma_cm(&path, rails, |device, pair, from| {
            let to = SocketAddr::new(ip, port);
            (device.cm_connect(
                pair,
                from,
                to,
                private_data,
                path.depths,
                path.address.traffic_class,
            ))
            .map_err(|error| error.to_string().into())
        })
    }

    /// Runs our end's `step` of an rdma_cm connection, which is given our IP address.
    fn through_rdma_cm<V: Verbs, T>(
        &mut self,
        path: &PathAttributes,
        rails: &mut Rails<V>,
        step: impl FnOnce(
            &V::Device,
            &mut <V::Device as Device>::QueuePair,
            IpAddr,
        ) -> Result<T, Explanation>,
    ) -> Result<T, SetupError> {
        self.uses_cm = true;
        let (device, connection) = rails[self.id].connection(self.id.connection());
        let pair = &mut connection.queue.pair;
        if self.protocol() != Protocol::Iwarp {
            device.cm_prepare(pair, path);
        }
        let ip = device.cm_address(&self.ours().address).map_err(|error| error.to_string().into());
        let outcome = ip.and_then(|ip| step(device, pair, ip));
        outcome.map_err(|reason| self.after_failure(reason, Recovery::NextPath, rails))
    }

    pub fn send_probes<V: Verbs>(&self, rails: &mut Rails<V>) -> Result<(), SetupError> {
        let Some(parameters) = self.parameters else { return Ok(()) };
        // iWARP cuts its packets to the interface's MTU, whatever the port reports.
        let bytes = if self.protocol() == Protocol::Iwarp { 4096 } else { parameters.mtu };
        let (device, connection) = rails[self.id].connection(self.id.connection());
        connection.send_probes(device, bytes).map_err(next_path)
    }

    pub fn probes_sent<V: Verbs>(&self, rails: &mut Rails<V>) -> u64 {
        rails[self.id].connection(self.id.connection()).1.probes_sent()
    }

    /// Starts what only a verified path needs.
    pub fn finish<V: Verbs>(&self, theirs: &QpInfo, rails: &mut Rails<V>) {
        let (_, connection) = rails[self.id].connection(self.id.connection());
        if self.protocol() == Protocol::Iwarp && connection.transfers.are_possible() {
            connection.watchdog = Some(Watchdog::new(theirs.ping_target));
        }
    }

    /// The workarounds that a verified path has needed.
    pub fn warnings<V: Verbs>(&self, rails: &Rails<V>) -> Vec<Warning> {
        let (workarounds, device) = (self.config.workarounds, &self.ours().device);
        let reduced = self.parameters.filter(|_| workarounds.most_mtu.is_some());
        let reduced = reduced.map(|parameters| Warning::ReducedMtu { bytes: parameters.mtu });
        let without_cm = rails.rdma_cm_failure.clone().filter(|_| workarounds.avoid_rdma_cm);
        let without_cm =
            without_cm.map(|error| Warning::RdmaCmFailed { device: device.clone(), error });
        reduced.into_iter().chain(without_cm).collect()
    }

    /// What `--report` adds to the description of the path.
    pub fn detail(&self, theirs: &QpInfo) -> String {
        let Some(parameters) = self.parameters.filter(|_| self.protocol() != Protocol::Iwarp)
        else {
            return String::new();
        };
        let mut offered = [self.qp.capabilities.mtu, theirs.capabilities.mtu];
        offered.rotate_left(self.side);
        let mut text = format!(", MTU {}", parameters.mtu);
        if offered != [parameters.mtu; 2] {
            text += &format!(" (the ports offer {} and {})", offered[0], offered[1]);
        }
        if self.uses_cm { text + ", through rdma_cm" } else { text }
    }

    /// Explains a connection that failed or fell silent, for the reason `symptom`.
    pub fn diagnose<V: Verbs>(&self, symptom: String, rails: &mut Rails<V>) -> SetupError {
        let only_small_passed = self.probes_sent(rails) == 1 && self.protocol() != Protocol::Iwarp;
        let Some(PathParameters { mtu, .. }) = self.parameters.filter(|_| only_small_passed) else {
            return self.after_failure(symptom.into(), Recovery::Unanswered, rails);
        };
        // 1024 is what fits an ordinary Ethernet frame.
        let most_mtu = Some((mtu / 2).min(1024));
        let smaller = Recovery::RetryWith(Workarounds { most_mtu, ..self.config.workarounds });
        SetupError {
            reason: format!("a small packet arrived, and one of {mtu} B did not").into(),
            recovery: if mtu > 512 { smaller } else { Recovery::NextPath },
        }
    }

    /// InfiniBand and RoCE do not need rdma_cm, so a path that fails with it is tried without.
    fn after_failure<V: Verbs>(
        &self,
        reason: Explanation,
        recovery: Recovery,
        rails: &mut Rails<V>,
    ) -> SetupError {
        if !self.uses_cm || self.protocol() == Protocol::Iwarp {
            return SetupError { reason, recovery };
        }
        rails.rdma_cm_failure = Some(reason.to_string());
        let workarounds = Workarounds { avoid_rdma_cm: true, ..self.config.workarounds };
        SetupError::new(reason, Recovery::RetryWith(workarounds))
    }

    /// Negotiates the parameters, and returns the attributes for our queue pair.
    fn negotiate<V: Verbs>(
        &mut self,
        theirs: &QpInfo,
        rails: &mut Rails<V>,
    ) -> Result<PathAttributes, SetupError> {
        if !(LEAST_WINDOW..=MAX_WINDOW).contains(&theirs.window) {
            let reason = format!("the peer offered {} credits", theirs.window);
            return Err(SetupError::new(reason, Recovery::NextPath));
        }
        let parameters = PathParameters::negotiate(
            self.protocol(),
            self.config.workarounds,
            self.qp.capabilities,
            theirs.capabilities,
        );
        let (_, connection) = rails[self.id].connection(self.id.connection());
        match self.qp.first_window.zip(theirs.first_window) {
            Some(first) => connection.credits.start_elastic(theirs.window, first.into()),
            None => connection.credits.start(theirs.window),
        }
        connection.transfers.start(parameters.reads.outgoing, parameters.piece_bytes);
        self.parameters = Some(parameters);
        let settings = rails.settings();
        let grh = (self.ours().address.index, self.theirs().address.gid);
        Ok(PathAttributes {
            address: AddressAttributes {
                port: self.ours().port,
                remote_lid: theirs.lid,
                grh: parameters.uses_grh.then_some(grh),
                service_level: settings.rdma_service_level,
                traffic_class: self.traffic_class,
            },
            remote_number: theirs.queue_pair,
            mtu: parameters.mtu,
            send_psn: self.qp.psn,
            receive_psn: theirs.psn,
            depths: parameters.reads,
            ack_timeout: settings.rdma_ack_timeout,
        })
    }

    fn connect<V: Verbs>(
        &mut self,
        path: &PathAttributes,
        rails: &mut Rails<V>,
    ) -> Result<(), SetupError> {
        let (device, connection) = rails[self.id].connection(self.id.connection());
        self.is_connecting = true;
        device.connect(&mut connection.queue.pair, path).map_err(next_path)
    }

    /// Decides what follows from an error on our queue pair.
    pub fn handle_error<V: Verbs>(
        &self,
        error: ConnectionError,
        rails: &mut Rails<V>,
    ) -> SetupError {
        let (ConnectionError::Verb(error), true) = (error, self.is_connecting) else {
            return self.diagnose(error.to_string(), rails);
        };
        match error.errno {
            // Older kernels and libraries do not say that a virtual function needs a GRH.
            libc::EINVAL if self.parameters.is_some_and(|parameters| !parameters.uses_grh) => {
                let workarounds = Workarounds { force_grh: true, ..self.config.workarounds };
                SetupError::new(error.to_string(), Recovery::RetryWith(workarounds))
            }
            libc::ETIMEDOUT => SetupError::new(error.to_string(), Recovery::Unanswered),
            _ => next_path(error),
        }
    }
}

/// Returns the port that `listen` has taken.
fn listen_within(
    range: Option<Ports>,
    mut listen: impl FnMut(u16) -> Result<u16, Error>,
) -> Result<u16, Explanation> {
    let as_io =
        |error: Error| io::Error::new(io::Error::from_raw_os_error(error.errno).kind(), error);
    Ports::listen_within(range, |port| listen(port).map_err(as_io)).map_err(|error| match range {
        Some(range) if error.kind() == io::ErrorKind::AddrInUse => {
            Explanation::new(format!("every port of WEFT_TCP_PORTS={} is in use", range.show()))
                .with(
                    Label::Fix,
                    "allow two ports for each rank of a host, since iWARP takes one of its own",
                )
        }
        _ => error.to_string().into(),
    })
}

fn next_path(error: Error) -> SetupError {
    SetupError::new(error.to_string(), Recovery::NextPath)
}
