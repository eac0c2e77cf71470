//! Small collectives cost a rank O(log P), up to 4,096 ranks.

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
