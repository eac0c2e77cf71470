//! Alltoall in which all of a host's blocks for one rank travel in one message.

use super::{Boxed, Rows};
use crate::collective::algorithm::alltoall::without_workspace;
use crate::collective::blocks::row;
use crate::collective::subcomm::{Batch, Subcomm};
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;

/// The most destinations that a rank serves in a round. Two rounds are in flight.
const MAX_SERVED: usize = 16;
/// The network is idle during the first.
const MIN_ROUNDS: usize = 8;
const LONGEST_ROUND: usize = 32 << 10;

/// `send` and `into` are the first of equal blocks, and may be the same.
///
/// A host goes through the other hosts' positions from its own on. In a round, each of its ranks
/// serves a few of them: an alltoall on the host brings it their blocks, which it sends on.
pub unsafe fn hierarchical<'a>(
    comm: &'a Subcomm<'a>,
    send: Buffer<'a>,
    into: Buffer<'a>,
) -> Boxed<'a> {
    Box::pin(async move {
        let (hierarchy, host, block) = (comm.levels(), comm.host(), send.len());
        let (outgoing, incoming) = (Rows::new(comm, send, block), Rows::new(comm, into, block));
        let here = hierarchy.positions_of(hierarchy.me.host);
        let served = (LONGEST_ROUND / (hierarchy.widest * block).max(1))
            .min((comm.size - hierarchy.widest).div_ceil(MIN_ROUNDS * hierarchy.widest))
            .clamp(1, MAX_SERVED);
        let round = served * host.size;
        let room = Workspace::bytes(4 * round * block)?;
        let area = |index: usize| room.part(index * round * block, round * block);
        let is_direct = incoming.are_adjacent() && send.origin() != into.origin();
        let staged = Workspace::bytes(if is_direct { 0 } else { comm.size * block })?;
        let stage = |positions: std::ops::Range<usize>| {
            staged.part(positions.start * block, positions.len() * block)
        };
        let others = || {
            (0..hierarchy.hosts())
                .filter(|&it| it != hierarchy.me.host)
                .map(|it| (it, hierarchy.positions_of(it)))
        };

        // Other hosts reach this rank in any of their rounds, so all receives are posted first.
        let (mut receives, mut sends) = (Batch::new(), Batch::new());
        for (other, there) in others() {
            let offset = (here.start + hierarchy.me.local + comm.size - there.end) % comm.size;
            let from = hierarchy.rank_on(other, offset / served % there.len());
            let place = if is_direct { row(into, there.start, there.len()) } else { stage(there) };
            receives.push(comm.irecv(place, from));
        }
        let (mut earlier, end) = (Batch::new(), here.start + comm.size);
        for (index, first) in (here.end..end).step_by(round).enumerate() {
            let (by_server, by_source, by_destination) = (area(0), area(1), area(2 + index % 2));
            outgoing.pack(first..end.min(first + round), by_server);
            let [send, into] = [by_server, by_source].map(|it| it.elements(0, served * block));
            without_workspace(&host, send, into).await;
            comm.wait_all(&mut earlier).await;
            std::mem::swap(&mut earlier, &mut sends);
            comm.transpose(by_source, by_destination, host.size, served);
            for (place, position) in (first + host.rank * served..end).take(served).enumerate() {
                let message = row(by_destination.elements(0, host.size * block), place, 1);
                sends.push(comm.isend(message, hierarchy.rank_at(position % comm.size)));
            }
        }
        outgoing.pack(here.clone(), area(0));
        without_workspace(&host, area(0).elements(0, block), area(1).elements(0, block)).await;
        incoming.unpack(here, area(1));
        for batch in [&mut earlier, &mut sends, &mut receives] {
            comm.wait_all(batch).await;
        }
        others()
            .filter(|_| !is_direct)
            .for_each(|(_, there)| incoming.unpack(there.clone(), stage(there)));
        Ok(())
    })
}
