//! The paths that datagrams take to other ranks.
//!
//! Both ends rank the paths between their ports from their two addresses alone, and so number them
//! alike.

use foldhash::HashMap;
use weft_verbs::Verbs;

use super::choice::{self, End, Workarounds};
use super::datagram::{DatagramPort, Neighbour, PublishedPort, address};
use super::messages::PathConfig;
use super::rails::Rails;
use super::wireup::Hosts;
use crate::link::Destination;
use crate::post::Post;
use crate::random::random;

/// Ends the description of a path, and so tells it from a connection's.
pub const DATAGRAM_SUFFIX: &str = ", datagrams";

/// The layer above has time to try only so many before it connects instead.
const MOST_PATHS: usize = 4;

#[derive(Clone, Copy)]
struct Path {
    /// Which of our ports, and of theirs.
    ours: u8,
    theirs: u8,
    mtu: u16,
    /// Our port's number for it.
    route: u32,
}

/// The ports that some ranks of a host have, and the paths to them.
struct RemotePorts {
    host: Box<str>,
    published: Box<[u8]>,
    /// Whether we come first, where the ends are put in order.
    is_first: bool,
    paths: Box<[Path]>,
}

/// What this rank publishes, and what it has worked out from the addresses of others.
#[derive(Default)]
pub struct Destinations {
    pub address: Vec<u8>,
    /// Each with the number of its rail.
    ports: Vec<(u32, PublishedPort)>,
    host: String,
    remote: Vec<RemotePorts>,
    /// By host.
    by_host: HashMap<Box<str>, Vec<u32>>,
}

impl Destinations {
    /// Makes the queue pairs.
    pub fn open<V: Verbs>(rails: &mut Rails<V>) -> Self {
        let random = random();
        let opened = rails.open_datagrams(address::q_key(random));
        let address =
            address::encode(random, opened.iter().map(|(_, port, number)| (port, *number)));
        let ports = opened.into_iter().map(|(rail, port, _)| (rail, port)).collect();
        Self { address, ports, ..Self::default() }
    }

    pub fn find<V: Verbs>(
        &mut self,
        rails: &mut Rails<V>,
        [ours, host]: [&str; 2],
        address: &[u8],
    ) -> Option<Destination> {
        let (queue_pairs, published) = address::split(address)?;
        let (our_pairs, our_ports) = address::split(&self.address)?;
        let number = |words| address::queue_pair(words, 0).number;
        let is_first =
            (ours, our_ports, number(our_pairs)) < (host, published, number(queue_pairs));
        let is_known = |&index: &u32| {
            let known = &self.remote[index as usize];
            (&*known.published, known.is_first) == (published, is_first)
        };
        let known = self.by_host.get(host).and_then(|all| all.iter().copied().find(is_known));
        let ports = known.unwrap_or_else(|| {
            ours.clone_into(&mut self.host);
            let paths = Box::default();
            self.add(
                rails,
                RemotePorts { host: host.into(), published: published.into(), is_first, paths },
            )
        });
        (!self.remote[ports as usize].paths.is_empty())
            .then_some(Destination { ports, queue_pairs })
    }

    #[cold]
    fn add<V: Verbs>(&mut self, rails: &mut Rails<V>, mut remote: RemotePorts) -> u32 {
        let (side, theirs) =
            (self.hosts(&remote).side, address::decode(&remote.published).unwrap_or_default());
        let path = |PathConfig { ends, .. }: PathConfig| {
            let (from, to) = (&ends[side], &ends[1 - side]);
            let our_index = self.ports.iter().position(|(_, port)| is_at(port, from));
            let their_index = theirs.iter().position(|port| is_at(port, to));
            let (our_index, their_index) =
                our_index.zip(their_index).expect("the ends are of these ports");
            let (ours, theirs) = (&self.ports[our_index].1, &theirs[their_index]);
            let source = ours.port.addresses.iter().position(|address| *address == from.address);
            let neighbour = Neighbour {
                source: source.unwrap_or(0) as u8,
                lid: theirs.lid,
                gid: to.address.gid,
            };
            let needs_grh =
                choice::needs_grh(from.address.protocol) || ours.needs_grh || theirs.needs_grh;
            // A port that has gone never comes back, so its routes do not matter.
            let route = self
                .port(rails, our_index as u8)
                .map_or(0, |(_, port)| port.route_to(neighbour, needs_grh));
            Path {
                ours: our_index as u8,
                theirs: their_index as u8,
                mtu: ours.mtu.min(theirs.mtu) as u16,
                route,
            }
        };
        remote.paths = self.configs(&remote).into_iter().map(path).collect();
        let (index, host) = (self.remote.len() as u32, remote.host.clone());
        self.remote.push(remote);
        self.by_host.entry(host.clone()).or_default().push(index);
        self.learn(rails, &host);
        index
    }

