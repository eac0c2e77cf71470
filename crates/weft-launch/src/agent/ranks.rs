//! The ranks on this host: their processes, their PMI sockets and their standard streams.

mod deaths;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::os::fd::OwnedFd;
use std::time::Instant;

use rustix::event::PollFd;
use rustix::process::{self, Pid, Signal, WaitOptions};
use weft_pmi::watch::{self, Report, Request};
use weft_pmi::{Event, Phase, Response, Server, Upcall};

use super::events::Events;
use super::start::{Launched, LocalRank, Prepared};
use super::supervisor;
use crate::install::Install;
use crate::locality::interface_with;
use crate::notices::Notices;
use crate::outbox::Outbox;
use crate::pinning::Pinning;
use crate::placement::HostId;
use crate::poll_set::PollSet;
use crate::request::Binding;
use crate::stacks::HostStacks;
use crate::system::peer_pid;
use crate::topology::Topology;
use crate::wire::{
    AgentEvent, Bound, Exit, JobId, Processes, RankId, Start, StartFailure, Stream,
    TERMINATING_SIGNALS,
};

struct Running {
    id: RankId,
    /// The agent has signalled it to terminate, so its exit is not reported.
    is_terminating: bool,
}

pub(super) struct Ranks {
    install: Install,
    running: HashMap<Pid, Running>,
    /// The exits of wrapper scripts whose MPI programs still run, and may be checkpointing.
    exited_wrappers: BTreeMap<RankId, Exit>,
    servers: BTreeMap<JobId, Server>,
    sockets: PollSet<RankId>,
    socket_keys: BTreeMap<RankId, u64>,
    /// The ends of answers that were too long for their sockets.
    unsent: BTreeMap<RankId, Outbox>,
    /// The sockets on which ranks report their state.
    watches: PollSet<RankId>,
    watch_keys: BTreeMap<RankId, u64>,
    notices: Notices<RankId>,
    pub is_fault_tolerant: bool,
    stacks: HostStacks,
    input: Option<Outbox>,
    /// The PMI sockets are not served, so no rank gets through `MPI_Init`.
    pub is_held: bool,
    pub outputs: PollSet<(RankId, Stream)>,
    pub events: Events,
}

