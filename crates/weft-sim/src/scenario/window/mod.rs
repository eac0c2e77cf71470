//! One window over all ranks. It drives the shipped [`State`] through each rank's calls, and tells
//! the checkers when those begin and end.

mod checker;
mod issue;
mod layout;
pub mod program;

use std::collections::VecDeque;
use std::sync::Arc;

use weft_core::Peer;
use weft_core::datatype::Memory;
use weft_core::engine::{Context, Engine, HookId};
use weft_core::group::Group;
use weft_core::window::{Flavor, LockKind, Part, Parts, Started, State, Wait};

use self::checker::{Checker, Effect, Record};
use self::issue::Issued;
use self::layout::{DATA, PART_BYTES};
use self::program::{Access, Call};
use super::buffers::Buffers;
use crate::cluster::{Cluster, Node};
use crate::messages::content;

const CONTEXT: Context = Context(3 * Context::LANES);

/// One rank's program, and its share of the window.
struct Member {
    state: State,
    parts: Arc<Parts>,
    has_been_polled: bool,
    /// The first has begun if `wait` is set.
    calls: VecDeque<Call>,
    wait: Option<Wait>,
    is_in_lock_all: bool,
    issued: Vec<Issued>,
    buffers: Buffers,
}

pub struct Window {
    members: Vec<Member>,
    /// By rank, as are the checkers.
    memories: Vec<Vec<u8>>,
    checkers: Vec<Checker>,
    serial: usize,
}

impl Window {
    /// # Safety
    /// The window is dropped only after the engines of the cluster that it is used with.
    pub unsafe fn new(size: usize) -> Self {
        let initial = |rank| [content(rank, DATA.end), &[0; PART_BYTES - DATA.end]].concat();
        let mut memories: Vec<_> = (0..size).map(initial).collect();
        let checkers = (0..size).map(|rank| Checker::new(rank, &memories[rank])).collect();
        let member = |(rank, memory): (usize, &mut Vec<u8>)| {
            let all: Vec<_> = (0..size).map(|_| Part::unmapped(PART_BYTES, 1)).collect();
            let memory = Memory::from_mut_slice(memory);
            // SAFETY: the memory is never resized. Like the state, it outlives the rank's engine.
            let (parts, state) = unsafe {
                let parts = Arc::new(Parts::private(Flavor::Create, all, rank, memory));
                (parts.clone(), State::new(CONTEXT, Group::range(Peer(0), size), rank, parts))
            };
            Member {
                state,
                parts,
                has_been_polled: false,
                calls: VecDeque::new(),
                wait: None,
                is_in_lock_all: false,
                issued: Vec::new(),
                buffers: Buffers::default(),
            }
        };
        let members = memories.iter_mut().enumerate().map(member).collect();
        Self { members, memories, checkers, serial: size }
    }

    pub fn push(&mut self, rank: usize, call: Call) {
        self.members[rank].calls.push_back(call);
    }

    pub fn free(&mut self) {
        for member in &mut self.members {
            member.calls.extend([Call::Drain, Call::Barrier, Call::Close]);
        }
    }

    pub fn is_done(&self) -> bool {
        self.members.iter().all(|member| member.calls.is_empty())
    }

    /// The call that each unfinished rank is in.
    pub fn unfinished(&self) -> impl Iterator<Item = String> {
        let members = self.members.iter().enumerate();
        members.filter_map(|(rank, it)| Some(format!("rank {rank} is in {:?}", it.calls.front()?)))
    }

    /// Every part must hold exactly what has been put and accumulated.
    pub fn check_at_rest(&mut self) {
        self.checkers.iter_mut().zip(&self.memories).for_each(|(it, memory)| it.quiesced(memory));
    }

    /// Gives each running rank a turn. True if any did something.
    pub fn advance(&mut self, cluster: &mut Cluster) -> bool {
        let mut has_moved = false;
        for rank in 0..self.members.len() {
            let (member, Some(engine)) = (&mut self.members[rank], cluster.running(rank)) else {
                continue;
            };
            let mut first =
                (!std::mem::replace(&mut member.has_been_polled, true)).then(HookId::default);
            while let Some(hook) = first.take().or_else(|| engine.next_due_hook()) {
                member.state.poll(engine, hook);
                has_moved = true;
            }
            while let Some(call) = self.members[rank].calls.front().cloned() {
                if self.members[rank].wait.is_none() {
                    self.members[rank].wait = Some(self.begin(cluster, rank, &call));
                    has_moved = true;
                }
                if !self.members[rank].test(&mut cluster.rank(rank).engine, &call) {
                    break;
                }
                self.end(cluster, rank, &call);
                has_moved = true;
                if cluster.world().site.dice.one_in(8) {
                    break;
                }
            }
        }
        if self.members.iter().all(|it| it.wait.is_some() && matches!(it.calls[0], Call::Barrier)) {
            self.members.iter_mut().for_each(Member::pop_call);
            self.check_at_rest();
            has_moved = true;
        }
        has_moved
    }

