//! Failures that a transport cannot recover from.
//!
//! A transport reports a [`Fault`] and goes on serving its other peers. Whether the job ends is for
//! the layer above to decide.

use std::sync::Arc;
use std::{fmt, io};

use weft_diagnostic::Label::{Cause, Fix, Lost, Note, Tried};
use weft_diagnostic::{Explanation, NO_NETWORK, RankOnHost};
use weft_settings::Source;

use crate::peer::Peer;

#[derive(Clone, Debug)]
pub enum Fault {
    /// The peer's process has ended: its host answers, and refuses the connection.
    PeerFailed {
        peer: Peer,
        evidence: Box<Evidence>,
    },
    /// The network to the peer has been down for `WEFT_HOST_TIMEOUT`. The peer may still run.
    PathLost {
        peer: Peer,
        evidence: Box<Evidence>,
        timeout_seconds: u32,
    },
    /// No path to the peer has ever worked, and nothing shows an outage.
    Unreachable {
        peer: Peer,
        evidence: Box<Evidence>,
    },
    /// A TCP connection delivered a record that is not valid. `ends` are this rank and the peer.
    BadRecord {
        peer: Peer,
        ends: Box<[RankOnHost; 2]>,
        what: &'static str,
    },
    /// A frame arrived intact, and breaks the message protocol.
    BadFrame {
        peer: Peer,
        me: Peer,
        kind: u8,
        len: usize,
    },
    Contact(ContactError),
    /// This host has no RDMA, and TCP is not allowed.
    NoNetwork(Box<RdmaRequired>),
    /// A system call has failed here, mostly at a limit. `who` is this rank or its host.
    System {
        who: String,
        action: String,
        error: Arc<io::Error>,
    },
}

/// Why a peer cannot be reached.
#[derive(Clone, Debug)]
pub enum Evidence {
    /// Its socket on this host refuses the rank `me`.
    LocalSocket {
        me: u64,
    },
    Tcp(ConnectLog),
    Rdma(RdmaRequired),
    /// The two ranks have no transport in common.
    NoTransport {
        me: RankOnHost,
        rank: u64,
        allows_network: bool,
    },
}

/// The last attempt to connect to a peer, and the paths that had worked before it.
#[derive(Clone, Debug)]
pub struct ConnectLog {
    /// This rank and the peer.
    pub ends: [RankOnHost; 2],
    pub was_connected: bool,
    pub lost_rdma: Option<String>,
    /// What ended the last TCP connection.
    pub lost_tcp: Option<String>,
    /// Each address, and what it answered.
    pub tried: Vec<String>,
    pub was_refused: bool,
}

/// RDMA does not work, and `WEFT_TRANSPORTS` rules out TCP.
#[derive(Clone, Debug)]
pub struct RdmaRequired {
    /// One host, or a pair.
    pub hosts: Vec<String>,
    pub reason: Explanation,
    /// Where `WEFT_TRANSPORTS` was set.
    pub source: Option<Source>,
}

/// Why a peer's address is not to be had.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ContactError {
    #[error("cannot look up rank {rank}: {error}")]
    Lookup { rank: u32, error: String },
    #[error("no address is known for a process of another job")]
    NeverMet,
    #[error("this job has no rank {0}")]
    NoSuchRank(u64),
    #[error("a peer runs a version of Weft that this one cannot talk to")]
    Version,
    #[error("rank {0} published an address that cannot be read")]
    Unreadable(u64),
}

impl From<ContactError> for Fault {
    fn from(error: ContactError) -> Self {
        Self::Contact(error)
    }
}

impl Fault {
    /// Reads as "`who` cannot `action`".
    pub(crate) fn system(who: impl fmt::Display, action: &str, error: io::Error) -> Self {
        Self::System { who: who.to_string(), action: action.to_owned(), error: error.into() }
    }

    /// The rank `me` could not send to the socket of a peer on its own host.
    pub(crate) fn local_peer(me: u64, peer: Peer, error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::ConnectionRefused {
            return Self::PeerFailed { peer, evidence: Evidence::LocalSocket { me }.into() };
        }
        Self::system(format!("rank {me}"), &format!("reach rank {} on its own host", peer.0), error)
    }

    /// The one peer that is out of reach. `None` if this process itself cannot go on.
    pub fn peer(&self) -> Option<Peer> {
        match *self {
            Self::PeerFailed { peer, .. }
            | Self::PathLost { peer, .. }
            | Self::Unreachable { peer, .. }
            | Self::BadRecord { peer, .. }
            | Self::BadFrame { peer, .. } => Some(peer),
            Self::Contact(_) | Self::NoNetwork(_) | Self::System { .. } => None,
        }
    }

    /// The peer whose death could be the cause, and whether the path to it looks more likely.
    pub fn suspect(&self) -> Option<(Peer, bool)> {
        match self {
            Self::Contact(ContactError::Lookup { rank, .. }) => Some((Peer(*rank), false)),
            Self::Unreachable { peer, evidence } => match &**evidence {
                Evidence::NoTransport { .. } => None,
                Evidence::Tcp(log) => Some((*peer, !log.was_refused)),
                Evidence::LocalSocket { .. } | Evidence::Rdma(_) => Some((*peer, false)),
            },
            _ => Some((self.peer()?, matches!(self, Self::PathLost { .. }))),
        }
    }

