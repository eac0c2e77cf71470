//! A rank's datagram address: its queue pairs' numbers, and the ports that they are on.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use weft_verbs::inventory::{Address, LinkLayer, Partition, Port, PortState, Protocol};
use weft_verbs::{PortLimits, RemoteQueuePair};
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::link::ADDRESS_BYTES;
use crate::rdma::choice::{self, UsablePort};

pub const MOST_PORTS: usize = 2;

/// A port lists as many of its addresses as fit in this.
const PORT_BYTES: usize = (ADDRESS_BYTES - size_of::<[U32; MOST_PORTS]>()) / MOST_PORTS;

const PROTOCOLS: [Protocol; 3] = [Protocol::InfiniBand, Protocol::RoceV2, Protocol::RoceV1];

/// Set beside the protocol of an address that takes 4 B and not 16.
const IS_IPV4: u8 = 0x80;

/// The device's name follows, and then each address: its protocol, its prefix length and its bytes.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Header {
    megabits: U32,
    lid: U16,
    mtu: U16,
    partition_key: U16,
    needs_grh: u8,
    position: u8,
    number: u8,
    name_bytes: u8,
    addresses: u8,
}

/// A port as other hosts know it. It has no indices, which mean nothing to them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublishedPort {
    pub device: String,
    /// With the one partition of its queue pair.
    pub port: Port,
    position: usize,
    pub lid: u16,
    pub mtu: u32,
    pub needs_grh: bool,
}

impl PublishedPort {
    /// `None` for a port that has no datagrams.
    pub fn new(usable: &UsablePort, limits: PortLimits) -> Option<Self> {
        let mut port = usable.port.clone();
        port.addresses.sort_by_key(choice::address_order);
        // A queue pair has one partition, which is chosen without knowing the peers. Limited
        // members of the default one can reach only the managers.
        let order =
            |it: &Partition| (!it.is_full_member(), !it.is_full_member() && it.number() == 0x7fff);
        port.partitions = port.partitions.into_iter().min_by_key(order).into_iter().collect();
        let (device, position) = (usable.device.to_owned(), usable.position);
        let PortLimits { lid, mtu, needs_grh, .. } = limits;
        let whole = Self { device, port, position, lid, mtu, needs_grh };
        // Both ends must rank the same addresses, so we too know only what fits.
        Self::decode(&mut &whole.encode()[..])
    }

    pub fn usable<'a>(&'a self, host: &'a str) -> UsablePort<'a> {
        UsablePort { host, device: &self.device, port: &self.port, position: self.position }
    }

    fn encode(&self) -> Vec<u8> {
        let (mut rest, mut addresses) = (self.device.as_bytes().to_vec(), 0);
        for address in &self.port.addresses {
            let Some(protocol) = PROTOCOLS.iter().position(|&it| it == address.protocol) else {
                continue;
            };
            let (flag, ip) = match address.ip() {
                IpAddr::V4(ip) => (IS_IPV4, ip.octets().to_vec()),
                IpAddr::V6(ip) => (0, ip.octets().to_vec()),
            };
            if size_of::<Header>() + rest.len() + 2 + ip.len() <= PORT_BYTES {
                rest.extend([protocol as u8 | flag, address.prefix_bits].into_iter().chain(ip));
                addresses += 1;
            }
        }
        let header = Header {
            megabits: self.port.megabits.into(),
            lid: self.lid.into(),
            mtu: (self.mtu as u16).into(),
            partition_key: self.port.partitions.first().map_or(0, |partition| partition.key).into(),
            needs_grh: self.needs_grh.into(),
            position: self.position as u8,
            number: self.port.number,
            name_bytes: self.device.len() as u8,
            addresses,
        };
        [header.as_bytes(), &rest].concat()
    }

    /// Takes a port from the start of `bytes`.
    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        let header = Header::read_from_bytes(bytes.split_off(..size_of::<Header>())?).ok()?;
        let device =
            String::from_utf8(bytes.split_off(..header.name_bytes.into())?.to_vec()).ok()?;
        let address = |_| {
            let &[kind, prefix_bits] = bytes.split_off(..2)? else { return None };
            let gid = match kind & IS_IPV4 {
                0 => Ipv6Addr::from(*bytes.split_off(..16)?.first_chunk::<16>()?),
                _ => Ipv4Addr::from(*bytes.split_off(..4)?.first_chunk::<4>()?).to_ipv6_mapped(),
            };
            let protocol = *PROTOCOLS.get(usize::from(kind & !IS_IPV4))?;
            Some(Address { protocol, gid, prefix_bits, index: 0 })
        };
        let addresses: Vec<_> = (0..header.addresses).map(address).collect::<Option<_>>()?;
        let is_infiniband = addresses.first()?.protocol == Protocol::InfiniBand;
        let partition = Partition { key: header.partition_key.get(), index: 0 };
        let port = Port {
            number: header.number,
            link: if is_infiniband { LinkLayer::InfiniBand } else { LinkLayer::Ethernet },
            state: PortState::Active,
            megabits: header.megabits.get(),
            addresses,
            partitions: is_infiniband.then_some(partition).into_iter().collect(),
            links: 1,
            obstacle: None,
        };
        let (lid, mtu) =
            (if is_infiniband { header.lid.get() } else { 0 }, header.mtu.get().into());
        let (position, needs_grh) = (header.position.into(), header.needs_grh != 0);
        (256..=4096).contains(&mtu).then_some(Self { device, port, position, lid, mtu, needs_grh })
    }
}

