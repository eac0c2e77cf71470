//! Allgather by hosts. Each block crosses the network once for each host, and not for each rank.

use std::ops::Range;

use super::crews::Crews;
use super::{Boxed, pipeline, segments_for};
use crate::Result;
use crate::collective::algorithm::allgather::allgather;
use crate::collective::algorithm::bcast::bcast;
use crate::collective::blocks::{Blocks, Partition, Ranges, Shares, row};
use crate::collective::hierarchy::Location;
use crate::collective::subcomm::Subcomm;
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;

/// Each pass costs a lane two more peers.
const MAX_PASSES: usize = 16;
const SHORTEST_PART: usize = 4 << 10;
/// Enough for every adapter of a host, and to make each lane's own copies a small part of its work.
const BUSY_LANES: usize = 32;

/// All the blocks, packed in the order of positions.
struct Packed<'a> {
    comm: &'a Subcomm<'a>,
    blocks: Blocks<'a>,
    /// Absent if the program's buffer is that already.
    copy: Option<Workspace<'a>>,
    /// Where each position's block starts, and the total. Empty if the blocks are equal.
    starts: Vec<usize>,
}

impl<'a> Packed<'a> {
    /// It then has the blocks of this host.
    async unsafe fn new(comm: &'a Subcomm<'a>, blocks: Blocks<'a>) -> Result<Self> {
        let hierarchy = comm.levels();
        let mut packed = Self { comm, blocks, copy: None, starts: Vec::new() };
        if !matches!(blocks, Blocks::Even(_)) {
            packed.starts.push(0);
            for position in 0..comm.size {
                let len = blocks.get(hierarchy.rank_at(position)).len();
                packed.starts.push(packed.starts[position] + len);
            }
        }
        let first = hierarchy.positions_of(hierarchy.me.host).start;
        if packed.in_place().is_none() {
            packed.copy = Some(Workspace::bytes(packed.start(comm.size))?);
            let own = first + hierarchy.me.local;
            comm.copy(blocks.get(comm.rank), packed.part(packed.bytes(own..own + 1)));
        }
        let range = |local| packed.bytes(first + local..first + local + 1);
        match blocks {
            Blocks::Even(_) => {
                allgather(&comm.host(), None, Blocks::Even(packed.part(range(0)))).await?
            }
            _ => packed.allgather(&comm.host(), &range).await?,
        }
        Ok(packed)
    }

    fn in_place(&self) -> Option<Buffer<'a>> {
        let Blocks::Even(first) = self.blocks else { return None };
        let memory = row(first, 0, self.comm.size).as_contiguous();
        memory.filter(|_| self.comm.levels().is_consecutive()).map(Buffer::from_memory)
    }

    fn start(&self, position: usize) -> usize {
        self.starts.get(position).copied().unwrap_or_else(|| position * self.blocks.get(0).len())
    }

    fn bytes(&self, positions: Range<usize>) -> Range<usize> {
        self.start(positions.start)..self.start(positions.end)
    }

    fn bytes_of_host(&self, host: usize) -> Range<usize> {
        self.bytes(self.comm.levels().positions_of(host))
    }

    fn whole(&self) -> Buffer<'_> {
        self.copy.as_ref().map(Workspace::buffer).or_else(|| self.in_place()).expect("one is there")
    }

    fn part(&self, bytes: Range<usize>) -> Buffer<'_> {
        self.whole().elements(bytes.start as isize, bytes.len())
    }

    /// Each rank of `comm` has its `range` of the bytes, and gets the others'.
    async unsafe fn allgather(
        &self,
        comm: &Subcomm<'_>,
        range: &(dyn Fn(usize) -> Range<usize> + Sync),
    ) -> Result<()> {
        let ranges = Ranges { whole: self.whole(), ranks: comm.size, range };
        allgather(comm, None, Blocks::Ranges(&ranges)).await
    }

    /// Gives the program the blocks.
    unsafe fn finish(&self) {
        for position in (0..self.comm.size).filter(|_| self.copy.is_some()) {
            let block = self.blocks.get(self.comm.levels().rank_at(position));
            self.comm.copy(self.part(self.bytes(position..position + 1)), block);
        }
    }
}

