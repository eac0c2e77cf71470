//! Spreads one revocation, and finds out when every survivor has it.
//!
//! For speed, a rank tells those 1, 2, 4 and so on places after it. For certainty, it then works
//! round the ring until it knows that each member has been told or is dead. It does so in log P
//! jumps, by asking the first member that it is not sure of how far that one has come.

use weft_transport::Peer;

use super::notice::{Notice, Outbox};
use super::ranks::Ranks;
use super::roster::Roster;

/// The answer of a rank that has been all the way round.
pub const ALL_COVERED: Notice = Notice::Covered(u32::MAX);

#[derive(Default)]
pub struct Revocation {
    /// How many members, from this one on, have been told or are dead.
    covered: u32,
    /// What `covered` was after each jump. An asker is told that and no more, or all would come to
    /// ask the slowest rank. The first jump only finds a member that holds the communicator, so one
    /// rank alone walks through a run of absent ones.
    jumps: Vec<u32>,
    asked: Option<u32>,
    /// With the jumps that each waits for. They have made more than this rank, so no wait is circular.
    askers: Vec<(Peer, u32)>,
    absent: Ranks,
    /// The absent members passed since the last jump. As many more are told ahead of the walk, so
    /// that its pace doubles.
    gap: u32,
    told_ahead: u32,
}

fn after(roster: &Roster, places: u32) -> u32 {
    (roster.me + places) % roster.size()
}

fn tell(roster: &Roster, places: u32, jumps: Option<u32>, outbox: &mut Outbox) {
    outbox.push((roster.peer(after(roster, places)), Notice::Revoke(jumps)));
}

impl Revocation {
    pub fn start(roster: &Roster, outbox: &mut Outbox) -> Self {
        let is_living = |&places: &u32| !roster.dead.contains(after(roster, places));
        // The next rank is asked in any case.
        for first in (1..roster.size().next_power_of_two().ilog2()).map(|level| 1 << level) {
            if let Some(places) = (first..roster.size().min(2 * first)).find(is_living) {
                tell(roster, places, None, outbox);
            }
        }
        Self { covered: 1, ..Self::default() }
    }

    pub fn note_asker(&mut self, from: Peer, jumps: u32) {
        self.askers.push((from, jumps));
    }

    pub fn note_covered(&mut self, from: u32, len: u32) {
        if self.asked.take_if(|asked| *asked == from).is_some() {
            self.covered = self.covered.saturating_add(len);
            self.jumps.push(self.covered);
            self.gap = 0;
        }
    }

    pub fn note_absent(&mut self, from: u32) {
        self.absent.insert(from);
    }

    /// True once every survivor has been told.
    pub fn advance(&mut self, roster: &Roster, outbox: &mut Outbox) -> bool {
        while self.covered < roster.size() {
            let next = after(roster, self.covered);
            if self.absent.contains(next) {
                self.gap += 1;
            } else if !roster.dead.contains(next) {
                break;
            }
            self.covered += 1;
        }
        if self.covered >= roster.size() {
            outbox.extend(self.askers.drain(..).map(|(asker, _)| (asker, ALL_COVERED)));
            return true;
        }
        let (next, jumps) = (after(roster, self.covered), self.jumps.len() as u32);
        if self.asked.replace(next) != Some(next) {
            tell(roster, self.covered, Some(jumps), outbox);
        }
        let ahead =
            self.told_ahead.max(self.covered + 1)..roster.size().min(self.covered + self.gap);
        self.told_ahead = self.told_ahead.max(ahead.end);
        ahead.for_each(|places| tell(roster, places, None, outbox));
        for (asker, wanted) in self.askers.extract_if(.., |&mut (_, wanted)| wanted <= jumps) {
            let covered = self.jumps[..wanted as usize].last();
            outbox.push((asker, Notice::Covered(covered.copied().unwrap_or(0))));
        }
        false
    }
}
