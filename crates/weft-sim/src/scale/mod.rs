//! The shipped collectives and engine on thousands of ranks, in steps.
//!
//! In a step each rank takes all the frames that were sent in the step before, and runs until it
//! has to wait. [`timed`] has a clock and shared memory instead of the engine.

mod operation;
mod rank;
pub mod timed;

use std::sync::mpsc;
use std::task::{self, Waker};

use weft_core::Peer;
use weft_core::collective::{Exchange, Placement, Simulated};
use weft_core::group::Group;
use weft_core::process::HostMap;
use weft_pmi::Mapping;

pub use self::operation::{Data, Operation, Workload};
use self::rank::{Frame, Rank};

/// What one call costs. The figures for a rank are the greatest among all.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub steps: usize,
    /// Those that a rank sends and receives.
    pub messages: usize,
    pub peers: usize,
    /// What a rank's engine holds on the heap afterwards.
    pub bytes: usize,
    /// For the whole job.
    pub messages_between_hosts: usize,
}

/// `ranks_per_host` consecutive ranks share each host.
pub fn run(operation: Operation, size: usize, ranks_per_host: usize) -> Cost {
    let (network, in_flight) = mpsc::channel();
    let world = Group::range(Peer(0), size);
    let ranks: Vec<_> = world.peers().map(|me| Rank::new(me, network.clone())).collect();
    let mapping = Mapping::parse(&format!("(vector,(0,{size},{ranks_per_host}))"));
    let map = HostMap::new(mapping.expect("a host has a rank"), 1);
    let layout = map.layout(&world);
    let member = |rank: usize| Simulated {
        backend: &ranks[rank],
        rank,
        group: &world,
        placement: Placement::new(Some(layout.clone()), rank, Default::default()),
        arena: None,
        meter: None,
    };
    // The root is not the first rank, nor the first of a host.
    let workload = Workload { operation, bytes: 1, data: Data::Sums, root: size - 1, calls: 1 };
    let members: Vec<_> = (0..size).map(member).collect();

    let mut calls: Vec<_> =
        members.iter().map(|it| Box::pin(workload.run(Exchange::simulated(it)))).collect();
    let (mut cost, mut messages) = (Cost::default(), vec![0; size]);
    loop {
        let mut context = task::Context::from_waker(Waker::noop());
        calls.retain_mut(|call| call.as_mut().poll(&mut context).is_pending());
        let frames: Vec<_> = in_flight.try_iter().collect();
        if frames.is_empty() {
            break;
        }
        cost.steps += 1;
        for frame @ &Frame { from, to, .. } in &frames {
            messages[from.index()] += 1;
            messages[to.index()] += 1;
            cost.messages_between_hosts += usize::from(map.host_of(from) != map.host_of(to));
            ranks[to.index()].deliver(frame);
        }
    }
    assert!(calls.is_empty(), "{operation:?} hangs on {} of {size} ranks", calls.len());
    drop(calls);
    drop(members);

    cost.messages = messages.into_iter().max().unwrap_or(0);
    for rank in ranks {
        cost.peers = cost.peers.max(rank.engine().counters().peers);
        let freed = -allocation_counter::measure(|| drop(rank)).bytes_current;
        cost.bytes = cost.bytes.max(freed as usize);
    }
    cost
}
