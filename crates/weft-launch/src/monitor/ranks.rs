//! The sockets of the ranks on a monitor's host.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::OwnedFd;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, Signal, kill_process};
use weft_counters::Reading;
use weft_pmi::watch::{self, Announcement, Path, Report, Request};

use super::wire::{Down, Up};
use crate::locality::ThisHost;
use crate::notices::Notices;
use crate::poll_set::PollSet;
use crate::stacks::HostStacks;
use crate::system::{is_own_user, peer_pid};
use crate::wire::RankId;

struct Socket {
    key: u64,
    /// `None` until the rank has said.
    rank: Option<u32>,
}

pub(super) struct Ranks {
    host: ThisHost,
    listener: OwnedFd,
    readable: PollSet<u64>,
    /// By their labels in `readable`.
    sockets: BTreeMap<u64, Socket>,
    last_label: u64,
    paths: BTreeSet<Path>,
    /// From the start until the first profile, if the job wants a report.
    counters: Option<Reading>,
    stacks: HostStacks,
    /// Every rank brings it.
    pub job: Option<Announcement>,
    pub messages: Vec<Up>,
    /// That of this monitor's own listener, unless it is the first.
    pub ticket: Option<Vec<u8>>,
    /// With fault tolerance: what ranks have said that concerns it, or `None` for a closed socket.
    pub reports: Vec<(u32, Option<Report>)>,
    notices: Notices<u64>,
}

impl Ranks {
    pub fn new(listener: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&listener, true)?;
        Ok(Self {
            host: ThisHost::new(),
            listener,
            readable: PollSet::new()?,
            sockets: BTreeMap::new(),
            last_label: 0,
            paths: BTreeSet::new(),
            counters: None,
            stacks: HostStacks::default(),
            job: None,
            messages: Vec::new(),
            ticket: None,
            reports: Vec::new(),
            notices: Notices::new(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.sockets.is_empty()
    }

    pub fn host_name(&self) -> &str {
        self.host.name()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.notices.deadline()
    }

    /// Tells every rank, also those that are stopped or have yet to join.
    pub fn announce(&mut self, notice: Request) {
        self.notices.push(notice);
    }

    pub fn kill(&self, is_victim: impl Fn(u32) -> bool) {
        for (&label, socket) in
            self.sockets.iter().filter(|(_, it)| it.rank.is_some_and(&is_victim))
        {
            if let Some(pid) =
                self.readable.get(socket.key, label).and_then(peer_pid).and_then(Pid::from_raw)
            {
                let _ = kill_process(pid, Signal::KILL);
            }
        }
    }

    fn note(&mut self, rank: u32, report: Option<Report>) {
        if self.job.as_ref().is_some_and(|job| job.tolerance.is_some()) {
            self.reports.push((rank, report));
        }
    }

    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        let own = [PollFd::new(&self.listener, PollFlags::IN), self.readable.interest()];
        own.into_iter().chain(self.stacks.interests())
    }

    /// What a new link has to be told first.
    pub fn for_new_link(&self) -> impl Iterator<Item = Up> {
        let joined = self.joined(self.sockets.values().filter_map(|socket| socket.rank).collect());
        let crashed = self.stacks.crashed().map(|(id, crash)| Up::Crashed(id.rank, crash));
        [joined].into_iter().chain(crashed)
    }

    fn joined(&self, ranks: Vec<u32>) -> Up {
        Up::Joined(self.host.name().to_owned(), ranks)
    }

    pub fn serve(&mut self) {
        while let Ok(socket) = rustix::net::accept(&self.listener) {
            self.last_label += 1;
            if is_own_user(&socket)
                && let Ok(key) = self.readable.add(self.last_label, socket)
            {
                self.sockets.insert(self.last_label, Socket { key, rank: None });
            }
        }
        while let Some((label, packet)) = self.readable.read_any() {
            let message = match watch::decode(&packet) {
                Some(report) => self.take_report(label, report),
                None if packet.is_empty() => {
                    self.notices.remove_rank(label);
                    let rank = self.sockets.remove(&label).and_then(|socket| socket.rank);
                    rank.inspect(|&rank| self.note(rank, None)).map(Up::Left)
                }
                None => None,
            };
            self.messages.extend(message);
        }
        let (sockets, readable) = (&self.sockets, &self.readable);
        self.notices.send(|label| readable.get(sockets.get(&label)?.key, label));
        let answers = self.stacks.take_answers().into_iter();
        self.messages.extend(answers.map(|(number, stacks)| Up::Stacks(number, stacks)));
    }

    fn take_report(&mut self, label: u64, report: Report) -> Option<Up> {
        let socket = self.sockets.get_mut(&label)?;
        match report {
            Report::Join(rank, job) => {
                socket.rank = Some(rank);
                if self.job.is_none() {
                    self.counters = job.wants_report.then(Reading::of_this_host);
                    self.job = Some(job.clone());
                }
                self.notices.add_rank(label);
                self.note(rank, Some(Report::Join(rank, job)));
                Some(self.joined(vec![rank]))
            }
            Report::RankState(number, state) => Some(Up::RankState(socket.rank?, number, state)),
            Report::Paths(mut paths) => {
                paths.retain(|path| self.paths.insert(path.clone()));
                (!paths.is_empty()).then_some(Up::Paths(socket.rank?, paths))
            }
            Report::Profile(profile) => {
                // A profile follows the last fence, so the job's traffic is over.
                let growth = self.counters.take().as_ref().and_then(Reading::growth_until_now);
                let host = self.host.name().to_owned();
                self.messages.extend(growth.map(|growth| Up::CounterGrowth(host, growth)));
                Some(Up::Profile(socket.rank?, profile))
            }
            Report::Crash(crash) => {
                self.stacks.note_crash(RankId { job: 0, rank: socket.rank? }, crash);
                Some(Up::Crashed(socket.rank?, crash))
            }
            Report::Ticket(ticket) => {
                self.ticket = Some(ticket);
                None
            }
            Report::Suspicion(_) | Report::Kill(_) | Report::Reached(_) => {
                let rank = socket.rank?;
                self.note(rank, Some(report));
                None
            }
            Report::Warning(_) | Report::Abort(_) => None,
        }
    }

    /// False if the monitor is to exit.
    pub fn obey(&mut self, message: Down) -> bool {
        let (sockets, readable) = (&self.sockets, &self.readable);
        let ranks = |only: Option<u32>| {
            sockets.iter().filter_map(move |(&label, socket)| {
                let rank = socket.rank.filter(|&rank| only.is_none_or(|only| only == rank))?;
                Some((RankId { job: 0, rank }, readable.get(socket.key, label)?))
            })
        };
        match message {
            Down::Request(only, request) => {
                ranks(only).for_each(|(_, socket)| request.send(socket))
            }
            Down::QueryStacks(number, only) => {
                let process = |(id, socket)| Some((id, peer_pid(socket)?));
                self.stacks.query(number, ranks(only).filter_map(process));
            }
            Down::ReleaseCrashed => {
                ranks(None).for_each(|(id, socket)| self.stacks.release(id, Some(socket)));
            }
            Down::Finish => return false,
        }
        true
    }
}
