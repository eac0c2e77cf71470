//! What adapters and kernels both stand on: time, chance, cables and addresses.

use std::net::Ipv4Addr;
use std::time::Duration;

use crate::Dice;

/// The state of one host's cable to one network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cable {
    Whole,
    /// The switch drops everything, and the port stays up.
    Silent,
    /// The port is down, and requests on it fail at once.
    Down,
    /// The port is down, and requests on it never complete.
    Pulled,
}

/// Each rail is a network of its own, which carries TCP too. The last network carries only TCP.
pub struct Site {
    pub now: Duration,
    pub dice: Dice,
    /// The longest that a packet takes.
    pub most_delay: Duration,
    pub rails: usize,
    /// Something has reached a host since this was last cleared.
    pub has_news: bool,
    /// By host, then by network.
    pub cables: Vec<Vec<Cable>>,
}

impl Site {
    pub fn joins(&self, hosts: [usize; 2], network: usize) -> bool {
        hosts.iter().all(|&host| self.cables[host][network] == Cable::Whole)
    }

    pub fn is_port_up(&self, host: usize, network: usize) -> bool {
        matches!(self.cables[host][network], Cable::Whole | Cable::Silent)
    }

    /// When a packet sent now arrives. Most are quick.
    pub fn arrival(&mut self) -> Duration {
        let most = if self.dice.one_in(8) { self.most_delay } else { self.most_delay / 16 };
        self.now + self.dice.up_to(most)
    }
}

pub fn address_of(host: usize, network: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(10 << 24 | (network as u32) << 16 | (host as u32 + 1))
}

/// The host and the network of an address.
pub fn owner_of(address: Ipv4Addr) -> (usize, usize) {
    ((address.to_bits() & 0xffff) as usize - 1, address.octets()[1].into())
}