/// A rank's Q_Key. The random part keeps out what was meant for an earlier owner of the same numbers.
pub fn q_key(random: [u8; MOST_PORTS]) -> u32 {
    u32::from_be_bytes([b'W', b'e', random[0], random[1]])
}

/// A queue pair's number has 24 bits, so each of an address's `words` has room for a byte of the Q_Key.
#[inline]
pub fn queue_pair(words: [u32; MOST_PORTS], port: u8) -> RemoteQueuePair {
    let q_key = q_key(words.map(|word| (word >> 24) as u8));
    RemoteQueuePair { number: words[usize::from(port)] & 0xff_ffff, q_key }
}

/// Each port comes with its queue pair's number.
pub fn encode<'a>(
    random: [u8; MOST_PORTS],
    ports: impl Iterator<Item = (&'a PublishedPort, u32)>,
) -> Vec<u8> {
    let (mut numbers, mut bytes) = (random.map(|byte| U32::new(u32::from(byte) << 24)), Vec::new());
    for (slot, (port, number)) in numbers.iter_mut().zip(ports) {
        *slot |= U32::new(number);
        bytes.extend(port.encode());
    }
    if bytes.is_empty() { bytes } else { [numbers.as_bytes(), &bytes].concat() }
}

/// The queue pairs' words, and the rest, which the ranks that have the same ports have in common.
#[inline]
pub fn split(address: &[u8]) -> Option<([u32; MOST_PORTS], &[u8])> {
    let (numbers, ports) = <[U32; MOST_PORTS]>::read_from_prefix(address).ok()?;
    Some((numbers.map(U32::get), ports))
}

/// Reads the second part that [`split`] gives.
pub fn decode(mut ports: &[u8]) -> Option<Vec<PublishedPort>> {
    let next = || (!ports.is_empty()).then(|| PublishedPort::decode(&mut ports));
    std::iter::from_fn(next).take(MOST_PORTS).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_port_with_many_addresses_publishes_the_likeliest() {
        let address = |protocol, gid: &str| Address {
            protocol,
            gid: gid.parse().unwrap(),
            prefix_bits: 112,
            index: 0,
        };
        let gids = ["fe80::1", "fd00::1", "fd01::1", "fd02::1", "fd03::1", "::ffff:10.0.0.1"];
        let addresses = gids
            .into_iter()
            .flat_map(|gid| [Protocol::RoceV1, Protocol::RoceV2].map(|it| address(it, gid)));
        let port = Port {
            number: 2,
            link: LinkLayer::Ethernet,
            state: PortState::Active,
            megabits: 400_000,
            addresses: addresses.collect(),
            partitions: Vec::new(),
            links: 1,
            obstacle: None,
        };
        let usable = UsablePort { host: "", device: "rocep175s0f1", port: &port, position: 3 };
        let limits = PortLimits {
            lid: 0,
            mtu: 4096,
            message_bytes: 0,
            needs_grh: false,
            traffic_class: None,
        };
        let published = PublishedPort::new(&usable, limits).unwrap();
        let best = ["::ffff:10.0.0.1", "fd00::1"].map(|gid| address(Protocol::RoceV2, gid));
        assert_eq!(published.port.addresses[..2], best);

        let bytes = encode([1, 2], [(&published, 7), (&published, 0xff_ffff)].into_iter());
        let (numbers, ports) = split(&bytes).unwrap();
        assert!(bytes.len() <= ADDRESS_BYTES);
        assert_eq!(decode(ports), Some(vec![published; 2]));
        let second = queue_pair(numbers, 1);
        assert_eq!((second.number, second.q_key), (0xff_ffff, q_key([1, 2])));
        assert_eq!(decode(&ports[..ports.len() - 1]), None);
    }

    proptest! {
        #[test]
        fn whatever_is_decoded_is_valid(bytes in prop::collection::vec(0..20u8, 0..ADDRESS_BYTES)) {
            for port in decode(&bytes).into_iter().flatten() {
                prop_assert!(port.mtu >= 256 && !port.port.addresses.is_empty());
            }
        }
    }
}
