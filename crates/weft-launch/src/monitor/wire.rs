//! The protocol between the first monitor and the others.

use serde::{Deserialize, Serialize};
use weft_counters::Reading;
use weft_pmi::watch::{Crash, Path, Profile, RankState, Request};

use crate::stacks::Stacks;

/// The byte after the handshake, if the stream is to carry these messages.
pub(super) const FOR_MESSAGES: u8 = 0;
/// And if it only asks for the text of `weft status`.
pub(super) const FOR_STATUS: u8 = 1;
/// And for that of `weft status --stacks`.
pub(super) const FOR_STACKS: u8 = 2;
/// And if it carries the messages of [`super::membership`].
pub(super) const FOR_MEMBERSHIP: u8 = 3;

/// One connection. A host that reconnects gets a new number.
pub(crate) type LinkId = u64;

/// The first monitor's own ranks.
pub(crate) const OWN_HOST: LinkId = 0;

/// Towards the first monitor.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Up {
    /// These ranks are on the host of this name.
    Joined(String, Vec<u32>),
    Left(u32),
    RankState(u32, u64, RankState),
    /// Those from this host that have not been reported yet, and one of its ranks.
    Paths(u32, Vec<Path>),
    /// With the host's name. It comes before the host's first profile.
    CounterGrowth(String, Reading),
    Profile(u32, Profile),
    /// The rank waits for [`Down::ReleaseCrashed`].
    Crashed(u32, Crash),
    Stacks(u64, Stacks),
}

/// From the first monitor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Down {
    /// For one rank, or for all.
    Request(Option<u32>, Request),
    /// With the number of the query, and for one rank or for all.
    QueryStacks(u64, Option<u32>),
    /// Let the ranks that have crashed die.
    ReleaseCrashed,
    /// The report has been printed, so the ranks may leave.
    Finish,
}
