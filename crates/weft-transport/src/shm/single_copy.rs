//! Reads of another process's memory, with that process's help when it has time to give it.

use std::collections::VecDeque;

use zerocopy::{FromBytes, IntoBytes};

use super::cross_memory::AddressSpace;
use super::door::Door;
use super::link::{HELP, Link};
use super::segment::Segment;
use super::share::Job;
use crate::post::{Sink, Token};

struct Read {
    link: usize,
    job: Job,
    token: Token,
}

/// The copies that this process has asked for and not yet reported.
#[derive(Default)]
pub struct Copies {
    waiting: VecDeque<Read>,
    /// Reads whose last chunks the peer is copying; at most one for each link.
    shared: Vec<Read>,
    ended: Vec<(Token, bool)>,
    unreported: usize,
    jobs: u64,
}

impl Copies {
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.unreported == 0
    }

    /// # Safety
    /// `into` stays valid for `len` bytes of writes until `token` is reported.
    pub unsafe fn start_read(
        &mut self,
        link: usize,
        from: u64,
        into: *mut u8,
        len: usize,
        token: Token,
    ) {
        self.jobs += 1;
        let destination = into.expose_provenance() as u64;
        let job = Job { source: from, destination, len: len as u64, number: self.jobs };
        self.waiting.push_back(Read { link, job, token });
        self.unreported += 1;
    }

    /// Has the next poll report a copy that was made on the spot.
    pub fn report(&mut self, token: Token, succeeded: bool) {
        self.ended.push((token, succeeded));
        self.unreported += 1;
    }

    pub fn can_advance(&self, links: &[Link]) -> bool {
        !self.ended.is_empty()
            || self.waiting.iter().any(|read| !links[read.link].is_helping)
            || self.shared.iter().any(|read| outcome(&links[read.link], &read.job).is_some())
    }

    /// Starts the reads whose links are free, and reports those that have ended.
    #[inline(never)]
    pub fn advance(&mut self, links: &mut [Link], door: &Door, sink: &mut impl Sink) -> bool {
        for _ in 0..self.waiting.len() {
            let Some(read) = self.waiting.pop_front() else { break };
            let link = &mut links[read.link];
            if link.is_helping {
                self.waiting.push_back(read);
                continue;
            }
            match begin(&read.job, link, door) {
                Some(succeeded) => self.ended.push((read.token, succeeded)),
                None => self.shared.push(read),
            }
        }
        self.shared.retain(|read| {
            let link = &mut links[read.link];
            let Some(succeeded) = outcome(link, &read.job) else { return true };
            link.is_helping = false;
            self.ended.push((read.token, succeeded));
            false
        });
        self.unreported -= self.ended.len();
        let any = !self.ended.is_empty();
        for (token, succeeded) in self.ended.drain(..) {
            sink.transfer_ended(token, succeeded);
        }
        any
    }
}

/// Copies all that the peer does not. `None` while the peer is still at work.
fn begin(job: &Job, link: &mut Link, door: &Door) -> Option<bool> {
    if job.chunks() > 1
        && let Some(writer) = &link.outbound
    {
        writer.memory.share().begin(job);
        // With the ring full there is no help, and the loop below copies everything.
        let _ =
            link.push(door, HELP, size_of::<Job>(), |slot, _| slot.copy_from_slice(job.as_bytes()));
    }
    let Some(memory) = &mut link.memory else { return Some(false) };
    match &link.outbound {
        Some(writer) if job.chunks() > 1 => {
            writer.memory.share().work(job, |chunk| pull(memory, chunk));
            let outcome = writer.memory.share().outcome(job);
            link.is_helping = outcome.is_none();
            outcome
        }
        _ => Some(pull(memory, job)),
    }
}

fn pull(memory: &mut AddressSpace, chunk: &Job) -> bool {
    let into = std::ptr::with_exposed_provenance_mut(chunk.destination as usize);
    // SAFETY: the chunk is part of the buffer that `start_read`'s caller vouched for.
    unsafe { memory.read(chunk.source, into, chunk.len as usize) }
}

fn outcome(link: &Link, job: &Job) -> Option<bool> {
    link.outbound.as_ref()?.memory.share().outcome(job)
}

pub fn parse_request(bytes: &[u8]) -> Option<Job> {
    Job::read_from_bytes(bytes).ok()
}

/// Takes a part in the peer's read of our memory. `segment` is the ring that the request came in.
#[cold]
pub fn help(job: &Job, segment: &Segment, link: &mut Link) {
    let Some(memory) = link.reachable_memory() else { return };
    segment.share().work(job, |chunk| {
        let from = std::ptr::with_exposed_provenance(chunk.source as usize);
        // SAFETY: the read cannot end while we hold one of its chunks, so the memory is still
        // exposed. Only the kernel touches it, and answers a bad address with an error.
        unsafe { memory.write(from, chunk.destination, chunk.len as usize) }
    });
}
