//! Collective communication.
//!
//! Each declaration yields the blocking, nonblocking and persistent function. An argument that is
//! not significant on the calling rank is never looked at.

pub mod all;
mod arguments;
pub mod neighbor;
pub mod reduction;
pub mod rooted;

use weft_check::collective::Checked;
use weft_core::collective::Call;

use crate::prelude::*;

/// Which of a collective's three functions was called, with the arguments that only it has.
pub enum Timing {
    Blocking,
    Nonblocking(Out<Request>),
    /// No hint applies to a collective.
    Persistent(Option<Ref<Info>>, Out<Request>),
}

impl Timing {
    #[inline(always)]
    fn run(
        self,
        comm: &Comm,
        start: impl FnOnce(Checked<'_>) -> Result<Option<Request>>,
    ) -> Result<()> {
        let (call, request) = match self {
            Self::Blocking => (Call::Blocking(comm.team()), None),
            Self::Nonblocking(request) => (Call::Nonblocking(comm.shared_team()), Some(request)),
            Self::Persistent(_, request) => (Call::Persistent(comm.shared_team()), Some(request)),
        };
        start(Checked(call))?.zip(request).map_or(Ok(()), |(started, request)| request.set(started))
    }
}
