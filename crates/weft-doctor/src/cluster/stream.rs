//! The MPI program in which all ranks send long messages to one at the same moment, and each is
//! that one in turn. With more than one sender, that is an incast.

use std::ffi::c_int;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::mpi::{BYTE, IGNORE_STATUS, Mpi, WORLD};
use super::pattern;

const SHORTEST: usize = 1 << 20;
/// Of all senders together. It is more than a switch's port can queue.
const LONGEST_BURST: usize = 64 << 20;
/// Messages grow until a burst takes this long, so that latency does not count.
const BURST_TIME: Duration = Duration::from_millis(3);
/// The first bursts of a length connect the ranks and register their buffers.
const UNTIMED_BURSTS: usize = 2;
const FEWEST_BURSTS: usize = 3;
const TIME_FOR_EACH: Duration = Duration::from_millis(300);

/// What one rank has received.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Intake {
    /// In MB/s, over all bursts, so that one which stalls counts.
    pub mean: f64,
    /// In MB/s, of the fastest burst.
    pub best: f64,
    /// How the first message that was wrong differed.
    pub wrong_data: Option<String>,
}

pub fn run(mpi: &Mpi) -> Intake {
    let mut memory = vec![0; LONGEST_BURST];
    (0..mpi.rank).for_each(|receiver| send(mpi, receiver, &mut memory));
    let intake = receive(mpi, &mut memory);
    (mpi.rank + 1..mpi.size).for_each(|receiver| send(mpi, receiver, &mut memory));
    intake
}

fn seed(burst: usize, sender: c_int, mpi: &Mpi) -> usize {
    burst * mpi.size as usize + sender as usize
}

/// The receiver gives the length of each burst's messages, and 0 at the end.
fn send(mpi: &Mpi, receiver: c_int, memory: &mut [u8]) {
    for burst in 0.. {
        let len @ 1.. = mpi.share(0, receiver) else { return };
        pattern::fill(&mut memory[..len], seed(burst, mpi.rank, mpi));
        mpi.barrier();
        mpi.receive(&mut [], receiver);
        mpi.send(&memory[..len], receiver);
    }
}

fn receive(mpi: &Mpi, memory: &mut [u8]) -> Intake {
    let senders: Vec<_> = (0..mpi.size).filter(|&rank| rank != mpi.rank).collect();
    let (mut bursts, mut wrong_data) = (0, None);
    let mut burst = |len: usize| {
        mpi.share(len, mpi.rank);
        let time = time_burst(mpi, &senders, memory, len);
        for (&sender, message) in senders.iter().zip(memory.chunks(len)) {
            wrong_data =
                wrong_data.take().or_else(|| pattern::check(message, seed(bursts, sender, mpi)));
        }
        bursts += 1;
        time
    };
    let mut len = SHORTEST;
    while (0..UNTIMED_BURSTS).map(|_| burst(len)).min() < Some(BURST_TIME)
        && 2 * len * senders.len() <= LONGEST_BURST
    {
        len *= 2;
    }
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < FEWEST_BURSTS || start.elapsed() < TIME_FOR_EACH {
        times.push(burst(len).as_secs_f64());
    }
    mpi.share(0, mpi.rank);
    let megabytes = (len * senders.len()) as f64 / 1e6;
    Intake {
        mean: megabytes * times.len() as f64 / times.iter().sum::<f64>(),
        best: megabytes / times.iter().copied().fold(f64::INFINITY, f64::min),
        wrong_data,
    }
}

/// Filling and checking the messages is outside the time.
fn time_burst(mpi: &Mpi, senders: &[c_int], memory: &mut [u8], len: usize) -> Duration {
    let mut requests = vec![0; senders.len()];
    for ((&sender, room), request) in
        senders.iter().zip(memory.chunks_exact_mut(len)).zip(&mut requests)
    {
        // SAFETY: each receive has its own part of `memory`, and ends below, within that borrow.
        unsafe { (mpi.irecv)(room.as_mut_ptr(), len as c_int, BYTE, sender, 0, WORLD, request) };
    }
    mpi.barrier();
    let start = Instant::now();
    senders.iter().for_each(|&sender| mpi.send(&[], sender));
    // SAFETY: these are the requests from above.
    unsafe { (mpi.waitall)(requests.len() as c_int, requests.as_mut_ptr(), IGNORE_STATUS) };
    start.elapsed()
}
