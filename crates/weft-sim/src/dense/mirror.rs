//! Repeats each operation of the first host on the host that makes the job symmetric.

use std::sync::Mutex;
use std::task::Waker;
use std::time::Duration;

use weft_core::collective::Backend;
use weft_core::datatype::Buffer;
use weft_core::engine::{Envelope, Pattern, Request, SendMode, Status};
use weft_core::{Peer, Result};

use super::turns::Turns;
use crate::cluster::Cluster;
use crate::messages::{self, Operation, content};

pub struct Mirror(Mutex<State>);

/// A rank of the first host.
pub struct Member<'a>(pub &'a Mirror, pub usize);

struct State {
    /// Declared first, since its engines use the operations' memory.
    turns: Turns,
    /// By rank.
    pending: Vec<Vec<Pending>>,
    unfinished: usize,
    hosts: usize,
}

struct Pending {
    operation: Operation,
    /// For a receive.
    from: Option<usize>,
    /// A collective tests it. All others are tested at their rank's turns.
    is_owned: bool,
}

impl Mirror {
    pub fn new(cluster: Cluster, hosts: usize) -> Self {
        let pending = cluster.ranks.iter().map(|_| Vec::new()).collect();
        Self(Mutex::new(State { turns: Turns::new(cluster), pending, unfinished: 0, hosts }))
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.0.lock().expect("there is one thread")
    }

    pub fn with<R>(&self, look: impl FnOnce(&mut Cluster) -> R) -> R {
        look(&mut self.state().turns.cluster)
    }

    pub fn now(&self) -> Duration {
        self.with(|cluster| cluster.now)
    }

    pub fn wake(&self, rank: usize) {
        self.state().turns.wake(rank);
    }

    pub fn is_done(&self) -> bool {
        self.state().unfinished == 0
    }

    /// What is left, for an exchange that hangs.
    pub fn log(&self) -> String {
        let mut state = self.state();
        for rank in 0..state.pending.len() {
            (0..state.pending[rank].len()).rev().for_each(|index| _ = state.test(rank, index));
        }
        let State { turns: Turns { cluster, .. }, pending, unfinished, .. } = &*state;
        let some = pending.iter().flatten().take(20).map(|it| (it.operation.rank, it.from));
        let (some, faults, warnings) = (Vec::from_iter(some), &cluster.faults, &cluster.warnings);
        format!("{unfinished} operations, such as {some:?}\n{faults:?}\n{warnings:?}")
    }

    /// Gives the next rank its turn, unless that is after `end`.
    pub fn step(&self, end: Duration) -> Option<usize> {
        let mut state = self.state();
        let rank = state.turns.next(end)?;
        let mut index = 0;
        while let Some(pending) = state.pending[rank].get(index) {
            index += usize::from(pending.is_owned || state.test(rank, index).is_none());
        }
        Some(rank)
    }

    /// Starts a send to the rank at `distance`, and a receive from as far back.
    pub fn exchange(&self, rank: usize, distance: usize, bytes: usize) {
        let mut state = self.state();
        let size = state.pending.len();
        state.start_both(rank, (rank + size - distance) % size, (false, bytes), false);
        state.start_both(rank, (rank + distance) % size, (true, bytes), false);
    }
}

impl State {
    fn start_both(
        &mut self,
        rank: usize,
        peer: usize,
        what: (bool, usize),
        is_owned: bool,
    ) -> Request {
        let (size, shift) = (self.pending.len(), peer % self.hosts);
        if shift > 0 {
            self.start((rank + size - shift) % size, peer - shift, what, false);
        }
        self.start(rank, peer, what, is_owned)
    }

    fn start(
        &mut self,
        rank: usize,
        peer: usize,
        (sends, len): (bool, usize),
        is_owned: bool,
    ) -> Request {
        self.turns.wake(rank);
        let engine = &mut self.turns.cluster.rank(rank).engine;
        let operation = if sends {
            messages::send(
                engine,
                (rank, peer),
                0,
                between(rank, peer, len).into(),
                SendMode::Nonblocking,
            )
        } else {
            messages::receive(engine, (peer, rank), None, vec![0; len])
        };
        let request = operation.request;
        if request != Request::SENT {
            self.pending[rank].push(Pending {
                operation,
                from: (!sends).then_some(peer),
                is_owned,
            });
            self.unfinished += 1;
        }
        request
    }

    fn test(&mut self, rank: usize, index: usize) -> Option<Result<Status>> {
        let request = self.pending[rank][index].operation.request;
        let status = self.turns.cluster.rank(rank).engine.test(request)?;
        let Pending { operation: Operation { bytes, .. }, from, .. } =
            self.pending[rank].swap_remove(index);
        let is_right = from.is_none_or(|from| bytes == between(from, rank, bytes.len()));
        assert!(status.is_ok() && is_right, "data: a message from {from:?} to {rank}");
        self.unfinished -= 1;
        Some(status)
    }
}

fn between(from: usize, to: usize, len: usize) -> &'static [u8] {
    content(from * 31 + to, len)
}

impl Backend for Member<'_> {
    unsafe fn isend(&self, data: Buffer, to: Peer, _: Envelope) -> Request {
        self.0.state().start_both(self.1, to.index(), (true, data.len()), true)
    }

    unsafe fn irecv(&self, data: Buffer, pattern: Pattern) -> Request {
        let from = pattern.source.expect("a collective names its sources") as usize;
        self.0.state().start_both(self.1, from, (false, data.len()), true)
    }

    fn test(&self, request: Request, _: &Waker) -> Option<Result<Status>> {
        let mut state = self.0.state();
        if request == Request::SENT {
            return state.turns.cluster.rank(self.1).engine.test(request);
        }
        let index = state.pending[self.1].iter().position(|it| it.operation.request == request);
        state.test(self.1, index.expect("a request is tested until it ends"))
    }
}
