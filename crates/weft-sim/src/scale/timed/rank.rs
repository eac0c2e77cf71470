//! Joins the collectives' two seams to the model, for one rank.

use std::sync::{Mutex, MutexGuard};
use std::task::{Poll, Waker};

use weft_core::collective::{Backend, Meter};
use weft_core::datatype::Buffer;
use weft_core::engine::{Envelope, Pattern, Request, Status};
use weft_core::{Peer, Result};

use super::network::Network;

pub struct Rank<'a> {
    pub rank: usize,
    pub network: &'a Mutex<Network>,
}

impl Rank<'_> {
    pub fn network(&self) -> MutexGuard<'_, Network> {
        self.network.lock().expect("there is one thread")
    }
}

/// All messages of a run have one context and tag, so a pair's messages match in order.
impl Backend for Rank<'_> {
    unsafe fn isend(&self, data: Buffer, to: Peer, _: Envelope) -> Request {
        // SAFETY: the trait requires `data` to outlive the request.
        unsafe { self.network().send(self.rank, to.index(), data) }
    }

    unsafe fn irecv(&self, data: Buffer, pattern: Pattern) -> Request {
        let from = pattern.source.expect("a collective names its source") as usize;
        // SAFETY: the trait requires `data` to outlive the request.
        unsafe { self.network().receive(from, self.rank, data) }
    }

    fn test(&self, request: Request, _: &Waker) -> Option<Result<Status>> {
        self.network().test(request).map(Ok)
    }
}

impl Meter for Rank<'_> {
    fn work(&self, bytes: usize) -> bool {
        self.network().work(self.rank, bytes)
    }

    fn store_flag(&self, line: usize, step: u64) {
        self.network().store_flag(self.rank, line, step);
    }

    fn peek_flag(&self, local: usize, line: usize, step: u64) -> bool {
        self.network().peek_flag(self.rank, local, line, step)
    }

    fn load_flag(&self, local: usize, line: usize, step: u64, _: &Waker) -> Poll<()> {
        self.network().load_flag(self.rank, local, line, step)
    }
}
