//! What RDMA hardware a host has. Taking the inventory opens no device.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use serde::{Deserialize, Serialize};

/// A host's RDMA devices, in order of name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inventory {
    pub devices: Vec<Adapter>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adapter {
    pub name: String,
    /// Why this process cannot use the device.
    pub obstacle: Option<Obstacle>,
    pub ports: Vec<Port>,
}

/// Why something cannot be used, and what the user can do about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Obstacle {
    pub cause: String,
    pub fix: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Port {
    pub number: u8,
    pub link: LinkLayer,
    pub state: PortState,
    /// The link's nominal speed, or 0 if it is unknown.
    pub megabits: u32,
    pub addresses: Vec<Address>,
    /// The partitions that an InfiniBand port belongs to.
    pub partitions: Vec<Partition>,
    /// The cables behind the port: more than one under a bond that spreads its traffic.
    pub links: u8,
    /// Set when a setting rules the port out.
    pub obstacle: Option<Obstacle>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LinkLayer {
    InfiniBand,
    Ethernet,
    /// Such as EFA's, which has no reliable connections.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PortState {
    Active,
    /// No physical link.
    Down,
    /// The physical link is up, but whatever manages the port has not activated it.
    Inactive,
}

/// In order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Protocol {
    InfiniBand,
    RoceV2,
    RoceV1,
    Iwarp,
}

/// An entry of a port's GID table or, on iWARP, an IP address of its interface in the same form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub protocol: Protocol,
    pub gid: Ipv6Addr,
    /// How many leading bits of `gid` name the subnet.
    pub prefix_bits: u8,
    /// The place in the GID table, which means nothing on another host.
    pub index: u8,
}

/// An entry of a port's P_Key table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    pub key: u16,
    pub index: u16,
}

impl Obstacle {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into() }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}; {}", self.cause, self.fix)
    }
}

impl Port {
    /// Whether its first P_Key makes it a full member of the default partition. Two such ports have
    /// no need of their others.
    pub fn starts_with_default_partition(&self) -> bool {
        self.partitions.first() == Some(&Partition::DEFAULT)
    }

    /// Such as `0x7fff 0x8005`.
    pub fn partition_keys(&self) -> String {
        let keys: Vec<_> =
            self.partitions.iter().map(|entry| format!("{:#06x}", entry.key)).collect();
        keys.join(" ")
    }
}

impl Address {
    /// The GID, or the IPv4 address that it maps.
    pub fn ip(&self) -> IpAddr {
        self.gid.to_canonical()
    }

    pub fn shares_subnet_with(&self, other: &Address) -> bool {
        let common_bits = (self.gid.to_bits() ^ other.gid.to_bits()).leading_zeros();
        common_bits >= self.prefix_bits.max(other.prefix_bits).into()
    }
}

impl Partition {
    pub(crate) const DEFAULT: Self = Self { key: 0xffff, index: 0 };
    const FULL_MEMBER: u16 = 0x8000;

    pub fn number(self) -> u16 {
        self.key & !Self::FULL_MEMBER
    }

    pub fn is_full_member(self) -> bool {
        self.key & Self::FULL_MEMBER != 0
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::InfiniBand => "InfiniBand",
            Self::RoceV2 => "RoCE v2",
            Self::RoceV1 => "RoCE v1",
            Self::Iwarp => "iWARP",
        })
    }
}
