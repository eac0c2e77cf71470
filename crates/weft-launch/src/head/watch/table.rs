//! The table of who waits in which call for whom.

use std::collections::{BTreeMap, HashMap};

use weft_pmi::watch::{Activity, Operation, ProcId, RankState};

use super::reply::{Replies, Reply};
use crate::head::columns::columns;
use crate::wire::RankId;

/// A longer cycle is shown with its middle left out.
const MAX_CYCLE_LEN: usize = 12;

/// The ranks of a cycle are shown before others when there are more than `max_rows`.
pub(super) fn describe(
    replies: &Replies,
    host: &dyn Fn(RankId) -> String,
    max_rows: usize,
) -> String {
    let view = View::new(replies);
    let cycle = view.cycle();
    let mut shown: Vec<_> = replies.iter().collect();
    shown.sort_by_key(|(id, _)| !cycle.iter().take(max_rows).any(|member| member == *id));
    shown.truncate(max_rows);
    shown.sort_by_key(|(id, _)| **id);
    let mut rows = Vec::new();
    for &(&id, reply) in &shown {
        let (call, waits) = view.cells(reply);
        let mut start = [id.to_string(), host(id), call];
        for wait in if waits.is_empty() { vec![String::new()] } else { waits } {
            let [rank, host, call] = std::mem::take(&mut start);
            rows.push([rank, host, call, wait]);
        }
    }
    let mut text = columns("  ", ["rank", "host", "call", "waits for"], &rows);
    if shown.len() < replies.len() {
        text += &format!("  and {} more ranks\n", replies.len() - shown.len());
    }
    if let Some(first) = cycle.first() {
        let mut names: Vec<_> = cycle.iter().map(RankId::to_string).collect();
        if names.len() > MAX_CYCLE_LEN {
            names.splice(MAX_CYCLE_LEN - 2..names.len() - 1, ["...".to_owned()]);
        }
        text += &format!("  cycle: {} -> {first}\n", names.join(" -> "));
    }
    text
}

struct View<'a> {
    states: BTreeMap<RankId, &'a RankState>,
    jobs: HashMap<u64, usize>,
}

impl<'a> View<'a> {
    fn new(replies: &'a Replies) -> Self {
        let state = |(id, reply): (&RankId, &'a Reply)| match reply {
            Reply::RankState(state) => Some((*id, state)),
            _ => None,
        };
        let states: BTreeMap<_, _> = replies.iter().filter_map(state).collect();
        let jobs = states.iter().map(|(id, state)| (state.me.job, id.job)).collect();
        Self { states, jobs }
    }

    fn id(&self, proc_id: ProcId) -> Option<RankId> {
        Some(RankId { job: *self.jobs.get(&proc_id.job)?, rank: proc_id.rank })
    }

    fn cells(&self, reply: &Reply) -> (String, Vec<String>) {
        let state = match reply {
            Reply::None => return ("(no answer)".to_owned(), Vec::new()),
            Reply::OutsideMpi => return ("(outside MPI)".to_owned(), Vec::new()),
            Reply::RankState(state) => state,
        };
        let mut waits: Vec<_> = state.operations.iter().map(|each| self.phrase(each)).collect();
        if state.more_operations > 0 {
            waits.push(format!("and {} more", state.more_operations));
        }
        match &state.activity {
            Activity::Running(last) if last.is_empty() => ("(running)".to_owned(), waits),
            Activity::Running(last) => (format!("(running; last {last})"), waits),
            Activity::Waiting(calls) => (calls.join(", "), waits),
            Activity::Finalizing => {
                ("MPI_Finalize".to_owned(), vec!["every rank to call it".to_owned()])
            }
        }
    }

    fn phrase(&self, Operation { is_send, peer, detail }: &Operation) -> String {
        let who = match peer.map(|peer| (self.id(peer), peer.rank)) {
            Some((Some(id), _)) => format!("rank {id}"),
            Some((None, rank)) => format!("rank {rank} of another job"),
            None => "any rank".to_owned(),
        };
        format!("{who} to {} ({detail})", if *is_send { "receive" } else { "send" })
    }

    /// Some ranks of which each waits for the next, and the last for the first.
    fn cycle(&self) -> Vec<RankId> {
        let mut finished = std::collections::HashSet::new();
        for &start in self.states.keys() {
            let mut path = vec![(start, self.awaited_by(start))];
            let mut depths = HashMap::from([(start, 0)]);
            while let Some((id, awaited)) = path.last_mut() {
                let Some(next) = awaited.pop() else {
                    finished.insert(*id);
                    depths.remove(id);
                    path.pop();
                    continue;
                };
                // A rank in `MPI_Finalize` waits for all its job, so for whoever waits for it.
                let is_finalizing = self.states.get(&next).is_some_and(|state| {
                    state.activity == Activity::Finalizing && next.job == id.job
                });
                if is_finalizing {
                    return vec![*id, next];
                } else if let Some(&depth) = depths.get(&next) {
                    return path[depth..].iter().map(|step| step.0).collect();
                } else if !finished.contains(&next) {
                    depths.insert(next, path.len());
                    path.push((next, self.awaited_by(next)));
                }
            }
        }
        Vec::new()
    }

    /// The first is last.
    fn awaited_by(&self, id: RankId) -> Vec<RankId> {
        match self.states.get(&id) {
            Some(RankState { activity: Activity::Waiting(_), operations, .. }) => {
                operations.iter().rev().filter_map(|operation| self.id(operation.peer?)).collect()
            }
            _ => Vec::new(),
        }
    }
}
