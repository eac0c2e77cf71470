//! A rank's published address, and the order in which another rank tries it. No I/O, and no DNS:
//! the host's name is only for messages.

use std::cmp::Reverse;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use weft_diagnostic::RankOnHost;
use weft_settings::Interfaces;

use super::os::Interface;
use crate::link::{self, LinkKind};
use crate::peer::ProcessName;

const MAX_IPS: usize = 16;
const MAX_HOST_BYTES: usize = 64;

/// The most bytes that [`Address::encode`] gives.
pub const ADDRESS_BYTES: usize = 8 + MAX_HOST_BYTES + MAX_IPS * 17 + link::ADDRESS_BYTES;

/// Which peers a network is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Processes of this machine. Nothing but the loopback interface is bound or used.
    Loopback,
    Anywhere,
}

/// All that is needed to connect to a process.
#[derive(Clone)]
pub struct Contact {
    pub name: ProcessName,
    pub secret: [u8; 32],
    pub address: Address,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub link: Option<LinkKind>,
    /// 0 where the family is not listened on.
    pub port_v4: u16,
    pub port_v6: u16,
    /// Best first. Loopback is left out, since it means another machine to every reader.
    pub ips: Vec<IpAddr>,
    /// The link's [address](link::Datagrams::address).
    pub datagrams: Vec<u8>,
}

impl Contact {
    pub fn rank_on_host(&self) -> RankOnHost {
        RankOnHost { rank: self.name.rank, host: self.address.host.clone() }
    }
}

impl Address {
    pub fn encode(&self) -> Vec<u8> {
        let host = &self.host[..self.host.floor_char_boundary(MAX_HOST_BYTES)];
        let link = self.link.map_or(0, |kind| kind as u8 + 1);
        let mut bytes = vec![link, host.len() as u8, self.ips.len() as u8];
        bytes.extend(self.port_v4.to_le_bytes());
        bytes.extend(self.port_v6.to_le_bytes());
        bytes.extend(host.bytes());
        for ip in &self.ips {
            match ip {
                IpAddr::V4(ip) => bytes.extend([4].into_iter().chain(ip.octets())),
                IpAddr::V6(ip) => bytes.extend([6].into_iter().chain(ip.octets())),
            }
        }
        bytes.push(self.datagrams.len() as u8);
        bytes.extend(&self.datagrams);
        bytes
    }

    /// Ignores whatever follows the address.
    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
            bytes.split_off(..N)?.try_into().ok()
        }
        let [link, host_len, ip_count] = take(&mut bytes)?;
        let kinds = [None, Some(LinkKind::Connected), Some(LinkKind::Connectionless)];
        let link = *kinds.get(usize::from(link))?;
        let port_v4 = u16::from_le_bytes(take(&mut bytes)?);
        let port_v6 = u16::from_le_bytes(take(&mut bytes)?);
        let host = str::from_utf8(bytes.split_off(..host_len.into())?).ok()?.to_owned();
        let ips = (0..ip_count)
            .map(|_| match take(&mut bytes)? {
                [4] => take::<4>(&mut bytes).map(IpAddr::from),
                [6] => take::<16>(&mut bytes).map(IpAddr::from),
                _ => None,
            })
            .collect::<Option<_>>()?;
        let [datagrams_len] = take(&mut bytes)?;
        let datagrams = bytes.split_off(..datagrams_len.into())?.to_vec();
        Some(Self { host, link, port_v4, port_v6, ips, datagrams })
    }

    /// Where to try, best first, from a host with `local` interfaces.
    pub fn candidates(&self, local: &[Interface], reach: Reach) -> Vec<SocketAddr> {
        // An address that both hosts own, such as docker0's, would lead back to this one.
        let mut ips = self.ips.clone();
        ips.retain(|&ip| reach == Reach::Anywhere && local.iter().all(|own| own.ip != ip));
        ips.sort_by_key(|&ip| !local.iter().any(|own| shares_subnet(own, ip)));
        if ips.is_empty() {
            ips = vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        }
        ips.into_iter()
            .map(|ip| SocketAddr::new(ip, if ip.is_ipv4() { self.port_v4 } else { self.port_v6 }))
            .filter(|address| address.port() != 0)
            .collect()
    }
}

