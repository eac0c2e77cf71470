//! Asks the ranks what they are doing: to find a deadlock, at the time limit, for `weft status`, and
//! after a crash.

mod deadlock;
mod reply;
mod stacks;
mod status;
mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::PollFd;
use weft_pmi::watch::{Crash, RankState};

use crate::stacks::{Calls, Stacks, describe_crash};
use crate::wire::RankId;
use deadlock::{Detector, Step};
use reply::{Replies, Reply};
use stacks::Gathered;
pub(super) use stacks::list as list_ranks;
pub(crate) use status::Listener;
pub use status::statuses;

/// How long a rank has to answer. One that is stopped, or in a debugger, never does.
const REPLY_TIMEOUT: Duration = Duration::from_secs(2);
const PAUSE_BETWEEN_CHECKS: Duration = Duration::from_secs(1);
/// The most ranks in a table that ends a job.
const MAX_ROWS: usize = 64;
/// And the most stacks.
const MAX_STACKS: usize = 16;

const CHECKED_NOTE: &str =
    "\n  note: with --check, every collective waits for all its ranks, as the standard allows";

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

    /// The same for stacks, which go to [`Watch::handle_stacks`].
    fn query_stacks(&mut self, number: u64, only: Option<RankId>);

    /// Lets the sends go that `--check` holds back.
    fn release_sends(&mut self);

    /// Lets the crashed ranks die, on the host of one rank or on all.
    fn release_crashed(&mut self, only: Option<RankId>);
}

/// A reason for the job to end, with its message.
pub(crate) enum Verdict {
    /// It is only to be printed. The rank's death will do the rest.
    Crash(String),
    Deadlock(String),
    TimeLimit(String),
}

enum Purpose {
    Check,
    TimeLimit(Duration),
    Status { client: OwnedFd, wants_stacks: bool },
}

/// What stacks are wanted for. The text is what comes before them.
enum StacksPurpose {
    Deadlock(String),
    TimeLimit(String),
    Status(OwnedFd, String),
    Crash(RankId, Crash),
}

/// A job gets one backtrace, however many of its ranks crash.
enum Crashes {
    None,
    /// These have crashed after the first, and wait with it. Their deaths would end the job.
    Waiting(BTreeSet<RankId>),
    Shown,
}

struct Query {
    purpose: Purpose,
    replies: Replies,
    missing: usize,
    deadline: Instant,
}

pub(crate) struct Watch {
    queries: BTreeMap<u64, Query>,
    stack_queries: BTreeMap<u64, (StacksPurpose, Gathered)>,
    last_query: u64,
    crashes: Crashes,
    detector: Detector,
    /// Whether the job runs with `--check`.
    is_checked: bool,
    /// `None` while a check is under way, or if there are none.
    next_check: Option<Instant>,
    /// When the job runs out of time, and how much it had.
    time_limit: Option<(Instant, Duration)>,
    listener: Option<Listener>,
}

