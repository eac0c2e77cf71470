//! Broadcasts through one leader on each host, or in slices over several lanes.

use super::{Boxed, pipeline, spread};
use crate::collective::algorithm::bcast::bcast;
use crate::collective::algorithm::segments::Segments;
use crate::collective::blocks::Partition;
use crate::collective::subcomm::{Batch, Subcomm};
use crate::datatype::Buffer;

/// Enough for every adapter of a host. The root has a peer for each.
const MAX_LANES: usize = 16;
const SHORTEST_SLICE: usize = 2 << 10;
const SEGMENTS: usize = 16;
const SEGMENT: std::ops::RangeInclusive<usize> = 64 << 10..=1 << 20;

pub unsafe fn hierarchical<'a>(
    comm: &'a Subcomm<'a>,
    buffer: Buffer<'a>,
    root: usize,
) -> Boxed<'a> {
    Box::pin(async move {
        let root = comm.levels().location(root);
        let (leader, leaders) = comm.leaders(root);
        if let Some(leaders) = &leaders {
            bcast(leaders, buffer, root.host).await?;
        }
        bcast(&comm.host(), buffer, leader).await
    })
}

/// The root sends each lane a slice of each segment, which goes down a tree of the other hosts.
/// Each lane's tree has other hosts inside, so every host sends about as much as it receives. A
/// host spreads one segment while the next arrives.
pub unsafe fn split_rail<'a>(comm: &'a Subcomm<'a>, buffer: Buffer<'a>, root: usize) -> Boxed<'a> {
    Box::pin(async move {
        let (hierarchy, host, source) = (comm.levels(), &comm.host(), comm.levels().location(root));
        let segment = (buffer.len() / SEGMENTS).clamp(*SEGMENT.start(), *SEGMENT.end());
        let lanes = (buffer.len() / SHORTEST_SLICE).clamp(1, hierarchy.narrowest.min(MAX_LANES));
        let (radix, others) = (lanes.clamp(2, 8), hierarchy.hosts() - 1);
        let segments = &Segments::new(buffer, segment)?;
        // The rank at a place in a lane's tree, which is a heap.
        let rank_at = |lane: usize, place: usize| {
            let number = (place + lane * others / lanes) % others;
            hierarchy.rank_in_lane((source.host + 1 + number) % (others + 1), lane, lanes)
        };
        let between = |index: usize| async move {
            let (slices, mut sends) = (Partition::even(segments.get(index), lanes), Batch::new());
            if comm.rank == root {
                segments.pack(comm, index);
                (0..lanes)
                    .for_each(|lane| sends.push(comm.isend(slices.share(lane), rank_at(lane, 0))));
            } else if let Some(lane) =
                hierarchy.own_lane(lanes).filter(|_| hierarchy.me.host != source.host)
            {
                let number = (hierarchy.me.host + others - source.host) % (others + 1);
                let place = (number + others - lane * others / lanes) % others;
                let parent = place.checked_sub(1).map_or(root, |it| rank_at(lane, it / radix));
                comm.recv(slices.share(lane), parent).await;
                for child in (radix * place + 1..others).take(radix) {
                    sends.push(comm.isend(slices.share(lane), rank_at(lane, child)));
                }
            }
            comm.wait_all(&mut sends).await;
            Ok(())
        };
        let within = |index: usize| async move {
            match hierarchy.me.host == source.host {
                true => bcast(host, segments.get(index), source.local).await?,
                false => {
                    spread(host, &Partition::in_lanes(segments.get(index), host.size, lanes))
                        .await?
                }
            }
            if comm.rank != root {
                segments.unpack(comm, index);
            }
            Ok(())
        };
        pipeline(segments.count(), between, within).await
    })
}
