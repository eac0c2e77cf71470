//! Small collectives cost a rank O(log P), up to 4,096 ranks.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Waker};

use weft_core::collective::{Backend, Exchange, Placement, Root, Simulated};
use weft_core::datatype::{Buffer, Datatype, Predefined};
use weft_core::engine::{Envelope, Pattern, Request, Status};
use weft_core::group::Group;
use weft_core::op::{Builtin, Op};
use weft_core::process::HostMap;
use weft_core::{Peer, Result};
use weft_pmi::Mapping;
use weft_sim::scale::{self, Operation};

#[test]
fn steps_messages_and_peers_grow_with_the_logarithm() {
    for operation in Operation::ALL {
        // These move P² bytes, which takes a debug build long. `weft-sim scale` goes all the way.
        let is_square = matches!(operation, Operation::Allgather | Operation::Alltoall);
        for size in [100, if is_square { 1024 } else { 4096 }] {
            let (cost, log) = (scale::run(operation, size, 1), size.ilog2() as usize);
            let is_small = cost.steps <= log + 2 && cost.messages.max(cost.peers) <= 2 * (log + 2);
            assert!(is_small, "{operation:?} on {size} ranks: {cost:?}");
        }
    }
}

#[test]
fn a_rank_holds_two_words_for_a_stranger_and_the_rest_for_its_peers() {
    for size in [64, 4096] {
        let cost = scale::run(Operation::Allreduce, size, 1);
        assert!(cost.bytes <= 16 * size + 512 * cost.peers + 2048, "{size} ranks: {cost:?}");
    }
}

#[test]
fn messages_between_hosts_follow_the_hosts() {
    let between_hosts = |operation, size| scale::run(operation, size, 16).messages_between_hosts;
    for operation in [Operation::Bcast, Operation::Reduce, Operation::Gather, Operation::Scatter] {
        assert_eq!(between_hosts(operation, 1024), 63);
    }
    // Two rounds, in which eight hosts each hear from the other seven.
    assert_eq!(between_hosts(Operation::Barrier, 1024), 64 * 2 * 7);
    assert_eq!(between_hosts(Operation::Allreduce, 1024), 64 * 2 * 7);
    assert_eq!(between_hosts(Operation::Allgather, 256), 16 * 15);
    // The root is a leader, and alone on its host.
    assert_eq!(between_hosts(Operation::Bcast, 33), 2);
}

/// Counts messages, and completes each at once without a byte.
#[derive(Default)]
struct Echo(AtomicUsize);

impl Backend for Echo {
    unsafe fn isend(&self, _: Buffer, _: Peer, _: Envelope) -> Request {
        self.0.fetch_add(1, Relaxed);
        Request::SENT
    }

    unsafe fn irecv(&self, _: Buffer, _: Pattern) -> Request {
        self.0.fetch_add(1, Relaxed);
        Request::SENT
    }

    fn test(&self, _: Request, _: &Waker) -> Option<Result<Status>> {
        Some(Ok(Status::EMPTY))
    }
}

#[test]
fn one_rank_of_two_million_needs_nothing_for_each_of_the_others() {
    let (world, sum) = (Group::range(Peer(0), 1 << 21), Op::builtin(Builtin::Sum));
    for (mapping, count) in
        ["(0,16384,128)", "(0,16384,1)"].iter().flat_map(|it| [(it, 1), (it, 1 << 15)])
    {
        let map = HostMap::new(Mapping::parse(&format!("(vector,{mapping})")).unwrap(), 1);
        let (echo, mut data) = (Echo::default(), vec![0u64; count]);
        let heap = allocation_counter::measure(|| {
            let placement = Placement::new(Some(map.layout(&world)), 0, Default::default());
            let rank = Simulated {
                backend: &echo,
                rank: 0,
                group: &world,
                placement,
                arena: None,
                meter: None,
            };
            let (exchange, root) = (Exchange::simulated(&rank), Root::Rank(0));
            let calls = pin!(async {
                // SAFETY: `data` has `count` elements, and outlives the calls.
                unsafe {
                    let data = Buffer::new(
                        data.as_mut_ptr().cast(),
                        count,
                        Datatype::predefined(Predefined::Uint64),
                    );
                    exchange.barrier().await?;
                    exchange.bcast(data, root).await?;
                    exchange.reduce(None, data, &sum, root).await?;
                    exchange.allreduce(None, data, &sum).await
                }
            });
            assert_eq!(calls.poll(&mut Context::from_waker(Waker::noop())), Ok(()).into());
        });
        let messages = echo.0.into_inner();
        assert!(
            heap.bytes_max < 256 << 10 && messages < 4000,
            "{mapping}: {messages} messages, {heap:?}"
        );
    }
}
