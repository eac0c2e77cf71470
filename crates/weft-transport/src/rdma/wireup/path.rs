//! Paths between two hosts: how they compare, and how they are named.

use weft_diagnostic::{PathChange, RdmaPath, Warning};
use weft_verbs::inventory::{Inventory, Port, Protocol};

use crate::link::PeerInfo;
use crate::rdma::choice::End;
use crate::rdma::messages::{PathConfig, Proposal};
use crate::rdma::rails::ConnectionId;

/// The two hosts, in order of name, so that the choice of a path and its description do not depend
/// on who leads.
#[derive(Clone)]
pub struct Hosts {
    pub names: [String; 2],
    /// Which of them is ours.
    pub side: usize,
}

/// A connection whose probes have passed.
pub struct Lane {
    pub id: ConnectionId,
    /// The peer's number for its device, which indexes that device's key in a remote key.
    pub remote_rail: u32,
    pub proposal: Proposal,
    pub detail: String,
    /// Which of the path's ends is ours.
    pub side: usize,
}

impl Lane {
    pub fn own_end(&self) -> &End {
        &self.proposal.config.ends[self.side]
    }
}

impl Hosts {
    pub fn new(PeerInfo { is_leader, local_host, remote_host, .. }: PeerInfo) -> Self {
        let is_second =
            if local_host == remote_host { !is_leader } else { local_host > remote_host };
        Self::with_names([local_host, remote_host], !is_second)
    }

    pub fn with_names([ours, theirs]: [&str; 2], is_first: bool) -> Self {
        let names = if is_first { [ours, theirs] } else { [theirs, ours] };
        Self { names: names.map(str::to_owned), side: (!is_first).into() }
    }

    pub fn remote(&self) -> &str {
        &self.names[1 - self.side]
    }

    pub fn in_order<T>(&self, ours: T, theirs: T) -> [T; 2] {
        if self.side == 0 { [ours, theirs] } else { [theirs, ours] }
    }

    pub fn describe(&self, config: &PathConfig) -> String {
        let ([first, second], [from, to]) = (&self.names, &config.ends);
        format!("{first} {from} to {second} {to}, {}", from.address.protocol)
    }

    /// The port at one side of a path.
    pub fn port(&self, config: &PathConfig, side: usize) -> weft_diagnostic::Port {
        let End { device, port, .. } = config.ends[side].clone();
        weft_diagnostic::Port { host: self.names[side].clone(), device, number: port }
    }

    pub fn warning(&self, config: &PathConfig, change: PathChange, outage: u32) -> Warning {
        let ports = [0, 1].map(|side| self.port(config, side));
        Warning::Path {
            path: RdmaPath { ports, description: self.describe(config) },
            change,
            outage,
        }
    }
}

impl PathConfig {
    /// The two ports, without their hosts and addresses.
    pub(super) fn ports(&self) -> String {
        self.ends.each_ref().map(|end| format!("{}:{}", end.device, end.port)).join(" ")
    }

    fn shared_ports(&self, other: &PathConfig) -> usize {
        let is_shared = |(a, b): &(&End, &End)| a.port == b.port && a.device == b.device;
        self.ends.iter().zip(&other.ends).filter(is_shared).count()
    }

    pub(super) fn shares_a_port(&self, other: &PathConfig) -> bool {
        self.shared_ports(other) > 0
    }

    pub(in crate::rdma) fn has_same_ports(&self, other: &PathConfig) -> bool {
        self.shared_ports(other) == 2
    }

    /// An address may come back from an outage at another place in the GID table.
    pub(in crate::rdma) fn is_same_path(&self, other: &PathConfig) -> bool {
        let address = |end: &End| (end.address.protocol, end.address.gid);
        self.has_same_ports(other)
            && self.ends.iter().map(address).eq(other.ends.iter().map(address))
    }

    /// Every Ethernet port has such an address, whether or not it leads anywhere.
    pub(super) fn is_link_local(&self) -> bool {
        let address = self.ends[0].address;
        address.protocol != Protocol::InfiniBand && address.gid.is_unicast_link_local()
    }
}

pub fn port_of<'a>(end: &End, inventory: &'a Inventory) -> Option<&'a Port> {
    let device = inventory.devices.iter().find(|device| device.name == end.device)?;
    device.ports.iter().find(|port| port.number == end.port)
}

/// For the report: each path once, with its number of queue pairs if it has several.
pub fn describe_lanes(lanes: &[Lane]) -> String {
    let mut details: Vec<&str> = lanes.iter().map(|lane| &*lane.detail).collect();
    details.sort_unstable();
    let describe = |same_path: &[&str]| match same_path.len() {
        1 => same_path[0].to_owned(),
        count => format!("{}, {count} queue pairs over a bond", same_path[0]),
    };
    details.chunk_by(|a, b| a == b).map(describe).collect::<Vec<_>>().join(" + ")
}
