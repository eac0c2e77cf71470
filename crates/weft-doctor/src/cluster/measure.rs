//! The MPI program that measures one pair. Each of its two ranks leads once, and follows once.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::mpi::Mpi;
use super::pattern;

const SMALL: usize = 8;
/// It takes a datagram of the largest MTU, and a second.
const MEDIUM: usize = 5000;
const LARGE: usize = 4 << 20;
const TIME_FOR_EACH: Duration = Duration::from_millis(100);

/// The first byte of a message from the leader says what to do.
const ANSWER: u8 = 0;
const CHECK_AND_ANSWER: u8 = 1;
const STOP: u8 = 2;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Speed {
    /// Half of the median round trip of 8 bytes.
    pub microseconds: f64,
    /// The best for a message of 4 MiB, with its answer.
    pub megabytes_per_second: f64,
}

impl Speed {
    /// The better of each figure.
    pub(super) fn best(self, other: Self) -> Self {
        Self {
            microseconds: self.microseconds.min(other.microseconds),
            megabytes_per_second: self.megabytes_per_second.max(other.megabytes_per_second),
        }
    }
}

/// The other rank.
pub struct Peer<'a>(&'a Mpi);

/// Returns what this rank has found as the one that `lead`s.
pub fn take_turns<'a, T>(mpi: &'a Mpi, lead: fn(&Peer<'a>) -> T) -> Result<T, String> {
    let peer = Peer(mpi);
    if mpi.rank == 1 {
        peer.follow()?;
    }
    let found = lead(&peer);
    peer.send(&[STOP]);
    if mpi.rank == 0 {
        peer.follow()?;
    }
    Ok(found)
}

fn pattern() -> Vec<u8> {
    let mut bytes = pattern::of_length(LARGE, 0);
    bytes[0] = CHECK_AND_ANSWER;
    bytes
}

impl Peer<'_> {
    pub fn greet(&self) {
        self.round_trip(&[ANSWER; MEDIUM]);
    }

    pub fn time(&self) -> Speed {
        // This also connects the pair, and touches the memory.
        let mut large = pattern();
        self.round_trip(&[ANSWER; SMALL]);
        self.round_trip(&large);
        large[0] = ANSWER;
        let small = self.sorted_times(&[ANSWER; SMALL], 11);
        let large = self.sorted_times(&large, 1);
        Speed {
            microseconds: small[small.len() / 2].as_secs_f64() * 1e6 / 2.0,
            megabytes_per_second: LARGE as f64 / 1e6 / large[0].as_secs_f64(),
        }
    }

    fn follow(&self) -> Result<(), String> {
        let mut message = vec![0; LARGE];
        loop {
            self.receive(&mut message);
            match message[0] {
                STOP => return Ok(()),
                ANSWER => {}
                _ if message == pattern() => {}
                _ => return Err("a message arrived with wrong data".to_owned()),
            }
            self.send(&[ANSWER; SMALL]);
        }
    }

    fn sorted_times(&self, message: &[u8], fewest: usize) -> Vec<Duration> {
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.len() < fewest || start.elapsed() < TIME_FOR_EACH {
            times.push(self.round_trip(message));
        }
        times.sort_unstable();
        times
    }

    fn round_trip(&self, message: &[u8]) -> Duration {
        let start = Instant::now();
        self.send(message);
        self.receive(&mut [0; SMALL]);
        start.elapsed()
    }

    fn send(&self, bytes: &[u8]) {
        self.0.send(bytes, 1 - self.0.rank);
    }

    fn receive(&self, room: &mut [u8]) {
        self.0.receive(room, 1 - self.0.rank);
    }
}
