//! What a site requires of a node, and whether a host has it. No device is touched here.

use std::fmt;
use std::str::FromStr;

use weft_fabric::Kind;
use weft_settings::{Bytes, Value};
use weft_transport::rdma::choice::port_obstacle;
use weft_verbs::inventory::{LinkLayer, Port, PortState};

use super::Verdict;
use crate::host::Device;
use crate::host::fabric::Adapter;
use crate::host::facts::Facts;
use crate::words::{count, size};

const RDMA_MTUS: [u32; 5] = [256, 512, 1024, 2048, 4096];
const UNLIMITED: u64 = u64::MAX;

/// Reads and prints as `ports=2,rate=200,mtu=4096,memlock=unlimited`.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    text: String,
    ports: usize,
    megabits: u32,
    mtu: u32,
    memlock: u64,
}

impl FromStr for Needs {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut needs = Self { text: text.to_owned(), ..Self::default() };
        let mut names = Vec::new();
        for item in text.split(',') {
            let (name, value) = item.split_once('=').unwrap_or((item, ""));
            let (name, value) = (name.trim(), value.trim());
            let takes = |what: &str| format!("{name} takes {what}");
            let positive = value.parse().ok().filter(|&number: &u32| number > 0);
            match name {
                _ if names.contains(&name) => return Err(format!("{name} is given twice")),
                "ports" => needs.ports = positive.ok_or(takes("a number above 0"))? as usize,
                "mtu" => needs.mtu = positive.ok_or(takes("bytes, as in 4096 or 9000"))?,
                "rate" => {
                    let gigabits = value.parse().ok().filter(|rate| (0.001..1e5).contains(rate));
                    let gigabits: f64 = gigabits.ok_or(takes("a number of Gb/s, as in 200"))?;
                    needs.megabits = (gigabits * 1000.0) as u32;
                }
                "memlock" if value == "unlimited" => needs.memlock = UNLIMITED,
                "memlock" => {
                    let bytes = Bytes::parse(value).ok_or(takes("unlimited, or a size such as 8G"));
                    needs.memlock = bytes?.0 as u64;
                }
                _ => return Err("expected a list of ports=, rate=, mtu= and memlock=".to_owned()),
            }
            names.push(name);
        }
        needs.ports = needs.ports.max(usize::from(needs.megabits > 0 || needs.mtu > 0));
        Ok(needs)
    }
}

impl fmt::Display for Needs {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Why a port does not count. A host's spare ports have the later kinds, and are blamed last.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Flaw {
    Failing,
    Inactive,
    Narrow,
    Down,
    Slow,
    RuledOut,
}

impl Needs {
    pub(super) fn has_ports(&self) -> bool {
        self.ports > 0
    }

    /// The cause comes first, because `sinfo -R` shows only 20 characters.
    pub(in crate::host) fn judge(&self, facts: &Facts) -> Verdict {
        let (mut sound, mut flawed, fabric) = (0, Vec::new(), &facts.report.fabric);
        let mut note = |name: &str, flaw| match flaw {
            Some((flaw, text)) => flawed.push((flaw, format!("{name} {text}"))),
            None => sound += 1,
        };
        for device in facts.report.devices.iter().filter(|it| !fabric.has_efa(&it.adapter.name)) {
            for port in &device.adapter.ports {
                note(
                    &format!("{}:{}", device.adapter.name, port.number),
                    self.flaw(facts, device, port),
                );
            }
        }
        // Omni-Path's ports are among those above.
        for adapter in fabric.adapters.iter().filter(|adapter| !adapter.is(Kind::OmniPath)) {
            note(&adapter.name, self.flaw_of_adapter(adapter));
        }
        let mut reasons = Vec::new();
        if sound < self.ports {
            // Two are named, since nothing says which of them is the spare.
            flawed.sort();
            reasons.extend(flawed.into_iter().take(2).map(|(_, text)| text));
            if !facts.has_devices() {
                reasons.push("no RDMA device".to_owned());
            }
            reasons.push(format!("{sound} of {}", count(self.ports, "port")));
        }
        let memlock = facts.report.memlock.unwrap_or(UNLIMITED);
        let show = |bytes| if bytes == UNLIMITED { "unlimited".to_owned() } else { size(bytes) };
        if memlock < self.memlock {
            reasons.push(format!("memlock is {}, not {}", show(memlock), show(self.memlock)));
        }
        if !reasons.is_empty() {
            return Verdict::Unfit(reasons.join("; "));
        }
        let ports = self.has_ports().then(|| format!("{}, ", count(sound, "port")));
        Verdict::Fit(format!("ok: {}memlock {}", ports.unwrap_or_default(), show(memlock)))
    }

    fn flaw(&self, facts: &Facts, device: &Device, port: &Port) -> Option<(Flaw, String)> {
        let (flaw, text) = match port.state {
            _ if port.obstacle.is_some() => (Flaw::RuledOut, "is ruled out by a setting"),
            _ if device.adapter.obstacle.is_some() => (Flaw::Failing, "is not in libibverbs"),
            PortState::Down => (Flaw::Down, "is down"),
            PortState::Inactive => (Flaw::Inactive, "is not active"),
            _ if port.link == LinkLayer::Other => (Flaw::RuledOut, "has no RC transport"),
            _ if port_obstacle(port).is_some() => (Flaw::Inactive, "has no address"),
            _ => return self.shortfall(facts, device, port),
        };
        Some((flaw, text.to_owned()))
    }

    fn shortfall(&self, facts: &Facts, device: &Device, port: &Port) -> Option<(Flaw, String)> {
        if let Some(failure) = &device.failure {
            return Some((Flaw::Failing, format!("fails {}", failure.call)));
        }
        let of_interface = || {
            let site = facts.site(&device.adapter.name, port);
            let read = |name| facts.root.number(&format!("sys/class/net/{name}/mtu"));
            port.addresses.iter().filter_map(|address| read(site.interface(address.index)?)).max()
        };
        let of_rdma = || {
            let mut ports = device.opened.iter().flat_map(|opened| &opened.ports);
            Some(ports.find(|open| open.number == port.number)?.mtu.into())
        };
        let is_rdma_mtu = RDMA_MTUS.contains(&self.mtu) || port.link == LinkLayer::InfiniBand;
        let mtu = if is_rdma_mtu { of_rdma() } else { of_interface() };
        self.too_little(port.megabits, mtu)
    }

    /// By sysfs alone: a prolog has no credentials to open one with.
    fn flaw_of_adapter(&self, adapter: &Adapter) -> Option<(Flaw, String)> {
        match (adapter.is_allowed, adapter.is_up) {
            (false, _) => Some((Flaw::RuledOut, "is ruled out by a setting".to_owned())),
            (_, false) => Some((Flaw::Down, "is down".to_owned())),
            _ => self.too_little(adapter.megabits, adapter.mtu.map(u64::from)),
        }
    }

    fn too_little(&self, megabits: u32, mtu: Option<u64>) -> Option<(Flaw, String)> {
        if megabits < self.megabits {
            let [has, wants] = [megabits, self.megabits].map(|rate| f64::from(rate) / 1000.0);
            return Some((Flaw::Slow, format!("at {has} Gb/s, not {wants}")));
        }
        let shown = mtu.map_or("unknown".to_owned(), |mtu| mtu.to_string());
        (mtu.unwrap_or(0) < self.mtu.into())
            .then(|| (Flaw::Narrow, format!("MTU {shown}, not {}", self.mtu)))
    }
}
