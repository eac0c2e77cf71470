//! Which paths between two hosts are worth trying, and in what order. All of it is pure.
//!
//! [`rank`] works from the two inventories. What only an open device knows, such as its MTU, is
//! settled for each attempt by [`PathParameters::negotiate`].

pub(crate) mod nearest;
mod obstacles;
mod parameters;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::fmt;

use serde::{Deserialize, Serialize};
use weft_verbs::inventory::{Address, Inventory, Obstacle, Partition, Port, Protocol};

pub use nearest::{is_rail_beside, ports_of_rank, queue_pairs, rails_of};
pub use obstacles::{port_obstacle, restrict};
pub use parameters::{
    LOSSLESS_CLASS, PathParameters, PortCapabilities, Workarounds, needs_grh, traffic_class,
};

#[derive(Clone, Copy, Debug)]
pub struct Host<'a> {
    pub name: &'a str,
    pub inventory: &'a Inventory,
}

/// One host's end of a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    pub device: String,
    pub port: u8,
    pub address: Address,
    /// Only on InfiniBand.
    pub partition: Option<Partition>,
}

/// The ends are in the order in which the hosts were given.
pub type Candidate = [End; 2];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranking {
    /// Best first.
    pub candidates: Vec<Candidate>,
    /// By candidate. Those of one tier are equally good.
    tiers: Vec<Tier>,
    pub rejections: Vec<Rejection>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Tier {
    number: usize,
    is_unlikely: bool,
}

/// A device's name, and the number of one of its ports.
pub type PortName = (String, u8);

impl Ranking {
    /// The candidates for two ranks, each of which prefers its `own` port among equals. Where they
    /// differ the first rank's wins, so that pairs spread over the rails as ranks do.
    pub fn for_ranks(
        &self,
        own: [Option<&PortName>; 2],
    ) -> impl Iterator<Item = (&Candidate, usize)> {
        let is_foreign = |ends: &Candidate, side: usize| {
            own[side].is_none_or(|(device, port)| {
                (device, *port) != (&ends[side].device, ends[side].port)
            })
        };
        let mut all: Vec<_> =
            self.candidates.iter().zip(self.tiers.iter().map(|tier| tier.number)).collect();
        all.sort_by_key(|&(ends, tier)| (tier, is_foreign(ends, 0), is_foreign(ends, 1)));
        all.into_iter()
    }

    /// Leaves out the unlikely candidates, unless all are.
    pub fn keep_likely(&mut self) {
        if let Some(count @ 1..) = self.tiers.iter().position(|tier| tier.is_unlikely) {
            self.candidates.truncate(count);
            self.tiers.truncate(count);
        }
    }
}

/// A device, a port or a pair of ports that gave no candidate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub subject: String,
    pub reason: String,
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.subject, self.reason)
    }
}

/// Orders candidates, field by field.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Preference {
    /// A failed attempt costs seconds and a slow link costs the whole job, so speed comes before
    /// everything but this.
    is_unlikely: bool,
    megabits: Reverse<u32>,
    /// Hosts are usually cabled alike: first port to first port, and so on.
    is_crosswise: bool,
    protocol: Protocol,
    is_routed: bool,
    is_ipv6: bool,
}

#[derive(Clone, Copy)]
pub struct UsablePort<'a> {
    pub host: &'a str,
    pub device: &'a str,
    pub port: &'a Port,
    /// Among all the host's ports, so that a dead one does not shift the others.
    pub position: usize,
}

pub fn rank(hosts: [Host; 2]) -> Ranking {
    let mut rejections = Vec::new();
    let [first, second] = hosts.map(|host| {
        let (usable, obstacles) = sort_ports(host);
        rejections.extend(obstacles.into_iter().map(|(what, why)| Rejection {
            subject: format!("{} {what}", host.name),
            reason: why.cause,
        }));
        usable
    });
    let mut ranking = rank_ports([&first, &second]);
    ranking.rejections.splice(..0, rejections);
    ranking
}

