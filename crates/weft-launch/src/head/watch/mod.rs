//! Asks the ranks what they are doing: to find a deadlock, at the time limit, and for `weft status`.

mod deadlock;
mod reply;
mod status;
mod table;

use std::collections::BTreeMap;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::PollFd;
use weft_pmi::watch::RankState;

use super::failure::Failure;
use super::jobs::{Action, Jobs};
use crate::wire::{Command, RankId};
use deadlock::{Detector, Step};
use reply::{Replies, Reply};
use status::Listener;
pub use status::statuses;

/// How long a rank has to answer. One that is stopped, or in a debugger, never does.
const REPLY_TIMEOUT: Duration = Duration::from_secs(2);
const PAUSE_BETWEEN_CHECKS: Duration = Duration::from_secs(1);
/// The most ranks in a table that ends a job.
const MAX_ROWS: usize = 64;

enum Purpose {
    Check,
    TimeLimit(Duration),
    Status(UnixStream),
}

struct Query {
    purpose: Purpose,
    replies: Replies,
    missing: usize,
    deadline: Instant,
}

pub(super) struct Watch {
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

    /// Concludes the queries that are complete or have timed out, and begins those that are due.
    pub fn advance(&mut self, jobs: &mut Jobs) {
        if jobs.shutdown.has_begun() {
            (self.next_check, self.time_limit, self.listener) = (None, None, None);
            return self.queries.clear();
        }
        let now = Instant::now();
        let is_over = |_: &u64, query: &mut Query| query.missing == 0 || query.deadline <= now;
        for (_, query) in Vec::from_iter(self.queries.extract_if(.., is_over)) {
            self.conclude(query, jobs);
        }
        if self.next_check.take_if(|time| *time <= now).is_some() {
            let only = self.detector.sample(jobs.live_ranks());
            self.ask(Purpose::Check, only, jobs);
        }
        if let Some((_, timeout)) = self.time_limit.take_if(|(deadline, _)| *deadline <= now) {
            self.ask(Purpose::TimeLimit(timeout), None, jobs);
        }
        if let Some(client) = self.listener.as_ref().and_then(Listener::accept) {
            self.ask(Purpose::Status(client), None, jobs);
        }
    }

    fn ask(&mut self, purpose: Purpose, only: Option<RankId>, jobs: &mut Jobs) {
        self.last_query += 1;
        let command = Command::QueryState { number: self.last_query, only };
        let replies: Replies = match only {
            Some(id) => {
                jobs.actions.push(Action::Send(Vec::from_iter(jobs.host_of(id)), command));
                [(id, Reply::None)].into()
            }
            None => {
                jobs.actions.push(Action::SendToAll(command));
                jobs.live_ranks().map(|id| (id, Reply::None)).collect()
            }
        };
        let deadline = Instant::now() + REPLY_TIMEOUT;
        let query = Query { purpose, missing: replies.len(), replies, deadline };
        self.queries.insert(self.last_query, query);
    }

    fn conclude(&mut self, Query { purpose, mut replies, .. }: Query, jobs: &mut Jobs) {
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
                    jobs.fail(Failure::new(libc::EDEADLK as u8, message));
                }
            },
            Purpose::TimeLimit(timeout) => {
                let mut message = format!("the job ran past its time limit of {timeout:?}");
                if !replies.values().all(|reply| matches!(reply, Reply::OutsideMpi)) {
                    message += &format!("\n{}", table(MAX_ROWS).trim_end());
                }
                // ETIMEDOUT, as under Open MPI. 124 would be taken for the work of `timeout`.
                jobs.terminate(libc::SIGTERM, Failure::new(110, message));
            }
            Purpose::Status(client) => {
                let title = format!("mpirun {}: {}\n", std::process::id(), jobs.programs());
                status::answer(client, title + &table(usize::MAX));
            }
        }
    }
}
