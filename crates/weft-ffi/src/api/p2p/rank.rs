//! The rank at the other end of a message.

use weft_core::p2p::{Dest, Source};

use crate::prelude::*;

#[inline(always)]
fn member(comm: &Comm, rank: Int) -> Result<usize> {
    rank.below(comm.team().targets().size(), ErrorClass::Rank)
}

#[inline(always)]
pub fn dest_in(comm: &Comm, dest: Int) -> Result<Dest> {
    if dest.is(MPI_PROC_NULL) { Ok(Dest::Null) } else { member(comm, dest).map(Dest::Rank) }
}

#[inline(always)]
pub fn source_in(comm: &Comm, source: Int) -> Result<Source> {
    if source.is(MPI_ANY_SOURCE) {
        Ok(Source::Any)
    } else if source.is(MPI_PROC_NULL) {
        Ok(Source::Null)
    } else {
        member(comm, source).map(Source::Rank)
    }
}