/// The addresses worth publishing, on the fastest interfaces first.
pub fn published_ips(interfaces: &[Interface], allowed: &Interfaces) -> Vec<IpAddr> {
    // A link-local IPv6 address is useless without the reader's own interface number.
    let needs_scope = |ip| matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local());
    let mut usable: Vec<_> = interfaces
        .iter()
        .filter(|interface| allowed.allows(&interface.name, interface.ip))
        .filter(|interface| !interface.ip.is_loopback() && !needs_scope(interface.ip))
        .collect();
    usable.sort_by_key(|own| (own.is_down, Reverse(own.speed), own.ip.is_ipv6()));
    usable.into_iter().map(|interface| interface.ip).take(MAX_IPS).collect()
}

fn shares_subnet(interface: &Interface, ip: IpAddr) -> bool {
    let common_bits = match (interface.ip, ip) {
        (IpAddr::V4(own), IpAddr::V4(ip)) => (own.to_bits() ^ ip.to_bits()).leading_zeros(),
        (IpAddr::V6(own), IpAddr::V6(ip)) => (own.to_bits() ^ ip.to_bits()).leading_zeros(),
        _ => return false,
    };
    common_bits >= interface.prefix_len.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn interface(name: &str, ip: &str, speed: u32) -> Interface {
        let ip = ip.parse().unwrap();
        Interface { name: name.to_owned(), ip, prefix_len: 24, speed, is_down: false }
    }

    fn address(ips: &[&str]) -> Address {
        let ips = ips.iter().map(|ip| ip.parse().unwrap()).collect();
        let (host, datagrams) = ("node2".to_owned(), vec![9; link::ADDRESS_BYTES]);
        Address {
            host,
            link: Some(LinkKind::Connectionless),
            port_v4: 4,
            port_v6: 6,
            ips,
            datagrams,
        }
    }

    fn shown(items: Vec<impl ToString>) -> String {
        items.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn an_address_reads_back_and_a_truncated_one_is_refused() {
        let address = address(&["192.0.2.2", "2001:db8::2"]);
        let bytes = address.encode();
        assert_eq!(Address::decode(&bytes), Some(address));
        assert!((0..bytes.len()).all(|len| Address::decode(&bytes[..len]).is_none()));
    }

    #[test]
    fn the_longest_address_fits_its_bound() {
        let longest = Address { host: "é".repeat(100), ..address(&["2001:db8::2"; MAX_IPS]) };
        assert_eq!(longest.encode().len(), ADDRESS_BYTES);
    }

    #[test]
    fn our_subnet_comes_first_and_our_own_addresses_are_skipped() {
        let local = [interface("eth0", "192.0.2.1", 0), interface("docker0", "172.17.0.1", 0)];
        let peer = address(&["172.17.0.1", "2001:db8::2", "192.0.2.2"]);
        assert_eq!(shown(peer.candidates(&local, Reach::Anywhere)), "192.0.2.2:4 [2001:db8::2]:6");
        assert_eq!(shown(peer.candidates(&local, Reach::Loopback)), "127.0.0.1:4 [::1]:6");
    }

    #[test]
    fn a_peer_with_only_our_addresses_is_on_this_machine() {
        let local = [interface("eth0", "192.0.2.1", 0)];
        let peer = Address { port_v6: 0, ..address(&["192.0.2.1"]) };
        assert_eq!(shown(peer.candidates(&local, Reach::Anywhere)), "127.0.0.1:4");
    }

    #[test]
    fn the_fastest_interface_is_published_first() {
        let all = [
            interface("lo", "127.0.0.1", 0),
            interface("eth0", "192.0.2.1", 1000),
            interface("eth1", "fe80::1", 25_000),
            interface("eth1", "2001:db8::1", 25_000),
            interface("eth1", "198.51.100.1", 25_000),
        ];
        assert_eq!(
            shown(published_ips(&all, &Interfaces::ALL)),
            "198.51.100.1 2001:db8::1 192.0.2.1"
        );
        for list in ["eth0", "^eth1", "192.0.2.0/24"] {
            let allowed = weft_settings::Value::parse(list).unwrap();
            assert_eq!(shown(published_ips(&all, &allowed)), "192.0.2.1");
        }
    }
}
