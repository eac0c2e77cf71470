//! Reductions in which each lane takes a share of the vector between hosts.
//!
//! Short data has one lane. In every function here, `input` may be `result` itself.

use super::{Boxed, overlap, segments_for, spread};
use crate::Result;
use crate::collective::algorithm::{
    allreduce, barrier, bcast, gather, reduce, reduce_scatter, scatter,
};
use crate::collective::blocks::{Blocks, Partition, Shares};
use crate::collective::hierarchy::{Hierarchy, Location};
use crate::collective::subcomm::Subcomm;
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;
use crate::op::Op;

const SHORTEST_SHARE: usize = 2 << 10;

fn lanes_for(hierarchy: &Hierarchy, vector: Buffer<'_>) -> usize {
    (vector.len() / SHORTEST_SHARE).min(vector.count()).clamp(1, hierarchy.narrowest)
}

/// Leaves each lane's rank with the host's reduction of its share.
async unsafe fn collect(
    host: &Subcomm<'_>,
    input: &Partition<'_>,
    share: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    match input.lanes {
        1 => reduce::reduce(host, input.whole, share, op, 0).await,
        _ => reduce_scatter::reduce_scatter(host, input, share, op).await,
    }
}

pub unsafe fn barrier<'a>(comm: &'a Subcomm<'a>) -> Boxed<'a> {
    Box::pin(async move {
        let (host, (leader, leaders)) = (comm.host(), comm.leaders(Location::default()));
        reduce::reduce(&host, barrier::NOTHING, barrier::NOTHING, &barrier::ANY_OP, leader).await?;
        if let Some(leaders) = &leaders {
            barrier::barrier(leaders).await?;
        }
        bcast::bcast(&host, barrier::NOTHING, leader).await
    })
}

/// While the lanes reduce one segment, a host spreads the one before. It collects a segment with
/// nothing beside it, since in a ring each rank's delay would hold up all the others.
pub unsafe fn allreduce<'a>(
    comm: &'a Subcomm<'a>,
    input: Buffer<'a>,
    result: Buffer<'a>,
    op: &'a Op,
) -> Boxed<'a> {
    Box::pin(async move {
        let (hierarchy, host) = (comm.levels(), &comm.host());
        let overhead = hierarchy.widest.max(64) * SHORTEST_SHARE;
        let segments = segments_for(input.len(), overhead).min(input.count().max(1));
        let lanes = lanes_for(hierarchy, Partition::even(input, segments).share(segments - 1));
        let shares = |vector, index| {
            Partition::in_lanes(Partition::even(vector, segments).share(index), host.size, lanes)
        };
        let own = |index| shares(result, index).share(host.rank);
        for index in 0..segments {
            collect(host, &shares(input, index), own(index), op).await?;
            let between = async {
                match comm.lane(lanes) {
                    Some(lane) => allreduce::allreduce(&lane, own(index), own(index), op).await,
                    None => Ok(()),
                }
            };
            let within = async {
                if index > 0 { spread(host, &shares(result, index - 1)).await } else { Ok(()) }
            };
            overlap(between, within).await?;
        }
        spread(host, &shares(result, segments - 1)).await
    })
}

/// `result` counts only at the root.
pub unsafe fn reduce<'a>(
    comm: &'a Subcomm<'a>,
    input: Buffer<'a>,
    result: Buffer<'a>,
    op: &'a Op,
    root: usize,
) -> Boxed<'a> {
    Box::pin(async move {
        let (hierarchy, host, is_root) = (comm.levels(), comm.host(), comm.rank == root);
        let (root, lanes) = (hierarchy.location(root), lanes_for(hierarchy, input));
        let [inputs, results] = [input, result].map(|it| Partition::in_lanes(it, host.size, lanes));
        // With one lane, the root itself is in it.
        let (leader, leaders) = comm.leaders(root);
        let (lane, count) = match lanes {
            1 => (leaders, if host.rank == leader { input.count() } else { 0 }),
            _ => (comm.lane(lanes), inputs.share(host.rank).count()),
        };
        let room = Workspace::like(input.elements(0, if is_root { 0 } else { count }))?;
        let share = match (is_root, lanes) {
            (false, _) => room.buffer(),
            (true, 1) => result,
            (true, _) => results.share(host.rank),
        };
        match lanes {
            1 => reduce::reduce(&host, input, share, op, leader).await?,
            _ => reduce_scatter::reduce_scatter(&host, &inputs, share, op).await?,
        }
        if let Some(lane) = &lane {
            reduce::reduce(lane, share, share, op, root.host).await?;
        }
        if lanes > 1 && hierarchy.me.host == root.host {
            gather::shares(&host, share, &results, root.local).await;
        }
        Ok(())
    })
}

/// The vector is sorted by lane, and within that by host. A lane's rank stands for itself and for
/// those up to the next lane's, and hands them their shares at the end.
pub unsafe fn reduce_scatter<'a>(
    comm: &'a Subcomm<'a>,
    input: &'a Partition<'a>,
    result: Buffer<'a>,
    op: &'a Op,
) -> Boxed<'a> {
    Box::pin(async move {
        let (hierarchy, host, datatype) = (comm.levels(), comm.host(), input.whole.datatype());
        let (me, lanes) = (hierarchy.me, hierarchy.narrowest);
        let (own_lane, sorted) = (hierarchy.nearest_lane(lanes), Workspace::like(input.whole)?);
        // Where the lanes end, the hosts within this lane, and the ranks within this host's part.
        let (mut lane_ends, mut host_ends, mut rank_ends, mut end) = (vec![], vec![], vec![], 0);
        for lane in 0..lanes {
            let lane_start = end;
            for other in 0..hierarchy.hosts() {
                let host_start = end;
                for local in hierarchy.span_of_lane(other, lane, lanes) {
                    let share = input.share(hierarchy.rank_on(other, local));
                    comm.copy(share, sorted.part(end, share.count()));
                    end += share.count();
                    rank_ends
                        .extend(((lane, other) == (own_lane, me.host)).then_some(end - host_start));
                }
                host_ends.extend((lane == own_lane).then_some(end - lane_start));
            }
            lane_ends.push(end);
        }
        let by_lane = Partition {
            lanes,
            ..Partition::new(sorted.buffer(), Shares::Ending(&lane_ends), host.size)
        };
        let by_host =
            Partition::new(by_lane.share(host.rank), Shares::Ending(&host_ends), hierarchy.hosts());
        collect(&host, &by_lane, by_host.whole, op).await?;
        let mut own = Buffer::at(sorted.buffer().origin(), 0, datatype);
        if let Some(lane) = &comm.lane(lanes) {
            own = by_host.share(me.host);
            reduce_scatter::reduce_scatter(lane, &by_host, own, op).await?;
        }
        let run = comm.run_on_host(hierarchy.span_of_lane(me.host, own_lane, lanes));
        let by_rank = Partition::new(own, Shares::Ending(&rank_ends), run.size);
        scatter::linear(&run, Blocks::Partition(&by_rank), Some(result), 0).await;
        Ok(())
    })
}
