//! The wireup messages, which travel over the pair's TCP connection.

use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use weft_diagnostic::Explanation;
use weft_verbs::inventory::Inventory;

use super::choice::{Candidate, PortCapabilities, PortName, Workarounds};
use crate::link::{Events, LinkFailure, MESSAGE_BYTES};
use crate::peer::Peer;

/// Messages are padded to a multiple of this. Their random numbers then leave their lengths alone,
/// and a simulated run can be repeated exactly.
const PADDING: usize = 2000;

/// Attempts are numbered, because a message about one may arrive after the next has begun.
#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// From the follower: first of all, and in answer to `Rescan`.
    Inventory {
        summary: Summary,
        /// Left out if the leader probably has it from an earlier pair.
        inventory: Option<Inventory>,
        failure: Option<LaneFailure>,
    },
    /// From the leader, which lacks the inventory or wants to look for more paths.
    Rescan {
        with_all_partitions: bool,
    },
    /// From the follower, which moves large data and wants a connection on every rail.
    AddRails,
    /// From the leader. It ends any earlier attempt.
    Propose {
        proposal: Box<Proposal>,
        endpoint: EndpointInfo,
    },
    /// From the follower, which is ready for the probes.
    Accept {
        number: u32,
        endpoint: EndpointInfo,
        listener: Option<ListenAddress>,
    },
    /// From the follower.
    Refuse {
        number: u32,
        error: SetupError,
    },
    /// From the leader: the attempt has failed.
    Withdraw(SetupError),
    /// From the leader: the probes have passed both ways.
    Confirm {
        number: u32,
    },
    /// From an end whose probes are overdue.
    Ping {
        number: u32,
    },
    Pong {
        number: u32,
    },
    NoPath(LinkFailure),
}

impl Message {
    pub fn send(&self, peer: Peer, events: &mut impl Events) {
        let mut bytes = self.encode();
        bytes.resize(bytes.len().next_multiple_of(PADDING).min(MESSAGE_BYTES), b' ');
        events.send_message(peer, &bytes);
    }

    /// Leaves out devices until it fits, which only a host with hundreds of addresses needs.
    pub fn send_inventory(
        summary: Summary,
        inventory: Option<&Inventory>,
        failure: Option<LaneFailure>,
        peer: Peer,
        events: &mut impl Events,
    ) {
        let mut message = Message::Inventory { summary, inventory: inventory.cloned(), failure };
        let mut bytes = message.encode();
        while bytes.len() > MESSAGE_BYTES
            && let Message::Inventory { inventory: Some(inventory), .. } = &mut message
        {
            inventory.devices.pop();
            bytes = message.encode();
        }
        events.send_message(peer, &bytes);
    }

    fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("messages hold only plain data")
    }
}

/// What a follower says of its inventory.
#[derive(Debug, Serialize, Deserialize)]
pub struct Summary {
    pub fingerprint: u64,
    pub has_all_partitions: bool,
    /// The port that it prefers.
    pub own_port: Option<PortName>,
}

/// The failure for which one end closed its lanes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LaneFailure {
    /// The number of the attempt that made the lane.
    pub lane: u32,
    pub symptom: String,
    pub age: Duration,
}

/// One attempt to connect over a path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    pub number: u32,
    pub config: PathConfig,
    /// The speed of the slower port, or 0.
    pub megabits: u32,
    /// Whether probes get less time.
    pub has_short_timeout: bool,
}

/// One end's queue pair and device.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct EndpointInfo {
    pub qp: QpInfo,
    /// That end's number for its device.
    pub rail: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathConfig {
    pub ends: Candidate,
    pub workarounds: Workarounds,
}

/// One end's queue pair.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct QpInfo {
    pub queue_pair: u32,
    /// Random, so that packets meant for an earlier queue pair of this number are dropped.
    pub psn: u32,
    pub lid: u16,
    pub window: u16,
    /// The window to start with, if it can be elastic.
    pub first_window: Option<u16>,
    pub capabilities: PortCapabilities,
    pub ping_target: (u64, u32),
}

/// Where the follower listens with rdma_cm.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ListenAddress {
    pub ip: IpAddr,
    pub port: u16,
    /// Random, and valid for one connect request. Only an authenticated peer is told it.
    pub private_data: [u8; 16],
}

/// Why an attempt failed, and what to do next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SetupError {
    pub reason: Explanation,
    pub recovery: Recovery,
}

impl SetupError {
    pub fn new(reason: impl Into<Explanation>, recovery: Recovery) -> Self {
        Self { reason: reason.into(), recovery }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Recovery {
    NextPath,
    /// The same, for probes that did not get through. The symptom differs between attempts.
    Unanswered,
    /// The device at the end that failed is no use for any other path either.
    AvoidDevice,
    /// The end that failed can use no device, and has warned of it. The pair gives no warning.
    Shortage,
    /// Try the same path again, with these workarounds.
    RetryWith(Workarounds),
}
