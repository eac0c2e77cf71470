//! The state machine of the running jobs: fences, spawns and termination. No I/O: events go in and
//! actions come out.

mod deaths;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

use weft_pmi::watch::Profile;
use weft_pmi::{Contacts, ContactsId, Layout, Phase, Response, Spawn, Upcall};

use super::exit_codes::ExitCodes;
use super::failure::Failure;
use super::plan::Planner;
use super::report::{Report, describe_binding};
use super::running::Running;
use super::shutdown::Shutdown;
use super::warnings::{Outage, Warnings};
use super::watch::Watched;
use crate::placement::{HostId, HostTable};
use crate::request::Request;
use crate::wire::{Bound, Command, Exit, JobId, RankId, Start, StartFailure};
use deaths::{Deaths, Roll};

pub(super) enum Action {
    Start(Box<Start>),
    Send(Vec<HostId>, Command),
    SendToAll(Command),
    /// Answer the requests for these with none, since their host has published none.
    NoContacts(JobId, ContactsId),
    Print(String),
    ReadInput,
}

#[derive(Default)]
struct Fence {
    begun: bool,
    /// By their numbers in the job.
    complete_hosts: BTreeSet<u32>,
    pairs: Vec<(String, String)>,
    /// The hosts' contacts, while they are few enough to send to all.
    contacts: Vec<(ContactsId, Contacts)>,
    contact_bytes: usize,
}

struct Job {
    name: String,
    layout: Layout,
    /// What each host of the layout stands for.
    hosts: Vec<HostId>,
    parent: Option<RankId>,
    hosts_starting: BTreeSet<HostId>,
    running: Running,
    roll: Roll,
    fence: Fence,
    /// A rank that has exited, and so will enter no more fences.
    departed: Option<u32>,
    fences_are_released: bool,
}

pub(super) struct Jobs<'a> {
    request: &'a Request,
    planner: Planner<'a>,
    /// The first job, and the spawned ones that have not ended.
    jobs: BTreeMap<JobId, Job>,
    next_job: JobId,
    /// `WEFT_LAUNCH_PREFETCH`.
    pub prefetch: usize,
    warnings: Warnings,
    /// The port that is published for each service, for all jobs alike.
    ports: HashMap<String, String>,
    report: Report,
    /// If they were asked for.
    exit_codes: Option<ExitCodes>,
    has_warned_of_binding: bool,
    deaths: Deaths,
    pub shutdown: Shutdown,
    pub actions: Vec<Action>,
}

impl<'a> Jobs<'a> {
    pub fn new(request: &'a Request, mut planner: Planner<'a>) -> Result<Self, String> {
        let start = planner.first_job()?;
        let mut jobs = Self {
            request,
            shutdown: Shutdown::new(planner.grace_period),
            planner,
            jobs: BTreeMap::new(),
            next_job: 0,
            prefetch: 0,
            warnings: Warnings::default(),
            ports: HashMap::new(),
            report: Report::default(),
            exit_codes: request.report_exit_codes.then(ExitCodes::default),
            has_warned_of_binding: false,
            deaths: Deaths::default(),
            actions: Vec::new(),
        };
        jobs.start(start, None);
        Ok(jobs)
    }

    pub fn host_table(&self) -> &HostTable {
        &self.planner.host_table
    }

    pub fn host_of(&self, id: RankId) -> Option<HostId> {
        let job = self.jobs.get(&id.job).filter(|job| id.rank < job.layout.size())?;
        Some(job.hosts[job.layout.host_of(id.rank) as usize])
    }

    /// Where standard input goes.
    pub fn reader_host(&self) -> Option<HostId> {
        self.host_of(RankId { job: 0, rank: self.request.input.0? })
    }

    pub fn exit_codes(&self) -> Option<String> {
        let job = &self.jobs[&0];
        Some(self.exit_codes.as_ref()?.line(&job.layout, &job.hosts, self.host_table()))
    }

    pub fn first_size(&self) -> usize {
        self.jobs[&0].layout.size() as usize
    }

    pub fn outage(&mut self) -> &mut Outage {
        &mut self.warnings.outage
    }

    pub fn warnings_deadline(&self) -> Option<Instant> {
        self.warnings.deadline()
    }

    /// Shows the held warnings that are due by `time`; all of them if it is `None`.
    pub fn release_warnings(&mut self, time: Option<Instant>) {
        let lines = self.warnings.take_due(time, &self.planner.host_table);
        let lines = lines.into_iter().chain(self.deaths.lines.take_due(time));
        self.actions.extend(lines.map(Action::Print));
    }

