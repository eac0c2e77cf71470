//! Names for processes: one that every process agrees on, and a short local one.

use std::collections::BTreeSet;

use foldhash::HashMap;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// A process's name in every job that it ever talks to.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
)]
#[repr(C)]
pub struct ProcessName {
    /// Random, and the same for all ranks of one job.
    pub job: u64,
    pub rank: u64,
}

/// This process's number for a process. The ranks of its own job keep their ranks as numbers, and
/// processes of other jobs follow. Each takes the lowest free number when it becomes known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Peer(pub u32);

impl Peer {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Translates between [`ProcessName`] and [`Peer`].
#[derive(Debug)]
pub struct Peers {
    me: ProcessName,
    job_size: u32,
    foreign_names: Vec<ProcessName>,
    foreign_peers: HashMap<ProcessName, Peer>,
    vacant: BTreeSet<Peer>,
}

impl Peers {
    pub fn new(me: ProcessName, job_size: u32) -> Self {
        Self {
            me,
            job_size,
            foreign_names: Vec::new(),
            foreign_peers: HashMap::default(),
            vacant: BTreeSet::new(),
        }
    }

    pub fn me(&self) -> ProcessName {
        self.me
    }

    pub fn job_size(&self) -> u32 {
        self.job_size
    }

    /// The number for `name`, made on first use. `None` for a rank that this job does not have.
    pub fn intern(&mut self, name: ProcessName) -> Option<Peer> {
        if name.job == self.me.job {
            return u32::try_from(name.rank).ok().filter(|&rank| rank < self.job_size).map(Peer);
        }
        Some(*self.foreign_peers.entry(name).or_insert_with(|| {
            let peer = self.vacant.pop_first().unwrap_or_else(|| {
                self.foreign_names.push(name);
                Peer(self.job_size + self.foreign_names.len() as u32 - 1)
            });
            self.foreign_names[(peer.0 - self.job_size) as usize] = name;
            peer
        }))
    }

    /// The known processes of other jobs.
    pub fn foreign(&self) -> impl Iterator<Item = Peer> {
        self.foreign_peers.values().copied()
    }

    /// Frees the number of a process of another job.
    pub fn remove(&mut self, peer: Peer) {
        self.vacant.extend(self.foreign_peers.remove(&self.name(peer)));
    }

    pub fn name(&self, peer: Peer) -> ProcessName {
        match peer.0.checked_sub(self.job_size) {
            Some(foreign) => self.foreign_names[foreign as usize],
            None => ProcessName { job: self.me.job, rank: peer.0.into() },
        }
    }
}
