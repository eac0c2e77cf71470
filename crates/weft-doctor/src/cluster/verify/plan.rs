//! The paths to verify, and the settings that keep a job to each. No I/O.

use serde::Serialize;
use weft_settings::Settings;
use weft_transport::rdma::choice::{self, Candidate, End};
use weft_transport::rdma::{DATAGRAM_SUFFIX, allows_datagrams};
use weft_verbs::inventory::{Inventory, Protocol};

use crate::cluster::{Host, Pair};

/// No more than this is copied, so that every long message is registered and read.
const EAGER_LIMIT_TO_READ: (&str, &str) = ("WEFT_RDMA_EAGER_LIMIT", "16K");

/// The most queue pairs between two ranks.
const MOST_STRIPES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Way {
    SharedMemory,
    /// Shared memory, with no CMA.
    TwoCopies,
    Tcp,
    Datagrams,
    /// On which Weft chooses between copying and registering, as it does in a job.
    Connection,
    ZeroCopy,
    /// Over all rails at once.
    Striped,
    /// EFA, Slingshot or Omni-Path.
    Libfabric,
}

#[derive(Clone, Debug, Serialize)]
pub struct Route {
    /// Places in the report's hosts. They are the same for a path within a host.
    pub hosts: [usize; 2],
    pub way: Way,
    /// On RDMA: the port at each end of each rail, as in `mlx5_0:1`.
    pub rails: Vec<[String; 2]>,
    /// The nominal rate of the links, in Mb/s. `None` if it is unknown, or the data stays in the host.
    pub link_megabits: Option<u32>,
}

impl Way {
    pub fn name(self) -> &'static str {
        match self {
            Self::SharedMemory => "shared memory",
            Self::TwoCopies => "shared memory, two copies",
            Self::Tcp => "TCP",
            Self::Datagrams => "datagrams",
            Self::Connection => "connection",
            Self::ZeroCopy => "zero copy",
            Self::Striped => "striped",
            Self::Libfabric => "libfabric",
        }
    }

    fn transport(self) -> &'static str {
        match self {
            Self::SharedMemory | Self::TwoCopies => "shm",
            Self::Tcp => "tcp",
            Self::Libfabric => "ofi",
            _ => "rdma",
        }
    }
}

impl Route {
    /// What the rank at one end gets on top of the user's settings. No other transport is left to
    /// fall back to.
    pub fn settings(&self, end: usize) -> Vec<(&'static str, String)> {
        let connected = ("WEFT_DATAGRAMS", "off");
        let special: &[_] = match self.way {
            Way::TwoCopies => &[("WEFT_SINGLE_COPY", "off")],
            Way::Connection => &[connected],
            Way::ZeroCopy | Way::Striped => &[connected, EAGER_LIMIT_TO_READ],
            Way::SharedMemory | Way::Tcp | Way::Datagrams | Way::Libfabric => &[],
        };
        let ports = Vec::from_iter(self.rails.iter().map(|rail| &*rail[end])).join(",");
        let common = [("WEFT_TRANSPORTS", self.way.transport()), ("WEFT_RDMA_DEVICE", &ports)];
        let all = common.iter().chain(special).filter(|(_, value)| !value.is_empty());
        all.map(|&(name, value)| (name, value.to_owned())).collect()
    }

    /// Whether the job's report shows that the data went this way.
    pub fn was_taken_by(&self, job: &Pair) -> bool {
        let path = job.path.as_deref().unwrap_or_default();
        job.transport.as_deref() == Some(self.way.transport())
            && path.ends_with(DATAGRAM_SUFFIX) == (self.way == Way::Datagrams)
            && path.split(" + ").count() >= self.rails.len().min(MOST_STRIPES)
    }
}

/// Rounds of pairs, in which every host that was reached has a partner, and none has two at once.
/// A host that is alone is its own partner.
pub fn rounds(hosts: &[Host]) -> Vec<Vec<[usize; 2]>> {
    let reached = Vec::from_iter((0..hosts.len()).filter(|&host| hosts[host].report.is_some()));
    let (pairs, rest) = reached.as_chunks();
    vec![pairs.to_vec(), rest.iter().map(|&last| [reached[0], last]).collect()]
}

pub fn within(host: usize, settings: &Settings) -> Vec<Route> {
    let single_copy = settings.general.single_copy.then_some(Way::SharedMemory);
    let ways =
        single_copy.into_iter().chain([Way::TwoCopies]).filter(|_| settings.general.transports.shm);
    ways.map(|way| Route { hosts: [host; 2], way, rails: Vec::new(), link_megabits: None })
        .collect()
}

