//! What monitors tell each other about who is alive.

use serde::{Deserialize, Serialize};
use weft_pmi::watch::{RankSet, Stage, Suspicion};

/// One host of the job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(in crate::monitor) struct Member {
    pub name: String,
    /// Leads to its monitor, and tells it from the others.
    pub ticket: Vec<u8>,
    pub ranks: Vec<RankSet>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::monitor) enum Message {
    /// The first message from the end that has connected. It is repeated as ranks join.
    Here(Member),
    /// From the first monitor, once every rank has joined. A host's number is its place here.
    Roster(Vec<Member>),
    /// The sender leads, or follows the receiver.
    Heartbeat,
    Knowledge(Knowledge),
}

/// All that a monitor knows. It only grows, so it may be repeated, and may come in any order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::monitor) struct Knowledge {
    pub dead: Vec<RankSet>,
    /// The ranks that are to be killed.
    pub condemned: Vec<RankSet>,
    pub lost_hosts: Vec<usize>,
    pub passed: Option<Stage>,
    /// These two are about the sender's own ranks.
    pub reached: Option<Stage>,
    pub suspicions: Vec<(u32, Suspicion)>,
}
