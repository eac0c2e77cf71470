//! Ordered sets of processes (MPI 5.0, section 7.3).
//!
//! Nearly every group in a real program is evenly spaced: the world, a row, a column, one host. Such
//! a group is three numbers however large it is, and both look-ups are arithmetic. Any other group
//! is a shared list, which holds runs of evenly spaced members if it is large and they are few.

mod algebra;
mod list;
mod runs;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use weft_transport::Peer;

pub use algebra::{Comparison, RankRange};
use list::List;
pub use runs::Run;

/// An immutable list of distinct processes. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Group {
    size: usize,
    members: Members,
    session: Option<u64>,
    /// For the members that are of other jobs.
    peer_refs: Option<Arc<Vec<PeerRef>>>,
}

/// A counted reference to a process of another job. Its number may be reused after the last one.
#[derive(Clone, Debug)]
pub struct PeerRef(Arc<Peer>);

impl PeerRef {
    pub(crate) fn new(peer: Peer) -> Self {
        Self(Arc::new(peer))
    }

    pub fn peer(&self) -> Peer {
        *self.0
    }

    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

#[derive(Clone, Debug)]
enum Members {
    /// Normalised, so that equal groups have equal fields: with fewer than two members the stride is
    /// 1, and with none `first` is 0.
    Strided { first: i64, stride: i64 },
    /// Never evenly spaced.
    Listed(Arc<List>),
}

impl Group {
    pub const EMPTY: Group = Group {
        size: 0,
        members: Members::Strided { first: 0, stride: 1 },
        session: None,
        peer_refs: None,
    };

    /// `len` consecutive peers.
    pub fn range(first: Peer, len: usize) -> Self {
        Self::strided(first, 1, len)
    }

    /// The group of these distinct processes, which may be of other jobs.
    pub fn from_peer_refs(peer_refs: Vec<PeerRef>) -> Self {
        let group = peer_refs.iter().map(PeerRef::peer).collect();
        Self { peer_refs: Some(Arc::new(peer_refs)), ..group }
    }

    /// Takes the session and the references from the groups that this one's members came from.
    fn made_from(self, sources: &[&Group]) -> Self {
        let all = sources.iter().flat_map(|source| source.peer_refs.as_deref()).flatten();
        let mut peer_refs: Vec<_> =
            all.filter(|peer_ref| self.contains(peer_ref.peer())).cloned().collect();
        peer_refs.sort_by_key(PeerRef::peer);
        peer_refs.dedup_by_key(|peer_ref| peer_ref.peer());
        Self {
            session: sources.iter().find_map(|source| source.session),
            peer_refs: (!peer_refs.is_empty()).then(|| Arc::new(peer_refs)),
            ..self
        }
    }

    /// Whether a member may be of another job.
    pub fn has_peer_refs(&self) -> bool {
        self.peer_refs.is_some()
    }

    fn strided(first: Peer, stride: i64, size: usize) -> Self {
        if size == 0 {
            return Self::EMPTY;
        }
        let stride = if size == 1 { 1 } else { stride };
        Self {
            size,
            members: Members::Strided { first: first.0.into(), stride },
            session: None,
            peer_refs: None,
        }
    }

    /// Marks the group as a session's. Groups and communicators made from it keep the mark.
    pub fn in_session(self, session: Option<u64>) -> Self {
        Self { session, ..self }
    }

    pub fn session(&self) -> Option<u64> {
        self.session
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.size == 0
    }

    /// The member with this rank, which must be below [`size`](Self::size).
    #[inline]
    pub fn peer(&self, rank: usize) -> Peer {
        debug_assert!(rank < self.size, "rank {rank} in a group of {}", self.size);
        match &self.members {
            Members::Strided { first, stride } => Peer((first + stride * rank as i64) as u32),
            Members::Listed(list) => list.peer(rank),
        }
    }

    pub fn rank_of(&self, peer: Peer) -> Option<usize> {
        match &self.members {
            Members::Strided { first, stride } => {
                let offset = i64::from(peer.0) - first;
                let rank = usize::try_from(offset / stride).ok()?;
                (offset % stride == 0 && rank < self.size).then_some(rank)
            }
            Members::Listed(list) => list.rank_of(peer),
        }
    }

    /// Whether all members are of this process's job, which has `job_size` ranks.
    pub fn is_within(&self, job_size: usize) -> bool {
        match &self.members {
            _ if self.is_empty() => true,
            Members::Strided { .. } => {
                self.peer(0).max(self.peer(self.size - 1)).index() < job_size
            }
            Members::Listed(list) => list.highest.index() < job_size,
        }
    }

    pub fn contains(&self, peer: Peer) -> bool {
        self.rank_of(peer).is_some()
    }

    /// The members in rank order.
    pub fn peers(&self) -> impl DoubleEndedIterator<Item = Peer> + ExactSizeIterator + Clone {
        (0..self.size).map(|rank| self.peer(rank))
    }
}

/// The peers must be distinct.
impl FromIterator<Peer> for Group {
    fn from_iter<I: IntoIterator<Item = Peer>>(peers: I) -> Self {
        let runs = Run::compress(peers.into_iter().map(|peer| peer.0));
        let size = runs.iter().map(|run| run.len as usize).sum();
        match runs[..] {
            [] => Self::EMPTY,
            [run] if run.stride != 0 => Self::strided(Peer(run.first), run.stride.into(), size),
            _ => Self {
                size,
                members: Members::Listed(Arc::new(List::new(runs, size))),
                ..Self::EMPTY
            },
        }
    }
}

/// The same members in the same order.
impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        use Members::{Listed, Strided};
        self.size == other.size
            && match (&self.members, &other.members) {
                (Strided { first: a, stride: s }, Strided { first: b, stride: t }) => {
                    (a, s) == (b, t)
                }
                (Listed(a), Listed(b)) => Arc::ptr_eq(a, b) || a == b,
                _ => false,
            }
    }
}

impl Eq for Group {}
