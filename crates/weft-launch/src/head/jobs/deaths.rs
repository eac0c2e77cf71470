//! The head's part in fault tolerance: it declares ranks dead, and tells every host. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

use weft_pmi::watch::{Kill, ProcId, RankSet, Suspicion};
use weft_pmi::{JobInfo, Layout, Phase};

use super::{Action, Jobs};
use crate::head::death_lines::DeathLines;
use crate::head::disputes::{Dispute, Disputes, Loser};
use crate::head::failure::{Failure, Kind};
use crate::head::running::Running;
use crate::head::watch::Watched;
use crate::placement::HostId;
use crate::wire::{Command, Exit, JobId, RankId};

/// Which ranks of one job still take part in it.
pub(super) struct Roll {
    /// The job, as its ranks name it.
    job: u64,
    present: Running,
    /// How many ranks each host has lost, and the hosts that have lost all. By their numbers.
    losses: HashMap<u32, usize>,
    pub empty_hosts: BTreeSet<u32>,
    /// Whether any rank has entered a fence.
    uses_mpi: bool,
    /// Those that have exited with 0 before `MPI_Init`, while the job may be no MPI program.
    absentees: Vec<u32>,
}

impl Roll {
    pub fn new(info: &JobInfo) -> Self {
        Self {
            job: weft_transport::fingerprint(&[info.name.as_bytes()]),
            present: Running::new(info.layout.size()),
            losses: HashMap::new(),
            empty_hosts: BTreeSet::new(),
            uses_mpi: false,
            absentees: Vec::new(),
        }
    }

    /// False if it had left before.
    pub fn leave(&mut self, rank: u32, layout: &Layout) -> bool {
        let was_present = self.present.contains(rank);
        if was_present {
            self.present.remove(rank);
            let host = layout.host_of(rank);
            let losses = self.losses.entry(host).or_default();
            *losses += 1;
            self.empty_hosts.extend((*losses == layout.ranks_on(host).len()).then_some(host));
        }
        was_present
    }
}

/// What holds for all jobs.
#[derive(Default)]
pub(super) struct Deaths {
    all: BTreeSet<ProcId>,
    unannounced: Vec<ProcId>,
    /// Those that have an agent, and so hear each announcement.
    informed_hosts: BTreeSet<HostId>,
    /// The ranks that are being killed, for a reason that has been shown.
    condemned: BTreeSet<RankId>,
    disputes: Disputes,
    pub lines: DeathLines,
    /// What the latest death would have made the exit status.
    status: Option<u8>,
    first_job_has_survivor: bool,
    /// A spawned rank has finished since the latest death in the first job, so it was no mere helper.
    has_successor: bool,
}

impl Deaths {
    pub fn note_survivor(&mut self, job: JobId) {
        *if job == 0 { &mut self.first_job_has_survivor } else { &mut self.has_successor } = true;
    }

    fn add(&mut self, id: ProcId) {
        if self.all.insert(id) {
            self.unannounced.push(id);
        }
    }
}

