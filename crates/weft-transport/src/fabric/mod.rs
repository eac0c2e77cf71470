//! All transports as one: chooses the path to each peer on first use, and hands calls to it.

mod contacts;
mod control;
mod data;
mod links;
mod routes;

use foldhash::HashMap;
use weft_settings::Settings;

use self::links::{AnyLink, Site};
use self::routes::Route;
use crate::contact::{ContactHeader, host_id};
use crate::fault::Fault;
use crate::link::{Link, LinkFailure};
use crate::net::{Endpoint, Member, Reach};
use crate::peer::{Peer, Peers, ProcessName};
use crate::peer_map::PeerMap;
use crate::post::Faults;
use crate::random::random;
use crate::rdma::HostShare;
use crate::shm::Shm;

/// What a large host holds.
const MOST_RANKS_GUESSED: u32 = 256;

type OpenLink<L> = fn(&Settings, Site) -> Result<L, LinkFailure>;

/// Looks up the contact that a rank of this job has published. It must not block: if it gives
/// `None`, the answer goes to [`Fabric::resolve`].
pub type Directory = Box<dyn FnMut(Peer) -> Option<Vec<u8>> + Send>;

/// A process's place in its job.
pub struct Placement {
    pub name: ProcessName,
    pub job_size: u32,
    /// Its index among the ranks of its host.
    pub local_rank: u32,
    pub local_ranks: u32,
    pub is_on_one_host: bool,
    /// Its host has more ranks than cores.
    pub is_oversubscribed: bool,
}

/// Shared memory within a host; between hosts, the link `L` where it works and TCP elsewhere.
pub struct Fabric<L: Link = AnyLink> {
    shm: Option<Shm>,
    network: Option<Box<Endpoint<L>>>,
    routes: PeerMap<Route>,
    peers: Peers,
    header: ContactHeader,
    /// Contacts that came in messages and not from the directory.
    met: HashMap<Peer, Vec<u8>>,
    directory: Directory,
    /// What the directory has been asked for, with its answer, until the route is known.
    lookups: HashMap<Peer, Option<Result<Vec<u8>, Fault>>>,
    settings: Settings,
    open_link: OpenLink<L>,
    share: HostShare,
    faults: Faults,
}

impl Fabric {
    pub fn open(
        place: &Placement,
        settings: &Settings,
        directory: Directory,
    ) -> Result<Self, Fault> {
        Self::with_link(place, settings, directory, AnyLink::open_best)
    }
}

impl<L: Link> Fabric<L> {
    fn with_link(
        place: &Placement,
        settings: &Settings,
        directory: Directory,
        open_link: OpenLink<L>,
    ) -> Result<Self, Fault> {
        let general = &settings.general;
        let pretend_hosts = general.pretend_hosts.max(1);
        let shm = (general.transports.shm)
            .then(|| {
                let ranks = (place.job_size, place.local_ranks);
                Shm::open(place.name, ranks, place.is_oversubscribed, general)
            })
            .transpose()?;
        // With no shared memory, each process is a host of its own.
        let host =
            shm.as_ref().map_or_else(random, |_| host_id(place.name.rank as u32 % pretend_hosts));
        let neighbours = if shm.is_some() { place.local_ranks } else { 1 };
        let remote_ranks = place.job_size.saturating_sub(neighbours);
        // A launcher that does not tell the hosts has the whole job counted as local.
        let most_local =
            if place.local_ranks == place.job_size { MOST_RANKS_GUESSED } else { u32::MAX };
        let (local_rank, local_ranks) = (place.local_rank, place.local_ranks.min(most_local));
        let mut fabric = Self {
            header: ContactHeader::new(place.name, host, random(), shm.as_ref().map(Shm::address))
                .with_oversubscription(place.is_oversubscribed),
            shm,
            network: None,
            routes: PeerMap::default(),
            peers: Peers::new(place.name, place.job_size),
            met: HashMap::default(),
            directory,
            lookups: HashMap::default(),
            settings: settings.clone(),
            open_link,
            share: HostShare { local_rank, local_ranks, remote_ranks },
            faults: Faults::default(),
        };
        if !place.is_on_one_host {
            fabric.listen(Reach::Anywhere, true)?;
        } else if pretend_hosts > 1 || fabric.shm.is_none() {
            // A lone rank needs no link, but it must have something to listen on.
            let needs_link = place.job_size > 1 || !settings.general.transports.tcp;
            fabric.listen(Reach::Loopback, needs_link)?;
        }
        Ok(fabric)
    }

    /// Starts to listen for other hosts, unless it does so already or the settings forbid it.
    /// Contacts made before this lack the address.
    pub fn open_network(&mut self, reach: Reach) -> Result<(), Fault> {
        self.listen(reach, false)
    }

    fn listen(&mut self, reach: Reach, is_for_own_job: bool) -> Result<(), Fault> {
        if self.network.is_none() && self.settings.general.transports.has_network() {
            let ContactHeader { name, secret, .. } = self.header;
            let site = Site { job: name.job, share: self.share, reach, is_for_own_job };
            let open_link = || (self.open_link)(&self.settings, site);
            let (job_size, local_ranks) = (self.peers.job_size(), self.share.local_ranks);
            let me = Member { name, secret, job_size, local_ranks };
            let network = Endpoint::open(me, &self.settings, reach, open_link)?;
            self.network = Some(Box::new(network));
        }
        Ok(())
    }

    /// Equal in processes that can share memory.
    pub fn host_id(&self) -> u64 {
        self.header.host
    }

    /// Closes every connection and listener.
    pub fn close(&mut self) {
        (self.shm, self.network) = (None, None);
        // Valgrind counts a hash table that outlives the program as possibly lost.
        (self.met, self.lookups) = Default::default();
    }
}
