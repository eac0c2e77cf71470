//! What carries the messages of a collective call.

use std::task::Waker;

use crate::datatype::Buffer;
use crate::process::{Envelope, Pattern, Process, Request, SendMode, Status};
use crate::{Peer, Result};

/// Starts and tests messages, and never waits. The simulator has one for each of its engines.
pub trait Messenger: Sync {
    /// # Safety
    /// `data` stays valid and unchanged until the request completes.
    unsafe fn start_send(&self, data: Buffer<'_>, to: Peer, envelope: Envelope) -> Request;

    /// # Safety
    /// `data` stays valid for writes, and untouched, until the request completes.
    unsafe fn start_receive(&self, data: Buffer<'_>, pattern: Pattern) -> Request;

    /// Frees the request if it has completed, and otherwise wakes `waker` when it does.
    fn test(&self, request: Request, waker: &Waker) -> Option<Result<Status>>;
}

impl Messenger for Process {
    unsafe fn start_send(&self, data: Buffer<'_>, to: Peer, envelope: Envelope) -> Request {
        // SAFETY: the caller's promise.
        unsafe { self.isend(data, to, envelope, SendMode::Nonblocking) }
    }

    unsafe fn start_receive(&self, data: Buffer<'_>, pattern: Pattern) -> Request {
        // SAFETY: the caller's promise.
        unsafe { self.irecv(data, pattern) }
    }

    fn test(&self, request: Request, waker: &Waker) -> Option<Result<Status>> {
        self.test_or_wake(request, waker)
    }
}
