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
fn only_leaders_talk_between_hosts() {
    let between_hosts = |operation, size| scale::run(operation, size, 16).messages_between_hosts;
    assert_eq!(between_hosts(Operation::Bcast, 1024), 63);
    assert_eq!(between_hosts(Operation::Barrier, 1024), 64 * 6);
    assert_eq!(between_hosts(Operation::Allreduce, 1024), 64 * 6);
    // The root is a leader, and alone on its host.
    assert_eq!(between_hosts(Operation::Bcast, 33), 2);
}