    /// The report, if it was asked for.
    pub fn report(&self) -> String {
        if self.request.report_paths { self.report.text(self.host_table()) } else { String::new() }
    }

    pub fn fail(&mut self, failure: Failure) {
        self.shutdown.fail(failure);
    }

    pub fn take_actions(&mut self) -> Vec<Action> {
        self.announce_deaths();
        self.actions.drain(..).chain(self.shutdown.actions.drain(..)).collect()
    }

    fn start(&mut self, start: Start, parent: Option<RankId>) {
        let hosts = start.hosts.clone();
        let job = Job {
            name: start.info.name.clone(),
            roll: Roll::new(&start.info),
            running: Running::new(start.info.layout.size()),
            layout: start.info.layout.clone(),
            hosts: start.hosts.clone(),
            hosts_starting: start.hosts.iter().copied().collect(),
            parent,
            fence: Fence::default(),
            departed: None,
            fences_are_released: false,
        };
        self.actions.push(Action::Start(Box::new(start)));
        self.tell_new_hosts(hosts);
        self.jobs.insert(self.next_job, job);
        self.next_job += 1;
    }

    fn job(&mut self, id: JobId) -> &mut Job {
        self.jobs.get_mut(&id).expect("events about other jobs are dropped")
    }

    /// Drops the records of a spawned job that has ended.
    fn forget(&mut self, id: JobId) {
        if self.jobs.remove(&id).is_some_and(|job| job.hosts.len() > 1) {
            self.actions.push(Action::SendToAll(Command::Forget(id)));
        }
        self.planner.forget(id);
    }