impl Ranks {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            install: Install::find()?,
            running: HashMap::new(),
            exited_wrappers: BTreeMap::new(),
            servers: BTreeMap::new(),
            sockets: PollSet::of_sockets()?,
            socket_keys: BTreeMap::new(),
            unsent: BTreeMap::new(),
            watches: PollSet::new()?,
            watch_keys: BTreeMap::new(),
            notices: Notices::new(),
            is_fault_tolerant: false,
            stacks: HostStacks::default(),
            input: None,
            is_held: false,
            outputs: PollSet::new()?,
            events: Events::default(),
        })
    }

    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        ((!self.is_held).then(|| self.sockets.interest()).into_iter())
            .chain([self.watches.interest()])
            .chain(self.stacks.interests())
            .chain(self.input.as_ref().and_then(Outbox::interest))
            .chain(self.unsent.values().filter_map(Outbox::interest))
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.notices.deadline()
    }

    pub fn any_running(&self) -> bool {
        !self.running.is_empty() || self.has_exited_wrappers()
    }

    pub fn has_exited_wrappers(&self) -> bool {
        !self.exited_wrappers.is_empty()
    }

    pub fn start(&mut self, start: &Start, host: HostId) {
        self.is_held |= start.is_held;
        self.is_fault_tolerant = start.info.is_fault_tolerant;
        let outcome = self.try_start(start, host);
        if outcome.is_err() {
            self.cancel(start.job);
        }
        self.events.push(AgentEvent::Started(start.job, outcome));
    }

    fn try_start(&mut self, start: &Start, host: HostId) -> Result<Bound, StartFailure> {
        let (ranks, choices) = (start.ranks_on(host), start.host_choices.get(&host));
        let failure = |reason| StartFailure { status: 1, reason };
        let address = choices.and_then(|choices| choices.interface_address.as_deref());
        let interface = address.map(interface_with).transpose().map_err(failure)?;
        // Every program is checked before any runs. Those of other hosts need not exist here.
        let mut programs = BTreeMap::new();
        for program in ranks.chunk_by(|a, b| a.1 == b.1).map(|ranks| ranks[0].1) {
            let invocation = &start.invocations[program as usize];
            programs.insert(
                program,
                Prepared::new(start, invocation, &self.install, interface.as_deref())?,
            );
        }
        let own = choices.and_then(|choices| choices.binding.as_ref());
        let (cpus, remark) = match own.map_or((start.binding, &start.pinning), |it| (it.0, &it.1)) {
            (Binding::NONE, Pinning::None) => (vec![Vec::new(); ranks.len()], None),
            (binding, pinning) => {
                let numbers = Vec::from_iter(ranks.iter().map(|&(rank, _)| rank));
                pinning
                    .divide(Topology::detect(), &numbers, binding)
                    .map_err(|why| failure(format!("cannot bind the ranks: {why}")))?
            }
        };
        self.servers.insert(start.job, Server::new(start.info.clone(), ranks.iter().copied()));
        let mut pids = BTreeMap::<u32, Vec<_>>::new();
        for (index, &(rank, program)) in ranks.iter().enumerate() {
            let id = RankId { job: start.job, rank };
            let local =
                LocalRank { id, local_rank: index, local_size: ranks.len(), cpus: &cpus[index] };
            let launched = programs[&program].launch(start, &local)?;
            pids.entry(program).or_default().push((rank, launched.pid.as_raw_pid()));
            self.adopt(id, launched).map_err(|error| {
                let reason = format!("cannot watch rank {rank}: {}", weft_limits::explain(&error));
                StartFailure { status: 1, reason }
            })?;
        }
        for (program, pids) in pids.into_iter().filter(|_| start.job == 0) {
            let program = programs[&program].path.clone().into();
            self.events.push(AgentEvent::Processes(Processes { program, pids }));
        }
        Ok(Bound { cpus, remark })
    }

    fn adopt(&mut self, id: RankId, launched: Launched) -> io::Result<()> {
        self.running.insert(launched.pid, Running { id, is_terminating: false });
        self.socket_keys.insert(id, self.sockets.add(id, launched.pmi)?);
        self.outputs.add((id, Stream::Stdout), launched.stdout)?;
        self.outputs.add((id, Stream::Stderr), launched.stderr)?;
        if let Some(stdin) = launched.stdin {
            self.input = Some(Outbox::new(stdin)?);
        }
        Ok(())
    }

    pub fn cancel(&mut self, job: JobId) {
        for (&pid, rank) in self.running.iter_mut().filter(|(_, rank)| rank.id.job == job) {
            rank.is_terminating = true;
            signal_rank(pid, Signal::KILL);
        }
    }

    pub fn signal(&self, signal: i32) {
        if let Some(signal) = Signal::from_named_raw(signal) {
            self.running.keys().for_each(|&pid| signal_rank(pid, signal));
        }
    }

    /// Like [`Ranks::signal_all`], and no exit is reported from now on.
    pub fn end_all(&mut self, signal: i32) {
        self.running.values_mut().for_each(|rank| rank.is_terminating = true);
        self.exited_wrappers.clear();
        self.signal_all(signal);
    }

    /// Signals the ranks, and the orphans that they have left.
    pub fn signal_all(&self, signal: i32) {
        let signal = Signal::from_named_raw(signal).unwrap_or(Signal::KILL);
        // Orphans are listed first, and those in a rank's group are left to it, so that no process
        // gets the signal twice.
        let is_in_rank =
            |pid| process::getpgid(Some(pid)).is_ok_and(|group| self.running.contains_key(&group));
        for orphan in supervisor::children() {
            if !self.running.contains_key(&orphan) && !is_in_rank(orphan) {
                signal_rank(orphan, signal);
            }
        }
        self.signal(signal.as_raw());
    }

    /// Collects the children that have exited. True if others remain.
    pub fn reap(&mut self, is_shutting_down: bool) -> bool {
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    let exit = match status.terminating_signal() {
                        Some(signal) => Exit::Signal(signal),
                        None => Exit::Status(status.exit_status().unwrap_or(1) as u8),
                    };
                    self.note_exit(pid, exit, is_shutting_down);
                }
                Ok(None) => break true,
                Err(_) => break false,
            }
        }
    }

    fn note_exit(&mut self, pid: Pid, exit: Exit, is_shutting_down: bool) {
        let Some(Running { id, is_terminating }) = self.running.remove(&pid) else { return };
        // Its last PMI request, such as finalize or abort, decides what the exit means.
        let key = self.socket_keys.get(&id).copied();
        while let Some(bytes) = key.and_then(|key| self.sockets.read(key, id)) {
            self.take_pmi(id, &bytes);
        }
        let was_terminated = match exit {
            Exit::Signal(libc::SIGTERM) => true,
            Exit::Signal(signal) => is_shutting_down && TERMINATING_SIGNALS.contains(&signal),
            Exit::Status(_) => is_shutting_down,
        };
        let is_in_mpi = key.is_some_and(|key| self.sockets.get(key, id).is_some())
            && self.servers.get(&id.job).is_some_and(|it| it.phase(id.rank) == Phase::Initialized);
        if was_terminated && is_in_mpi && !is_terminating {
            self.exited_wrappers.insert(id, exit);
        } else {
            self.kill_wrapped_program(id, pid);
            self.retire(id, Some(exit).filter(|_| !is_terminating));
        }
    }

    /// Stops serving a rank, and reports `exit`.
    fn retire(&mut self, id: RankId, exit: Option<Exit>) {
        self.socket_keys.remove(&id);
        self.unsent.remove(&id);
        self.notices.remove_rank(id);
        if let Some(key) = self.watch_keys.remove(&id) {
            while let Some(packet) = self.watches.read(key, id) {
                self.take_report(id, &packet);
            }
        }
        self.leave_fences(id);
        if let Some((server, exit)) = self.servers.get(&id.job).zip(exit) {
            let limits = match exit {
                Exit::Signal(signal) => weft_limits::behind_signal(signal),
                // The loader's status, also when it cannot map a library.
                Exit::Status(127) => weft_limits::memory_limits(),
                Exit::Status(_) => String::new(),
            };
            self.events.push(AgentEvent::Exited(id, exit, server.phase(id.rank), limits));
        }
        if self
            .socket_keys
            .range(RankId { rank: 0, ..id }..=RankId { rank: u32::MAX, ..id })
            .next()
            .is_none()
        {
            self.servers.remove(&id.job);
            self.events.release();
        }
    }

    pub fn serve_sockets(&mut self) {
        // Bounded, so that one busy socket cannot starve the event loop.
        const MAX_READS: usize = 256;
        self.unsent.retain(|_, rest| rest.flush().is_ok() && !rest.is_empty());
        for _ in 0..if self.is_held { 0 } else { MAX_READS } {
            let Some((id, bytes)) = self.sockets.read_any() else { break };
            self.take_pmi(id, &bytes);
            if let Some(exit) = bytes.is_empty().then(|| self.exited_wrappers.remove(&id)).flatten()
            {
                self.retire(id, Some(exit));
            }
        }
        for _ in 0..MAX_READS {
            let Some((id, packet)) = self.watches.read_any() else { break };
            self.take_report(id, &packet);
            if packet.is_empty() {
                self.note_closed_watch(id);
            }
        }
        let (watches, keys) = (&self.watches, &self.watch_keys);
        self.notices.send(|id| watches.get(*keys.get(&id)?, id));
        for (number, stacks) in self.stacks.take_answers() {
            self.events.push(AgentEvent::Stacks(number, stacks));
        }
    }

    fn watch_socket(&self, id: RankId) -> Option<&OwnedFd> {
        self.watches.get(*self.watch_keys.get(&id)?, id)
    }

    pub fn query_stacks(&mut self, number: u64, only: Option<RankId>) {
        // The process that has called `MPI_Init` may be the child of a wrapper.
        let process = |(pid, &Running { id, .. }): (&Pid, _)| {
            (id, self.watch_socket(id).and_then(peer_pid).unwrap_or(pid.as_raw_pid()))
        };
        let ranks = self.running.iter().filter(|(_, rank)| only.is_none_or(|only| only == rank.id));
        let ranks = Vec::from_iter(ranks.map(process));
        self.stacks.query(number, ranks.into_iter());
    }

    pub fn release_crashed(&mut self) {
        for (id, _) in Vec::from_iter(self.stacks.crashed()) {
            let socket = self.watch_keys.get(&id).and_then(|&key| self.watches.get(key, id));
            self.stacks.release(id, socket);
        }
    }

    pub fn query_state(&mut self, number: u64, only: Option<RankId>) {
        // The head would wait for the answers of ranks that have gone.
        self.events.release();
        let is_asked = |id: &RankId| only.is_none_or(|only| only == *id);
        for id in self.running.values().map(|rank| rank.id).filter(is_asked) {
            match self.watch_socket(id) {
                Some(socket) => Request::QueryState(number).send(socket),
                None => self.events.push(AgentEvent::RankState(id, number, None)),
            }
        }
    }

    pub fn tell_all(&self, request: Request) {
        let sockets = self.watch_keys.iter().filter_map(|(&id, &key)| self.watches.get(key, id));
        sockets.for_each(|socket| request.send(socket));
    }

    fn take_report(&mut self, id: RankId, packet: &[u8]) {
        let Some(report) = watch::decode(packet) else { return };
        self.events.push(match report {
            Report::RankState(number, state) => AgentEvent::RankState(id, number, Some(state)),
            Report::Profile(profile) => AgentEvent::Profile(id, profile),
            Report::Warning(warning) => AgentEvent::Upcall(id, Upcall::Warning(warning)),
            Report::Abort(message) => AgentEvent::Upcall(id, Upcall::Abort { code: 1, message }),
            Report::Crash(crash) => {
                self.stacks.note_crash(id, crash);
                AgentEvent::Crashed(id, crash)
            }
            Report::Suspicion(suspicion) => AgentEvent::Suspicion(id, suspicion),
            Report::Kill(kill) => AgentEvent::Kill(id, kill),
            Report::Join(..) | Report::Paths(_) | Report::Reached(_) | Report::Ticket(_) => return,
        });
    }

    /// A rank that cannot be watched still runs, and is never taken for deadlocked.
    fn take_watch(&mut self, id: RankId) {
        let mut passed_fds = self.sockets.passed_fds.replace(Vec::new()).into_iter().flatten();
        if let Some(Ok(key)) = passed_fds.next().map(|reports| self.watches.add(id, reports)) {
            self.watch_keys.insert(id, key);
            self.notices.add_rank(id);
        }
        if let Some(timeline) = passed_fds.next() {
            let _ = self.outputs.add((id, Stream::Timeline), timeline);
        }
    }

    fn take_pmi(&mut self, id: RankId, bytes: &[u8]) {
        self.take_watch(id);
        if let Some(server) = self.servers.get_mut(&id.job) {
            server.handle_input(id.rank, bytes);
            self.act_for(id.job);
        }
    }

    pub fn answer(&mut self, job: JobId, answer: Response) {
        if let Some(server) = self.servers.get_mut(&job) {
            server.handle_response(answer);
            self.act_for(job);
        }
    }

    pub fn answer_all(&mut self, answer: &Response) {
        for job in Vec::from_iter(self.servers.keys().copied()) {
            self.answer(job, answer.clone());
        }
    }

    fn act_for(&mut self, job: JobId) {
        while let Some(event) = self.servers.get_mut(&job).and_then(Server::poll_event) {
            match event {
                Event::Reply { rank, line } => self.reply(RankId { job, rank }, &line),
                Event::Upcall { rank, upcall } => {
                    self.events.push(AgentEvent::Upcall(RankId { job, rank }, upcall));
                }
            }
        }
    }

    /// A rank reads a long answer to its end before it asks again.
    fn reply(&mut self, id: RankId, line: &str) {
        let Some(socket) = self.socket_keys.get(&id).and_then(|&key| self.sockets.get(key, id))
        else {
            return;
        };
        if self.unsent.contains_key(&id) {
            return self.refuse(id, "requests whose answers it does not read".to_owned());
        }
        let rest = match rustix::io::write(socket, line.as_bytes()) {
            Ok(written) if written < line.len() => &line.as_bytes()[written..],
            Err(rustix::io::Errno::AGAIN) => line.as_bytes(),
            _ => return,
        };
        match socket.try_clone().and_then(Outbox::new) {
            Ok(outbox) => self.unsent.entry(id).or_insert(outbox).push(rest),
            Err(error) => {
                let why = weft_limits::explain(&error);
                self.refuse(id, format!("a request with a long answer: {why}"));
            }
        }
    }

    fn refuse(&mut self, id: RankId, what: String) {
        self.events.push(AgentEvent::Upcall(id, Upcall::Malformed(what)));
    }

    pub fn give_input(&mut self, bytes: &[u8]) {
        match &mut self.input {
            Some(input) if !bytes.is_empty() => input.push(bytes),
            _ => self.input = None,
        }
    }

    /// Once the rank has closed its input, no more is asked for.
    pub fn feed_input(&mut self) {
        let Some(input) = self.input.as_mut().filter(|input| !input.is_empty()) else { return };
        match input.flush() {
            Ok(()) if input.is_empty() => self.events.push(AgentEvent::InputTaken),
            Ok(()) => {}
            Err(_) => self.input = None,
        }
    }
}

/// Signals the group that the child `pid` leads, or the child alone if it leads none.
fn signal_rank(pid: Pid, signal: Signal) {
    let _ = match process::getpgid(Some(pid)) {
        Ok(group) if group == pid => process::kill_process_group(pid, signal),
        _ => process::kill_process(pid, signal),
    };
}
