use std::collections::BTreeMap;

use weft_pmi::watch::Condition;

use crate::wire::RankId;

/// What a rank has said.
#[derive(Clone, Debug)]
pub(super) enum Reply {
    None,
    OutsideMpi,
    Condition(Condition),
}

/// An entry for each rank that was asked.
pub(super) type Replies = BTreeMap<RankId, Reply>;
