//! Sends, receives and probes, addressed by peer and envelope.

use weft_transport::{Memory, Peer};

use super::progress::Progress;
use super::requests::Requests;
use crate::Result;
use crate::datatype::Buffer;
use crate::engine::{
    Completion, Engine, Envelope, LONGEST_DIRECT, Pattern, Request, SendMode, Status,
};

/// Polls before a blocking receive is posted. They outlast a round trip between two cores.
const DIRECT_SPINS: u32 = 200;

#[derive(Clone)]
pub struct Messages {
    pub(super) requests: Requests,
}

impl Messages {
    #[inline(always)]
    fn progress(&self) -> &Progress {
        &self.requests.progress
    }

    /// # Safety
    /// `data` stays valid and unchanged until the request completes.
    #[inline(always)]
    pub unsafe fn isend(
        &self,
        data: Buffer,
        to: Peer,
        envelope: Envelope,
        mode: SendMode,
    ) -> Request {
        self.progress().with_engine(
            #[inline(always)]
            // SAFETY: the engine reads `data` only until the request completes.
            |engine| unsafe { engine.isend(data, to, envelope, mode) },
        )
    }

    /// # Safety
    /// `data` stays valid for writes, and untouched, until the request completes.
    #[inline(always)]
    pub unsafe fn irecv(&self, data: Buffer, pattern: Pattern) -> Request {
        self.progress().with_engine(
            #[inline(always)]
            // SAFETY: the engine writes `data` only until the request completes.
            |engine| unsafe { engine.irecv(data, pattern) },
        )
    }

    /// A blocking receive.
    ///
    /// # Safety
    /// `data` is valid for writes.
    #[inline(always)]
    pub unsafe fn recv(&self, data: Buffer, pattern: &Pattern) -> Completion {
        // SAFETY: `data` is valid for this whole call.
        if let Some(status) = unsafe { self.try_recv(data, pattern) } {
            return Completion::of(status, pattern.context);
        }
        // SAFETY: `data` is valid for this whole call.
        unsafe { self.post_and_wait(data, pattern) }
    }

    /// Spins briefly for a short message, with no request. `None` if the receive has to be posted.
    ///
    /// # Safety
    /// `data` is valid for writes.
    #[inline(always)]
    pub(crate) unsafe fn try_recv(&self, data: Buffer, pattern: &Pattern) -> Option<Status> {
        if data.len() > LONGEST_DIRECT {
            return None;
        }
        let into = data.as_host_run()?;
        // SAFETY: `into` is the memory of `data`, which is writable and on the host.
        unsafe { self.recv_directly(into, pattern) }
    }

    /// # Safety
    /// `into` is valid for writes, and is host memory.
    #[inline(never)]
    unsafe fn recv_directly(&self, into: Memory, pattern: &Pattern) -> Option<Status> {
        let progress = self.progress();
        // The status stays out of the turn's result, which is copied several times on its way out.
        let (mut spins, mut received) = (0, None);
        progress.wait(
            #[inline(always)]
            || {
                progress.turn(
                    #[inline(always)]
                    |engine| {
                        if !engine.can_receive_directly(pattern) {
                            return true;
                        }
                        // SAFETY: the engine forgets `into` when this poll returns.
                        let status = unsafe { engine.progress_into(into, pattern) };
                        status.map(|status| received = Some(status)).is_some()
                    },
                    #[inline(always)]
                    |_, is_over| {
                        spins += 1;
                        let limit = || progress.shared.contention.spins().min(DIRECT_SPINS);
                        (is_over || spins > limit()).then_some(())
                    },
                )
            },
        );
        received
    }

    /// # Safety
    /// `data` is valid for writes.
    #[inline(never)]
    unsafe fn post_and_wait(&self, data: Buffer, pattern: &Pattern) -> Completion {
        // SAFETY: the receive completes before this call returns.
        self.requests.wait_internal(unsafe { self.irecv(data, *pattern) })
    }

    /// Takes one turn, and looks for a message with `probe`.
    #[inline]
    pub fn test_probe<T>(
        &self,
        pattern: &Pattern,
        probe: impl Fn(&mut Engine, &Pattern) -> Option<T>,
    ) -> Result<Option<T>> {
        self.progress().test(|engine| look(engine, pattern, probe)).transpose()
    }

    /// Waits until `probe` finds a message for `pattern`. No request shows such a wait, so it is
    /// listed for the deadlock report.
    pub fn wait_for_probe<T>(
        &self,
        pattern: Pattern,
        probe: impl Fn(&mut Engine, &Pattern) -> Option<T>,
    ) -> Result<T> {
        let progress = self.progress();
        progress.shared.with(|locked| locked.probes.push(pattern));
        let found = progress.wait_for(|engine| look(engine, &pattern, &probe));
        progress.shared.with(|locked| {
            let probes = &mut locked.probes;
            probes.iter().position(|other| *other == pattern).map(|place| probes.swap_remove(place))
        });
        found
    }
}

/// `None` if a message may yet come.
#[inline]
fn look<T>(
    engine: &mut Engine,
    pattern: &Pattern,
    probe: impl Fn(&mut Engine, &Pattern) -> Option<T>,
) -> Option<Result<T>> {
    if let Some(error) = engine.closure(pattern.context) {
        return Some(Err(error));
    }
    probe(engine, pattern).map(Ok).or_else(|| engine.wait_refusal(pattern).map(Err))
}
