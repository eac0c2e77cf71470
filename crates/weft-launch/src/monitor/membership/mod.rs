//! Which ranks are alive, in a job with fault tolerance that another launcher has started. No I/O.
//!
//! Each monitor sees the deaths of its own ranks. It tells the leader, which tells all, holds the
//! fences and settles disputes. Any monitor can take over as [the leader](leadership).

mod leadership;
#[cfg(test)]
mod tests;
mod wire;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

use weft_pmi::watch::{Announcement, Kill, ProcId, RankSet, Report, Request, Stage, Suspicion};

use super::wire::LinkId;
use crate::head::death_lines::DeathLines;
use crate::head::disputes::{Dispute, Disputes, Loser};
use crate::head::failure::Failure;
use crate::remote::heartbeats_to_miss;
use crate::wire::RankId;
pub(super) use leadership::Attempt;
use leadership::{Leadership, Ruling};
use wire::{Knowledge, Member, Message};

/// The seconds that the monitors have to find each other.
const START_TIMEOUT: u32 = 60;

pub(super) enum Action {
    Send(LinkId, Message),
    /// To the host of this number, by its ticket.
    Connect(usize, Vec<u8>),
    /// To the ranks of this host.
    Announce(Request),
    Kill(BTreeSet<u32>),
    Print(String),
}

pub(super) struct Membership {
    job: u64,
    size: u32,
    /// Until it is complete, it holds the first host and this one, or at the first those that have come.
    roster: Vec<Member>,
    is_complete: bool,
    leadership: Leadership,
    /// The host at the other end of each link.
    links: HashMap<LinkId, usize>,
    ticks: u32,
    /// The living ranks of this host, and the stage that each has reached.
    own: BTreeMap<u32, Option<Stage>>,
    /// The same for the other hosts.
    reached: HashMap<usize, Option<Stage>>,
    passed: Option<Stage>,
    dead: BTreeSet<ProcId>,
    condemned: BTreeSet<u32>,
    /// The deaths that this host's ranks have not heard of, and those that may need a line.
    unannounced: Vec<ProcId>,
    unnamed: Vec<u32>,
    /// By accuser and suspect. Those of this host's ranks, and at the leader all.
    suspicions: BTreeMap<(u32, ProcId), Suspicion>,
    /// Those that this monitor has put before `disputes`.
    filed: BTreeSet<(u32, ProcId)>,
    disputes: Disputes,
    lines: DeathLines,
    /// Whether the other monitors are to be told again.
    has_news: bool,
    actions: Vec<Action>,
}

fn id(rank: u32) -> RankId {
    RankId { job: 0, rank }
}

impl Membership {
    /// `None` for a job without fault tolerance.
    pub fn new(job: &Announcement, ticket: Vec<u8>, host: &str) -> Option<Self> {
        let tolerance = job.tolerance?;
        let first = Member { ticket: job.ticket.clone(), ..Member::default() };
        let mut roster = Vec::from_iter((ticket != job.ticket).then_some(first));
        roster.push(Member { name: host.to_owned(), ticket, ranks: Vec::new() });
        let limit = heartbeats_to_miss(tolerance.host_timeout).unwrap_or(u32::MAX);
        Some(Self {
            job: tolerance.job,
            size: job.size,
            leadership: Leadership::new(roster.len(), roster.len() - 1, limit),
            roster,
            is_complete: false,
            links: HashMap::new(),
            ticks: 0,
            own: BTreeMap::new(),
            reached: HashMap::new(),
            passed: None,
            dead: BTreeSet::new(),
            condemned: BTreeSet::new(),
            unannounced: Vec::new(),
            unnamed: Vec::new(),
            suspicions: BTreeMap::new(),
            filed: BTreeSet::new(),
            disputes: Disputes::default(),
            lines: DeathLines::default(),
            has_news: false,
            actions: Vec::new(),
        })
    }

    pub fn job(&self) -> u64 {
        self.job
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.disputes.deadline().into_iter().chain(self.lines.deadline()).min()
    }

    fn name(&self, rank: u32) -> ProcId {
        ProcId { job: self.job, rank }
    }

    fn host_of(&self, rank: u32) -> Option<usize> {
        let holds = |member: &Member| member.ranks.iter().any(|set| set.contains(self.name(rank)));
        self.roster.iter().position(holds)
    }

    fn living_on(&self, host: usize) -> BTreeSet<u32> {
        let ranks = self.roster[host].ranks.iter().flat_map(RankSet::iter);
        ranks.filter(|id| !self.dead.contains(id)).map(|id| id.rank).collect()
    }

    /// After the last fence, ranks and monitors leave in any order.
    fn is_over(&self) -> bool {
        self.passed == Some(Stage::Finalized)
    }