impl Watch {
    pub fn new(timeout: Option<Duration>, finds_deadlocks: bool, is_checked: bool) -> Self {
        let now = Instant::now();
        Self {
            queries: BTreeMap::new(),
            stack_queries: BTreeMap::new(),
            last_query: 0,
            crashes: Crashes::None,
            detector: Detector::default(),
            is_checked,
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
        let queries = queries.chain(self.stack_queries.values().map(|query| query.1.deadline));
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
    pub fn handle_status_request(
        &mut self,
        client: OwnedFd,
        wants_stacks: bool,
        jobs: &mut impl Watched,
    ) {
        self.ask(Purpose::Status { client, wants_stacks }, None, jobs);
    }

    pub fn handle_stacks(&mut self, number: u64, stacks: Stacks) {
        if let Some((_, gathered)) = self.stack_queries.get_mut(&number) {
            gathered.add(stacks);
        }
    }

    pub fn handle_crash(&mut self, id: RankId, crash: Crash, jobs: &mut impl Watched) {
        match &mut self.crashes {
            Crashes::None if !jobs.is_ending() => {
                self.crashes = Crashes::Waiting(BTreeSet::new());
                self.ask_for_stacks(StacksPurpose::Crash(id, crash), Some(id), jobs);
            }
            Crashes::Waiting(others) => _ = others.insert(id),
            _ => jobs.release_crashed(Some(id)),
        }
    }

    /// Concludes the queries that are complete or have timed out, and begins those that are due.
    pub fn advance(&mut self, jobs: &mut impl Watched) -> Option<Verdict> {
        let now = Instant::now();
        let is_over = |_: &u64, (_, gathered): &mut (_, Gathered)| {
            gathered.is_over(now, |id| jobs.is_live(id))
        };
        let over = self.stack_queries.extract_if(.., is_over).next();
        if let Some((_, (purpose, gathered))) = over {
            let stacks = gathered.finish(|id| jobs.is_live(id));
            return self.conclude_stacks(purpose, &stacks, jobs).or_else(|| self.advance(jobs));
        }
        if jobs.is_ending() {
            (self.next_check, self.time_limit, self.listener) = (None, None, None);
            self.queries.clear();
            self.stack_queries.retain(|_, query| matches!(query.0, StacksPurpose::Crash(..)));
            return None;
        }
        let mut verdict = None;
        let is_over = |_: &u64, query: &mut Query| query.missing == 0 || query.deadline <= now;
        for (_, query) in Vec::from_iter(self.queries.extract_if(.., is_over)) {
            verdict = verdict.or(self.conclude(query, jobs));
        }
        if self.next_check.take_if(|time| *time <= now).is_some() {
            let only = self.detector.sample(jobs.live_ranks());
            self.ask(Purpose::Check, only, jobs);
        }
        if let Some((_, timeout)) = self.time_limit.take_if(|(deadline, _)| *deadline <= now) {
            // A deadlock that is found while the stacks are read must not take its place.
            self.next_check = None;
            self.queries.retain(|_, query| !matches!(query.purpose, Purpose::Check));
            self.ask(Purpose::TimeLimit(timeout), None, jobs);
        }
        if let Some((client, wants_stacks)) = self.listener.as_ref().and_then(Listener::accept) {
            self.handle_status_request(client.into(), wants_stacks, jobs);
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

    fn ask_for_stacks(
        &mut self,
        purpose: StacksPurpose,
        only: Option<RankId>,
        jobs: &mut impl Watched,
    ) {
        self.last_query += 1;
        jobs.query_stacks(self.last_query, only);
        let gathered =
            only.map_or_else(|| Gathered::new(jobs.live_ranks()), |id| Gathered::new([id]));
        self.stack_queries.insert(self.last_query, (purpose, gathered));
    }

    fn conclude_stacks(
        &mut self,
        purpose: StacksPurpose,
        stacks: &Stacks,
        jobs: &mut impl Watched,
    ) -> Option<Verdict> {
        let with_stacks = |text: String| {
            format!("{text}\n{}", stacks::describe(stacks, MAX_STACKS)).trim_end().to_owned()
        };
        match purpose {
            StacksPurpose::Deadlock(text) => {
                Some(Verdict::Deadlock(with_stacks(text) + CHECKED_NOTE))
            }
            StacksPurpose::TimeLimit(text) => Some(Verdict::TimeLimit(with_stacks(text))),
            StacksPurpose::Status(client, text) => {
                status::answer(client, text + &stacks::describe(stacks, usize::MAX));
                None
            }
            StacksPurpose::Crash(id, crash) => {
                jobs.release_crashed(None);
                let gone = Calls::unread("the rank has been killed");
                let who = format!("rank {id} on {}", jobs.host_name(id));
                let mut text = describe_crash(&who, &crash, stacks.keys().next().unwrap_or(&gone));
                if let Crashes::Waiting(others) =
                    std::mem::replace(&mut self.crashes, Crashes::Shown)
                    && !others.is_empty()
                {
                    text += &format!("\n  {} crashed too", stacks::list(&others));
                }
                Some(Verdict::Crash(text))
            }
        }
    }

    fn conclude(&mut self, query: Query, jobs: &mut impl Watched) -> Option<Verdict> {
        let Query { purpose, mut replies, .. } = query;
        if !matches!(purpose, Purpose::Check) {
            replies.retain(|&id, _| jobs.is_live(id));
        }
        let table = |max_rows| table::describe(&replies, &|id| jobs.host_name(id), max_rows);
        match purpose {
            Purpose::Check => match self.detector.consider(&replies) {
                Step::AskAgain => self.next_check = Some(Instant::now() + PAUSE_BETWEEN_CHECKS),
                Step::AskNow => self.next_check = Some(Instant::now()),
                Step::ReleaseSends => {
                    jobs.release_sends();
                    self.next_check = Some(Instant::now() + PAUSE_BETWEEN_CHECKS);
                }
                Step::Deadlock => {
                    let message = format!(
                        "the job is deadlocked: every rank waits, and no message is on its way\n{}",
                        table(MAX_ROWS).trim_end()
                    );
                    if !self.is_checked {
                        return Some(Verdict::Deadlock(message));
                    }
                    self.ask_for_stacks(StacksPurpose::Deadlock(message), None, jobs);
                }
            },
            Purpose::TimeLimit(timeout) => {
                let message = format!("the job ran past its time limit of {timeout:?}");
                if replies.values().all(|reply| matches!(reply, Reply::OutsideMpi)) {
                    return Some(Verdict::TimeLimit(message));
                }
                let text = format!("{message}\n{}", table(MAX_ROWS).trim_end());
                self.ask_for_stacks(StacksPurpose::TimeLimit(text), None, jobs);
            }
            Purpose::Status { client, wants_stacks } => {
                let text = format!("{}\n{}", jobs.title(), table(usize::MAX));
                match wants_stacks {
                    true => self.ask_for_stacks(StacksPurpose::Status(client, text), None, jobs),
                    false => status::answer(client, text),
                }
            }
        }
        None
    }
}
