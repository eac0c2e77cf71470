//! Whole endpoints talking over loopback, all in one thread and on a clock that the test moves.

mod connecting;
mod failover;
mod fake_link;
mod frames;
mod transfers;

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use weft_diagnostic::Warning;
use weft_settings::Settings;

use super::address::Address;
use super::kernel::Kernel;
use super::record::FRAME_BYTES;
use super::{Endpoint, Member, Reach};
use crate::control::ControlPath;
use crate::fault::Fault;
use crate::link::LinkFailure;
use crate::peer::{Peer, Peers, ProcessName};
use crate::post::{Post, Sink, Token};
use fake_link::FakeLink;

#[derive(Default)]
struct Log {
    frames: Vec<(Peer, u8, Vec<u8>)>,
    transfers: Vec<(Token, bool)>,
    warnings: Vec<Warning>,
    faults: Vec<Fault>,
}

impl Sink for Log {
    fn frame(&mut self, from: Peer, kind: u8, bytes: &[u8]) {
        self.frames.push((from, kind, bytes.to_vec()));
    }

    fn transfer_ended(&mut self, token: Token, succeeded: bool) {
        self.transfers.push((token, succeeded));
    }

    fn warning(&mut self, warning: Warning) {
        self.warnings.push(warning);
    }

    fn fault(&mut self, fault: Fault) {
        self.faults.push(fault);
    }
}

struct Rank {
    net: Endpoint<FakeLink>,
    peers: Peers,
    log: Log,
}

struct Job {
    ranks: Vec<Rank>,
    now: Instant,
}

fn name(rank: usize) -> ProcessName {
    ProcessName { job: 7, rank: rank as u64 }
}

fn secret(rank: usize) -> [u8; 32] {
    [rank as u8 + 1; 32]
}

fn peer(rank: usize) -> Peer {
    Peer(rank as u32)
}

fn endpoint(
    link: Result<FakeLink, LinkFailure>,
    rank: usize,
    settings: &Settings,
) -> Result<Endpoint<FakeLink>, Fault> {
    let os = Box::new(Kernel::new().unwrap());
    let me = Member { name: name(rank), secret: secret(rank), job_size: 16, local_ranks: 1 };
    Endpoint::new(link, os, me, settings, Reach::Loopback)
}

fn pattern(seed: usize, len: usize) -> Vec<u8> {
    let period: Vec<_> = (0..251).map(|index| (index * 7 + seed) as u8).collect();
    let mut bytes = period.repeat(len / period.len() + 1);
    bytes.truncate(len);
    bytes
}

/// The frame with this number: all lengths from none to the limit occur.
fn numbered(index: usize) -> Vec<u8> {
    pattern(index, [0, 1, 8, 100, 4000, FRAME_BYTES, FRAME_BYTES, FRAME_BYTES - 1][index % 8])
}

fn is_readable(fd: BorrowedFd, patience: Duration) -> bool {
    let patience = patience.try_into().unwrap();
    rustix::event::poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&patience)).unwrap() == 1
}

impl Job {
    /// Ranks that have no link, and know nothing of each other.
    fn strangers(size: usize) -> Self {
        Self::open((0..size).map(|_| FakeLink::absent()), &Settings::default())
    }

    fn new(size: usize) -> Self {
        Self::strangers(size).introduced()
    }

    fn open(
        links: impl IntoIterator<Item = Result<FakeLink, LinkFailure>>,
        settings: &Settings,
    ) -> Self {
        let open = |(rank, link)| Rank {
            net: endpoint(link, rank, settings).unwrap(),
            peers: Peers::new(name(rank), 16),
            log: Log::default(),
        };
        Self { ranks: links.into_iter().enumerate().map(open).collect(), now: Instant::now() }
    }

    fn introduced(mut self) -> Self {
        let size = self.ranks.len();
        for (rank, other) in (0..size * size).map(|pair| (pair / size, pair % size)) {
            if rank != other {
                self.introduce(rank, other, secret(other), self.address(other));
            }
        }
        self
    }

    /// Two ranks that have exchanged and acknowledged a frame, which the logs no longer show.
    fn connected(mut self) -> Self {
        self.send(0, 1, 0..1);
        self.drain();
        self.ranks[1].log.frames.clear();
        self
    }

    fn address(&self, rank: usize) -> Address {
        Address::decode(&self.ranks[rank].net.address()).unwrap()
    }

    fn introduce(&mut self, rank: usize, other: usize, secret: [u8; 32], address: Address) {
        self.ranks[rank]
            .net
            .introduce(peer(other), name(other), secret, &address.encode())
            .unwrap();
    }

    fn service(&mut self, rank: usize) -> bool {
        let Rank { net, peers, log } = &mut self.ranks[rank];
        net.service(self.now, peers, log)
    }

    fn step(&mut self) {
        self.now += Duration::from_millis(5);
        (0..self.ranks.len()).for_each(|rank| _ = self.service(rank));
    }

    fn pass_seconds(&mut self, seconds: u32) {
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            self.step();
        }
    }

    #[track_caller]
    fn run_until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) {
        for round in 0..20_000 {
            if is_done(self) {
                return;
            }
            if round > 1000 {
                std::thread::sleep(Duration::from_micros(200));
            }
            self.step();
        }
        let faults: Vec<_> = self.ranks.iter().map(|rank| &rank.log.faults).collect();
        panic!("no progress, with faults {faults:?}");
    }

    fn send(&mut self, from: usize, to: usize, numbers: std::ops::Range<usize>) {
        for number in numbers {
            let frame = numbered(number);
            self.run_until(|job| {
                let fill = |room: &mut [u8]| room.copy_from_slice(&frame);
                job.ranks[from].net.try_send(peer(to), number as u8, frame.len(), fill)
                    == Post::Done
            });
        }
    }

    fn give_up(&mut self, rank: usize, dead: usize) {
        let Rank { net, log, .. } = &mut self.ranks[rank];
        net.give_up(peer(dead), log);
    }

    fn drain(&mut self) {
        self.run_until(|job| job.ranks.iter().all(|rank| rank.net.is_drained()));
    }

    /// Checks that exactly the first `count` numbered frames have come, and no fault.
    #[track_caller]
    fn assert_received(&self, from: usize, to: usize, count: usize) {
        let log = &self.ranks[to].log;
        assert!(log.faults.is_empty(), "{:?}", log.faults);
        let frames: Vec<_> = log.frames.iter().filter(|frame| frame.0 == peer(from)).collect();
        assert_eq!(frames.len(), count);
        for (number, (_, kind, bytes)) in frames.into_iter().enumerate() {
            assert!(*kind == number as u8 && *bytes == numbered(number), "frame {number}");
        }
    }

    fn path(&self, rank: usize) -> String {
        let paths = self.ranks[rank].net.paths();
        paths.iter().map(|path| format!("{} {}", path.transport, path.detail)).collect()
    }
}
