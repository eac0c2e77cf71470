//! The MPI program that measures one pair. Each of its two ranks leads once, and follows once.

use std::ffi::{c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use libloading::Library;
use serde::{Deserialize, Serialize};

// The standard ABI fixes these.
const MPI_COMM_WORLD: usize = 0x101;
const MPI_BYTE: usize = 0x247;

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

type Init = unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int;
type Rank = unsafe extern "C" fn(usize, *mut c_int) -> c_int;
type Send = unsafe extern "C" fn(*const u8, c_int, usize, c_int, c_int, usize) -> c_int;
type Receive =
    unsafe extern "C" fn(*mut u8, c_int, usize, c_int, c_int, usize, *mut c_void) -> c_int;
type Finalize = unsafe extern "C" fn() -> c_int;

/// The other rank. An error ends the job, as MPI's default handler has it.
pub struct Peer {
    rank: c_int,
    send: Send,
    receive: Receive,
}

/// Returns this rank, and what it has found as the one that `lead`s.
pub fn as_rank<T>(library: &Path, lead: fn(&Peer) -> T) -> Result<(i32, T), String> {
    let failed = |error: libloading::Error| format!("cannot load Weft's MPI library: {error}");
    // SAFETY: the library is Weft's own and is never unloaded, and the types are the standard ABI's.
    let (rank, peer, finalize) = unsafe {
        let library = Box::leak(Box::new(Library::new(library).map_err(failed)?));
        let mut rank = 0;
        library.get::<Init>(b"MPI_Init").map_err(failed)?(null_mut(), null_mut());
        library.get::<Rank>(b"MPI_Comm_rank").map_err(failed)?(MPI_COMM_WORLD, &mut rank);
        let send = *library.get(b"MPI_Send").map_err(failed)?;
        let receive = *library.get(b"MPI_Recv").map_err(failed)?;
        let finalize: Finalize = *library.get(b"MPI_Finalize").map_err(failed)?;
        (rank, Peer { rank: 1 - rank, send, receive }, finalize)
    };
    if rank == 1 {
        peer.follow()?;
    }
    let found = lead(&peer);
    peer.send(&[STOP]);
    if rank == 0 {
        peer.follow()?;
    }
    // SAFETY: MPI is initialised.
    unsafe { finalize() };
    Ok((rank, found))
}

/// Its period is prime, so that a packet in the wrong place shows.
fn pattern() -> Vec<u8> {
    let period: Vec<_> =
        (0..4099u32).map(|at| (at.wrapping_mul(0x9e37_79b9) >> 24) as u8).collect();
    let mut bytes = period.repeat(LARGE.div_ceil(period.len()));
    bytes.truncate(LARGE);
    bytes[0] = CHECK_AND_ANSWER;
    bytes
}

impl Peer {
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
        // SAFETY: a `Peer` exists only after `MPI_Init`, and the blocking call reads only `bytes`.
        unsafe {
            (self.send)(
                bytes.as_ptr(),
                bytes.len() as c_int,
                MPI_BYTE,
                self.rank,
                0,
                MPI_COMM_WORLD,
            )
        };
    }

    fn receive(&self, room: &mut [u8]) {
        let (start, len) = (room.as_mut_ptr(), room.len() as c_int);
        // SAFETY: MPI is initialised, and the blocking call writes only `room`. A null status is
        // `MPI_STATUS_IGNORE`.
        unsafe { (self.receive)(start, len, MPI_BYTE, self.rank, 0, MPI_COMM_WORLD, null_mut()) };
    }
}
