//! What members tell each other about one communicator.

use serde::{Deserialize, Serialize};
use weft_transport::Peer;

use super::ranks::Ranks;

#[derive(Serialize, Deserialize)]
pub enum Notice {
    /// The communicator is revoked. With a number of jumps, the sender wants `Covered` once the
    /// receiver has made as many.
    Revoke(Option<u32>),
    /// This many members, from the sender on, know of the revocation or are dead.
    Covered(u32),
    /// The sender has noted the revocation, but does not hold the communicator and cannot spread it.
    Absent,
    /// The contributions of a subtree to the agreement with this number.
    Report(u64, Tally),
    /// A new parent asks for the decision that its child may have had from the old one.
    Query(u64),
    Decided(u64, Decision),
}

impl Notice {
    /// That of the agreement which it is about.
    pub fn number(&self) -> Option<u64> {
        match *self {
            Self::Report(number, _) | Self::Query(number) | Self::Decided(number, _) => {
                Some(number)
            }
            Self::Revoke(_) | Self::Covered(_) | Self::Absent => None,
        }
    }
}

/// Notices that are yet to be sent.
pub type Outbox = Vec<(Peer, Notice)>;

/// Contributions, combined. Counting one twice changes nothing, so orphans can report again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tally {
    pub contributors: Ranks,
    /// The AND over each group.
    pub flags: [i32; 2],
    /// The deaths that any contributor knew of.
    pub failed: Ranks,
    /// Those that all had acknowledged.
    pub acknowledged: Ranks,
    /// Any had seen the communicator revoked.
    pub is_revoked: bool,
    /// All had decided every agreement before this one.
    pub oldest_open: u64,
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        self.contributors.add(&other.contributors);
        self.flags = [0, 1].map(|side| self.flags[side] & other.flags[side]);
        self.failed.add(&other.failed);
        self.acknowledged = self.acknowledged.intersection(&other.acknowledged);
        self.is_revoked |= other.is_revoked;
        self.oldest_open = self.oldest_open.min(other.oldest_open);
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Decision {
    pub flags: [i32; 2],
    /// Those that did not contribute, and those that a contributor knew to be dead.
    pub failed: Ranks,
    /// Some contributor had not acknowledged all of them.
    pub has_new_failures: bool,
    pub is_revoked: bool,
    pub oldest_open: u64,
    /// The offer of the root that decided. A root that dies with its decision may already have sent
    /// messages in that context, so the next root must not choose the same.
    pub context: u64,
}