    /// `None` stands for the end of the rank's socket.
    pub fn handle_report(&mut self, rank: u32, report: Option<Report>) {
        let before = self.own_stage();
        match report {
            Some(Report::Join(..)) => {
                self.own.insert(rank, None);
                let ranks = RankSet::pack(self.own.keys().map(|&rank| self.name(rank)));
                self.roster[self.leadership.me].ranks = ranks;
                self.has_news = true;
            }
            Some(Report::Reached(stage)) => _ = self.own.insert(rank, Some(stage)),
            Some(Report::Suspicion(suspicion)) if suspicion.suspect.job != self.job => {
                self.add_dead(suspicion.suspect, false)
            }
            Some(Report::Suspicion(suspicion)) => {
                self.suspicions.insert((rank, suspicion.suspect), suspicion);
                self.has_news = true;
            }
            Some(Report::Kill(Kill { victims, code, message })) if victims.job == self.job => {
                let victims = BTreeSet::from_iter(victims.iter().map(|id| id.rank));
                let who = format!("rank {rank} on {}", self.roster[self.leadership.me].name);
                // A rank that ends the whole job has said why.
                if victims.len() < self.size as usize {
                    self.name_all(&victims, &Failure::from_abort(&who, code, &message).message);
                }
                self.condemn(victims);
            }
            Some(_) => {}
            None => {
                self.own.remove(&rank);
                self.add_dead(self.name(rank), true);
            }
        }
        self.has_news |= self.own_stage() != before;
    }

    /// What all of this host's ranks have reached. The roster says whether all have joined.
    fn own_stage(&self) -> Option<Stage> {
        self.own.values().min().copied().flatten().filter(|_| self.is_complete)
    }

    fn add_dead(&mut self, id: ProcId, needs_line: bool) {
        if !self.is_over() && self.dead.insert(id) {
            self.unannounced.push(id);
            self.unnamed.extend((needs_line && id.job == self.job).then_some(id.rank));
            self.has_news = true;
        }
    }

    fn condemn(&mut self, mut victims: BTreeSet<u32>) {
        victims.retain(|&rank| self.condemned.insert(rank));
        if !victims.is_empty() {
            self.actions.push(Action::Kill(victims));
            self.has_news = true;
        }
    }

    fn name_all(&mut self, ranks: &BTreeSet<u32>, cause: &str) {
        let is_news =
            |&rank: &u32| !(self.condemned.contains(&rank) || self.dead.contains(&self.name(rank)));
        let ranks = ranks.iter().copied().filter(is_news).map(id).collect();
        self.actions.extend(DeathLines::for_all(&ranks, cause).map(Action::Print));
    }

    fn lose(&mut self, host: usize, needs_lines: bool) {
        if self.is_over() || std::mem::replace(&mut self.leadership.hosts[host].is_lost, true) {
            return;
        }
        self.has_news = true;
        let ranks = self.living_on(host);
        ranks.iter().for_each(|&rank| self.add_dead(self.name(rank), needs_lines));
        if host == self.leadership.me {
            self.actions.push(Action::Kill(ranks));
        }
    }

    fn has_left(&self) -> bool {
        self.leadership.hosts[self.leadership.me].is_lost
    }

    /// Kills the ranks of this host, and of those that follow it.
    fn withdraw(&mut self, why: &str) {
        let me = self.leadership.me;
        let line = format!("error: the ranks on {} are ended, since {why}", self.roster[me].name);
        self.actions.push(Action::Print(line));
        self.leadership.followers().into_iter().chain([me]).for_each(|host| self.lose(host, false));
    }

    pub fn handle_attempt(&mut self, host: usize, attempt: Attempt) {
        self.leadership.end_connect(host, &attempt);
        match attempt {
            Attempt::Linked(link) => {
                self.links.insert(link, host);
                let here = Message::Here(self.roster[self.leadership.me].clone());
                self.actions.push(Action::Send(link, here));
                self.greet(host);
            }
            Attempt::Refused if self.is_complete => self.lose(host, true),
            _ => {}
        }
    }

    /// Brings a host that has a new link up to date.
    fn greet(&mut self, host: usize) {
        if self.is_complete {
            self.send(host, Message::Knowledge(self.knowledge()));
        }
        if self.leadership.leads() || host == self.leadership.leader {
            self.send(host, Message::Heartbeat);
        }
    }

