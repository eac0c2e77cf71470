//! The members of a communicator, numbered alike by all of them, and the tree over the living.

use weft_transport::Peer;

use super::ranks::Ranks;
use crate::group::Group;

/// A rank here counts through both groups of an intercommunicator.
pub struct Roster {
    /// The second is empty on an intracommunicator.
    groups: [Group; 2],
    pub me: u32,
    pub dead: Ranks,
    /// How many of the engine's failed processes have been looked at.
    heard: usize,
}

/// Where a rank is in the tree, by the deaths that it knows of.
///
/// The ranks form aligned blocks of 2, 4, 8 and so on, and the lowest living rank of a block leads
/// it. With nobody dead that is the binomial tree. No deaths make it deeper or wider than that, and
/// a rank keeps its parent for as long as the parent lives.
pub struct Place {
    pub parent: Option<u32>,
    /// The children that it has only because others have died.
    pub adopted: Vec<u32>,
    /// The end of the largest block that it leads.
    pub end: u32,
}

impl Roster {
    /// # Panics
    /// If neither group holds `me`.
    pub fn new(groups: [Group; 2], me: Peer) -> Self {
        let mut roster = Self { groups, me: 0, dead: Ranks::default(), heard: 0 };
        roster.me = roster.rank_of(me).expect("a process belongs to its own communicators");
        roster
    }

    pub fn size(&self) -> u32 {
        (self.groups[0].size() + self.groups[1].size()) as u32
    }

    pub fn peer(&self, rank: u32) -> Peer {
        match (rank as usize).checked_sub(self.groups[0].size()) {
            Some(rank) => self.groups[1].peer(rank),
            None => self.groups[0].peer(rank as usize),
        }
    }

    pub fn rank_of(&self, peer: Peer) -> Option<u32> {
        let [first, second] = &self.groups;
        let rank = first.rank_of(peer).or_else(|| Some(first.size() + second.rank_of(peer)?))?;
        Some(rank as u32)
    }

    /// The group that this process is in.
    pub fn own_side(&self) -> usize {
        usize::from(self.me as usize >= self.groups[0].size())
    }

    /// The group whose flags it gets.
    pub fn target_side(&self) -> usize {
        if self.groups[1].is_empty() { 0 } else { 1 - self.own_side() }
    }

    pub fn spans_jobs(&self, job_size: usize) -> bool {
        !self.groups.iter().all(|group| group.is_within(job_size))
    }

    /// `failed` only grows at its end. True if a member is among the new ones.
    pub fn hear(&mut self, failed: &[Peer]) -> bool {
        let news: Ranks = failed[self.heard..].iter().filter_map(|&it| self.rank_of(it)).collect();
        self.heard = failed.len();
        self.dead.add(&news);
        news != Ranks::default()
    }

    pub fn place(&self) -> Place {
        let Self { me, ref dead, .. } = *self;
        let size = self.size();
        let mut place = Place { parent: None, adopted: Vec::new(), end: me + 1 };
        for half in (0..size.next_power_of_two().ilog2()).map(|level| 1 << level) {
            let start = me & !(2 * half - 1);
            let (middle, end) = (start + half, size.min(start + 2 * half));
            if me >= middle {
                place.parent = dead.first_missing(start..middle);
                if place.parent.is_some() {
                    break;
                }
            } else if let Some(child) = dead.first_missing(middle..end)
                && child & (child - 1) != me
            {
                place.adopted.push(child);
            }
            place.end = end;
        }
        place
    }
}