    fn begin(&mut self, cluster: &mut Cluster, rank: usize, call: &Call) -> Wait {
        match *call {
            Call::Issue(target, access) => return self.issue(cluster, (rank, target), access),
            Call::Unlock(target) => self.checkers[target].unlocking(rank, &self.memories[target]),
            Call::UnlockAll => {
                let parts = self.checkers.iter_mut().zip(&self.memories);
                parts.for_each(|(checker, memory)| checker.unlocking(rank, memory));
                self.members[rank].is_in_lock_all = false;
            }
            Call::Post(ref origins) => {
                origins.iter().for_each(|&it| self.checkers[rank].posted(it))
            }
            _ => {}
        }
        let (state, engine) = (&mut self.members[rank].state, &mut cluster.rank(rank).engine);
        let wait = match *call {
            Call::Lock(target, kind) => state.lock(engine, target, kind, true),
            Call::Unlock(target) => state.unlock(engine, target),
            Call::LockAll => state.lock_all(true),
            Call::UnlockAll => state.unlock_all(engine),
            Call::Flush(target) => state.flush(engine, target),
            Call::FlushLocal(target) => state.flush_local(target),
            Call::Fence(may_succeed) => state.fence(engine, may_succeed),
            Call::Post(ref origins) => state.post(engine, origins, true).map(|()| Wait::default()),
            Call::Start(ref targets) => state.start(engine, targets, true),
            Call::Complete => state.complete(engine),
            Call::Drain => state.require_no_epoch().map(|()| state.drain(engine)),
            Call::Issue(..) | Call::Wait | Call::Barrier | Call::Close => Ok(Wait::default()),
        };
        wait.unwrap()
    }

    fn issue(
        &mut self,
        cluster: &mut Cluster,
        (origin, target): (usize, usize),
        access: Access,
    ) -> Wait {
        let (member, checker) = (&mut self.members[origin], &mut self.checkers[target]);
        let part = (&*checker, &self.memories[target][..]);
        let Some((effect, footprint)) = issue::plan(access, part, &mut cluster.world().site.dice)
        else {
            return Wait::default();
        };
        self.serial += 1;
        let record = Record { serial: self.serial, origin, effect, footprint };
        checker.issued(record.clone());
        let mut issued = Issued::new(target, record, &mut member.buffers, &cluster.seats[origin]);
        let datatype = issued.datatype();
        // SAFETY: `member.issued` keeps it until a call has completed it at the origin.
        let operation = unsafe { issued.operation(&datatype) };
        member.issued.push(issued);
        match member.state.issue(&mut cluster.rank(origin).engine, &operation).unwrap() {
            // SAFETY: `State::issue` has found the operation's target in a mapped part.
            Started::Mapped(memory) => unsafe { operation.apply(&member.parts, memory) }.unwrap(),
            Started::Congested(ticket) => return [ticket].into_iter().collect(),
            Started::Empty | Started::Queued(_) => {}
        }
        Wait::default()
    }

    /// Demands what the standard promises once `call` has returned.
    fn end(&mut self, cluster: &Cluster, rank: usize, call: &Call) {
        self.members[rank].pop_call();
        match *call {
            Call::Lock(target, kind) => {
                self.checkers[target].locked(rank, kind, &self.memories[target])
            }
            Call::LockAll => self.members[rank].is_in_lock_all = true,
            Call::Start(ref targets) => {
                targets.iter().for_each(|&it| self.checkers[it].started(rank))
            }
            Call::Wait => self.checkers[rank].waited(&self.memories[rank]),
            Call::FlushLocal(target) => self.complete_at_origin(cluster, rank, target),
            Call::Fence(_) | Call::Complete => self.complete_at_origin(cluster, rank, None),
            Call::Flush(target) => self.complete_at_target(cluster, rank, target),
            Call::Unlock(target) => self.complete_at_target(cluster, rank, Some(target)),
            Call::UnlockAll => self.complete_at_target(cluster, rank, None),
            Call::Issue(..) | Call::Post(_) | Call::Barrier | Call::Drain | Call::Close => {}
        }
    }

    /// Checks the results of the operations on one target or on all, and reuses their buffers.
    fn complete_at_origin(&mut self, cluster: &Cluster, rank: usize, only: Option<usize>) {
        let Member { issued, buffers, .. } = &mut self.members[rank];
        let is_chosen = |issued: &mut Issued| only.is_none_or(|target| target == issued.target);
        for Issued { target, record, buffer } in issued.extract_if(.., is_chosen) {
            if !matches!(record.effect, Effect::Put | Effect::Add) {
                self.checkers[target].fetched(record.serial, &buffer);
            }
            buffers.put_back(buffer, cluster, rank);
        }
    }

    fn complete_at_target(&mut self, cluster: &Cluster, rank: usize, only: Option<usize>) {
        let targets = only.map_or(0..self.members.len(), |target| target..target + 1);
        // In a `lock_all` epoch, only a complete operation proves that its target is locked.
        let member = &self.members[rank];
        for &Issued { target, .. } in member.issued.iter().filter(|_| member.is_in_lock_all) {
            if targets.contains(&target) {
                self.checkers[target].locked(rank, LockKind::Shared, &self.memories[target]);
            }
        }
        self.complete_at_origin(cluster, rank, only);
        targets.for_each(|target| self.checkers[target].flushed(rank, &self.memories[target]));
    }
}

impl Member {
    /// Whether the call that has begun may return. A barrier ends for all ranks at once.
    fn test(&mut self, engine: &mut Engine<Node>, call: &Call) -> bool {
        match call {
            Call::Barrier => false,
            Call::Wait => self.state.test_exposure(engine).unwrap(),
            Call::Close => self.state.close(engine),
            _ => self.state.test(engine, self.wait.as_mut().unwrap()).map(Result::unwrap).is_some(),
        }
    }

    fn pop_call(&mut self) {
        self.calls.pop_front();
        self.wait = None;
    }
}