    pub fn handle_started(
        &mut self,
        host: HostId,
        id: JobId,
        outcome: Result<Bound, StartFailure>,
    ) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.hosts_starting.remove(&host);
        match (outcome, job.parent) {
            (Ok(_), Some(parent)) if job.hosts_starting.is_empty() => {
                let name = job.name.clone();
                self.answer_spawn(parent, Ok(name))
            }
            (Ok(_), Some(_)) => {}
            (Ok(Bound { cpus: shares, remark }), None) => {
                remark.into_iter().for_each(|why| self.handle_unbound(host, why));
                if self.reader_host() == Some(host) {
                    self.actions.push(Action::ReadInput);
                }
                let job = &self.jobs[&id];
                let numbers = (0..).zip(&job.hosts).take_while(|_| self.request.report_bindings);
                let numbers = numbers.filter(|&(_, &it)| it == host);
                let ranks = Vec::from_iter(numbers.flat_map(|(it, _)| job.layout.ranks_on(it)));
                for (rank, cpus) in ranks.into_iter().zip(shares) {
                    let who = self.who(RankId { job: id, rank });
                    self.actions.push(Action::Print(format!("{who} {}", describe_binding(cpus))));
                }
            }
            (Err(StartFailure { status, reason }), _) => {
                let message = format!("on {}: {reason}", self.planner.host_table.name(host));
                self.fail_to_start(id, Failure::new(status, message));
            }
        }
    }

    fn fail_to_start(&mut self, id: JobId, failure: Failure) {
        let job = &self.jobs[&id];
        let Some(parent) = job.parent else { return self.fail(failure) };
        self.actions.push(Action::Send(job.hosts.clone(), Command::Cancel(id)));
        self.withdraw(id);
        self.forget(id);
        self.answer_spawn(parent, Err(failure.message));
        self.check_end();
    }

    /// A program that asked for cores for its threads would crawl without them, so that is said.
    fn handle_unbound(&mut self, host: HostId, why: String) {
        if self.request.binding.width.is_some()
            && !std::mem::replace(&mut self.has_warned_of_binding, true)
        {
            let name = self.host_table().name(host);
            self.actions.push(Action::Print(format!(
                "warning: the ranks on {name} do not get cores of their own: {why}"
            )));
        }
        self.report.add_unbound(host, why);
    }

    pub fn handle_upcall(&mut self, id: RankId, upcall: Upcall) {
        let Some(host) = self.host_of(id) else { return };
        match upcall {
            Upcall::FenceEntered => {
                self.job(id.job).fence.begun = true;
                self.check_fence(id.job);
            }
            Upcall::FenceLocallyComplete(pairs) => self.handle_local_fence(id, pairs),
            Upcall::Contacts(contacts_id, contacts) => {
                let (limit, fence) = (self.prefetch, &mut self.job(id.job).fence);
                fence.contact_bytes += contacts.size();
                match fence.contact_bytes <= limit {
                    true => fence.contacts.push((contacts_id, contacts)),
                    false => fence.contacts = Vec::new(),
                }
            }
            Upcall::FetchContacts(wanted) => self.actions.push(Action::NoContacts(id.job, wanted)),
            Upcall::Abort { code, message } => {
                let failure = Failure::from_abort(&self.who(id), code, &message);
                match self.request.is_fault_tolerant && id.job > 0 {
                    true => self.abort_spawned_job(id.job, failure),
                    false => self.fail(failure),
                }
            }
            Upcall::Warning(warning) => {
                let size = self.jobs[&id.job].layout.size() as usize;
                let line = self.warnings.add(warning, id, host, size);
                self.actions.extend(line.map(Action::Print));
            }
            Upcall::Path { peer, transport, detail } => {
                if let Some(peer_host) = self.host_of(RankId { rank: peer, ..id }) {
                    self.report.add_path(host, peer_host, transport, detail);
                }
            }
            Upcall::Spawn(spawn) => self.spawn(id, spawn),
            Upcall::Publish { service, port } => {
                let done = !self.ports.contains_key(&service);
                self.ports.entry(service).or_insert(port);
                self.answer(id, Response::Publish { rank: id.rank, done });
            }
            Upcall::Unpublish { service } => {
                let done = self.ports.remove(&service).is_some();
                self.answer(id, Response::Unpublish { rank: id.rank, done });
            }
            Upcall::Lookup { service } => {
                let port = self.ports.get(&service).cloned();
                self.answer(id, Response::Lookup { rank: id.rank, port });
            }
            Upcall::Malformed(text) => {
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

    pub fn handle_counter_growth(&mut self, host: HostId, growth: &weft_counters::Reading) {
        let name = self.host_table().name(host).to_owned();
        self.report.add_counter_growth(&name, growth);
    }

    pub fn handle_exit(&mut self, id: RankId, exit: Exit, phase: Phase, limits: &str) {
        if !self.is_live(id) {
            return;
        }
        if let Some(codes) = self.exit_codes.as_mut().filter(|_| id.job == 0) {
            codes.add(id.rank, exit);
        }
        let who = self.who(id);
        if self.request.is_fault_tolerant && self.tolerate_exit(id, exit, phase, limits) {
            return self.remove_ranks(id.job, &[id.rank]);
        } else if let Some(mut failure) = Failure::from_exit(&who, exit, phase) {
            failure.message += limits;
            self.fail(failure);
        } else if phase == Phase::Uninitialized
            && self.jobs[&id.job].parent.is_some()
            && !self.shutdown.has_begun()
        {
            self.fail(Failure::new(
                1,
                format!("{who} exited without calling MPI_Init, and its parent waits for it"),
            ));
        }
        self.handle_finished(id.job, &[id.rank]);
    }

    /// These ranks have exited, and any failure among them has been dealt with.
    pub fn handle_finished(&mut self, id: JobId, ranks: &[u32]) {
        self.deaths.note_survivor(id);
        self.remove_ranks(id, ranks);
    }

    fn remove_ranks(&mut self, id: JobId, ranks: &[u32]) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let now = Instant::now();
        for &rank in ranks.iter().filter(|&&rank| rank < job.layout.size()) {
            if !self.shutdown.has_begun() {
                // A rank may leave `MPI_Finalize` before it has noticed that an outage is over.
                self.warnings.outage.handle_report(RankId { job: id, rank }, None, now);
            }
            if let Some(codes) = self.exit_codes.as_mut().filter(|_| id == 0) {
                codes.add(rank, Exit::Status(0));
            }
            job.running.remove(rank);
            if self.request.is_fault_tolerant {
                job.roll.leave(rank, &job.layout);
            }
            job.departed.get_or_insert(rank);
        }
        let is_over = job.parent.is_some() && job.running.is_empty();
        self.check_fence(id);
        if is_over {
            self.forget(id);
        }
        self.check_end();
    }

    fn check_end(&mut self) {
        if self.jobs.values().all(|job| job.running.is_empty()) {
            self.require_survivor();
            self.shutdown.finish();
        }
    }

    fn handle_local_fence(&mut self, id: RankId, pairs: Vec<(String, String)>) {
        let job = self.job(id.job);
        job.fence.pairs.extend(pairs);
        job.fence.complete_hosts.insert(job.layout.host_of(id.rank));
        self.complete_fence(id.job);
    }

    /// Ends the fence if every host that still has ranks is in it.
    fn complete_fence(&mut self, id: JobId) {
        let job = self.job(id);
        let complete = &job.fence.complete_hosts;
        let excused = job.roll.empty_hosts.iter().filter(|host| !complete.contains(host)).count();
        if !complete.is_empty() && complete.len() + excused == job.hosts.len() {
            let (fence, hosts) = (std::mem::take(&mut job.fence), job.hosts.clone());
            if hosts.len() == 1 {
                return;
            }
            let contacts =
                (!fence.contacts.is_empty()).then_some(Response::Contacts(fence.contacts));
            for answer in contacts.into_iter().chain([Response::Fence(fence.pairs)]) {
                self.actions.push(Action::Send(hosts.clone(), Command::Response(id, answer)));
            }
        }
    }

    /// A fence that an exited rank can never enter would hang the job.
    fn check_fence(&mut self, job: JobId) {
        if self.request.is_fault_tolerant {
            self.name_absentees(job);
            return self.complete_fence(job);
        }
        let state = &self.jobs[&job];
        let Some(rank) = state.departed.filter(|_| state.fence.begun) else { return };
        if self.shutdown.is_grace_period() {
            self.release_fences(job);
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
    fn release_fences(&mut self, id: JobId) {
        let job = self.job(id);
        if !std::mem::replace(&mut job.fences_are_released, true) {
            let hosts = job.hosts.clone();
            self.actions.push(Action::Send(hosts, Command::Response(id, Response::ReleaseFences)));
        }
    }

    /// Begins the grace period.
    pub fn terminate(&mut self, signal: i32, cause: Failure) {
        self.shutdown.terminate(signal, cause);
        Vec::from_iter(self.jobs.keys().copied()).into_iter().for_each(|job| self.check_fence(job));
    }

    fn spawn(&mut self, parent: RankId, spawn: Spawn) {
        if self.shutdown.is_grace_period() {
            return self.answer_spawn(parent, Err("the job is ending".to_owned()));
        } else if self.shutdown.has_begun() {
            return;
        }
        match self.planner.spawned_job(self.next_job, parent, spawn) {
            Ok(start) => self.start(start, Some(parent)),
            Err(reason) => self.answer_spawn(parent, Err(reason)),
        }
    }

    fn answer_spawn(&mut self, parent: RankId, outcome: Result<String, String>) {
        self.answer(parent, Response::Spawn { rank: parent.rank, outcome });
    }

    fn answer(&mut self, id: RankId, answer: Response) {
        self.tell_host(Some(id), Command::Response(id.job, answer));
    }

    /// That of one rank, or all.
    fn tell_host(&mut self, only: Option<RankId>, command: Command) {
        self.actions.push(match only {
            Some(id) => Action::Send(Vec::from_iter(self.host_of(id)), command),
            None => Action::SendToAll(command),
        });
    }

    fn who(&self, id: RankId) -> String {
        format!("rank {id} on {}", self.host_name(id))
    }
}

impl Watched for Jobs<'_> {
    fn title(&self) -> String {
        let names = self.request.programs.iter().map(|program| program.name.to_string_lossy());
        let programs = weft_pmi::printable(&names.collect::<Vec<_>>().join(" : "));
        format!("mpirun {}: {programs}", std::process::id())
    }

    fn is_ending(&self) -> bool {
        self.shutdown.has_begun()
    }

    fn live_ranks(&self) -> impl Iterator<Item = RankId> + Clone {
        let jobs = self.jobs.iter();
        jobs.flat_map(|(&job, state)| state.running.iter().map(move |rank| RankId { job, rank }))
    }

    fn is_live(&self, id: RankId) -> bool {
        self.jobs.get(&id.job).is_some_and(|job| job.running.contains(id.rank))
    }

    fn host_name(&self, id: RankId) -> String {
        self.host_of(id).map_or("an unknown host", |host| self.host_table().name(host)).to_owned()
    }

    fn query(&mut self, number: u64, only: Option<RankId>) {
        self.tell_host(only, Command::QueryState { number, only });
    }

    fn query_stacks(&mut self, number: u64, only: Option<RankId>) {
        self.tell_host(only, Command::QueryStacks { number, only });
    }

    fn release_sends(&mut self) {
        self.tell_host(None, Command::ReleaseSends);
    }

    fn release_crashed(&mut self, only: Option<RankId>) {
        self.tell_host(only, Command::ReleaseCrashed);
    }
}
