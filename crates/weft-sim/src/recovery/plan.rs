//! What a run does: its job, the program that every rank follows, and the deaths.

use std::ops::Range;

use crate::Dice;
use crate::scale::Operation;
use crate::wire::{Jobs, Pace};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// So many agreements at once.
    Agree(usize),
    /// Acknowledge and agree, until that succeeds.
    Settle,
    /// The old communicator is freed at once.
    Shrink,
    /// By one rank in so many, and by the last.
    Revoke(usize),
    /// The same, and the others wait for it, unless the last rank dies.
    AwaitRevocation(usize),
    /// A revocation of a duplicate, which each rank holds for another stretch of time.
    RevokeDuplicate(Holders),
    /// About so many for each rank.
    Messages(usize),
    Collective(Operation, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holders {
    /// Some make it late, some free it early, and some never make it.
    Any,
    /// The upper half of the ranks, which wait for the revocation. The others never make it.
    UpperHalf,
}

#[derive(Clone, Debug)]
pub enum Victims {
    Ranks(Range<usize>),
    /// The lowest living rank.
    Root,
    /// The next rank to return from an agreement, which may be the only one with the decision.
    Decider,
}

#[derive(Clone, Debug)]
pub struct Strike {
    pub step: usize,
    /// Frames sent or delivered, since the first rank began that step.
    pub after: usize,
    pub victims: Victims,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    pub jobs: Jobs,
    pub ranks_per_host: usize,
    /// The size of the first group, if the communicator has two.
    pub first_group: Option<usize>,
    pub pace: Pace,
    /// The most rounds until a rank hears of a death.
    pub lateness: usize,
    pub steps: Vec<Step>,
    pub strikes: Vec<Strike>,
    /// Each rank goes straight on to finalize. Otherwise it stays, and must be left with nothing.
    pub finalizes: bool,
}

impl Plan {
    /// One job, and nobody dies.
    pub fn new(seed: u64, ranks: usize, pace: Pace, steps: &[Step]) -> Self {
        Self {
            seed,
            jobs: Jobs { ranks, second: ranks },
            ranks_per_host: 128,
            first_group: None,
            pace,
            lateness: 0,
            steps: steps.to_vec(),
            strikes: Vec::new(),
            finalizes: false,
        }
    }

    pub fn of_seed(seed: u64) -> Self {
        let dice = &mut Dice(!seed);
        let (ranks, ranks_per_host) = match seed % 500 {
            499 => (dice.pick(&[1024, 1024, 1000, 640]), 128),
            it if it % 25 == 24 => (33 + dice.roll(96), 16),
            it if it % 5 == 4 => (9 + dice.roll(24), 4),
            _ => (2 + dice.roll(7), 2),
        };
        let steps = Vec::from_iter((0..2 + dice.roll(5)).map(|_| step(dice, ranks)));
        let strike = |dice: &mut Dice, step, after| {
            let (rank, host) = (dice.roll(ranks), dice.roll(ranks.div_ceil(ranks_per_host)));
            let victims = match dice.roll(7) {
                0 | 1 => Victims::Ranks(rank..rank + 1),
                2 => Victims::Ranks(host * ranks_per_host..ranks.min((host + 1) * ranks_per_host)),
                3 | 4 => Victims::Root,
                _ => Victims::Decider,
            };
            Strike { step, after, victims }
        };
        let mut strikes = Vec::new();
        for _ in 0..dice.roll(4) {
            let (step, span) = (dice.roll(steps.len()), ranks * dice.pick(&[1, 4, 4, 20]));
            // Deaths come in a row, so that each strikes the repair of the one before.
            let mut after = dice.roll(span);
            for _ in 0..1 + dice.roll(4) {
                strikes.push(strike(dice, step, after));
                after += dice.roll(8);
            }
        }
        let cut = |dice: &mut Dice| dice.one_in(4).then(|| 1 + dice.roll(ranks - 1));
        Self {
            jobs: Jobs { ranks, second: cut(dice).unwrap_or(ranks) },
            ranks_per_host,
            first_group: cut(dice),
            lateness: dice.pick(&[0, 4, 20, 100]),
            strikes,
            finalizes: dice.one_in(2),
            ..Self::new(seed, ranks, dice.pick(&[Pace::Random, Pace::Uneven]), &steps)
        }
    }
}

fn step(dice: &mut Dice, ranks: usize) -> Step {
    let is_small = ranks <= 32;
    match dice.roll(12) {
        0 | 1 => Step::Agree(1 + dice.roll(3)),
        2 => Step::Settle,
        3..6 => Step::Shrink,
        6 if dice.one_in(2) => Step::Revoke(dice.pick(&[1, 3, ranks])),
        6 => Step::AwaitRevocation(dice.pick(&[3, usize::MAX])),
        7 => Step::RevokeDuplicate(Holders::Any),
        8 | 9 => Step::Messages(if is_small { dice.pick(&[2, 12]) } else { 1 }),
        _ if is_small => Step::Collective(dice.pick(&Operation::ALL), dice.pick(&[1, 300, 1500])),
        _ => Step::Collective(Operation::Allreduce, 8),
    }
}
