//! One process's end of the network.

mod admission;
mod clamping;
mod control;
mod data;
mod datagrams;
mod direct;
mod outage;
mod routing;
mod service;
mod transfers;

use std::io;
use std::time::Instant;

use foldhash::{HashMap, HashSet};
use weft_settings::{Settings, Source};

use self::clamping::Clamp;
use self::datagrams::Detour;
use self::outage::Outage;
use super::address::{Address, Contact, Reach};
use super::budget::Budget;
use super::channel::Route;
use super::connector::Connector;
use super::datagram::{Credentials, proof_for};
use super::input::Buffer;
use super::liveness::Clock;
use super::os::{Key, Os, Set};
use super::record::FRAME_BYTES;
use super::table::Table;
use crate::capabilities::{Capabilities, Rma};
use crate::fault::{ContactError, Fault, RdmaRequired};
use crate::link::{Link, LinkFailure, LinkKind};
use crate::peer::{Peer, ProcessName};

/// A process, as a member of its job.
#[derive(Clone, Copy)]
pub struct Member {
    pub name: ProcessName,
    /// Only a process that is told it can reach this one.
    pub secret: [u8; 32],
    pub job_size: u32,
    /// The job's ranks on this host.
    pub local_ranks: u32,
}

/// Delivers frames to other hosts, over the link `L` where it works and over TCP elsewhere.
pub struct Endpoint<L: Link> {
    /// Declared before `table`, whose pool must outlive it. Without one, the reason.
    link: Result<L, LinkFailure>,
    table: Table,
    connector: Connector,
    budget: Budget,
    /// By [`Destination::ports`](crate::link::Destination::ports).
    detours: HashMap<u32, Detour>,
    /// Those from which an answer has come.
    answered: HashSet<u32>,
    os: Box<dyn Os>,
    /// The peers whose connections carry frames, and so are in [`Set::Data`].
    tcp_peers: Vec<Peer>,
    may_be_asleep: bool,
    ready: Vec<Key>,
    buffer: Buffer,
    polls: u64,
    clock: Clock,
    next_tick: Option<Instant>,
    next_liveness_check: Option<Instant>,
    outage: Outage,
    clamp: Clamp,
    is_draining: bool,
    allows_tcp: bool,
    wants_link: bool,
    /// Of `WEFT_TRANSPORTS`.
    source: Option<Source>,
    tcp_eager_limit: usize,
}

impl<L: Link> Endpoint<L> {
    /// Starts listening. If there is no `link`, it says why.
    pub fn new(
        mut link: Result<L, LinkFailure>,
        os: Box<dyn Os>,
        Member { name, secret, job_size, local_ranks }: Member,
        settings: &Settings,
        reach: Reach,
    ) -> Result<Self, Fault> {
        let (allows_tcp, host) = (settings.general.transports.tcp, os.host_name());
        let source = settings.sources.get("WEFT_TRANSPORTS");
        if let Err(LinkFailure { reason, .. }) = &link
            && !allows_tcp
        {
            let (reason, source) = (reason.clone(), source.cloned());
            return Err(Fault::NoNetwork(
                RdmaRequired { hosts: vec![host], reason, source }.into(),
            ));
        }
        let open = || -> io::Result<Self> {
            if let Ok(link) = &mut link {
                link.identify(Peer(name.rank as u32), proof_for(&secret));
                os.add(Set::Control, link.control_fd())?;
                os.add(Set::Data, link.data_fd())?;
                link.second_data_fd().map_or(Ok(()), |fd| os.add(Set::Data, fd))?;
            }
            let general = &settings.general;
            let own_link = link.as_ref().ok().map(|link| {
                let has_address = general.datagrams || link.kind() == LinkKind::Connectionless;
                (link.kind(), if has_address { link.address() } else { Vec::new() })
            });
            let connector = Connector::open(name, secret, own_link, &settings.tcp, reach, &*os)?;
            let credentials = (!connector.me.address.datagrams.is_empty())
                .then(|| Credentials::new(&connector.me, job_size));
            let link_peers = link.as_ref().map_or(usize::MAX, Link::most_peers);
            Ok(Self {
                connector,
                budget: Budget::new(general.connections, link_peers, local_ranks, os.spare_files()),
                detours: HashMap::default(),
                answered: HashSet::default(),
                link,
                table: Table::new(name.job, credentials),
                os,
                tcp_peers: Vec::new(),
                may_be_asleep: false,
                ready: Vec::new(),
                buffer: Buffer::new(),
                polls: 0,
                clock: Clock::default(),
                next_tick: None,
                next_liveness_check: None,
                outage: Outage::new(settings),
                clamp: Clamp::Off,
                is_draining: false,
                allows_tcp,
                wants_link: (general.transports.rdma || general.transports.ofi)
                    && reach == Reach::Anywhere,
                source: source.cloned(),
                tcp_eager_limit: settings.tcp.tcp_eager_limit.0,
            })
        };
        open().map_err(|error| cannot_listen(&host, error))
    }

