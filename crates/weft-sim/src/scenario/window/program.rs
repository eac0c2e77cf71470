//! The one-sided calls of a rank, and random programs that are correct by the standard.

use weft_core::window::LockKind::{self, Exclusive, Shared};

use crate::Dice;

/// On both sides of a fragment, a staging buffer, and the length from which TCP transfers too.
const LENGTHS: [usize; 10] = [1, 8, 8, 8, 200, 3000, 8192, 9000, 17_000, 36_000];

#[derive(Clone, Debug)]
pub enum Call {
    /// An operation on this target.
    Issue(usize, Access),
    Lock(usize, LockKind),
    Unlock(usize),
    LockAll,
    UnlockAll,
    Flush(Option<usize>),
    FlushLocal(Option<usize>),
    /// A [`Call::Barrier`] follows it. True if operations may too.
    Fence(bool),
    Post(Vec<usize>),
    Start(Vec<usize>),
    Complete,
    Wait,
    /// Takes no time, which is the hardest case for the calls before it.
    Barrier,
    /// With a barrier and [`Call::Close`], `MPI_Win_free`.
    Drain,
    Close,
}

/// Each shape gets its place in the window when it is issued.
#[derive(Clone, Copy, Debug)]
pub enum Access {
    Put(Shape),
    Get(Shape),
    Accumulate(Shape),
    FetchAndAdd,
    CompareAndSwap,
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// From the first byte to the last, at most.
    pub span: usize,
    pub is_strided: bool,
}

impl Shape {
    pub fn contiguous(span: usize) -> Self {
        Self { span, is_strided: false }
    }
}

/// Calls with their ranks. Those of one rank are made in order.
pub type Program = Vec<(usize, Call)>;

/// Operations of each origin on its target, under one kind of synchronisation.
pub fn random(dice: &mut Dice, size: usize, pairs: &[(usize, usize)]) -> Program {
    let mut writer = Writer { dice, size, program: Vec::new() };
    match writer.dice.roll(8) {
        0 => writer.fence(pairs),
        1 => writer.post_start(pairs),
        2 => writer.contend(pairs),
        _ => pairs.iter().for_each(|&pair| writer.passive(pair)),
    }
    writer.program
}

struct Writer<'a> {
    dice: &'a mut Dice,
    size: usize,
    program: Program,
}

impl Writer<'_> {
    fn one(&mut self, rank: usize, call: Call) {
        self.program.push((rank, call));
    }

    fn all(&mut self, call: Call) {
        (0..self.size).for_each(|rank| self.one(rank, call.clone()));
    }

    fn operations(&mut self, (origin, target): (usize, usize)) {
        // Now and then, more small transfers than a queue keeps in flight.
        let is_stream = self.dice.one_in(24);
        for _ in 0..if is_stream { 24 } else { 1 + self.dice.roll(4) } {
            let span = if is_stream { 8 } else { self.dice.pick(&LENGTHS) };
            let shape = Shape { span, is_strided: self.dice.one_in(6) };
            let access = match self.dice.roll(10) {
                0..5 => Access::Put(shape),
                5 | 6 => Access::Get(shape),
                7 => Access::Accumulate(shape),
                8 => Access::FetchAndAdd,
                _ => Access::CompareAndSwap,
            };
            self.one(origin, Call::Issue(target, access));
        }
    }

    fn fence(&mut self, pairs: &[(usize, usize)]) {
        self.all(Call::Barrier);
        for _ in 0..=self.dice.roll(2) {
            self.all(Call::Fence(true));
            self.all(Call::Barrier);
            pairs.iter().for_each(|&pair| self.operations(pair));
        }
        self.all(Call::Fence(false));
        self.all(Call::Barrier);
    }

    fn post_start(&mut self, pairs: &[(usize, usize)]) {
        let mut pairs = pairs.to_vec();
        pairs.sort_unstable();
        pairs.dedup();
        self.all(Call::Barrier);
        for _ in 0..=self.dice.roll(2) {
            for rank in 0..self.size {
                let origins = pairs.iter().filter(|pair| pair.1 == rank).map(|pair| pair.0);
                self.one(rank, Call::Post(origins.collect()));
                let targets = pairs.iter().filter(|pair| pair.0 == rank).map(|pair| pair.1);
                self.one(rank, Call::Start(targets.collect()));
            }
            pairs.iter().for_each(|&pair| self.operations(pair));
            self.all(Call::Complete);
            self.all(Call::Wait);
        }
        self.all(Call::Barrier);
    }

    /// Both ends of each pair want the locks of both.
    fn contend(&mut self, pairs: &[(usize, usize)]) {
        for &(a, b) in pairs {
            [(a, b), (b, b), (b, a), (a, a)].into_iter().for_each(|pair| self.passive(pair));
        }
    }

    /// One epoch. An origin that holds an exclusive lock takes no other, so none can deadlock.
    fn passive(&mut self, pair @ (origin, target): (usize, usize)) {
        let (open, close) = match self.dice.roll(6) {
            0 | 1 => (vec![Call::LockAll], vec![Call::UnlockAll]),
            2 if origin != target => (
                vec![Call::Lock(origin, Shared), Call::Lock(target, Shared)],
                vec![Call::Unlock(origin), Call::Unlock(target)],
            ),
            2 | 3 => (vec![Call::Lock(target, Shared)], vec![Call::Unlock(target)]),
            _ => (vec![Call::Lock(target, Exclusive)], vec![Call::Unlock(target)]),
        };
        open.into_iter().for_each(|call| self.one(origin, call));
        self.operations(pair);
        while self.dice.one_in(3) {
            let which = self.dice.pick(&[Some(target), None]);
            let is_local = self.dice.one_in(2);
            self.one(origin, if is_local { Call::FlushLocal(which) } else { Call::Flush(which) });
            self.operations(pair);
        }
        close.into_iter().for_each(|call| self.one(origin, call));
    }
}