impl Jobs<'_> {
    pub fn deaths_deadline(&self) -> Option<Instant> {
        self.deaths.disputes.deadline().into_iter().chain(self.deaths.lines.deadline()).min()
    }

    /// The deaths of one turn of the head's loop share a message.
    pub(super) fn announce_deaths(&mut self) {
        if !self.deaths.unannounced.is_empty() {
            let sets = RankSet::pack(self.deaths.unannounced.drain(..));
            self.actions.insert(0, Action::SendToAll(Command::Died(sets)));
        }
    }

    /// A spawned rank may be given a group that holds a rank which died before its host was used.
    pub(super) fn tell_new_hosts(&mut self, mut hosts: Vec<HostId>) {
        hosts.retain(|&host| {
            self.request.is_fault_tolerant && self.deaths.informed_hosts.insert(host)
        });
        if !hosts.is_empty() && !self.deaths.all.is_empty() {
            let sets = RankSet::pack(self.deaths.all.iter().copied());
            self.actions.push(Action::Send(hosts, Command::Died(sets)));
        }
    }

    fn is_present(&self, id: RankId) -> bool {
        self.jobs.get(&id.job).is_some_and(|job| job.roll.present.contains(id.rank))
    }

    /// `None` for a rank of a job that has ended, or that another launcher has started.
    fn find(&self, id: ProcId) -> Option<RankId> {
        let (&job, _) = self.jobs.iter().find(|(_, job)| job.roll.job == id.job)?;
        Some(RankId { job, rank: id.rank })
    }

    fn declare_dead(&mut self, id: RankId) {
        let Some(host) = self.host_of(id) else { return };
        let job = self.job(id.job);
        let name = ProcId { job: job.roll.job, rank: id.rank };
        if job.roll.leave(id.rank, &job.layout) {
            self.deaths.add(name);
            self.deaths.has_successor &= id.job > 0;
            self.planner.vacate(host);
        }
    }

    /// The ranks of a job that could not start give their slots back.
    pub(super) fn withdraw(&mut self, job: JobId) {
        let ranks = 0..self.jobs[&job].layout.size();
        for rank in ranks.filter(|_| self.request.is_fault_tolerant) {
            self.declare_dead(RankId { job, rank });
        }
    }

    pub fn handle_left(&mut self, id: RankId) {
        if self.is_present(id) {
            self.declare_dead(id);
            self.check_fence(id.job);
        }
    }

    /// False if the rank has survived, and its exit counts as in any job.
    pub(super) fn tolerate_exit(
        &mut self,
        id: RankId,
        exit: Exit,
        phase: Phase,
        limits: &str,
    ) -> bool {
        let was_condemned = self.deaths.condemned.remove(&id);
        if matches!((exit, phase), (Exit::Status(_), Phase::Finalized)) {
            return false;
        }
        self.declare_dead(id);
        match Failure::from_exit("", exit, phase).filter(|_| !was_condemned) {
            Some(Failure { status, message, .. }) => {
                self.name_death(id, status, &format!("{}{limits}", message.trim_start()))
            }
            None if phase == Phase::Uninitialized && !was_condemned => {
                self.job(id.job).roll.absentees.push(id.rank)
            }
            None => {}
        }
        true
    }

    fn name_death(&mut self, id: RankId, status: u8, cause: &str) {
        self.deaths.status = Some(status);
        if !self.shutdown.has_begun() {
            let host = self.host_name(id);
            self.deaths.lines.add(id, &host, cause);
        }
    }

    pub(super) fn name_absentees(&mut self, id: JobId) {
        let job = self.job(id);
        job.roll.uses_mpi |= job.fence.begun || job.parent.is_some();
        if job.roll.uses_mpi {
            for rank in std::mem::take(&mut job.roll.absentees) {
                self.name_death(RankId { job: id, rank }, 1, "exited without calling MPI_Init");
            }
        }
    }

    fn name_deaths(&mut self, ranks: &BTreeSet<RankId>, failure: Failure) {
        let Some(line) = DeathLines::for_all(ranks, &failure.message) else { return };
        self.deaths.status = Some(failure.status);
        if !self.shutdown.has_begun() {
            self.actions.push(Action::Print(line));
        }
    }

    /// Every rank has exited.
    pub(super) fn require_survivor(&mut self) {
        let has_survivor = self.deaths.first_job_has_survivor
            || self.deaths.has_successor
            || !self.jobs[&0].roll.absentees.is_empty();
        if let Some(status) = self.deaths.status.filter(|_| !has_survivor) {
            // This kind leaves the ranks' background processes their time.
            let (message, kind) = ("no rank has survived".to_owned(), Kind::AfterFinalize);
            self.fail(Failure { status: status.max(1), message, kind });
        }
    }

    /// The ranks on `host` that have not exited.
    fn ranks_on(&self, host: HostId) -> BTreeSet<RankId> {
        let mut ranks = BTreeSet::new();
        for (&id, job) in &self.jobs {
            for (number, _) in (0..).zip(&job.hosts).filter(|&(_, &it)| it == host) {
                let running = job.layout.ranks_on(number).filter(|&it| job.running.contains(it));
                ranks.extend(running.map(|rank| RankId { job: id, rank }));
            }
        }
        ranks
    }

    /// The agents of these hosts are out of reach for good. If they still run, they kill their ranks.
    pub fn handle_loss(&mut self, hosts: &[HostId], message: String) {
        let failure = Failure::new(1, message);
        if !self.request.is_fault_tolerant {
            return self.fail(failure);
        }
        for &host in hosts {
            self.planner.lose(host);
            let name = self.host_table().name(host).to_owned();
            self.outage().handle_heard(&name, Instant::now());
            let starting = self.jobs.iter().filter(|(_, job)| job.hosts_starting.contains(&host));
            for job in Vec::from_iter(starting.map(|(&id, _)| id)) {
                self.fail_to_start(job, failure.clone());
            }
        }
        let ranks = BTreeSet::from_iter(hosts.iter().flat_map(|&host| self.ranks_on(host)));
        self.name_deaths(&(&ranks - &self.deaths.condemned), failure);
        for &id in &ranks {
            self.declare_dead(id);
            self.deaths.condemned.remove(&id);
            if let Some(codes) = self.exit_codes.as_mut().filter(|_| id.job == 0) {
                codes.add(id.rank, Exit::Signal(libc::SIGKILL));
            }
        }
        for of_job in Vec::from_iter(ranks).chunk_by(|a, b| a.job == b.job) {
            self.remove_ranks(of_job[0].job, &Vec::from_iter(of_job.iter().map(|id| id.rank)));
        }
    }

    /// Has their agents kill `victims`. They count as dead once that is done.
    fn condemn(&mut self, mut victims: BTreeSet<RankId>, failure: Failure) {
        victims.retain(|&id| self.is_present(id) && self.deaths.condemned.insert(id));
        self.name_deaths(&victims, failure);
        let mut by_host: BTreeMap<_, Vec<_>> = BTreeMap::new();
        victims.into_iter().for_each(|id| by_host.entry(self.host_of(id)).or_default().push(id));
        for (host, victims) in by_host {
            self.actions.push(Action::Send(Vec::from_iter(host), Command::Kill(victims)));
        }
    }

    /// Its parents go on.
    pub(super) fn abort_spawned_job(&mut self, job: JobId, failure: Failure) {
        let ranks = self.jobs[&job].running.iter().map(|rank| RankId { job, rank });
        self.condemn(ranks.collect(), failure);
    }

    pub fn handle_kill(&mut self, sender: RankId, Kill { victims, code, message }: Kill) {
        let Some(RankId { job, .. }) = self.find(ProcId { job: victims.job, rank: 0 }) else {
            return;
        };
        let size = self.jobs[&job].layout.size();
        let ranks = victims.ranges.iter().flat_map(|range| range.start..range.end.min(size));
        let failure = Failure::from_abort(&self.who(sender), code, &message);
        self.condemn(ranks.map(|rank| RankId { job, rank }).collect(), failure);
    }

    pub fn handle_suspicion(&mut self, accuser: RankId, suspicion: Suspicion) {
        let Suspicion { suspect, blames_network, evidence } = suspicion;
        let party = |id: RankId| Some((id, self.host_of(id)?));
        match (party(accuser), self.find(suspect).filter(|&id| self.is_present(id)).and_then(party))
        {
            (Some(accuser), Some(suspect)) => {
                let dispute = Dispute { parties: [accuser, suspect], blames_network, evidence };
                self.deaths.disputes.add(dispute, Instant::now());
            }
            // It has ended in order, or is not this launcher's to kill. All ranks drop it.
            _ => self.deaths.add(suspect),
        }
    }

    pub fn settle_disputes(&mut self, now: Instant) {
        let mut disputes = std::mem::take(&mut self.deaths.disputes);
        for (loser, evidence) in disputes.settle(now, |id| self.is_present(id)) {
            let victims = match loser {
                Loser::Rank(id) => [id].into(),
                Loser::Host(host) => {
                    self.planner.lose(host);
                    self.ranks_on(host)
                }
            };
            self.condemn(victims, Failure::new(1, evidence));
        }
        self.deaths.disputes = disputes;
    }
}
