//! Ranks whose network is memory, for the targets that need a connection.

mod wires;

use std::time::{Duration, Instant};

use weft_settings::Settings;
use weft_transport::link::LinkFailure;
use weft_transport::net::{Endpoint, Member, Reach};
use weft_transport::rdma::Rdma;
use weft_transport::{ControlPath, Fault, Peer, Peers, ProcessName, Sink, Token, Warning};
pub use wires::Wires;

#[derive(Default)]
pub struct Log {
    pub frames: Vec<Vec<u8>>,
    pub has_fault: bool,
}

impl Sink for Log {
    fn frame(&mut self, _: Peer, _: u8, bytes: &[u8]) {
        self.frames.push(bytes.to_vec());
    }

    fn transfer_ended(&mut self, _: Token, _: bool) {}

    fn warning(&mut self, _: Warning) {}

    fn fault(&mut self, _: Fault) {
        self.has_fault = true;
    }
}

pub struct Rank {
    pub net: Endpoint<Rdma>,
    pub log: Log,
    peers: Peers,
    now: Instant,
}

fn name(rank: u8) -> ProcessName {
    ProcessName { job: 7, rank: rank.into() }
}

impl Rank {
    pub fn new(rank: u8, wires: &Wires) -> Self {
        let link = Err(LinkFailure::new("there is none", false));
        let os = Box::new(wires.host(rank));
        let me =
            Member { name: name(rank), secret: Self::secret(rank), job_size: 2, local_ranks: 1 };
        let net = Endpoint::new(link, os, me, &Settings::default(), Reach::Anywhere).unwrap();
        Self { net, log: Log::default(), peers: Peers::new(name(rank), 2), now: Instant::now() }
    }

    pub fn secret(rank: u8) -> [u8; 32] {
        [rank + 1; 32]
    }

    /// False if the address is refused.
    pub fn introduce(&mut self, rank: u8, address: &[u8]) -> bool {
        self.introduce_with(rank, Self::secret(rank), address)
    }

    pub fn introduce_with(&mut self, rank: u8, secret: [u8; 32], address: &[u8]) -> bool {
        self.net.introduce(Peer(rank.into()), name(rank), secret, address).is_ok()
    }

    pub fn knows(&self, rank: u8) -> bool {
        self.net.knows(Peer(rank.into()))
    }

    pub fn send(&mut self, to: u8, frame: &[u8]) {
        let _ =
            self.net.try_send(Peer(to.into()), 0, frame.len(), |room| room.copy_from_slice(frame));
    }

    /// Lets time pass, and then takes what has come.
    pub fn serve(&mut self, milliseconds: u64) {
        self.now += Duration::from_millis(milliseconds);
        if !self.log.has_fault {
            self.net.service(self.now, &mut self.peers, &mut self.log);
        }
    }
}
