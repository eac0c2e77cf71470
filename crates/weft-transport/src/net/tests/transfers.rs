use super::*;
use crate::memory::Memory;
use crate::post::{Access, RemoteKey};

/// More than the socket buffers hold, so that a transfer can be caught half way.
const LARGE: usize = 24 << 20;

/// Rank 1 registers, and rank 0 reads and writes. Each test keeps its vectors until its job ends
/// or the memory is given back.
impl Job {
    fn register(&mut self, memory: &mut [u8], access: Access) -> RemoteKey {
        // SAFETY: see above.
        unsafe { self.ranks[1].net.register(peer(0), Memory::from_mut_slice(memory), access) }
            .unwrap()
    }

    fn read(&mut self, rkey: &RemoteKey, offset: usize, into: &mut [u8]) -> bool {
        // SAFETY: see above.
        unsafe {
            self.ranks[0].net.read(peer(1), rkey, offset, Memory::from_mut_slice(into), Token(5))
        }
    }

    fn write(&mut self, rkey: &RemoteKey, offset: usize, from: &[u8]) -> bool {
        // SAFETY: see above.
        unsafe {
            self.ranks[0].net.write(peer(1), rkey, offset, Memory::from_slice(from), Token(5))
        }
    }

    fn transfer_succeeds(&mut self) -> bool {
        self.run_until(|job| !job.ranks[0].log.transfers.is_empty());
        let (token, succeeded) = self.ranks[0].log.transfers.remove(0);
        assert_eq!(token, Token(5));
        succeeded
    }
}

#[test]
fn reads_and_writes_of_every_size_mix_with_frames() {
    let mut job = Job::new(2).connected();
    let sizes = [0, 1, 9000, (1 << 20) - 1, 1 << 20, (1 << 20) + 1, LARGE];
    for (round, len) in sizes.into_iter().enumerate() {
        let mut registered = vec![0; len + 10];
        let rkey = job.register(&mut registered, Access::ReadWrite);
        let (written, mut read) = (pattern(round, len), vec![0; len]);
        assert!(job.write(&rkey, 3, &written));
        job.send(0, 1, round * 400..(round + 1) * 400);
        assert!(job.transfer_succeeds());
        assert!(job.read(&rkey, 3, &mut read));
        job.send(1, 0, round * 400..(round + 1) * 400);
        assert!(job.transfer_succeeds());
        job.ranks[1].net.deregister(peer(0), &rkey);
        assert!(read == written && registered == [&[0; 3], &written[..], &[0; 7]].concat());
    }
    job.drain();
    job.assert_received(0, 1, sizes.len() * 400);
    job.assert_received(1, 0, sizes.len() * 400);
}

#[test]
fn the_owner_checks_bounds_and_access() {
    let mut job = Job::new(2).connected();
    let mut memory = vec![1; 200];
    let writable = job.register(&mut memory[..100], Access::ReadWrite);
    let readable = job.register(&mut memory[100..], Access::Read);
    let mut local = [2; 50];
    assert!(!job.read(&writable, 51, &mut local));
    let overstated = RemoteKey { len: u64::MAX, ..writable };
    for offset in [51, usize::MAX - 50] {
        assert!(job.read(&overstated, offset, &mut local) && !job.transfer_succeeds());
        assert!(job.write(&overstated, offset, &local) && !job.transfer_succeeds());
    }
    assert!(job.write(&readable, 0, &local) && !job.transfer_succeeds());
    assert!(memory == [1; 200] && local == [2; 50]);
}

#[test]
fn memory_deregistered_during_a_read_is_not_sent() {
    let mut job = Job::new(2).connected();
    let (mut registered, mut read) = (vec![1; LARGE], vec![0; LARGE]);
    let rkey = job.register(&mut registered, Access::Read);
    assert!(job.read(&rkey, 0, &mut read));
    (0..3).for_each(|_| _ = job.service(1));
    job.ranks[1].net.deregister(peer(0), &rkey);
    registered.fill(2);
    assert!(!job.transfer_succeeds());
    assert!(read[0] == 1 && !read.contains(&2));
    job.send(1, 0, 0..9);
    job.drain();
    job.assert_received(1, 0, 9);
}

#[test]
fn memory_deregistered_during_a_write_is_left_alone() {
    let mut job = Job::new(2).connected();
    let (mut registered, written) = (vec![0; LARGE], vec![1; LARGE]);
    let rkey = job.register(&mut registered, Access::ReadWrite);
    assert!(job.write(&rkey, 0, &written));
    job.service(1);
    job.ranks[1].net.deregister(peer(0), &rkey);
    registered.fill(2);
    assert!(!job.transfer_succeeds());
    assert!(!registered.contains(&1));
}

#[test]
fn a_cut_connection_fails_its_transfers_and_keeps_its_registrations() {
    let mut job = Job::new(2).connected();
    let (mut registered, mut read) = (pattern(1, LARGE), vec![0; LARGE]);
    let rkey = job.register(&mut registered, Access::Read);
    assert!(job.read(&rkey, 0, &mut read));
    job.service(1);
    job.ranks[1].net.cut(peer(0));
    assert!(!job.transfer_succeeds());
    let mut job = job.connected();
    assert!(job.read(&rkey, 0, &mut read) && job.transfer_succeeds());
    assert!(read == registered);
}

#[test]
fn a_peer_that_is_given_up_ends_its_transfers_and_reaches_no_memory() {
    for giver in [0, 1] {
        let mut job = Job::new(2).connected();
        let (mut registered, written) = (vec![0; LARGE], vec![1; LARGE]);
        let rkey = job.register(&mut registered, Access::ReadWrite);
        assert!(job.write(&rkey, 0, &written));
        job.step();
        job.give_up(giver, 1 - giver);
        let (left, ended) = (registered.clone(), job.ranks[giver].log.transfers.clone());
        assert_eq!(ended, [(Token(5), false)][giver..]);
        assert!(!job.transfer_succeeds());
        job.pass_seconds(2);
        assert!(giver == 0 || registered == left);
        job.ranks[1].net.deregister(peer(0), &rkey);
    }
}
