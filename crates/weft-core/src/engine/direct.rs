//! A short message goes from the transport to a blocking receive with no request between them.
//!
//! The receive exists only for the length of one poll, and ranks behind every posted one. So other
//! threads never meet it, and it can be posted at any later time.

use weft_transport::{Fault, Memory, Peer, Sink, Token, Transport, Warning};

use super::Engine;
use super::message::{Pattern, Status};
use super::state::State;
use super::wire;

/// A longer message may take several frames, which only a posted receive can collect.
pub const LONGEST_DIRECT: usize = 4 << 10;

struct Direct<'a> {
    state: &'a mut State,
    pattern: &'a Pattern,
    into: Memory,
    received: Option<Status>,
}

impl<T: Transport> Engine<T> {
    /// Whether [`Self::progress_into`] can take a message now.
    #[inline(always)]
    pub fn can_receive_directly(&self, pattern: &Pattern) -> bool {
        !self.state.is_closed(pattern.context)
            && self.state.unexpected.is_empty()
            && self.state.posted.is_shallow()
            && self.state.cooperation.receives.is_empty()
    }

    /// Like [`Self::progress`], and takes the next message that matches, if it is short, fits, and
    /// no other receive wants it. Any other goes its usual way.
    ///
    /// # Safety
    /// `into` is valid for writes, and is host memory.
    #[inline(always)]
    pub unsafe fn progress_into(&mut self, into: Memory, pattern: &Pattern) -> Option<Status> {
        let mut direct = Direct { state: &mut self.state, pattern, into, received: None };
        let happened = self.transport.poll(&mut direct);
        let received = direct.received;
        self.state.events += u64::from(happened);
        self.state.flush(&mut self.transport);
        received
    }
}

impl Sink for Direct<'_> {
    #[inline(always)]
    fn frame(&mut self, from: Peer, kind: u8, bytes: &[u8]) {
        if let Some((envelope, data)) = wire::read_short(kind, bytes)
            && self.received.is_none()
            && self.pattern.matches(&envelope)
            && data.len() <= self.into.len()
            && self.state.unexpected.is_empty()
            && self.state.posted.surely_lacks(&envelope)
        {
            // SAFETY: the data fits the memory that `progress_into` demands to be writable
            // host memory.
            unsafe {
                std::hint::assert_unchecked(self.into.is_host());
                self.into.write(data);
            }
            self.received = Some(Status::of(&envelope, data.len()));
            self.state.repay(from, data.len());
        } else {
            pass_on(self.state, from, kind, bytes);
        }
    }

    #[inline(always)]
    fn is_satisfied(&self) -> bool {
        self.received.is_some()
    }

    fn transfer_ended(&mut self, token: Token, succeeded: bool) {
        self.state.transfer_ended(token, succeeded);
    }

    fn warning(&mut self, warning: Warning) {
        self.state.warning(warning);
    }

    fn fault(&mut self, fault: Fault) {
        self.state.fault(fault);
    }
}

#[inline(never)]
fn pass_on(state: &mut State, from: Peer, kind: u8, bytes: &[u8]) {
    state.frame(from, kind, bytes);
}
