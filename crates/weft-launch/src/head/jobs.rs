//! Every decision about running jobs: fences, spawns, and when and why it all ends. No I/O is done
//! here; notices go in and actions come out.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

use weft_pmi::watch::Profile;
use weft_pmi::{Answer, Phase, Question, Spawn};

use super::ending::Ending;
use super::plan::{Plan, Planner};
use super::report::{Report, describe_binding};
use super::verdict::Failure;
use super::warnings::{Outage, Warnings};
use crate::placement::{HostId, Roster};
use crate::request::Request;
use crate::wire::{Bound, Exit, JobId, Order, RankId, Start, StartFailure};

pub(super) enum Action {
    Start(Box<Start>),
    Send(Vec<HostId>, Order),
    SendToAll(Order),
    Say(String),
    ReadInput,
}

#[derive(Default)]
struct Fence {
    begun: bool,
    full_hosts: usize,
    pairs: Vec<(String, String)>,
}

struct Job {
    /// The host of each rank.
    hosts: Vec<HostId>,
    ranks_by_host: BTreeMap<HostId, Vec<u32>>,
    parent: Option<RankId>,
    hosts_starting: usize,
    running: BTreeSet<u32>,
    fence: Fence,
    /// A rank that has exited, and so will enter no more fences.
    departed: Option<u32>,
    fences_are_open: bool,
}

pub(super) struct Jobs<'a> {
    request: &'a Request,
    planner: Planner<'a>,
    /// The first job, and the spawned ones that have not ended.
    jobs: BTreeMap<JobId, Job>,
    next_job: JobId,
    warnings: Warnings,
    /// The port that is published for each service, for all jobs alike.
    ports: HashMap<String, String>,
    report: Report,
    pub ending: Ending,
    pub actions: Vec<Action>,
}

impl<'a> Jobs<'a> {
    pub fn new(request: &'a Request, mut planner: Planner<'a>) -> Result<Self, String> {
        let plan = planner.first_job()?;
        let mut jobs = Self {
            request,
            ending: Ending::new(planner.grace_period),
            planner,
            jobs: BTreeMap::new(),
            next_job: 0,
            warnings: Warnings::default(),
            ports: HashMap::new(),
            report: Report::default(),
            actions: Vec::new(),
        };
        jobs.start(plan, None);
        Ok(jobs)
    }

    pub fn roster(&self) -> &Roster {
        &self.planner.roster
    }

    pub fn host_of(&self, id: RankId) -> Option<HostId> {
        self.jobs.get(&id.job)?.hosts.get(id.rank as usize).copied()
    }

    pub fn host_name(&self, id: RankId) -> String {
        self.host_of(id).map_or("an unknown host", |host| self.roster().name(host)).to_owned()
    }

    pub fn first_size(&self) -> usize {
        self.jobs[&0].hosts.len()
    }

    pub fn programs(&self) -> String {
        let names = self.request.programs.iter().map(|program| program.name.to_string_lossy());
        weft_pmi::printable(&names.collect::<Vec<_>>().join(" : "))
    }

    /// The ranks that have not exited.
    pub fn live_ranks(&self) -> impl Iterator<Item = RankId> + Clone {
        let jobs = self.jobs.iter();
        jobs.flat_map(|(&job, state)| state.running.iter().map(move |&rank| RankId { job, rank }))
    }

    pub fn is_live(&self, id: RankId) -> bool {
        self.jobs.get(&id.job).is_some_and(|job| job.running.contains(&id.rank))
    }

    pub fn outage(&mut self) -> &mut Outage {
        &mut self.warnings.outage
    }

    pub fn warnings_deadline(&self) -> Option<Instant> {
        self.warnings.deadline()
    }

    /// Shows the held warnings that are due by `time`; all of them if it is `None`.
    pub fn release_warnings(&mut self, time: Option<Instant>) {
        let lines = self.warnings.take_due(time, &self.planner.roster);
        self.actions.extend(lines.into_iter().map(Action::Say));
    }

    /// The report, if it was asked for.
    pub fn report(&self) -> String {
        if self.request.report_paths { self.report.text(self.roster()) } else { String::new() }
    }

    pub fn fail(&mut self, failure: Failure) {
        self.ending.fail(failure);
    }