/// Like [`rank`], for some of each host's ports.
pub fn rank_ports([first, second]: [&[UsablePort]; 2]) -> Ranking {
    let mut rejections = Vec::new();
    let mut ranked = Vec::new();
    for (a, b) in first.iter().flat_map(|a| second.iter().map(move |b| (a, b))) {
        match pair(a, b) {
            Ok(candidates) => ranked.extend(candidates),
            Err(reason) => rejections.push(Rejection { subject: format!("{a} to {b}"), reason }),
        }
    }
    ranked.sort_by(|a, b| a.0.cmp(&b.0));
    let tier = |(preference, _): &(Preference, _)| Tier {
        number: ranked.partition_point(|(other, _)| other < preference),
        is_unlikely: preference.is_unlikely,
    };
    let tiers = ranked.iter().map(tier).collect();
    let candidates = ranked.into_iter().map(|(_, candidate)| candidate).collect();
    Ranking { candidates, tiers, rejections }
}

/// If a host has no usable port, says what is wrong with each, and how to fix it.
pub fn why_unusable(inventory: &Inventory) -> Option<Vec<String>> {
    let line = |(what, obstacle)| format!("{what}: {obstacle}");
    Some(obstacles_if_unusable(inventory)?.into_iter().map(line).collect())
}

/// The same, with the name of each device or port apart from its obstacle.
pub fn obstacles_if_unusable(inventory: &Inventory) -> Option<Vec<(String, Obstacle)>> {
    let (usable, obstacles) = sort_ports(Host { name: "", inventory });
    usable.is_empty().then_some(obstacles)
}

/// The names of the devices that have a usable port.
pub fn usable_devices(inventory: &Inventory) -> impl Iterator<Item = &str> {
    usable_ports(inventory).into_iter().map(|usable| usable.device)
}

pub fn usable_ports(inventory: &Inventory) -> Vec<UsablePort<'_>> {
    sort_ports(Host { name: "", inventory }).0
}

pub fn usable_port<'a>(
    inventory: &'a Inventory,
    (device, number): &PortName,
) -> Option<UsablePort<'a>> {
    let (usable, _) = sort_ports(Host { name: "", inventory });
    usable.into_iter().find(|usable| (usable.device, usable.port.number) == (device, *number))
}

fn sort_ports(host: Host<'_>) -> (Vec<UsablePort<'_>>, Vec<(String, Obstacle)>) {
    let (mut usable, mut obstacles, mut first_position) = (Vec::new(), Vec::new(), 0);
    for device in &host.inventory.devices {
        if let Some(obstacle) = &device.obstacle {
            obstacles.push((device.name.clone(), obstacle.clone()));
        } else {
            for (position, port) in (first_position..).zip(&device.ports) {
                match port_obstacle(port) {
                    Some(why) => {
                        obstacles.push((format!("{} port {}", device.name, port.number), why))
                    }
                    None => usable.push(UsablePort {
                        host: host.name,
                        device: &device.name,
                        port,
                        position,
                    }),
                }
            }
        }
        first_position += device.ports.len();
    }
    (usable, obstacles)
}

