//! Lists of devices and of network interfaces, which either include or exclude.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::value::Value;

/// `a,b` allows only those two, `^a,b` all others, and `all` everything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection<T> {
    excludes: bool,
    items: Vec<T>,
}

pub type Devices = Selection<Device>;
pub type Interfaces = Selection<Interface>;

impl<T> Selection<T> {
    pub const ALL: Self = Self { excludes: true, items: Vec::new() };

    pub fn is_all(&self) -> bool {
        self.items.is_empty()
    }

    /// Whether this asks for something in particular, which must then exist.
    pub fn names_any(&self) -> bool {
        !self.excludes
    }

    /// For each item of the list, the list that allows only that one.
    pub fn each_item(&self) -> impl Iterator<Item = Self>
    where
        T: Clone,
    {
        self.items.iter().map(|item| Self { excludes: false, items: vec![item.clone()] })
    }

    fn allows_where(&self, matches: impl Fn(&T) -> bool) -> bool {
        self.items.iter().any(matches) != self.excludes
    }
}

impl<T: Value> Value for Selection<T> {
    const EXPECTED: &'static str = T::EXPECTED;

    fn parse(text: &str) -> Option<Self> {
        if text == "all" {
            return Some(Self::ALL);
        }
        let (excludes, names) = split_list(text);
        let is_word = |name: &&str| !name.contains(|c: char| c == '^' || c.is_whitespace());
        let items = names.iter().map(|&name| T::parse(Some(name).filter(is_word)?));
        Some(Self { excludes, items: items.collect::<Option<_>>()? }).filter(|list| !list.is_all())
    }

    fn show(&self) -> String {
        let list = self.items.iter().map(T::show).collect::<Vec<_>>().join(",");
        match (self.is_all(), self.excludes) {
            (true, _) => "all".to_owned(),
            (false, true) => format!("^{list}"),
            (false, false) => list,
        }
    }
}

/// Whether a list starts with `^`, and its items.
pub(crate) fn split_list(text: &str) -> (bool, Vec<&str>) {
    let rest = text.strip_prefix('^');
    let items = rest.unwrap_or(text).split(',').map(str::trim);
    (rest.is_some(), items.filter(|item| !item.is_empty()).collect())
}

/// An RDMA device, or one of its ports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    name: String,
    port: Option<u8>,
}

impl Devices {
    pub fn allows(&self, device: &str, port: u8) -> bool {
        self.allows_where(|item| item.name == device && item.port.is_none_or(|own| own == port))
    }
}

impl Value for Device {
    const EXPECTED: &'static str =
        "a list of devices or ports such as mlx5_0,mlx5_1:2, after ^ to leave them out";

    fn parse(text: &str) -> Option<Self> {
        let (name, port) = match text.split_once(':') {
            Some((name, port)) => (name, Some(port.parse().ok().filter(|&port| port > 0)?)),
            None => (text, None),
        };
        (!name.is_empty()).then(|| Self { name: name.to_owned(), port })
    }

    fn show(&self) -> String {
        self.port.map_or_else(|| self.name.clone(), |port| format!("{}:{port}", self.name))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Interface {
    Named(String),
    Subnet(IpNet),
}

impl Interfaces {
    /// Whether the address `ip` of the interface `name` may be used.
    pub fn allows(&self, name: &str, ip: IpAddr) -> bool {
        self.allows_where(|item| match item {
            Interface::Named(own) => own == name,
            Interface::Subnet(subnet) => subnet.contains(&ip),
        })
    }
}

impl Value for Interface {
    const EXPECTED: &'static str =
        "a list of interfaces or subnets such as eth0,10.1.0.0/16, after ^ to leave them out";

    fn parse(text: &str) -> Option<Self> {
        match text.contains('/') {
            true => text.parse().ok().map(Self::Subnet),
            false => Some(Self::Named(text.to_owned())),
        }
    }

    fn show(&self) -> String {
        match self {
            Self::Named(name) => name.clone(),
            Self::Subnet(subnet) => subnet.to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn devices_are_chosen_whole_or_by_port() {
        let allowed = |text| {
            let list = Devices::parse(text).unwrap();
            assert_eq!(list.show(), text);
            [("a", 1), ("a", 2), ("b", 1)].map(|(device, port)| list.allows(device, port))
        };
        assert_eq!(allowed("all"), [true, true, true]);
        assert_eq!(allowed("a"), [true, true, false]);
        assert_eq!(allowed("a:2,b"), [false, true, true]);
        assert_eq!(allowed("^a:2"), [true, false, true]);
        for bad in ["^", ",", "a:0", "a:x", ":1", "a,^b", "a b"] {
            assert_eq!(Devices::parse(bad), None, "{bad}");
        }
    }

    #[test]
    fn interfaces_are_chosen_by_name_or_subnet() {
        let allowed = |text| {
            let list = Interfaces::parse(text).unwrap();
            [("eth0", "10.1.2.3"), ("eth0", "fd00::1"), ("docker0", "172.17.0.1")]
                .map(|(name, ip)| list.allows(name, ip.parse().unwrap()))
        };
        assert_eq!(allowed("eth0"), [true, true, false]);
        assert_eq!(allowed("10.1.0.0/16"), [true, false, false]);
        assert_eq!(allowed("^docker0, fd00::/8"), [true, false, false]);
        assert_eq!(Interfaces::parse("10.0.0.0/33"), None);
    }
}