    /// The peer whose host refuses connections to it, as it does once the process has ended.
    pub fn refusing_peer(&self) -> Option<Peer> {
        match self {
            Self::PeerFailed { peer, .. } => Some(*peer),
            Self::Unreachable { peer, evidence } => {
                matches!(&**evidence, Evidence::Tcp(log) if log.was_refused).then_some(*peer)
            }
            _ => None,
        }
    }

    fn explain(&self) -> Explanation {
        match self {
            Self::PeerFailed { peer, evidence } | Self::Unreachable { peer, evidence } => {
                let (cause, fix) = evidence.advice();
                let explanation = evidence.explain(*peer);
                explanation
                    .with_each(Cause, cause.map(Into::into))
                    .with_each(Fix, fix.map(Into::into))
            }
            Self::PathLost { peer, evidence, timeout_seconds } => {
                let cause = matches!(**evidence, Evidence::Tcp(_)).then(|| NO_NETWORK.to_owned());
                let fix = format!(
                    "check the hosts, the cables and the switches; raise WEFT_HOST_TIMEOUT to wait \
                     longer than {timeout_seconds} s"
                );
                evidence.explain(*peer).with_each(Cause, cause).with(Fix, fix)
            }
            Self::BadRecord { ends, what, .. } => Explanation::new(format!(
                "{} received {what} from {}",
                ends[0], ends[1]
            ))
            .with(Cause, "the network damages data, or a program has overwritten Weft's memory"),
            Self::BadFrame { peer, me, kind, len } => Explanation::new(format!(
                "rank {} got a frame from rank {} that breaks the protocol (kind {kind}, {len} bytes)",
                me.0, peer.0
            )),
            Self::Contact(error @ (ContactError::Version | ContactError::Unreadable(_))) => {
                Explanation::new(error.to_string())
                    .with(Fix, "install the same version of Weft on every host")
            }
            Self::Contact(error) => error.to_string().into(),
            Self::NoNetwork(required) => required.explain(),
            Self::System { who, action, error } => {
                format!("{who} cannot {action}: {}", weft_limits::explain(error)).into()
            }
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.explain().fmt(f)
    }
}

impl std::error::Error for Fault {}

impl Evidence {
    fn explain(&self, peer: Peer) -> Explanation {
        match self {
            Self::LocalSocket { me } => {
                let refusal = io::Error::from_raw_os_error(libc::ECONNREFUSED);
                format!("rank {me} cannot reach rank {} on its own host: {refusal}", peer.0).into()
            }
            Self::Tcp(log) => {
                let [me, peer] = &log.ends;
                let verb =
                    if log.was_connected { "lost its connection to" } else { "cannot reach" };
                Explanation::new(format!("{me} {verb} {peer}"))
                    .with_each(Lost, log.lost_rdma.iter().map(|path| format!("RDMA from {path}")))
                    .with_each(Lost, log.lost_tcp.iter().map(|error| format!("TCP: {error}")))
                    .with_each(Tried, log.tried.clone())
            }
            Self::Rdma(required) => required.explain(),
            Self::NoTransport { me, rank, .. } => format!("{me} cannot reach rank {rank}").into(),
        }
    }

    /// The likely cause and its fix, where there has been no outage.
    fn advice(&self) -> (Option<&'static str>, Option<&'static str>) {
        const ALLOW_TCP: &str =
            "allow TCP between the hosts, or set WEFT_TCP_INTERFACE to a network that they share";
        let (cause, fix) = match self {
            Self::LocalSocket { .. } => return (Some("that process has ended"), None),
            Self::Rdma(_) => return (None, None),
            Self::Tcp(ConnectLog { was_connected: true, .. }) => (
                "that rank has ended; its host still answers",
                "look for that rank's own error, and for a crash or a kill in its host's log",
            ),
            Self::Tcp(ConnectLog { was_refused: true, .. }) => {
                ("that rank has ended, or a firewall rejects the connection", ALLOW_TCP)
            }
            Self::Tcp(_) => ("a firewall drops the connection, or there is no route", ALLOW_TCP),
            Self::NoTransport { allows_network: true, .. } => (
                "they cannot share memory, and one of them does not listen on the network",
                "give every rank the same WEFT_TRANSPORTS, and the ranks of a host one network \
                 namespace",
            ),
            Self::NoTransport { .. } => (
                "they are on different hosts, and WEFT_TRANSPORTS allows only shm",
                "unset WEFT_TRANSPORTS, or add rdma or tcp to it",
            ),
        };
        (Some(cause), Some(fix))
    }
}

impl RdmaRequired {
    pub(crate) fn explain(&self) -> Explanation {
        let from = self.source.iter().map(|source| format!(" (from {source})")).collect::<String>();
        let note = format!("WEFT_TRANSPORTS leaves out tcp{from}, so there is no other path");
        self.reason
            .explaining(format!("{} cannot use RDMA", self.hosts.join(" and ")))
            .with(Note, note)
    }
}
