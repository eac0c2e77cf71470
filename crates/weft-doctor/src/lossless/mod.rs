//! Whether the class that Weft sends in is lossless on a RoCE port.
//!
//! [`gather`] reads a host's ports into [`Flow`]s. [`judge`] and [`compare`] do no I/O, so they also
//! serve pasted listings. Only the host's side of each link can be seen: an incast tests the switches.

mod findings;
mod gather;
mod netlink;
mod priority;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use weft_transport::rdma::choice::LOSSLESS_CLASS;

pub(crate) use findings::{compare, judge};
pub(crate) use gather::{Linux, gather};

/// Weft's traffic on one cable of a RoCE port.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flow {
    /// Such as `mlx5_0 port 1`.
    pub port: String,
    /// The physical interface, beneath any VLAN or bond.
    pub interface: String,
    /// That of the interface, such as `mlx5_core`.
    pub driver: Option<String>,
    /// Jobs use the port only if better ones fail.
    pub is_spare: bool,
    pub qos: Qos,
    pub class: Class,
}

/// How an interface is set up. `None` is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Qos {
    pub trust: Option<Trust>,
    /// The priority of each DSCP value that has an entry.
    pub dscp: BTreeMap<u8, u8>,
    /// The priority that DCB's application table gives to RoCE.
    pub roce_priority: Option<u8>,
    pub pfc: Option<Priorities>,
    /// What the switch has announced through DCBX.
    pub switch_pfc: Option<Priorities>,
    /// Global pause, in both directions.
    pub pause: Option<bool>,
    /// Where the adapter both reports ECN marks and slows down for them.
    pub ecn: Option<Priorities>,
}

/// The field that gives a frame its priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Trust {
    /// That of the VLAN tag.
    Pcp,
    Dscp,
}

/// How Weft's packets are marked. The default is that of the default settings, on RoCE v2.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Class {
    pub traffic_class: u8,
    /// The file through which the driver imposes that class on all connections.
    pub forced_by: Option<String>,
    /// Weft's own setting, if the driver overrides it.
    pub overridden: Option<u8>,
    /// `None` if the kernel's connection manager chooses it.
    pub service_level: Option<u8>,
    /// RoCE v1 has no IP header, and so no DSCP.
    pub is_roce_v1: bool,
    pub vlan: Option<Vlan>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vlan {
    pub interface: String,
    /// From the kernel's priority of a packet to that in its tag. The rest get 0.
    pub egress: BTreeMap<u32, u8>,
}

/// Some of Ethernet's eight priorities.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<u8>", into = "Vec<u8>")]
pub struct Priorities(u8);

impl Default for Class {
    fn default() -> Self {
        Self {
            traffic_class: LOSSLESS_CLASS,
            forced_by: None,
            overridden: None,
            service_level: Some(0),
            is_roce_v1: false,
            vlan: None,
        }
    }
}

impl Class {
    fn dscp(&self) -> u8 {
        self.traffic_class >> 2
    }
}

impl Priorities {
    fn iter(self) -> impl Iterator<Item = u8> {
        (0..8).filter(move |priority| self.0 >> priority & 1 == 1)
    }

    fn has(self, priority: u8) -> bool {
        self.iter().any(|one| one == priority)
    }

    fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl FromIterator<u8> for Priorities {
    fn from_iter<T: IntoIterator<Item = u8>>(all: T) -> Self {
        Self(all.into_iter().filter(|&one| one < 8).fold(0, |bits, one| bits | 1 << one))
    }
}

impl From<Vec<u8>> for Priorities {
    fn from(all: Vec<u8>) -> Self {
        all.into_iter().collect()
    }
}

impl From<Priorities> for Vec<u8> {
    fn from(all: Priorities) -> Self {
        all.iter().collect()
    }
}

/// Such as `on for priority 3`.
impl fmt::Display for Priorities {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.iter().map(|one| one.to_string()).collect::<Vec<_>>()[..] {
            [] => write!(f, "off"),
            [only] => write!(f, "on for priority {only}"),
            [_, _, _, _, _, _, _, _] => write!(f, "on for all priorities"),
            some => write!(f, "on for priorities {}", crate::words::list(some)),
        }
    }
}
