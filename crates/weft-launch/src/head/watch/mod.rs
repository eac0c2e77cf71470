//! Asks the ranks what they are doing: to find a deadlock, at the time limit, and for `weft status`.

mod deadlock;
mod reply;
mod status;
mod table;

use std::collections::BTreeMap;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::PollFd;
use weft_pmi::watch::Condition;

use super::jobs::{Action, Jobs};
use super::verdict::Failure;
use crate::wire::{Order, RankId};
use deadlock::{Detective, Step};
use reply::{Replies, Reply};
use status::Listener;
pub use status::statuses;

/// How long a rank has to answer. One that is stopped, or in a debugger, never does.
const TIME_TO_ANSWER: Duration = Duration::from_secs(2);
const PAUSE_BETWEEN_CHECKS: Duration = Duration::from_secs(1);
/// The most ranks in a table that ends a job.
const MOST_ROWS: usize = 64;

enum Purpose {
    Check,
    TimeLimit(Duration),
    Status(UnixStream),
}

struct Survey {
    purpose: Purpose,
    replies: Replies,
    missing: usize,
    deadline: Instant,
}

pub(super) struct Watch {
    surveys: BTreeMap<u64, Survey>,
    surveys_made: u64,
    detective: Detective,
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
            surveys: BTreeMap::new(),
            surveys_made: 0,
            detective: Detective::default(),
            next_check: finds_deadlocks.then(|| now + PAUSE_BETWEEN_CHECKS),
            time_limit: timeout.map(|timeout| (now + timeout, timeout)),
            listener: Listener::open().ok(),
        }
    }

    pub fn interest(&self) -> Option<PollFd<'_>> {
        self.listener.as_ref().map(Listener::interest)
    }

    pub fn deadline(&self) -> Option<Instant> {
        let surveys = self.surveys.values().map(|survey| survey.deadline);
        surveys.chain(self.next_check).chain(self.time_limit.map(|limit| limit.0)).min()
    }

    pub fn handle_condition(&mut self, id: RankId, number: u64, condition: Option<Condition>) {
        let Some(survey) = self.surveys.get_mut(&number) else { return };
        if let Some(reply @ Reply::None) = survey.replies.get_mut(&id) {
            *reply = condition.map_or(Reply::OutsideMpi, Reply::Condition);
            survey.missing -= 1;
        }
    }

    /// Concludes the surveys that are complete or overdue, and begins those that are due.
    pub fn advance(&mut self, jobs: &mut Jobs) {
        if jobs.ending.has_begun() {
            (self.next_check, self.time_limit, self.listener) = (None, None, None);
            return self.surveys.clear();
        }
        let now = Instant::now();
        let is_over = |_: &u64, survey: &mut Survey| survey.missing == 0 || survey.deadline <= now;
        for (_, survey) in Vec::from_iter(self.surveys.extract_if(.., is_over)) {
            self.conclude(survey, jobs);
        }
        if self.next_check.take_if(|time| *time <= now).is_some() {
            let only = self.detective.witness(jobs.live_ranks());
            self.ask(Purpose::Check, only, jobs);
        }
        if let Some((_, timeout)) = self.time_limit.take_if(|(deadline, _)| *deadline <= now) {
            self.ask(Purpose::TimeLimit(timeout), None, jobs);
        }
        if let Some(caller) = self.listener.as_ref().and_then(Listener::next_caller) {
            self.ask(Purpose::Status(caller), None, jobs);
        }
    }

    fn ask(&mut self, purpose: Purpose, only: Option<RankId>, jobs: &mut Jobs) {
        self.surveys_made += 1;
        let order = Order::Inquire { number: self.surveys_made, only };
        let replies: Replies = match only {
            Some(id) => {
                jobs.actions.push(Action::Send(Vec::from_iter(jobs.host_of(id)), order));
                [(id, Reply::None)].into()
            }
            None => {
                jobs.actions.push(Action::SendToAll(order));
                jobs.live_ranks().map(|id| (id, Reply::None)).collect()
            }
        };
        let deadline = Instant::now() + TIME_TO_ANSWER;
        let survey = Survey { purpose, missing: replies.len(), replies, deadline };
        self.surveys.insert(self.surveys_made, survey);
    }

    fn conclude(&mut self, Survey { purpose, mut replies, .. }: Survey, jobs: &mut Jobs) {
        if !matches!(purpose, Purpose::Check) {
            replies.retain(|&id, _| jobs.is_live(id));
        }
        let table = |most_rows| table::describe(&replies, &|id| jobs.host_name(id), most_rows);
        match purpose {
            Purpose::Check => match self.detective.consider(&replies) {
                Step::AskAgain => self.next_check = Some(Instant::now() + PAUSE_BETWEEN_CHECKS),
                Step::AskNow => self.next_check = Some(Instant::now()),
                Step::Deadlock => {
                    let message = format!(
                        "the job is deadlocked: every rank waits, and no message is on its way\n{}",
                        table(MOST_ROWS).trim_end()
                    );
                    jobs.fail(Failure::new(libc::EDEADLK as u8, message));
                }
            },
            Purpose::TimeLimit(timeout) => {
                let mut message = format!("the job ran past its time limit of {timeout:?}");
                if !replies.values().all(|reply| matches!(reply, Reply::OutsideMpi)) {
                    message += &format!("\n{}", table(MOST_ROWS).trim_end());
                }
                // ETIMEDOUT, as under Open MPI. 124 would be taken for the work of `timeout`.
                jobs.terminate(libc::SIGTERM, Failure::new(110, message));
            }
            Purpose::Status(caller) => {
                let title = format!("mpirun {}: {}\n", std::process::id(), jobs.programs());
                status::answer(caller, title + &table(usize::MAX));
            }
        }
    }
}
