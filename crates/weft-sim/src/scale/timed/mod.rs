//! The shipped collectives on a cluster with a LogGP clock. docs/internals/collectives.md has the model.
//!
//! Each rank has a clock of its own, and runs until it has to wait. The flags in shared memory are
//! the shipped ones. Messages are not: `network` stands in for the engine and the transports.

mod bound;
mod network;
mod rank;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use weft_core::Peer;
use weft_core::collective::{Arena, Domains, Exchange, Placement, Simulated};
use weft_core::group::Group;
use weft_pmi::Layout;
use weft_settings::collectives::Collectives;
use weft_transport::SharedMemory;

pub use self::bound::lower_bound;
use self::network::Network;
use self::rank::Rank;
use super::{Data, Workload};

/// Nanoseconds.
type Time = u64;

const CORES_IN_A_CACHE: usize = 8;

/// A cluster, and what its ranks know of it.
#[derive(Clone)]
pub struct Machine {
    pub layout: Layout,
    /// Where the rank with this index on its host is bound.
    pub binding: fn(usize) -> Domains,
    /// Without this, the ranks choose the flat algorithms.
    pub knows_hosts: bool,
    /// Whether the host with this number has mapped an arena.
    pub has_arena: fn(usize) -> bool,
    pub forced: Collectives,
}

impl Machine {
    /// Consecutive ranks, each bound to the next core. A package has four NUMA nodes, each with two
    /// caches of eight cores.
    pub fn new(hosts: usize, ranks_each: usize) -> Self {
        Self::with_hosts((0..hosts * ranks_each).map(|rank| rank / ranks_each))
    }

    /// The same with the host of each rank.
    pub fn with_hosts(hosts: impl IntoIterator<Item = usize>) -> Self {
        Self {
            layout: Layout::from_hosts(hosts).expect("there is a rank"),
            binding: |core| [64, 16, CORES_IN_A_CACHE].map(|cores| (core / cores) as u32),
            knows_hosts: true,
            has_arena: |_| true,
            forced: Collectives::default(),
        }
    }

    pub fn size(&self) -> usize {
        self.layout.size() as usize
    }

    /// By rank.
    fn arenas(&self) -> Vec<Option<Arena>> {
        let mut arenas: Vec<_> = (0..self.size()).map(|_| None).collect();
        let is_flat = !self.knows_hosts || self.layout.hosts() == self.layout.size();
        for host in (0..self.layout.hosts()).filter(|&it| !is_flat && (self.has_arena)(it as usize))
        {
            let domains: Vec<_> = (0..self.layout.ranks_on(host).len()).map(self.binding).collect();
            let mapping = Arc::new(
                SharedMemory::create(Arena::size(domains.len())).expect("there is memory").0,
            );
            for (local, rank) in
                self.layout.ranks_on(host).enumerate().filter(|_| domains.len() > 1)
            {
                // SAFETY: the mapping is new, and each rank of the host gets one arena on it.
                arenas[rank as usize] =
                    Some(unsafe { Arena::new(mapping.clone(), local, &domains) });
            }
        }
        arenas
    }
}

pub struct Outcome {
    /// From the start, which all ranks make at once, until the last has finished.
    pub microseconds: f64,
    /// The most ranks of other hosts that one rank has exchanged messages with, up to 256.
    pub peers: usize,
    /// By rank.
    pub results: Vec<Vec<u8>>,
}

/// Set by a future that is not waiting for anything, and only lets another run.
#[derive(Default)]
struct Yielded(AtomicBool);

impl Wake for Yielded {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// # Panics
/// If a result is wrong, or the ranks hang.
pub fn run(machine: &Machine, workload: Workload) -> Outcome {
    if workload.data == Data::Lengths {
        // Work space that the allocator maps afresh is never touched, and so takes no memory.
        // SAFETY: `mallopt` may be called at any time.
        unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, 16 << 10) };
    }
    let (size, network) =
        (machine.size(), Mutex::new(Network::new(machine, workload.data != Data::Lengths)));
    let world = Group::range(Peer(0), size);
    let ranks: Vec<_> = (0..size).map(|rank| Rank { rank, network: &network }).collect();
    let member = |(rank, arena): (usize, _)| Simulated {
        backend: &ranks[rank],
        rank,
        group: &world,
        placement: Placement::new(
            machine.knows_hosts.then(|| machine.layout.clone()),
            rank,
            machine.forced,
        ),
        arena,
        meter: Some(&ranks[rank]),
    };
    let members: Vec<_> = machine.arenas().into_iter().enumerate().map(member).collect();
    let mut calls: Vec<_> =
        members.iter().map(|it| Some(Box::pin(workload.run(Exchange::simulated(it))))).collect();

    let (yielded, mut results) = (Arc::<Yielded>::default(), vec![Vec::new(); size]);
    let waker = Waker::from(yielded.clone());
    let next = || ranks[0].network().next_rank();
    while let Some(rank) = next() {
        let Some(call) = &mut calls[rank] else { continue };
        if let Poll::Ready(result) = call.as_mut().poll(&mut Context::from_waker(&waker)) {
            (calls[rank], results[rank]) = (None, result);
            ranks[rank].network().finish(rank);
        } else if yielded.0.swap(false, Relaxed) {
            ranks[rank].network().wake(rank, 0);
        }
    }
    let hanging = calls.iter().flatten().count();
    assert_eq!(hanging, 0, "{workload:?} hangs on {hanging} of {size} ranks");
    let network = ranks[0].network();
    assert!(network.is_empty(), "{workload:?} leaves messages behind");
    Outcome { microseconds: network.end as f64 / 1e3, peers: network.most_peers(), results }
}