/// This rank's block is in place.
pub unsafe fn hierarchical<'a>(comm: &'a Subcomm<'a>, blocks: Blocks<'a>) -> Boxed<'a> {
    Box::pin(async move {
        let packed = Packed::new(comm, blocks).await?;
        let (leader, leaders) = comm.leaders(Location::default());
        if let Some(leaders) = &leaders {
            packed.allgather(leaders, &|host| packed.bytes_of_host(host)).await?;
        }
        bcast(&comm.host(), packed.whole(), leader).await?;
        packed.finish();
        Ok(())
    })
}

/// This rank's block is in place. Each host needs a rank for each host.
pub unsafe fn multileader<'a>(comm: &'a Subcomm<'a>, blocks: Blocks<'a>) -> Boxed<'a> {
    Box::pin(async move {
        let (hierarchy, packed) = (comm.levels(), Packed::new(comm, blocks).await?);
        let crews = Crews::new(comm, 1);
        let ends =
            crews.ends(|host| host.checked_sub(1).map_or(0, |it| packed.bytes_of_host(it).end));
        let shares = Partition::new(packed.whole(), Shares::Ending(&ends), hierarchy.neighbours);
        crews.finish_allgather(crews.start_allgather(&shares, true), &shares).await?;
        packed.finish();
        Ok(())
    })
}

/// This rank's block is in place. In a pass, each lane fetches one part of another host's blocks
/// straight from there. A host spreads the parts of one pass while those of the next arrive.
pub unsafe fn split_rail<'a>(comm: &'a Subcomm<'a>, blocks: Blocks<'a>) -> Boxed<'a> {
    Box::pin(async move {
        let (hierarchy, host, packed) =
            (comm.levels(), &comm.host(), &Packed::new(comm, blocks).await?);
        let (me, hosts, total) = (hierarchy.me.host, hierarchy.hosts(), packed.whole().len());
        let passes = segments_for(total, 8 << 10).min(MAX_PASSES);
        let parts =
            (total / hosts / SHORTEST_PART).clamp(1, (passes * BUSY_LANES).div_ceil(hosts - 1));
        let fetches = parts * (hosts - 1);
        let lanes = fetches.div_ceil(passes).min(hierarchy.narrowest);
        // How many hosts further on a lane fetches from in a pass, and which part.
        let fetch = |pass: usize, lane: usize| {
            let number = pass * lanes + lane;
            (number < fetches).then_some((number / parts + 1, number % parts))
        };
        let bytes = |host: usize, part: usize| {
            let all = packed.bytes_of_host(host % hosts);
            let part = Partition::even(packed.part(all.clone()), parts).elements_of(part);
            all.start + part.start..all.start + part.end
        };
        let between = |pass: usize| async move {
            if let Some(lane) = comm.lane(lanes)
                && let Some((distance, part)) =
                    hierarchy.own_lane(lanes).and_then(|it| fetch(pass, it))
            {
                let (send, into) =
                    (packed.part(bytes(me, part)), packed.part(bytes(me + distance, part)));
                lane.sendrecv(send, lane.before(distance), into, lane.after(distance)).await;
            }
            Ok(())
        };
        let holders = &Partition::in_lanes(Buffer::empty(), host.size, lanes);
        let within = |pass: usize| async move {
            let range = |local| match holders.lane_of(local).and_then(|lane| fetch(pass, lane)) {
                Some((distance, part)) => bytes(me + distance, part),
                None => 0..0,
            };
            packed.allgather(host, &range).await
        };
        pipeline(fetches.div_ceil(lanes), between, within).await?;
        packed.finish();
        Ok(())
    })
}
