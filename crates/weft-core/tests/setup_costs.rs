//! What a rank sends and receives to split a communicator or to make a graph, on thousands of ranks.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Mutex;
use std::task::{self, Poll, Waker};

use weft_core::collective::{Backend, Exchange, Placement, Simulated};
use weft_core::comm::find_members;
use weft_core::datatype::Buffer;
use weft_core::group::{Group, Run};
use weft_core::process::{Context, Envelope, Pattern, Request, Status};
use weft_core::{Peer, Result};
use weft_transport::Memory;

/// Not a power of two.
const RANKS: usize = 3000;
const STEPS: usize = 12;

/// The messages in flight, by sender and receiver.
type Network = Mutex<HashMap<(i32, i32), VecDeque<Vec<u8>>>>;

#[derive(Default)]
struct Traffic {
    receives: Vec<(Memory, i32)>,
    bytes: usize,
    peers: BTreeSet<i32>,
}

struct Rank<'a> {
    me: i32,
    network: &'a Network,
    traffic: Mutex<Traffic>,
}

impl Rank<'_> {
    fn count(&self, peer: i32, bytes: usize) {
        let mut traffic = self.traffic.lock().unwrap();
        traffic.bytes += bytes;
        traffic.peers.insert(peer);
    }
}

/// It suits algorithms that have one receive at a time for each peer.
impl Backend for Rank<'_> {
    unsafe fn isend(&self, data: Buffer, Peer(to): Peer, _: Envelope) -> Request {
        let mut bytes = vec![0; data.len()];
        // SAFETY: the trait requires `data` to be readable.
        unsafe { data.pack(0, &mut bytes) };
        self.count(to as i32, bytes.len());
        self.network.lock().unwrap().entry((self.me, to as i32)).or_default().push_back(bytes);
        Request::SENT
    }

    unsafe fn irecv(&self, data: Buffer, pattern: Pattern) -> Request {
        let receives = &mut self.traffic.lock().unwrap().receives;
        receives.push((data.as_contiguous().unwrap(), pattern.source.unwrap()));
        Request::from_index(receives.len() as u32)
    }

    fn test(&self, request: Request, _: &Waker) -> Option<Result<Status>> {
        let (into, from) = self.traffic.lock().unwrap().receives[request.index() as usize - 1];
        let bytes = self.network.lock().unwrap().get_mut(&(from, self.me))?.pop_front()?;
        // SAFETY: the memory is the receive's until this has said that it is complete.
        unsafe { into.slice(0..bytes.len()).write(&bytes) };
        self.count(from, bytes.len());
        Some(Ok(Status { bytes: bytes.len(), ..Status::EMPTY }))
    }
}

/// Returns each rank's result, and the most bytes that one has sent and received.
fn run<T>(work: impl AsyncFn(Exchange<'_>) -> T) -> (Vec<T>, usize) {
    let (network, group) = (Network::default(), Group::range(Peer(0), RANKS));
    let new_rank = |me| Rank { me, network: &network, traffic: Mutex::default() };
    let ranks = Vec::from_iter((0..RANKS as i32).map(new_rank));
    let member = |rank: usize| Simulated {
        backend: &ranks[rank],
        rank,
        group: &group,
        placement: Placement::new(None, rank, Default::default()),
        arena: None,
        meter: None,
    };
    let members = Vec::from_iter((0..RANKS).map(member));
    let mut calls =
        Vec::from_iter(members.iter().map(|it| Box::pin(work(Exchange::simulated(it)))));
    let mut results = Vec::from_iter((0..RANKS).map(|_| Poll::Pending));
    for _ in 0..4 * STEPS + 1 {
        for (call, result) in calls.iter_mut().zip(&mut results).filter(|it| it.1.is_pending()) {
            *result = call.as_mut().poll(&mut task::Context::from_waker(Waker::noop()));
        }
    }
    let traffic = || ranks.iter().map(|rank| rank.traffic.lock().unwrap());
    assert!(traffic().all(|it| it.peers.len() <= 2 * STEPS));
    let ready =
        |result| if let Poll::Ready(value) = result { value } else { panic!("a rank hangs") };
    (results.into_iter().map(ready).collect(), traffic().map(|it| it.bytes).max().unwrap())
}

/// Checks the outcome of a split, and returns the most bytes at a rank.
fn split(colour: fn(usize) -> usize, key: fn(usize) -> i32) -> usize {
    let (results, bytes) = run(async |exchange| {
        let (rank, context) = (exchange.rank(), || Context::WORLD);
        find_members(&exchange, (Some([0, colour(rank) as u64]), key(rank)), context).await
    });
    let mut sorted = Vec::from_iter(0..RANKS);
    sorted.sort_by_key(|&rank| (colour(rank), key(rank)));
    for members in sorted.chunk_by(|&a, &b| colour(a) == colour(b)) {
        let expected = Run::compress(members.iter().map(|&rank| rank as u32));
        for &rank in members {
            assert_eq!(results[rank].as_ref().unwrap().as_ref().unwrap().1, expected);
        }
    }
    bytes
}

fn scramble(rank: usize) -> usize {
    weft_transport::fingerprint(&[&rank.to_le_bytes()]) as usize
}

/// To gather from all, a rank would send and receive 144,000 bytes.
#[test]
fn a_split_costs_a_rank_by_the_logarithm_or_by_its_new_communicator() {
    let by_rank = |rank| rank as i32;
    let regular = [
        split(|_| 0, by_rank),
        split(|_| 0, |rank| -(rank as i32)),
        split(|rank| rank, by_rank),
        split(|rank| rank / 128, |_| 0),
        split(|rank| rank % 50, by_rank),
    ];
    let irregular = split(|rank| scramble(rank) % 100, |rank| scramble(rank + 1) as i32);
    println!("bytes: {regular:?} {irregular}");
    assert!(regular.iter().all(|&bytes| bytes < 300 * STEPS), "{regular:?}");
    assert!(irregular < (300 + 20 * RANKS / 100) * STEPS, "{irregular}");
}

#[test]
fn a_sparse_exchange_costs_a_rank_by_its_neighbours() {
    let neighbours = |rank: usize| [1, 50, RANKS - 50, RANKS - 1].map(|it| (rank + it) % RANKS);
    let (results, bytes) = run(async |exchange| {
        let lists = neighbours(exchange.rank()).map(|to| (to, vec![exchange.rank(), to]));
        exchange.alltoall_sparse(lists).await.unwrap()
    });
    for (rank, lists) in results.into_iter().enumerate() {
        let senders = BTreeSet::from(neighbours(rank));
        assert_eq!(lists, Vec::from_iter(senders.into_iter().map(|from| (from, vec![from, rank]))));
    }
    println!("bytes: {bytes}");
    assert!(bytes < 4 * 50 * STEPS, "{bytes}");
}
