use std::collections::BTreeMap;

use weft_pmi::watch::RankState;

use crate::wire::RankId;

/// A rank's reply to a query.
#[derive(Clone, Debug)]
pub(super) enum Reply {
    None,
    OutsideMpi,
    RankState(RankState),
}

/// An entry for each rank that was asked.
pub(super) type Replies = BTreeMap<RankId, Reply>;
