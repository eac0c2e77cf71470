//! Asks the ranks what they are doing: to find a deadlock, at the time limit, and for `weft status`.

mod deadlock;
mod reply;
mod status;
mod table;

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::PollFd;
use weft_pmi::watch::RankState;

use crate::wire::RankId;
use deadlock::{Detector, Step};
use reply::{Replies, Reply};
pub(crate) use status::Listener;
pub use status::statuses;

/// How long a rank has to answer. One that is stopped, or in a debugger, never does.
const REPLY_TIMEOUT: Duration = Duration::from_secs(2);
const PAUSE_BETWEEN_CHECKS: Duration = Duration::from_secs(1);
/// The most ranks in a table that ends a job.
const MAX_ROWS: usize = 64;

pub(super) const DEADLOCK_STATUS: u8 = libc::EDEADLK as u8;

/// The ranks to watch: those of `mpirun`, or those that monitors reach.
pub(crate) trait Watched {
    /// The first line of `weft status`.
    fn title(&self) -> String;

    fn is_ending(&self) -> bool;

    /// The ranks that have not exited.
    fn live_ranks(&self) -> impl Iterator<Item = RankId> + Clone;

    fn is_live(&self, id: RankId) -> bool;

    fn host_name(&self, id: RankId) -> String;

    /// Asks one rank, or all. Their answers go to [`Watch::handle_rank_state`].
    fn query(&mut self, number: u64, only: Option<RankId>);
}

/// A reason to end the job, with its message.
pub(crate) enum Verdict {
    Deadlock(String),
    TimeLimit(String),
}

enum Purpose {
    Check,
    TimeLimit(Duration),
    Status(OwnedFd),
}

struct Query {
    purpose: Purpose,
    replies: Replies,
    missing: usize,
    deadline: Instant,
}

pub(crate) struct Watch {
    queries: BTreeMap<u64, Query>,
    last_query: u64,
    detector: Detector,
    /// `None` while a check is under way, or if there are none.
    next_check: Option<Instant>,
    /// When the job runs out of time, and how much it had.
    time_limit: Option<(Instant, Duration)>,
    listener: Option<Listener>,
}

impl Watch {
    pub fn new(timeout: Option<Duration>, finds_deadlocks: bool) -> Self {
        let now = Instant::now();
        Self {
            queries: BTreeMap::new(),
            last_query: 0,
            detector: Detector::default(),
            next_check: finds_deadlocks.then(|| now + PAUSE_BETWEEN_CHECKS),
            time_limit: timeout.map(|timeout| (now + timeout, timeout)),
            listener: Listener::open().ok(),
        }
    }

    pub fn interest(&self) -> Option<PollFd<'_>> {
        self.listener.as_ref().map(Listener::interest)
    }

    pub fn deadline(&self) -> Option<Instant> {
        let queries = self.queries.values().map(|query| query.deadline);
        queries.chain(self.next_check).chain(self.time_limit.map(|limit| limit.0)).min()
    }

    pub fn handle_rank_state(&mut self, id: RankId, number: u64, state: Option<RankState>) {
        let Some(query) = self.queries.get_mut(&number) else { return };
        if let Some(reply @ Reply::None) = query.replies.get_mut(&id) {
            *reply = state.map_or(Reply::OutsideMpi, Reply::RankState);
            query.missing -= 1;
        }
    }

    /// The text will be written to the socket `client`.
    pub fn handle_status_request(&mut self, client: OwnedFd, jobs: &mut impl Watched) {
        self.ask(Purpose::Status(client), None, jobs);
    }

    /// Concludes the queries that are complete or have timed out, and begins those that are due.
    pub fn advance(&mut self, jobs: &mut impl Watched) -> Option<Verdict> {
        if jobs.is_ending() {
            (self.next_check, self.time_limit, self.listener) = (None, None, None);
            self.queries.clear();
            return None;
        }
        let (now, mut verdict) = (Instant::now(), None);
        let is_over = |_: &u64, query: &mut Query| query.missing == 0 || query.deadline <= now;
        for (_, query) in Vec::from_iter(self.queries.extract_if(.., is_over)) {
            verdict = verdict.or(self.conclude(query, jobs));
        }
        if self.next_check.take_if(|time| *time <= now).is_some() {
            let only = self.detector.sample(jobs.live_ranks());
            self.ask(Purpose::Check, only, jobs);
        }
        if let Some((_, timeout)) = self.time_limit.take_if(|(deadline, _)| *deadline <= now) {
            self.ask(Purpose::TimeLimit(timeout), None, jobs);
        }
        if let Some(client) = self.listener.as_ref().and_then(Listener::accept) {
            self.handle_status_request(client.into(), jobs);
        }
        verdict
    }

    fn ask(&mut self, purpose: Purpose, only: Option<RankId>, jobs: &mut impl Watched) {
        self.last_query += 1;
        jobs.query(self.last_query, only);
        let replies: Replies = match only {
            Some(id) => [(id, Reply::None)].into(),
            None => jobs.live_ranks().map(|id| (id, Reply::None)).collect(),
        };
        let deadline = Instant::now() + REPLY_TIMEOUT;
        let query = Query { purpose, missing: replies.len(), replies, deadline };
        self.queries.insert(self.last_query, query);
    }

    fn conclude(&mut self, query: Query, jobs: &impl Watched) -> Option<Verdict> {
        let Query { purpose, mut replies, .. } = query;
        if !matches!(purpose, Purpose::Check) {
            replies.retain(|&id, _| jobs.is_live(id));
        }
        let table = |max_rows| table::describe(&replies, &|id| jobs.host_name(id), max_rows);
        match purpose {
            Purpose::Check => match self.detector.consider(&replies) {
                Step::AskAgain => self.next_check = Some(Instant::now() + PAUSE_BETWEEN_CHECKS),
                Step::AskNow => self.next_check = Some(Instant::now()),
                Step::Deadlock => {
                    let message = format!(
                        "the job is deadlocked: every rank waits, and no message is on its way\n{}",
                        table(MAX_ROWS).trim_end()
                    );
                    return Some(Verdict::Deadlock(message));
                }
            },
            Purpose::TimeLimit(timeout) => {
                let mut message = format!("the job ran past its time limit of {timeout:?}");
                if !replies.values().all(|reply| matches!(reply, Reply::OutsideMpi)) {
                    message += &format!("\n{}", table(MAX_ROWS).trim_end());
                }
                return Some(Verdict::TimeLimit(message));
            }
            Purpose::Status(client) => {
                status::answer(client, format!("{}\n{}", jobs.title(), table(usize::MAX)));
            }
        }
        None
    }
}
