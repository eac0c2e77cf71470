//! The text that names a port: `weft/HOST/CLIENT-KEY/SERVER-KEY/TCP-PORT/ADDRESS/ADDRESS...`.

use std::net::IpAddr;

/// The smallest `MPI_MAX_PORT_NAME` of any ABI, less the final zero.
const MAX_LEN: usize = 255;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PortName {
    pub host: u64,
    /// The client proves with this that it was given the name.
    pub client_key: u128,
    /// And the server with this that it is not another program that has the same TCP port by now.
    pub server_key: u128,
    pub tcp_port: u16,
    pub addresses: Vec<IpAddr>,
}

impl PortName {
    /// Leaves out the addresses that do not fit.
    pub fn text(&self) -> String {
        let Self { host, client_key, server_key, tcp_port, addresses } = self;
        let mut text = format!("weft/{host:x}/{client_key:x}/{server_key:x}/{tcp_port}");
        for address in addresses.iter().map(|address| format!("/{address}")) {
            if text.len() + address.len() <= MAX_LEN {
                text += &address;
            }
        }
        text
    }

    /// Ignores space around the name, which one read from a file or a terminal often has.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?.trim();
        let mut parts = text.strip_prefix("weft/").filter(|_| text.len() <= MAX_LEN)?.split('/');
        Some(Self {
            host: u64::from_str_radix(parts.next()?, 16).ok()?,
            client_key: u128::from_str_radix(parts.next()?, 16).ok()?,
            server_key: u128::from_str_radix(parts.next()?, 16).ok()?,
            tcp_port: parts.next()?.parse().ok()?,
            addresses: parts.map(|part| part.parse().ok()).collect::<Option<_>>()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(addresses: Vec<IpAddr>) -> PortName {
        PortName {
            host: u64::MAX,
            client_key: u128::MAX,
            server_key: u128::MAX,
            tcp_port: 65535,
            addresses,
        }
    }

    #[test]
    fn a_name_reads_back_with_a_newline_after_it() {
        let name = name(vec!["192.0.2.1".parse().unwrap(), "2001:db8::1".parse().unwrap()]);
        assert_eq!(PortName::parse((name.text() + "\n").as_bytes()), Some(name));
    }

    #[test]
    fn a_host_with_many_addresses_still_has_a_short_name() {
        let text = name(vec![IpAddr::from([0x2001; 8]); 20]).text();
        assert!(text.len() <= MAX_LEN);
        assert_eq!(PortName::parse(text.as_bytes()).unwrap().addresses.len(), 4);
    }

    #[test]
    fn other_texts_are_not_names() {
        for text in ["", "host:27", "weft/1/2/3", "weft/1/2/3/70000", "weft/1/2/3/4/host"] {
            assert_eq!(PortName::parse(text.as_bytes()), None, "{text}");
        }
    }
}