    /// Applies the workarounds that connections to `host` have needed.
    pub fn learn<V: Verbs>(&mut self, rails: &mut Rails<V>, host: &str) {
        let needs_any = |config: &&PathConfig| config.workarounds != Workarounds::default();
        let lessons: Vec<_> = rails
            .hosts
            .get(host)
            .into_iter()
            .flat_map(|it| &it.proven)
            .filter(needs_any)
            .cloned()
            .collect();
        for &index in self.by_host.get(host).into_iter().flatten().filter(|_| !lessons.is_empty()) {
            for (number, config) in self.configs(&self.remote[index as usize]).iter().enumerate() {
                let Some(lesson) = lessons.iter().find(|lesson| lesson.has_same_ports(config))
                else {
                    continue;
                };
                let path = &mut self.remote[index as usize].paths[number];
                let Workarounds { most_mtu, force_grh, .. } = lesson.workarounds;
                path.mtu =
                    most_mtu.map_or(path.mtu, |most| most.clamp(256, path.mtu.into()) as u16);
                let Path { ours, route, .. } = *path;
                if let Some((_, port)) = self.port(rails, ours).filter(|_| force_grh) {
                    port.add_grh(route);
                }
            }
        }
    }

    pub fn paths(&self, to: Destination) -> u8 {
        self.remote[to.ports as usize].paths.len() as u8
    }

    #[inline]
    pub fn datagram_bytes<V: Verbs>(
        &self,
        rails: &Rails<V>,
        to: Destination,
        path: u8,
    ) -> Option<usize> {
        let Path { ours, mtu, route, .. } = self.path(to, path);
        let (rail, published) = &self.ports[usize::from(ours)];
        let port = rails.get(*rail)?.peek_datagram_port(published.port.number)?;
        Some(port.mtu(route)?.min(mtu.into()) as usize)
    }

    #[inline]
    pub fn send<V: Verbs>(
        &self,
        rails: &mut Rails<V>,
        to: Destination,
        path: u8,
        parts: &[&[u8]],
    ) -> Post {
        let Path { ours, theirs, route, .. } = self.path(to, path);
        let Some((device, port)) = self.port(rails, ours) else { return Post::Done };
        port.send(device, (route, address::queue_pair(to.queue_pairs, theirs)), parts)
    }

    pub fn describe(&self, to: Destination, path: u8) -> String {
        let remote = &self.remote[to.ports as usize];
        let ends = self.hosts(remote).describe(&self.configs(remote)[usize::from(path)]);
        format!("{ends}, MTU {}{DATAGRAM_SUFFIX}", self.path(to, path).mtu)
    }

    #[inline]
    fn path(&self, to: Destination, path: u8) -> Path {
        self.remote[to.ports as usize].paths[usize::from(path)]
    }

    /// `None` once its device has failed. A new queue pair would have another number.
    #[inline]
    fn port<'a, V: Verbs>(
        &self,
        rails: &'a mut Rails<V>,
        index: u8,
    ) -> Option<(&'a V::Device, &'a mut DatagramPort<V::Device>)> {
        let (rail, published) = &self.ports[usize::from(index)];
        rails.get_mut(*rail)?.datagram_port(published.port.number)
    }

    fn hosts(&self, remote: &RemotePorts) -> Hosts {
        Hosts::with_names([&self.host, &remote.host], remote.is_first)
    }

    /// The paths in full. Only what a send needs is kept of them, since there may be thousands of hosts.
    fn configs(&self, remote: &RemotePorts) -> Vec<PathConfig> {
        let (hosts, theirs) =
            (self.hosts(remote), address::decode(&remote.published).unwrap_or_default());
        let ours: Vec<_> = self.ports.iter().map(|(_, port)| port.usable(&self.host)).collect();
        let theirs: Vec<_> = theirs.iter().map(|port| port.usable(&remote.host)).collect();
        let ports = hosts.in_order(&ours[..], &theirs[..]);
        let own = ports.map(|all| all.first().map(|own| (own.device.to_owned(), own.port.number)));
        let mut ranking = choice::rank_ports(ports);
        ranking.keep_likely();
        let best = ranking.for_ranks(own.each_ref().map(Option::as_ref)).take(MOST_PATHS);
        best.map(|(ends, _)| PathConfig { ends: ends.clone(), workarounds: Workarounds::default() })
            .collect()
    }
}

fn is_at(port: &PublishedPort, end: &End) -> bool {
    (&port.device, port.port.number) == (&end.device, end.port)
}
