//! Alltoall in which all of a host's blocks for one rank travel in one message.

use super::{Boxed, Rows};
use crate::collective::algorithm::alltoall::without_workspace;
use crate::collective::blocks::row;
use crate::collective::subcomm::{Batch, Subcomm};
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;

/// The most destinations that a rank serves in a round. Two rounds are in flight.
const MAX_SERVED: usize = 16;
/// The network has little to do during the first.
const MIN_ROUNDS: usize = 8;
const LONGEST_ROUND: usize = 32 << 10;

/// A host takes about as long over a round as its port over this many blocks from each rank. So
/// each rank first sends its own blocks for this many rounds, unless they are short.
const EARLY_ROUNDS: usize = 6;
const SHORT_BLOCK: usize = 1 << 10;

/// Nothing hides the copy of the last message at its receiver, so it goes in this many parts. A longer
/// one than this is not copied.
const LAST_MESSAGES: usize = 8;
const LONGEST_CUT: usize = 128 << 10;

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
        // The blocks for one destination are a message as they come, so they stay for two more rounds.
        let by_source = |index: usize| area(if served == 1 { 1 + index % 3 } else { 1 });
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

        let early_rounds = if served == 1 && block > SHORT_BLOCK { EARLY_ROUNDS } else { 0 };
        // Whose blocks are in each message that a server among `ranks` sends in round `index`.
        let messages = |index: usize, server: usize, ranks: usize| {
            let is_last = (index + 2) * ranks > comm.size - 1;
            let is_cut = early_rounds > 0 && is_last && ranks * block <= LONGEST_CUT;
            let longest = if is_cut { ranks.div_ceil(LAST_MESSAGES) } else { ranks };
            let own = if index < early_rounds { server..server + 1 } else { 0..0 };
            [0..own.start, own.end..ranks].into_iter().flat_map(move |all| {
                all.clone().step_by(longest).map(move |first| first..all.end.min(first + longest))
            })
        };

        // Other hosts reach this rank in any of their rounds, so all receives are posted first.
        let (mut receives, mut early, mut sends) = (Batch::new(), Batch::new(), Batch::new());
        for (other, there) in others() {
            let offset = (here.start + hierarchy.me.local + comm.size - there.end) % comm.size;
            let (index, server) = (offset / served / there.len(), offset / served % there.len());
            let own = (index < early_rounds).then_some(server..server + 1);
            for sources in own.into_iter().chain(messages(index, server, there.len())) {
                let (start, len) = (there.start + sources.start, sources.len());
                let place =
                    if is_direct { row(into, start, len) } else { stage(start..start + len) };
                receives.push(comm.irecv(place, hierarchy.rank_on(other, server)));
            }
        }
        let (mut earlier, end) = (Batch::new(), here.start + comm.size);
        for position in (here.end + host.rank..end).step_by(round).take(early_rounds) {
            let to = hierarchy.rank_at(position % comm.size);
            early.push(comm.isend_input(row(send, to, 1), to));
        }
        for (index, first) in (here.end..end).step_by(round).enumerate() {
            let by_server = match outgoing.are_adjacent() && first % comm.size + round <= comm.size
            {
                true => row(send, first % comm.size, served),
                false => {
                    outgoing.pack(first..end.min(first + round), area(0));
                    area(0).elements(0, served * block)
                }
            };
            let by_source = by_source(index);
            let by_destination = if served == 1 { by_source } else { area(2 + index % 2) };
            without_workspace(&host, by_server, by_source.elements(0, served * block)).await;
            comm.wait_all(&mut earlier).await;
            std::mem::swap(&mut earlier, &mut sends);
            if served > 1 {
                comm.transpose(by_source, by_destination, host.size, served);
            }
            for (place, position) in (first + host.rank * served..end).take(served).enumerate() {
                let blocks = by_destination.elements((place * host.size * block) as isize, block);
                for sources in messages(index, host.rank, host.size) {
                    let message = row(blocks, sources.start, sources.len());
                    sends.push(comm.isend(message, hierarchy.rank_at(position % comm.size)));
                }
            }
        }
        outgoing.pack(here.clone(), area(0));
        let local = by_source((end - here.end).div_ceil(round));
        without_workspace(&host, area(0).elements(0, block), local.elements(0, block)).await;
        incoming.unpack(here, local);
        for batch in [&mut early, &mut earlier, &mut sends, &mut receives] {
            comm.wait_all(batch).await;
        }
        others()
            .filter(|_| !is_direct)
            .for_each(|(_, there)| incoming.unpack(there.clone(), stage(there)));
        Ok(())
    })
}