pub fn between(all: &[Host], hosts: [usize; 2], settings: &Settings) -> Vec<Route> {
    let route = |way, rails: &[Rail]| Route {
        hosts,
        way,
        rails: rails.iter().map(|rail| rail.ports.clone()).collect(),
        link_megabits: Some(rails.iter().map(|rail| rail.megabits).sum())
            .filter(|&megabits| megabits > 0 && hosts[0] != hosts[1]),
    };
    let rails = rails(hosts.map(|host| &all[host]));
    let mut routes = Vec::new();
    for rail in rails.chunks(1) {
        let has_datagrams = allows_datagrams(settings) && rail[0].protocol != Protocol::Iwarp;
        let ways = has_datagrams.then_some(Way::Datagrams).into_iter();
        routes.extend(ways.chain([Way::Connection, Way::ZeroCopy]).map(|way| route(way, rail)));
    }
    routes.extend((rails.len() > 1).then(|| route(Way::Striped, &rails)));
    // A job on one host does not load libfabric.
    routes.extend(fabric_routes(all, hosts).into_iter().filter(|_| hosts[0] != hosts[1]));
    routes.extend(settings.general.transports.tcp.then(|| route(Way::Tcp, &[])));
    routes
}

/// One for each adapter of either host. A provider with no adapter of its own gets one.
fn fabric_routes(all: &[Host], hosts: [usize; 2]) -> Vec<Route> {
    let fabric =
        |host: usize| all[host].report.as_ref().map(|it| &it.fabric).filter(|it| it.is_used());
    let [Some(first), Some(second)] = hosts.map(fabric) else { return Vec::new() };
    let adapters = [first, second].map(|fabric| Vec::from_iter(fabric.ready()));
    let route = |rails, link_megabits| Route { hosts, way: Way::Libfabric, rails, link_megabits };
    if adapters.iter().any(Vec::is_empty) {
        return vec![route(Vec::new(), None)];
    }
    let nth = |index: usize| {
        let ends = adapters.each_ref().map(|all| all[index % all.len()]);
        let megabits = Some(ends[0].megabits.min(ends[1].megabits)).filter(|&rate| rate > 0);
        route(vec![ends.map(|adapter| adapter.name.clone())], megabits)
    };
    (0..adapters[0].len().max(adapters[1].len())).map(nth).collect()
}

struct Rail {
    ports: [String; 2],
    protocol: Protocol,
    megabits: u32,
}

/// The best path from each port that carries a job's data, with no port in two.
fn rails(hosts: [&Host; 2]) -> Vec<Rail> {
    let inventories = hosts.map(inventory);
    let ports = inventories.each_ref().map(choice::rails_of);
    let mut ranking = choice::rank_ports(
        [0, 1]
            .map(|end| {
                Vec::from_iter(
                    ports[end]
                        .iter()
                        .map(|&port| choice::UsablePort { host: &hosts[end].name, ..port }),
                )
            })
            .each_ref()
            .map(Vec::as_slice),
    );
    ranking.keep_likely();
    let megabits = |end: usize, End { device, port, .. }: &End| {
        choice::usable_port(&inventories[end], &(device.clone(), *port))
            .map_or(0, |it| it.port.megabits)
    };
    let mut rails: Vec<Rail> = Vec::new();
    for ends @ [first, second] in &ranking.candidates {
        let ports = names(ends);
        if !rails.iter().any(|rail| rail.ports[0] == ports[0] || rail.ports[1] == ports[1]) {
            let megabits = megabits(0, first).min(megabits(1, second));
            rails.push(Rail { ports, protocol: first.address.protocol, megabits });
        }
    }
    rails
}

fn names(ends: &Candidate) -> [String; 2] {
    ends.each_ref().map(|end| format!("{}:{}", end.device, end.port))
}

/// The ports that carry a job's data on a host, as [`Route::rails`] names them.
pub fn ports_of(host: &Host) -> Vec<String> {
    let name = |rail: &choice::UsablePort| format!("{}:{}", rail.device, rail.port.number);
    choice::rails_of(&inventory(host)).iter().map(name).collect()
}

fn inventory(host: &Host) -> Inventory {
    host.report
        .iter()
        .filter(|report| report.uses_rdma && !report.fabric.is_used())
        .map(|it| it.inventory())
        .next()
        .unwrap_or_default()
}