/// The candidates between two ports. Each protocol and family gives one for every subnet that the
/// ports share, or else one that is routed.
fn pair(a: &UsablePort, b: &UsablePort) -> Result<Vec<(Preference, Candidate)>, String> {
    let protocols = |port: &Port| {
        let mut all: Vec<_> = port.addresses.iter().map(|address| address.protocol).collect();
        all.sort();
        all.dedup();
        all.iter().map(Protocol::to_string).collect::<Vec<_>>().join(" and ")
    };
    let mut reason = format!("one has {}, the other {}", protocols(a.port), protocols(b.port));
    let mut found = Vec::new();
    for &from in &a.port.addresses {
        for &to in b.port.addresses.iter().filter(|to| to.protocol == from.protocol) {
            match path(a, from, b, to) {
                Ok(candidate) => found.push(candidate),
                Err(why) => reason = why,
            }
        }
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    let mut seen: Vec<Address> = Vec::new();
    found.retain(|(preference, [End { address, .. }, _])| {
        let is_covered = seen.iter().any(|better| {
            (better.protocol, family(better)) == (address.protocol, family(address))
                && (preference.is_routed || better.shares_subnet_with(address))
        });
        seen.push(*address);
        !is_covered
    });
    if found.is_empty() { Err(reason) } else { Ok(found) }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Ipv4,
    Ipv6,
    LinkLocal,
}

fn family(address: &Address) -> Family {
    match address.ip() {
        ip if ip.is_ipv4() => Family::Ipv4,
        _ if address.gid.is_unicast_link_local() => Family::LinkLocal,
        _ => Family::Ipv6,
    }
}

/// Orders one port's addresses as [`Preference`] would order paths from them.
pub fn address_order(address: &Address) -> (bool, Protocol, bool) {
    let is_unlikely =
        address.protocol != Protocol::InfiniBand && family(address) == Family::LinkLocal;
    (is_unlikely, address.protocol, family(address) == Family::Ipv6)
}

fn path(
    a: &UsablePort,
    from: Address,
    b: &UsablePort,
    to: Address,
) -> Result<(Preference, Candidate), String> {
    let (protocol, is_routed) = (from.protocol, !from.shares_subnet_with(&to));
    let is_infiniband = protocol == Protocol::InfiniBand;
    if is_infiniband && is_routed {
        return Err("they are in different InfiniBand subnets".to_owned());
    }
    if family(&from) != family(&to) {
        return Err("their addresses are of different families".to_owned());
    }
    // Such a packet would never leave the host.
    if from.gid == to.gid && a.host != b.host {
        return Err(format!("both have the address {}", from.ip()));
    }
    let partitions =
        if is_infiniband { shared_partition(a.port, b.port)?.map(Some) } else { [None; 2] };
    let is_crosswise =
        a.position != b.position && (a.device, a.port.number) != (b.device, b.port.number);
    let preference = Preference {
        is_unlikely: !is_infiniband
            && (family(&from) == Family::LinkLocal
                || is_routed && (is_crosswise || protocol == Protocol::RoceV1)),
        megabits: Reverse(a.port.megabits.min(b.port.megabits)),
        is_crosswise,
        protocol,
        is_routed,
        is_ipv6: family(&from) != Family::Ipv4,
    };
    let end = |port: &UsablePort, address, partition| End {
        device: port.device.to_owned(),
        port: port.port.number,
        address,
        partition,
    };
    Ok((preference, [end(a, from, partitions[0]), end(b, to, partitions[1])]))
}

/// Two limited members of a partition cannot talk to each other.
fn shared_partition(a: &Port, b: &Port) -> Result<[Partition; 2], String> {
    let pairs = a.partitions.iter().flat_map(|&a| b.partitions.iter().map(move |&b| [a, b]));
    let limited_members =
        |pair: &[Partition; 2]| pair.iter().filter(|key| !key.is_full_member()).count();
    let usable =
        pairs.filter(|pair| pair[0].number() == pair[1].number() && limited_members(pair) < 2);
    usable.min_by_key(limited_members).ok_or_else(|| {
        format!(
            "they share no partition with a full member (P_Keys [{}] and [{}])",
            a.partition_keys(),
            b.partition_keys()
        )
    })
}

impl End {
    /// RoCE has one partition, and iWARP none.
    pub fn partition_index(&self) -> Option<u16> {
        let index = self.partition.map_or(0, |partition| partition.index);
        (self.address.protocol != Protocol::Iwarp).then_some(index)
    }

    /// Whether this end is one that `inventory` offers.
    pub fn is_in(&self, inventory: &Inventory) -> bool {
        usable_port(inventory, &(self.device.clone(), self.port)).is_some_and(
            |UsablePort { port, .. }| {
                port.addresses.contains(&self.address)
                    && self.partition.is_none_or(|partition| port.partitions.contains(&partition))
            },
        )
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} port {} ", self.device, self.port)?;
        match self.partition {
            Some(partition) => write!(f, "(P_Key {:#06x})", partition.key),
            None => write!(f, "({})", self.address.ip()),
        }
    }
}

impl fmt::Display for UsablePort<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {} port {}", self.host, self.device, self.port.number)
    }
}
