//! The devices in the output of `ibv_devinfo [-v]`, `ibstat`, `ibstatus` and `rdma link`.
//!
//! Any field may be missing: old versions lack some, and people cut listings short.

use std::fmt;
use std::net::Ipv6Addr;

use serde::Serialize;

use super::text::{Span, Text};
use super::thread::Age;

/// Bounds the work on a report that repeats a listing for every host of a cluster.
const MAX_DEVICES: usize = 512;
const MAX_PORTS: usize = 8;
/// How far from its heading a port's state may stand, with a log's prefix on each line.
const MAX_PREFIX_LEN: usize = 60;
/// Squeezed characters after which a port's fields are over, even with a long table of GIDs.
const MAX_PORT_LEN: usize = 16_000;
/// Of a line of `rdma link`, up to its physical state, with the command before it.
const MAX_LINK_LEN: usize = 200;

/// The devices of one host at one time.
#[derive(Clone, Debug)]
pub struct Listing {
    pub devices: Vec<Device>,
    pub age: Age,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Device {
    pub name: String,
    pub is_iwarp: bool,
    pub vendor: Option<u32>,
    pub part: Option<u32>,
    /// The node GUID, as 16 hexadecimal digits.
    pub guid: Option<String>,
    pub shared_receive_queues: Option<u32>,
    pub has_atomics: Option<bool>,
    pub ports: Vec<Port>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Port {
    pub number: u32,
    pub state: State,
    pub is_physically_up: Option<bool>,
    pub link: Option<LinkLayer>,
    pub lid: Option<u32>,
    pub manager_lid: Option<u32>,
    pub mtu: Option<u32>,
    pub gids: Vec<Ipv6Addr>,
    /// The index of the first RoCE v2 GID that is an IPv4 address.
    pub ipv4_gid_index: Option<u32>,
    /// Whether the listing gives the GIDs' types, and none is RoCE v2.
    pub is_roce_v1_only: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Down,
    Initializing,
    Active,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LinkLayer {
    InfiniBand,
    Ethernet,
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tool {
    Devinfo,
    Ibstat,
    Ibstatus,
    RdmaLink,
}

/// The phrase that each device has once. In `ibstat` and `rdma link` it follows the name, and
/// elsewhere it leads.
const HEADINGS: [(Tool, &str); 5] = [
    (Tool::Devinfo, "hca_id:"),
    (Tool::Ibstat, "CA type:"),
    (Tool::Ibstat, "RNIC type:"),
    (Tool::Ibstatus, "Infiniband device"),
    (Tool::RdmaLink, "physical_state"),
];

const COMMANDS: [&str; 3] = ["ibv_devinfo hca_id:", "ibv_devinfo -v hca_id:", "ibstat CA"];
const RDMA_COMMANDS: [&str; 2] = ["rdma link link", "rdma link show link"];

pub fn read(text: &Text) -> Vec<Listing> {
    let all = text.all();
    let mut headings = Vec::new();
    for (tool, phrase) in HEADINGS {
        let is_heading = |at: &std::ops::Range<usize>| {
            let (before, after) = (all.part(0..at.start), all.part(at.end..at.end + 80));
            match tool {
                Tool::Devinfo | Tool::RdmaLink => true,
                Tool::Ibstat => {
                    after.find("Number of ports:").is_some() || !before.as_str().ends_with('h')
                }
                Tool::Ibstatus => after.find("status:").is_some(),
            }
        };
        let found = all.find_all(phrase).into_iter().take(MAX_DEVICES).filter(is_heading);
        headings.extend(found.map(|at| (at, tool)));
    }
    headings.sort_by_key(|(at, _)| at.start);
    let mut listings: Vec<(Tool, Listing)> = Vec::new();
    for (index, (at, tool)) in headings.iter().enumerate() {
        let end = headings.get(index + 1).map_or(usize::MAX, |(next, _)| next.start);
        let body = all.part(at.end..end);
        let last_end = index.checked_sub(1).map_or(0, |last| headings[last].0.end);
        let lead = |len| all.part(at.start.saturating_sub(len).max(last_end)..at.start);
        let device = match tool {
            Tool::Devinfo => devinfo(body),
            Tool::Ibstat => ibstat(lead(100), body),
            Tool::Ibstatus => ibstatus(body),
            Tool::RdmaLink => rdma_link(lead(MAX_LINK_LEN), body),
        };
        // A command that names no device lists a whole host.
        let (lead, commands) = match tool {
            Tool::RdmaLink => (lead(MAX_LINK_LEN), &RDMA_COMMANDS[..]),
            _ => (all.part(at.start.saturating_sub(48)..at.end), &COMMANDS[..]),
        };
        let age = all.part(at.clone()).age();
        if commands.iter().any(|command| lead.find(command).is_some()) {
            listings.push((*tool, Listing { devices: Vec::new(), age }));
        }
        if let Some(device) = device {
            add(&mut listings, *tool, age, device);
        }
    }
    listings.retain(|(_, listing)| !listing.devices.is_empty());
    if listings.is_empty() {
        return without_headings(all);
    }
    listings.into_iter().map(|(_, listing)| listing).collect()
}

/// Ports that have lost their device, as `ibstat DEVICE PORT` and a careless copy leave them.
fn without_headings(all: Span) -> Vec<Listing> {
    let mut listings = Vec::new();
    for (age, port) in [dated_ports(all, "port:"), dated_ports(all, "Port")].concat() {
        let device =
            Device { name: "the device".to_owned(), ports: vec![port], ..Device::default() };
        match listings.iter_mut().find(|listing: &&mut Listing| listing.age == age) {
            Some(listing) => listing.devices[0].ports.extend(device.ports),
            None => listings.push(Listing { devices: vec![device], age }),
        }
    }
    listings
}

/// A name that comes again starts the listing of another host, or of another time.
fn add(listings: &mut Vec<(Tool, Listing)>, tool: Tool, age: Age, device: Device) {
    let fresh = |device| (tool, Listing { devices: vec![device], age });
    let Some((_, listing)) =
        listings.last_mut().filter(|(last, listing)| (*last, listing.age) == (tool, age))
    else {
        return listings.push(fresh(device));
    };
    let is_by_port = matches!(tool, Tool::Ibstatus | Tool::RdmaLink);
    let first_port = device.ports.first().map(|port| port.number);
    match listing.devices.iter_mut().find(|known| known.name == device.name) {
        None => listing.devices.push(device),
        Some(known) if is_by_port && known.ports.last().map(|p| p.number) < first_port => {
            known.ports.extend(device.ports);
        }
        Some(_) => listings.push(fresh(device)),
    }
}

pub fn ports(listing: &Listing) -> impl Iterator<Item = (&Device, &Port)> {
    listing.devices.iter().flat_map(|device| device.ports.iter().map(move |port| (device, port)))
}

fn devinfo(body: Span) -> Option<Device> {
    let ports = ports_in(body, "port:");
    let head =
        body.part(0..port_starts(body, "port:").first().map_or(MAX_PORT_LEN, |start| start.0));
    let whole_name = head.before("transport:").or_else(|| head.before("fw_ver:"));
    if whole_name.is_none() && ports.is_empty() {
        return None;
    }
    Some(Device {
        name: name(whole_name.unwrap_or(body.first_word()))?,
        is_iwarp: head.find("transport: iWARP").is_some(),
        vendor: head.after("vendor_id: 0x").and_then(hexadecimal),
        part: head.after("vendor_part_id:").and_then(Span::number),
        guid: head.after("node_guid:").map(|guid| guid.part(0..19).as_str().replace(':', "")),
        shared_receive_queues: head.after("max_srq:").and_then(Span::number),
        has_atomics: head.after("atomic_cap:").map(|cap| !cap.as_str().starts_with("atomic_none")),
        ports,
    })
}

/// `lead` ends with `CA 'NAME'`.
fn ibstat(lead: Span, body: Span) -> Option<Device> {
    let written = lead.written();
    let (at, kind) =
        ["CA", "RNIC"].iter().filter_map(|kind| Some((written.rfind(kind)?, kind))).max()?;
    Some(Device {
        name: name(lead.part(at + kind.len()..usize::MAX))?,
        is_iwarp: *kind == "RNIC",
        part: body.as_str().starts_with("mt").then(|| body.part(2..20).number()).flatten(),
        guid: body.after("Node GUID: 0x").map(|guid| guid.part(0..16).as_str().to_owned()),
        ports: ports_in(body, "Port"),
        ..Device::default()
    })
}

fn ibstatus(body: Span) -> Option<Device> {
    let heading = body.before("status:")?;
    let at = heading.as_str().rfind("port")?;
    let port = port(heading.part(at + 4..usize::MAX).number()?, body.after("status:")?)?;
    Some(Device { name: name(heading.part(0..at))?, ports: vec![port], ..Device::default() })
}

/// `lead` ends with `link NAME/PORT … state STATE`. Before iproute2 5.5, it was `1/1: NAME/PORT:`.
fn rdma_link(lead: Span, body: Span) -> Option<Device> {
    let slash = lead.as_str().rfind('/')?;
    let (heading, fields) = (lead.part(0..slash), lead.part(slash + 1..usize::MAX));
    let name = name(
        heading
            .after_last("link")
            .filter(|name| !name.as_str().contains(':'))
            .unwrap_or(heading.last_word()),
    )?;
    let state = state(fields.after_last("state")?.as_str())?;
    // The kernel gives LIDs only for InfiniBand. The tool does not tell RoCE from iWARP.
    let lid = fields.after("lid").and_then(Span::number);
    let link = match lid {
        Some(_) => Some(LinkLayer::InfiniBand),
        None => body.part(0..40).find("netdev").map(|_| LinkLayer::Ethernet),
    };
    let port = Port {
        is_physically_up: Some(body.as_str().starts_with("link_up")),
        link,
        lid,
        manager_lid: fields.after("sm_lid").and_then(Span::number),
        ..Port::new(fields.number()?, state)
    };
    let is_iwarp = ["siw", "iw", "cxgb"].iter().any(|driver| name.starts_with(driver));
    Some(Device { name, is_iwarp, ports: vec![port], ..Device::default() })
}

/// All of `span`, unless it also holds the prefix that a log gave to the next line.
fn name(span: Span) -> Option<String> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    let is_whole = span.as_str().len() <= 32 && span.as_str().chars().all(is_in_name);
    let name = if is_whole { span } else { span.first_word().leading(is_in_name) };
    Some(name.part(0..64).written().to_owned()).filter(|name| !name.is_empty())
}

/// `heading` is followed by the port's number, and soon by its state.
fn port_starts(body: Span, heading: &str) -> Vec<(usize, u32)> {
    let start = |at: std::ops::Range<usize>| {
        let rest = body.part(at.end..at.end + MAX_PREFIX_LEN);
        let number = rest.first_word().number().filter(|number| (1..=255).contains(number))?;
        rest.find("state:").map(|_| (at.end, number))
    };
    body.find_all(heading).into_iter().filter_map(start).take(MAX_PORTS).collect()
}

fn ports_in(body: Span, heading: &str) -> Vec<Port> {
    dated_ports(body, heading).into_iter().map(|(_, port)| port).collect()
}

fn dated_ports(body: Span, heading: &str) -> Vec<(Age, Port)> {
    let starts = port_starts(body, heading);
    let ends = starts.iter().skip(1).map(|&(start, _)| start).chain([usize::MAX]);
    starts
        .iter()
        .zip(ends)
        .filter_map(|(&(start, number), end)| {
            let fields = body.part(start..end);
            Some((fields.age(), port(number, fields)?))
        })
        .collect()
}

fn port(number: u32, body: Span) -> Option<Port> {
    let body = body.part(0..MAX_PORT_LEN);
    let field = |names: &[&str]| names.iter().find_map(|name| body.after(name));
    let lid = |names| {
        let value = field(names)?;
        if value.as_str().starts_with("0x") {
            hexadecimal(value.part(2..20))
        } else {
            value.number()
        }
    };
    let state = state(word(field(&["state:"])?))?;
    let (lid, manager_lid) = (lid(&["port_lid:", "Base lid:"]), lid(&["sm_lid:", "SM lid:"]));
    let link = match field(&["link_layer:", "Link layer:"]).map(word) {
        Some(layer) if layer.starts_with("eth") => Some(LinkLayer::Ethernet),
        Some(layer) if layer.starts_with("infiniband") || layer.starts_with("ib") => {
            Some(LinkLayer::InfiniBand)
        }
        Some(layer) if layer.starts_with("un") => Some(LinkLayer::Other),
        // Listings from before 2011 lack the field. An active InfiniBand port has a LID.
        _ if state == State::Active => {
            lid.map(|lid| if lid == 0 { LinkLayer::Ethernet } else { LinkLayer::InfiniBand })
        }
        _ => None,
    };
    let physical = field(&["phys_state:", "Physical state:", "phys state:"]).map(word);
    let entry = |at: std::ops::Range<usize>| {
        let rest = body.part(at.end..at.end + 60);
        let entry = rest.after("]:")?;
        Some((rest.number()?, entry.before("GID[").unwrap_or(entry)))
    };
    let entries: Vec<_> = body.find_all("GID[").into_iter().take(256).filter_map(entry).collect();
    let is_routable_ipv4 = |(_, entry): &&(u32, Span)| {
        gid(*entry).is_some_and(|gid| gid.to_ipv4_mapped().is_some())
            && entry.find(", RoCE v2").is_some()
    };
    let has_type = |name| entries.iter().any(|(_, entry)| entry.find(name).is_some());
    Some(Port {
        number,
        state,
        is_physically_up: physical.map(|is| is.starts_with("linkup") || is.starts_with("link_up")),
        link,
        lid,
        manager_lid,
        mtu: field(&["active_mtu:"]).and_then(Span::number),
        gids: entries.iter().filter_map(|&(_, entry)| gid(entry)).collect(),
        ipv4_gid_index: entries.iter().find(is_routable_ipv4).map(|&(index, _)| index),
        is_roce_v1_only: has_type(", RoCE v1") && !has_type(", RoCE v2"),
    })
}

fn state(value: &str) -> Option<State> {
    match value.trim_start_matches("port_") {
        state if state.starts_with("active") => Some(State::Active),
        state if state.starts_with("init") || state.starts_with("armed") => {
            Some(State::Initializing)
        }
        state if state.starts_with("down") => Some(State::Down),
        _ => None,
    }
}

/// A value, without the number that sysfs puts first, as in `4: ACTIVE`.
fn word(value: Span<'_>) -> &str {
    value.as_str().trim_start_matches(|c: char| c.is_ascii_digit() || c == ':')
}

fn hexadecimal(value: Span) -> Option<u32> {
    u32::from_str_radix(value.digits(16), 16).ok()
}

/// The longest address that `entry` starts with: the next word may start with a digit too.
fn gid(entry: Span) -> Option<Ipv6Addr> {
    let text = entry.leading(|c| c.is_ascii_hexdigit() || ":.".contains(c)).as_str();
    let gid: Ipv6Addr = (2..=text.len()).rev().find_map(|length| text[..length].parse().ok())?;
    (gid.to_bits() as u64 != 0).then_some(gid)
}

impl Port {
    fn new(number: u32, state: State) -> Self {
        Self {
            number,
            state,
            is_physically_up: None,
            link: None,
            lid: None,
            manager_lid: None,
            mtu: None,
            gids: Vec::new(),
            ipv4_gid_index: None,
            is_roce_v1_only: false,
        }
    }

    pub(super) fn is_active(&self) -> bool {
        self.state == State::Active
    }

    pub(super) fn is_active_on(&self, link: LinkLayer) -> bool {
        self.is_active() && self.link == Some(link)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)?;
        if let (Some(vendor), Some(part)) = (self.vendor, self.part) {
            write!(f, " (vendor {vendor:#06x}, part {part})")?;
        }
        for (index, port) in self.ports.iter().enumerate() {
            let state = match port.state {
                State::Down => "down",
                State::Initializing => "initializing",
                State::Active => "active",
            };
            write!(f, "{} port {} {state}", if index == 0 { ":" } else { ";" }, port.number)?;
            f.write_str(match port.link {
                _ if self.is_iwarp => ", iWARP",
                Some(LinkLayer::Ethernet) => ", RoCE",
                Some(LinkLayer::InfiniBand) => ", InfiniBand",
                Some(LinkLayer::Other) | None => "",
            })?;
            if let Some(mtu) = port.mtu.filter(|_| port.is_active()) {
                write!(f, ", MTU {mtu}")?;
            }
        }
        Ok(())
    }
}
