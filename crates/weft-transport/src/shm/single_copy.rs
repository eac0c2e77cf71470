//! Reads of another process's memory, with that process's help when it has time to give it.

use std::collections::VecDeque;

use zerocopy::{FromBytes, IntoBytes};

use super::door::Door;
use super::feed::{Feed, Intake, PIECE_LEN};
use super::link::{FEED, HELP, Link};
use super::segment::Segment;
use super::share::Job;
use crate::post::{Post, Sink, Token};

struct Read {
    job: Job,
    token: Token,
    /// `None` if the peer helps through the kernel, and not through its ring.
    intake: Option<Intake>,
}

impl Read {
    fn outcome(&self, link: &Link) -> Option<bool> {
        match &self.intake {
            Some(intake) => intake.outcome(),
            None => link.outbound.as_ref()?.memory.share().outcome(&self.job),
        }
    }

    fn has_unclaimed_pieces(&self) -> bool {
        self.intake.as_ref().is_some_and(|intake| intake.is_open)
    }
}

/// What one call of [`Copies::advance`] has come to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ended {
    Nothing,
    Reads,
    /// One of them has a source that is inside MPI, and may be waiting to hear of it.
    AwaitedReads,
}

/// The copies that this process has asked for and not yet reported, and those that it feeds.
#[derive(Default)]
pub struct Copies {
    /// By link. The first of each has begun if its link [`is_helping`](Link::is_helping).
    reads: Vec<VecDeque<Read>>,
    /// The links that have reads.
    reading: Vec<usize>,
    ended: Vec<(Token, bool)>,
    feeds: Vec<Feed>,
    /// Counts reads, reports and feeds, so that an idle poll looks at one number.
    unfinished: usize,
    jobs: u64,
}

impl Copies {
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.unfinished == 0
    }

    /// # Safety
    /// `into` stays valid for `len` bytes of writes until `token` is reported.
    pub unsafe fn start_read(
        &mut self,
        link: usize,
        (source, can_be_fed): (u64, bool),
        into: *mut u8,
        len: usize,
        token: Token,
    ) {
        self.jobs += 1;
        let (destination, len) = (into.expose_provenance() as u64, len as u64);
        let chunk_len = if can_be_fed { PIECE_LEN } else { Job::kernel_chunk_len(len) };
        let job = Job { source, destination, len, number: self.jobs, chunk_len };
        let intake = can_be_fed.then(|| Intake::new(&job));
        self.reads.resize_with(self.reads.len().max(link + 1), VecDeque::new);
        if self.reads[link].is_empty() {
            self.reading.push(link);
        }
        self.reads[link].push_back(Read { job, token, intake });
        self.unfinished += 1;
    }

    /// Has the next poll report a copy that was made on the spot.
    pub fn report(&mut self, token: Token, succeeded: bool) {
        self.ended.push((token, succeeded));
        self.unfinished += 1;
    }

    /// Acts on a [`FEED`] or a [`PIECE`](super::link::PIECE).
    #[inline(never)]
    pub fn handle(&mut self, link: usize, label: u16, frame: &[u8]) {
        if label == FEED {
            self.feeds.push(Feed { link, job: parse_request(frame).expect("it holds a job") });
            self.unfinished += 1;
            return;
        }
        match self.reads.get_mut(link).and_then(VecDeque::front_mut) {
            Some(Read { job, intake: Some(intake), .. }) => intake.take(job, frame),
            _ => panic!("a peer has sent a piece that was not asked for"),
        }
    }

    pub fn feed(&self, place: usize) -> Option<Feed> {
        self.feeds.get(place).copied()
    }

    pub fn end_feed(&mut self, place: usize) {
        self.feeds.swap_remove(place);
        self.unfinished -= 1;
    }

    /// Ends the feeds of a link that is closing. False while it has reads.
    pub fn forget(&mut self, link: usize) -> bool {
        self.unfinished -= self.feeds.extract_if(.., |feed| feed.link == link).count();
        !self.reading.contains(&link)
    }

    fn first_reads<'a>(&'a self, links: &'a [Link]) -> impl Iterator<Item = (&'a Read, &'a Link)> {
        self.reading.iter().map(|&link| (&self.reads[link][0], &links[link]))
    }

    /// Whether there is anything to copy that no peer has taken on.
    pub fn has_work_at_hand(&self, links: &[Link]) -> bool {
        self.first_reads(links).any(|(read, link)| !link.is_helping || read.has_unclaimed_pieces())
    }

    pub fn can_advance(&self, links: &[Link]) -> bool {
        !self.ended.is_empty()
            || self.has_work_at_hand(links)
            || self.first_reads(links).any(|(read, link)| read.outcome(link).is_some())
    }

    /// Notes a turn in which this process had no piece to give.
    pub fn idle(&mut self, links: &mut [Link]) {
        for &link in &self.reading {
            if let Read { job, intake: Some(intake), .. } = &mut self.reads[link][0]
                && links[link].is_helping
            {
                intake.idle(job, &mut links[link]);
            }
        }
    }

    /// Reports the reads that have ended, and begins those behind them.
    pub fn advance(&mut self, links: &mut [Link], door: &Door, sink: &mut impl Sink) -> Ended {
        let mut ended = Ended::Nothing;
        self.reading.retain(|&link| {
            let (reads, link) = (&mut self.reads[link], &mut links[link]);
            while let Some(read) = reads.front() {
                let outcome =
                    if link.is_helping { read.outcome(link) } else { begin(read, link, door) };
                link.is_helping = outcome.is_none();
                let Some(succeeded) = outcome else { return true };
                if read.intake.as_ref().is_some_and(|intake| intake.was_fed) {
                    ended = Ended::AwaitedReads;
                }
                self.ended.push((read.token, succeeded));
                reads.pop_front();
            }
            false
        });
        self.unfinished -= self.ended.len();
        for (token, succeeded) in self.ended.drain(..) {
            ended = ended.max(Ended::Reads);
            sink.transfer_ended(token, succeeded);
        }
        ended
    }
}

/// Asks the peer for help, and copies what need not wait for it. `None` if the read goes on.
fn begin(Read { job, intake, .. }: &Read, link: &mut Link, door: &Door) -> Option<bool> {
    if job.chunks() <= 1 || !ask(job, if intake.is_some() { FEED } else { HELP }, link, door) {
        return Some(job.pull(&mut link.memory));
    }
    let share = link.outbound.as_ref().filter(|_| intake.is_none())?.memory.share();
    share.work(job, |chunk| chunk.pull(&mut link.memory));
    share.outcome(job)
}

/// False if there is no ring with room for the request.
fn ask(job: &Job, label: u16, link: &mut Link, door: &Door) -> bool {
    let Some(writer) = &link.outbound else { return false };
    writer.memory.share().begin(job);
    link.push(door, label, size_of::<Job>(), |slot, _| slot.copy_from_slice(job.as_bytes()))
        == Post::Done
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
        // exposed.
        unsafe { memory.write(from, chunk.destination, chunk.len as usize) }
    });
}