    pub fn link(&self) -> Option<&L> {
        self.link.as_ref().ok()
    }

    /// The ranks of this job to which there is a connection.
    pub fn connected(&self) -> &[Peer] {
        &self.table.connected
    }

    /// How many frames of `peer`'s have been delivered. The count wraps.
    pub fn frames_from(&self, peer: Peer) -> u32 {
        self.table.get(peer).map_or(0, |channel| channel.frames.expected())
    }

    /// What another process passes to `introduce`, along with this one's name and secret.
    pub fn address(&self) -> Vec<u8> {
        self.connector.me.address.encode()
    }

    /// Makes `peer` known, and connects to nothing.
    pub fn introduce(
        &mut self,
        peer: Peer,
        name: ProcessName,
        secret: [u8; 32],
        address: &[u8],
    ) -> Result<(), Fault> {
        if !self.knows(peer) {
            let address = Address::decode(address).ok_or(ContactError::Unreadable(name.rank))?;
            self.add_channel(peer, Contact { name, secret, address });
        }
        Ok(())
    }

    /// Whether `peer` has been introduced, or has connected.
    #[inline]
    pub fn knows(&self, peer: Peer) -> bool {
        self.table.get(peer).is_some()
    }

    #[inline]
    pub fn capabilities(&self, peer: Peer) -> Capabilities {
        let (eager, rma) = match (&self.link, self.table.get(peer).map(|channel| &channel.route)) {
            (Ok(link), Some(Route::Link)) => (link.eager_limit(peer), Rma::Rdma),
            (Ok(link), Some(Route::Datagram)) => (link.eager_limit(peer), Rma::None),
            _ => (self.tcp_eager_limit, Rma::Tcp),
        };
        Capabilities::new(FRAME_BYTES, eager, rma)
    }

    /// Breaks the connection to `peer` as a network fault would, losing what is in flight.
    #[cfg(test)]
    pub(super) fn cut(&mut self, peer: Peer) {
        if let Some(stream) = &self.table.entry(peer).channel.stream {
            stream.socket.shutdown();
            while stream.socket.receive(self.buffer.bytes()).is_ok_and(|len| len > 0) {}
        }
    }
}

impl<L: Link> Drop for Endpoint<L> {
    /// Sends each peer the close record, so that none takes the disconnect for a failure.
    fn drop(&mut self) {
        let connected = self.table.all().filter(|channel| channel.stream.is_some());
        for peer in Vec::from_iter(connected.map(|channel| channel.peer)) {
            let entry = self.table.entry(peer);
            // The memory of a transfer may be gone by now.
            entry.channel.bulk.fail_all().for_each(drop);
            entry.channel.send_close(self.buffer.bytes(), entry.pool);
        }
    }
}

pub(super) fn cannot_listen(host: &str, error: io::Error) -> Fault {
    Fault::system(host, "listen for other ranks", error)
}