    pub fn take_actions(&mut self) -> Vec<Action> {
        self.actions.drain(..).chain(self.ending.actions.drain(..)).collect()
    }

    fn start(&mut self, plan: Plan, parent: Option<RankId>) {
        let mut ranks_by_host: BTreeMap<HostId, Vec<u32>> = BTreeMap::new();
        for (rank, &host) in (0..).zip(&plan.hosts) {
            ranks_by_host.entry(host).or_default().push(rank);
        }
        self.actions.push(Action::Start(Box::new(plan.start)));
        let job = Job {
            running: (0..plan.hosts.len() as u32).collect(),
            hosts: plan.hosts,
            hosts_starting: ranks_by_host.len(),
            ranks_by_host,
            parent,
            fence: Fence::default(),
            departed: None,
            fences_are_open: false,
        };
        self.jobs.insert(self.next_job, job);
        self.next_job += 1;
    }

    fn job(&mut self, id: JobId) -> &mut Job {
        self.jobs.get_mut(&id).expect("notices about other jobs are dropped")
    }

    /// Drops the records of a spawned job that has ended.
    fn forget(&mut self, id: JobId) {
        self.jobs.remove(&id);
        self.planner.forget(id);
    }

    pub fn handle_started(
        &mut self,
        host: HostId,
        id: JobId,
        outcome: Result<Bound, StartFailure>,
    ) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.hosts_starting = job.hosts_starting.saturating_sub(1);
        match (outcome, job.parent) {
            (Ok(_), Some(parent)) if job.hosts_starting == 0 => self.answer_spawn(parent, Ok(())),
            (Ok(_), Some(_)) => {}
            (Ok(Bound { cpus: shares, remark }), None) => {
                remark.into_iter().for_each(|why| self.report.add_unbound(host, why));
                let ranks = job.ranks_by_host.get(&host).cloned().unwrap_or_default();
                if ranks.first() == Some(&RankId::FIRST.rank) {
                    self.actions.push(Action::ReadInput);
                }
                for (rank, cpus) in
                    ranks.into_iter().zip(shares).filter(|_| self.request.report_bindings)
                {
                    let who = self.who(RankId { job: id, rank });
                    self.actions.push(Action::Say(format!("{who} {}", describe_binding(cpus))));
                }
            }
            (Err(StartFailure { status, reason }), parent) => {
                let message = format!("on {}: {reason}", self.planner.roster.name(host));
                let Some(parent) = parent else { return self.fail(Failure::new(status, message)) };
                let hosts = job.ranks_by_host.keys().copied().collect();
                self.actions.push(Action::Send(hosts, Order::Cancel(id)));
                self.forget(id);
                self.answer_spawn(parent, Err(message));
            }
        }
    }

    pub fn handle_question(&mut self, id: RankId, question: Question) {
        let Some(host) = self.host_of(id) else { return };
        match question {
            Question::FenceBegun => {
                self.job(id.job).fence.begun = true;
                self.check_fence(id.job);
            }
            Question::FenceFull(pairs) => self.fill_fence(id.job, pairs),
            Question::Abort { code, message } => {
                self.fail(Failure::from_abort(&self.who(id), code, &message))
            }
            Question::Warning(warning) => {
                let line = self.warnings.add(warning, id, host, self.jobs[&id.job].hosts.len());
                self.actions.extend(line.map(Action::Say));
            }
            Question::Path { peer, transport, detail } => {
                if let Some(peer_host) = self.host_of(RankId { rank: peer, ..id }) {
                    self.report.add_path(host, peer_host, transport, detail);
                }
            }
            Question::Spawn(spawn) => self.spawn(id, spawn),
            Question::Publish { service, port } => {
                let done = !self.ports.contains_key(&service);
                self.ports.entry(service).or_insert(port);
                self.answer(id, Answer::Publish { rank: id.rank, done });
            }
            Question::Unpublish { service } => {
                let done = self.ports.remove(&service).is_some();
                self.answer(id, Answer::Unpublish { rank: id.rank, done });
            }
            Question::Lookup { service } => {
                let port = self.ports.get(&service).cloned();
                self.answer(id, Answer::Lookup { rank: id.rank, port });
            }
            Question::Garbled(text) => {
                let message =
                    format!("{} sent the launcher what it cannot serve: {text:?}", self.who(id));
                self.fail(Failure::new(1, message));
            }
        }
    }

    pub fn handle_profile(&mut self, id: RankId, profile: Profile) {
        if let Some(host) = self.host_of(id) {
            self.report.add_profile(id, host, profile);
        }
    }

    pub fn handle_exit(&mut self, id: RankId, exit: Exit, phase: Phase, limits: &str) {
        if self.host_of(id).is_none() {
            return;
        }
        let who = self.who(id);
        if let Some(mut failure) = Failure::from_exit(&who, exit, phase) {
            failure.message += limits;
            self.fail(failure);
        } else if phase == Phase::Silent
            && self.jobs[&id.job].parent.is_some()
            && !self.ending.has_begun()
        {
            self.fail(Failure::new(
                1,
                format!("{who} exited without calling MPI_Init, and its parent waits for it"),
            ));
        }
        if !self.ending.has_begun() {
            // A rank may leave `MPI_Finalize` before it has noticed that an outage is over.
            self.outage().handle_report(id, None, Instant::now());
        }
        let job = self.job(id.job);
        job.running.remove(&id.rank);
        job.departed.get_or_insert(id.rank);
        let is_over = job.parent.is_some() && job.running.is_empty();
        self.check_fence(id.job);
        if is_over {
            self.forget(id.job);
        }
        if self.jobs.values().all(|job| job.running.is_empty()) {
            self.ending.finish();
        }
    }

    fn fill_fence(&mut self, id: JobId, pairs: Vec<(String, String)>) {
        let job = self.job(id);
        job.fence.pairs.extend(pairs);
        job.fence.full_hosts += 1;
        if job.fence.full_hosts == job.ranks_by_host.len() {
            let answer = Answer::Fence(std::mem::take(&mut job.fence).pairs);
            let hosts = job.ranks_by_host.keys().copied().collect();
            self.actions.push(Action::Send(hosts, Order::Answer(id, answer)));
        }
    }

    /// A fence that lacks a rank for good would hang the job.
    fn check_fence(&mut self, job: JobId) {
        let state = &self.jobs[&job];
        let Some(rank) = state.departed.filter(|_| state.fence.begun) else { return };
        if self.ending.is_grace_period() {
            self.open_fences(job);
        } else {
            let who = self.who(RankId { job, rank });
            self.fail(Failure::new(
                1,
                format!(
                    "{who} has exited, and other ranks wait for it in MPI_Init or MPI_Finalize"
                ),
            ));
        }
    }

    /// Lets the ranks that are left get through `MPI_Finalize`.
    fn open_fences(&mut self, id: JobId) {
        let job = self.job(id);
        if !std::mem::replace(&mut job.fences_are_open, true) {
            let hosts = job.ranks_by_host.keys().copied().collect();
            self.actions.push(Action::Send(hosts, Order::Answer(id, Answer::OpenFences)));
        }
    }

    /// Begins the grace period.
    pub fn terminate(&mut self, signal: i32, cause: Failure) {
        self.ending.terminate(signal, cause);
        Vec::from_iter(self.jobs.keys().copied()).into_iter().for_each(|job| self.check_fence(job));
    }

    fn spawn(&mut self, parent: RankId, spawn: Spawn) {
        if self.ending.is_grace_period() {
            return self.answer_spawn(parent, Err("the job is ending".to_owned()));
        } else if self.ending.has_begun() {
            return;
        }
        match self.planner.spawned_job(self.next_job, parent, spawn) {
            Ok(plan) => self.start(plan, Some(parent)),
            Err(reason) => self.answer_spawn(parent, Err(reason)),
        }
    }

    fn answer_spawn(&mut self, parent: RankId, outcome: Result<(), String>) {
        self.answer(parent, Answer::Spawn { rank: parent.rank, outcome });
    }

    fn answer(&mut self, id: RankId, answer: Answer) {
        let order = Order::Answer(id.job, answer);
        self.actions.push(Action::Send(Vec::from_iter(self.host_of(id)), order));
    }

    fn who(&self, id: RankId) -> String {
        format!("rank {id} on {}", self.host_name(id))
    }
}
