//! The point-to-point layer under the collectives.

use std::task::{Poll, Waker};

use crate::datatype::Buffer;
use crate::process::{Envelope, Pattern, Process, Request, SendMode, Status};
use crate::{Peer, Result};

/// Starts and tests messages. No method blocks. The simulator has one for each of its ranks.
pub trait Backend: Sync {
    /// # Safety
    /// `data` stays readable and unchanged until the request completes.
    unsafe fn isend(&self, data: Buffer, to: Peer, envelope: Envelope) -> Request;

    /// # Safety
    /// `data` stays writable, and nothing else accesses it, until the request completes.
    unsafe fn irecv(&self, data: Buffer, pattern: Pattern) -> Request;

    /// Frees the request if it has completed, and otherwise wakes `waker` when it does.
    fn test(&self, request: Request, waker: &Waker) -> Option<Result<Status>>;
}

/// The simulator's clock for what a rank does besides sending and receiving.
pub trait Meter: Sync {
    /// Charges for copying or reducing `bytes`. False if lengths stand in for bytes, and the work
    /// must be left out.
    fn work(&self, bytes: usize) -> bool;

    /// This rank has stored `step` to a cache line of its flags in shared memory.
    fn store_flag(&self, line: usize, step: u64);

    /// Ready if that line of a host's `rank` has reached `step`. Otherwise its next store wakes `waker`.
    fn load_flag(&self, rank: usize, line: usize, step: u64, waker: &Waker) -> Poll<()>;

    /// Whether that flag has reached `step` already. If not, the rank gets a turn when it has.
    fn peek_flag(&self, rank: usize, line: usize, step: u64) -> bool;
}

impl Backend for Process {
    unsafe fn isend(&self, data: Buffer, to: Peer, envelope: Envelope) -> Request {
        // SAFETY: the trait requires `data` to outlive the request, which is all that a send needs.
        unsafe { self.messages.isend(data, to, envelope, SendMode::Nonblocking) }
    }

    unsafe fn irecv(&self, data: Buffer, pattern: Pattern) -> Request {
        // SAFETY: the trait gives the request sole use of `data` until it completes.
        unsafe { self.messages.irecv(data, pattern) }
    }

    fn test(&self, request: Request, waker: &Waker) -> Option<Result<Status>> {
        self.requests.test_or_wake(request, waker)
    }
}
