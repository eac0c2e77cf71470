//! What the two ends tell each other while they set up a path.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use weft_verbs::inventory::Inventory;

use super::choice::{Abilities, Adjustments, Candidate};

/// Tries are numbered, because news of one may arrive after the next has begun.
#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// From the follower, first of all.
    Inventory(Inventory),
    /// From the leader. It ends any earlier try.
    Propose { number: u32, trial: Box<Trial>, offer: Offer },
    /// From the follower, which is ready for the probes.
    Accept { number: u32, offer: Offer, invitation: Option<Invitation> },
    /// From the follower.
    Refuse { number: u32, setback: Setback },
    /// From the leader: the probes have passed both ways.
    Confirm,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trial {
    pub ends: Candidate,
    pub adjustments: Adjustments,
}

/// One end's queue pair.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Offer {
    pub queue_pair: u32,
    /// Random, so that packets meant for an earlier queue pair of this number are dropped.
    pub first_packet: u32,
    pub lid: u16,
    pub window: u16,
    pub abilities: Abilities,
    pub ping_target: (u64, u32),
}

/// How to call the follower through rdma_cm.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Invitation {
    pub ip: IpAddr,
    pub port: u16,
    /// Random and good for one call. Only a peer that has authenticated itself is told it.
    pub proof: [u8; 16],
}

/// Why a try failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setback {
    pub text: String,
    pub remedy: Remedy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Remedy {
    NextPath,
    /// The device at the end that failed is no use for any other path either.
    AvoidDevice,
    /// The end that failed can use no device, and has warned of it. The pair says no more.
    Shortage,
    /// Try the same path again, thus.
    Adjust(Adjustments),
}
