//! The last rank of a host dies, and the others give it up.

use super::*;
use crate::memory::Memory;
use crate::shm::Direction;
use crate::shm::bounce::BUFFERS;

impl Host {
    /// Nothing of it runs again, and its sockets close.
    fn kill_last(&mut self) {
        self.ranks.pop();
    }

    fn give_up(&mut self, rank: usize, dead: usize) {
        let Rank { shm, received, .. } = &mut self.ranks[rank];
        shm.give_up(Peer(dead as u32), received);
    }

    /// How many long frames fit while the reader takes none.
    fn room(&mut self, from: usize, to: usize) -> usize {
        let room = (0..).take_while(|_| self.try_send(from, to, FRAME)).count();
        while self.poll(to) {}
        room
    }
}

#[test]
fn a_writer_that_dies_in_a_frame_blocks_nobody_and_its_cell_comes_back() {
    struct Fatal;
    impl crate::Frame for Fatal {
        fn size(&self) -> usize {
            FRAME
        }

        fn write(&self, _: &mut [u8]) {
            std::panic::resume_unwind(Box::new(()));
        }
    }
    let mut host = Host::new(3, 0);
    [1, 2].into_iter().for_each(|from| host.stream(from, 0, 1, 8));
    let (room, id) = (host.room(1, 0), host.connection(2, 0));
    let send = std::panic::AssertUnwindSafe(|| host.ranks[2].shm.try_send(id, 0, Fatal));
    assert!(std::panic::catch_unwind(send).is_err());
    host.kill_last();
    assert_eq!(host.room(1, 0), room - 1);
    host.give_up(0, 2);
    assert_eq!(host.room(1, 0), room);
    host.check_at_rest();
}

#[test]
fn a_dead_peer_is_reported_once_and_its_full_inbox_holds_nobody_up() {
    for (rings, has_spoken) in [(0, false), (0, true), (32, false), (32, true)] {
        let mut host = Host::new(3, rings);
        host.stream(0, 2, has_spoken.into(), 8);
        let id = host.connection(0, 2);
        host.kill_last();
        for _ in 0..1000 {
            let shm = &mut host.ranks[0].shm;
            shm.capabilities(id);
            _ = shm.try_send(id, 0, &[0; FRAME][..]);
            host.stream(0, 1, 1, FRAME);
        }
        assert_eq!(host.ranks[0].received.suspects, [Peer(2)][has_spoken.into()..]);
        host.give_up(0, 2);
        host.check_at_rest();
    }
}

#[test]
fn a_transfer_that_is_under_way_fails() {
    let mut host = Host::new(2, 32);
    host.stream(1, 0, 1, 8);
    let (theirs, mut ours, id) = (vec![1; 4 << 20], vec![0; 4 << 20], host.connection(0, 1));
    let Rank { shm, peers, .. } = &mut host.ranks[0];
    let rkey = shm.remote_key(Memory::from_slice(&theirs)).unwrap();
    let range = (Memory::from_mut_slice(&mut ours), &rkey, rkey.address);
    // SAFETY: `ours` outlives the report of the token.
    assert!(unsafe { shm.transfer((id, peers), Direction::Read, range, Token(3)) });
    host.give_up(0, 1);
    assert_eq!(host.ranks[0].received.transfers, [(Token(3), false)]);
    assert!(!host.poll(0) && ours.last() == Some(&0));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(100))]

    #[test]
    fn a_death_at_any_step_costs_the_others_no_frame_no_ring_and_no_buffer(
        budgets in prop::array::uniform3(prop::sample::select(&[0, 1, 1, 1, 2, 32])),
        before in prop::collection::vec(step(3), 0..120),
        meanwhile in prop::collection::vec(step(2), 0..20),
        after in prop::collection::vec(step(2), 20),
    ) {
        let mut host = Host::with_budgets(&budgets);
        before.into_iter().for_each(|step| host.take(step));
        host.kill_last();
        meanwhile.into_iter().for_each(|step| host.take(step));
        let arrived = [0, 1].map(|rank| {
            host.give_up(rank, 2);
            host.ranks[rank].received.counts[2]
        });
        after.into_iter().for_each(|step| host.take(step));
        host.check_at_rest();
        for (rank, Rank { shm, received, .. }) in host.ranks.iter().enumerate() {
            prop_assert!(received.counts[2] == arrived[rank] && received.suspects.len() <= 1);
            prop_assert_eq!(shm.budget.rings_left(), budgets[rank]);
            let held = shm.connections.iter().map(|it| it.buffers.held()).sum::<u32>();
            prop_assert!(shm.pool.is_none() || shm.free.len() + held == BUFFERS);
        }
    }
}
