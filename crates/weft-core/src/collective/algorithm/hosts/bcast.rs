//! Broadcasts through one leader on each host, or in slices over several lanes.

use super::{Boxed, pipeline, segments_for, spread};
use crate::collective::algorithm::bcast::bcast;
use crate::collective::algorithm::segments::Segments;
use crate::collective::blocks::Partition;
use crate::collective::subcomm::{Batch, Subcomm};
use crate::datatype::Buffer;

const SHORTEST_SLICE: usize = 2 << 10;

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

/// Each lane takes a slice of each segment from the root's host down a tree of the others. Each
/// lane's tree has other hosts inside, so every host sends about as much as it receives. A host
/// spreads one segment while another is on its way.
pub unsafe fn split_rail<'a>(comm: &'a Subcomm<'a>, buffer: Buffer<'a>, root: usize) -> Boxed<'a> {
    Box::pin(async move {
        let (hierarchy, host, source) = (comm.levels(), &comm.host(), comm.levels().location(root));
        let segment = buffer.len().div_ceil(segments_for(buffer.len(), 16 << 10)).max(1);
        let lanes = (segment / SHORTEST_SLICE).clamp(1, hierarchy.narrowest);
        // A wide tree is short, but keeps its inner ranks from their host's work in every segment.
        let widest = if buffer.len() > 2 * segment { 4 } else { 8 };
        let (radix, others) = (lanes.clamp(2, widest), hierarchy.hosts() - 1);
        let segments = &Segments::new(buffer, segment)?;
        let is_source = hierarchy.me.host == source.host;
        let between = |index: usize| async move {
            let (Some(lane), Some(number)) = (comm.lane(lanes), hierarchy.own_lane(lanes)) else {
                return Ok(());
            };
            // The other hosts are a heap, whose top is this many hosts after the root's.
            let top = 1 + number * others / lanes;
            let host_at = |place: usize| (source.host + 1 + (top - 1 + place) % others) % lane.size;
            let slice = Partition::even(segments.get(index), lanes).share(number);
            if is_source {
                lane.send(slice, host_at(0)).await;
                return Ok(());
            }
            let place = (lane.relative_rank(source.host) + others - top) % others;
            lane.recv(slice, place.checked_sub(1).map_or(source.host, |it| host_at(it / radix)))
                .await;
            let mut sends = Batch::new();
            for child in (radix * place + 1..others).take(radix) {
                sends.push(lane.isend(slice, host_at(child)));
            }
            lane.wait_all(&mut sends).await;
            Ok(())
        };
        let within = |index: usize| async move {
            if comm.rank == root {
                segments.pack(comm, index);
            }
            match is_source {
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
        match is_source {
            true => pipeline(segments.count(), within, between).await,
            false => pipeline(segments.count(), between, within).await,
        }
    })
}
