//! What the processes tell each other when they make a window.

use std::future::poll_fn;
use std::pin::pin;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::parts::Part;
use super::table::PartTable;
use crate::Result;
use crate::collective::{Plain, widen};
use crate::comm::Comm;

/// It is short enough to travel in one cache line.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct PartInfo {
    pub size: usize,
    pub displacement_unit: usize,
    pub alignment: usize,
    pub host: u64,
    /// Not 0 if its part need not follow the one before without a gap.
    pub is_noncontiguous: u32,
    pub rank: u32,
}

/// What holds for all parts. A pair is the least and the greatest value.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Summary {
    greatest_size: usize,
    /// Of the parts that are not empty. With none, the least is above the greatest.
    units: [usize; 2],
    hosts: [u64; 2],
    /// The lowest rank whose part is not empty, or `usize::MAX`.
    first_used: usize,
    pub greatest_alignment: usize,
    are_noncontiguous: u64,
}

impl Summary {
    fn of(part: &PartInfo) -> Self {
        let (units, first_used) = match part.size {
            0 => ([usize::MAX, 0], usize::MAX),
            _ => ([part.displacement_unit; 2], part.rank as usize),
        };
        Self {
            greatest_size: part.size,
            units,
            hosts: [part.host; 2],
            first_used,
            greatest_alignment: part.alignment,
            are_noncontiguous: part.is_noncontiguous.into(),
        }
    }

    fn merge(self, other: Self) -> Self {
        Self {
            greatest_size: self.greatest_size.max(other.greatest_size),
            units: widen(self.units, other.units),
            hosts: widen(self.hosts, other.hosts),
            first_used: self.first_used.min(other.first_used),
            greatest_alignment: self.greatest_alignment.max(other.greatest_alignment),
            are_noncontiguous: self.are_noncontiguous.min(other.are_noncontiguous),
        }
    }

    pub fn is_on_one_host(&self) -> bool {
        self.hosts[0] == self.hosts[1]
    }

    pub fn are_noncontiguous(&self) -> bool {
        self.are_noncontiguous != 0
    }

    pub fn first_used(&self) -> Option<usize> {
        Some(self.first_used).filter(|&rank| rank != usize::MAX)
    }
}

/// A small window lists every part. A large one lists those that are mapped here, and all only if
/// their displacement units differ, since an origin needs the target's.
pub(super) struct Survey {
    pub summary: Summary,
    /// In rank order.
    pub listed: Vec<PartInfo>,
}

impl Survey {
    /// Collective. `maps_host` says whether the parts of a host will be mapped in all its processes.
    pub async fn take(comm: &Comm, own: PartInfo, maps_host: bool) -> Result<Self> {
        let exchange = comm.team().begin();
        if exchange.is_small() {
            let listed = exchange.allgather_value(own).await?;
            let summary = listed.iter().map(Summary::of).fold(Summary::of(&own), Summary::merge);
            return Ok(Self { summary, listed });
        }
        let summary = exchange.allreduce_value(Summary::of(&own), Summary::merge).await?;
        let listed =
            if summary.units[0] < summary.units[1] || (maps_host && summary.is_on_one_host()) {
                exchange.allgather_value(own).await?
            } else if maps_host {
                allgather_on_host(comm, own).await?
            } else {
                vec![own]
            };
        Ok(Self { summary, listed })
    }

    /// No part is mapped yet.
    pub fn table(&self) -> PartTable {
        let part =
            |it: &PartInfo| (it.rank as usize, Part::unmapped(it.size, it.displacement_unit));
        let unlisted = Part::unmapped(self.summary.greatest_size, self.summary.units[1].max(1));
        PartTable::sparse(self.listed.iter().map(part).collect(), unlisted)
    }
}

/// Collective. Gives the values of this host's processes, and is polled at every turn.
pub async fn allgather_on_host<T: Plain>(comm: &Comm, value: T) -> Result<Vec<T>> {
    let host = comm.split_by_host().await?;
    let exchange = host.team().begin();
    let mut gather = pin!(exchange.allgather_value(value));
    let gathered = poll_fn(|task| {
        // A death on another host may have kept a neighbour from ending the split.
        if comm.team().health().is_broken() {
            comm.process().progress.with_engine(|it| it.close_context(host.team().context()));
        }
        gather.as_mut().poll(task)
    });
    gathered.await.or_else(|error| comm.team().check().and(Err(error)))
}