    /// `None` stands for the end of the link.
    pub fn handle_message(&mut self, link: LinkId, message: Option<Message>) {
        match (message, self.links.get(&link).copied()) {
            (Some(Message::Here(member)), _) => self.admit(link, member),
            (None, Some(host)) => {
                self.links.remove(&link);
                self.leadership.hosts[host].link.take_if(|it| *it == link);
            }
            // What a host believes that has been given up must not spread.
            (_, Some(host)) if self.leadership.hosts[host].is_lost => {}
            (Some(Message::Heartbeat), Some(host)) => self.leadership.hear(host),
            (Some(Message::Roster(roster)), Some(_)) if !self.is_complete => self.adopt(roster),
            (Some(Message::Knowledge(knowledge)), Some(host)) if self.is_complete => {
                self.learn(host, knowledge)
            }
            _ => {}
        }
    }

    fn admit(&mut self, link: LinkId, member: Member) {
        let known = self.roster.iter().position(|it| it.ticket == member.ticket);
        let host = known.unwrap_or(self.roster.len());
        match known {
            None if self.is_complete => return,
            None => {
                self.roster.push(member);
                self.leadership.hosts.push(Default::default());
            }
            Some(_) if !self.is_complete => self.roster[host] = member,
            Some(_) => {}
        }
        self.leadership.hosts[host].link = Some(link);
        if self.links.insert(link, host).is_none() {
            if self.is_complete && self.passed.is_none() {
                self.send(host, Message::Roster(self.roster.clone()));
            }
            self.greet(host);
        }
    }

    fn adopt(&mut self, roster: Vec<Member>) {
        let ticket = &self.roster[self.leadership.me].ticket;
        let Some(me) = roster.iter().position(|member| member.ticket == *ticket) else { return };
        self.leadership.hosts.resize(roster.len(), Default::default());
        (self.leadership.me, self.roster) = (me, roster);
        (self.is_complete, self.has_news) = (true, true);
    }

    fn knowledge(&self) -> Knowledge {
        let hosts = self.leadership.hosts.iter().enumerate();
        let own = self.suspicions.iter().filter(|((accuser, _), _)| self.own.contains_key(accuser));
        Knowledge {
            dead: RankSet::pack(self.dead.iter().copied()),
            condemned: RankSet::pack(self.condemned.iter().map(|&rank| self.name(rank))),
            lost_hosts: hosts.filter(|(_, host)| host.is_lost).map(|(number, _)| number).collect(),
            passed: self.passed,
            reached: self.own_stage(),
            suspicions: own.map(|(&(accuser, _), it)| (accuser, it.clone())).collect(),
        }
    }

    fn learn(&mut self, from: usize, knowledge: Knowledge) {
        // An earlier host has been the leader, and has printed the lines.
        let needs_lines = from > self.leadership.me;
        self.condemn(
            knowledge.condemned.iter().flat_map(RankSet::iter).map(|id| id.rank).collect(),
        );
        for host in knowledge.lost_hosts {
            if host < self.roster.len() {
                self.lose(host, needs_lines);
            }
        }
        knowledge.dead.iter().flat_map(RankSet::iter).for_each(|id| self.add_dead(id, needs_lines));
        let is_named = |id| !needs_lines && knowledge.dead.iter().any(|set| set.contains(id));
        self.unnamed.retain(|&rank| !is_named(ProcId { job: self.job, rank }));
        self.pass(knowledge.passed);
        let reached = self.reached.entry(from).or_default();
        *reached = knowledge.reached.max(*reached);
        let suspicions = knowledge.suspicions.into_iter().filter(|_| needs_lines);
        self.suspicions.extend(suspicions.map(|(accuser, it)| ((accuser, it.suspect), it)));
    }

    fn pass(&mut self, stage: Option<Stage>) {
        if stage > self.passed {
            (self.passed, self.has_news) = (stage, true);
            self.actions.extend(stage.map(|stage| Action::Announce(Request::Passed(stage))));
        }
    }

    /// Call it once a second. Time-outs count these calls, so a job may be suspended as a whole.
    pub fn tick(&mut self) {
        self.ticks = self.ticks.saturating_add(1);
        self.leadership.tick();
        self.send_heartbeats();
    }

    fn send_heartbeats(&mut self) {
        let Leadership { leader, me, .. } = self.leadership;
        let hosts = if leader == me { me + 1..self.roster.len() } else { leader..leader + 1 };
        hosts.for_each(|host| self.send(host, Message::Heartbeat));
    }

    fn send(&mut self, host: usize, message: Message) {
        self.actions
            .extend(self.leadership.hosts[host].link.map(|link| Action::Send(link, message)));
    }

    fn send_to_all(&mut self, message: &Message) {
        let links = self.leadership.hosts.iter().filter_map(|host| host.link);
        self.actions.extend(links.map(|link| Action::Send(link, message.clone())));
    }

    /// What is to be done after the events so far. With `is_last`, the monitor exits after that.
    pub fn advance(&mut self, now: Instant, is_last: bool) -> Vec<Action> {
        if !self.is_complete && !self.has_left() {
            self.gather();
        }
        if self.is_complete && !(self.has_left() || self.is_over()) {
            if self.leadership.elect() {
                self.send_heartbeats();
            }
            if self.leadership.leads() {
                self.lead(now);
            }
        }
        self.name_deaths((!is_last).then_some(now));
        if is_last && self.is_complete {
            self.lose(self.leadership.me, false);
        }
        if !(self.has_left() || self.is_over()) && (self.is_complete || !self.leadership.leads()) {
            let connect = |host: usize| Action::Connect(host, self.roster[host].ticket.clone());
            self.actions.extend(self.leadership.take_connects().into_iter().map(connect));
        }
        if std::mem::take(&mut self.has_news) {
            let dead = &self.dead;
            let job = self.job;
            self.suspicions.retain(|&(rank, suspect), _| {
                !(dead.contains(&suspect) || dead.contains(&ProcId { job, rank }))
            });
            match self.is_complete {
                true => self.send_to_all(&Message::Knowledge(self.knowledge())),
                false => self.send(0, Message::Here(self.roster[self.leadership.me].clone())),
            }
        }
        let deaths = RankSet::pack(self.unannounced.drain(..));
        // Ranks that are being killed must not recover on their own.
        if !self.has_left() {
            self.actions
                .extend(deaths.into_iter().map(|dead| Action::Announce(Request::Died(dead))));
        }
        std::mem::take(&mut self.actions)
    }

    /// The first monitor sends the roster once every rank is in it.
    fn gather(&mut self) {
        let ranks = self.roster.iter().flat_map(|it| &it.ranks).flat_map(|it| &it.ranges);
        if self.leadership.leads() && ranks.map(|it| it.len()).sum::<usize>() == self.size as usize
        {
            (self.is_complete, self.has_news) = (true, true);
            self.send_to_all(&Message::Roster(self.roster.clone()));
        } else if self.ticks > START_TIMEOUT {
            self.withdraw(&format!(
                "the job's monitors have not found each other in {START_TIMEOUT} s; fault tolerance \
                 needs TCP between the hosts"
            ));
        }
    }

    fn lead(&mut self, now: Instant) {
        match self.leadership.rule() {
            Ruling::Wait => {}
            Ruling::Withdraw => return self.withdraw("it is cut off from most of the job's hosts"),
            Ruling::GiveUp(hosts) => {
                for host in hosts {
                    let (name, seconds) = (&self.roster[host].name, self.leadership.limit);
                    let cause = format!("lost {name}: it has been silent for {seconds} s");
                    self.name_all(&self.living_on(host), &cause);
                    self.lose(host, false);
                }
            }
        }
        self.settle_disputes(now);
        let Leadership { hosts, me, .. } = &self.leadership;
        let others = (0..hosts.len()).filter(|&host| host != *me && !hosts[host].is_lost);
        let stages = others.map(|host| self.reached.get(&host).copied().flatten());
        self.pass(stages.chain([self.own_stage()]).min().flatten());
    }

    fn settle_disputes(&mut self, now: Instant) {
        for (&(accuser, suspect), suspicion) in &self.suspicions {
            if self.filed.insert((accuser, suspect))
                && let [Some(a), Some(b)] =
                    [accuser, suspect.rank].map(|it| Some((id(it), self.host_of(it)?)))
            {
                let Suspicion { blames_network, evidence, .. } = suspicion.clone();
                self.disputes.add(Dispute { parties: [a, b], blames_network, evidence }, now);
            }
        }
        let is_alive = |id: RankId| !self.dead.contains(&ProcId { job: self.job, rank: id.rank });
        for (loser, evidence) in self.disputes.settle(now, is_alive) {
            let victims = match loser {
                Loser::Rank(id) => [id.rank].into(),
                Loser::Host(host) => self.living_on(host),
            };
            self.name_all(&victims, &evidence);
            self.condemn(victims);
        }
    }

    /// The leader prints the lines that are due by `time`, or with `None` all. A follower keeps its
    /// deaths until the leader shows that it knows them, since it may have to lead first.
    fn name_deaths(&mut self, time: Option<Instant>) {
        if self.leadership.leads() && !self.has_left() {
            for rank in std::mem::take(&mut self.unnamed) {
                if let Some(host) = self.host_of(rank).filter(|_| !self.condemned.contains(&rank)) {
                    self.lines.add(id(rank), &self.roster[host].name, "has died");
                }
            }
        }
        self.actions.extend(self.lines.take_due(time).into_iter().map(Action::Print));
    }
}
