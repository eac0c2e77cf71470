//! Empty blocks do not travel, so a sparse exchange connects only the ranks that have data.

use super::powers_of_two;
use crate::Result;
use crate::collective::blocks::{Blocks, row};
use crate::collective::link::{Link, Transfers, WINDOW};
use crate::collective::selection::{self, Alltoall};
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;

/// `send` is `None` if the blocks of `into` are sent and replaced.
pub async fn alltoall(link: &Link<'_>, send: Option<Blocks<'_>>, into: Blocks<'_>) -> Result<()> {
    if let (Blocks::Even(send), Blocks::Even(into)) = (send.unwrap_or(into), into)
        && let Alltoall::Bruck = selection::alltoall(link.size(), into.len())
    {
        return bruck(link, send, into).await;
    }
    let Some(send) = send else { return swap_in_place(link, into).await };
    let copy_own = || link.copy(send.get(link.rank), into.get(link.rank));
    pairwise(link, send, into, 1..link.size(), copy_own).await;
    Ok(())
}

/// Sends to the rank at each of `distances` and receives from as far back, a window at a time.
///
/// Ranks go round at `distances.end`, which between two groups is the larger one's size.
/// `meanwhile` runs while the last window is under way.
pub async fn pairwise(
    link: &Link<'_>,
    send: Blocks<'_>,
    into: Blocks<'_>,
    distances: std::ops::Range<usize>,
    meanwhile: impl FnOnce(),
) {
    let circle = distances.end;
    let mut transfers = Transfers::new();
    for start in distances.step_by(WINDOW) {
        link.finish_all(&mut transfers).await;
        let window = start..circle.min(start + WINDOW);
        for distance in window.clone() {
            let from = (link.rank + circle - distance) % circle;
            if from < link.size() && !into.get(from).is_empty() {
                transfers.push(link.start_receive_at_most(into.get(from), from));
            }
        }
        for distance in window {
            let to = (link.rank + distance) % circle;
            if to < link.size() && !send.get(to).is_empty() {
                transfers.push(link.start_send_own(send.get(to), to));
            }
        }
    }
    meanwhile();
    link.finish_all(&mut transfers).await;
}

/// In each round, the ranks whose sum is the round's number swap.
async fn swap_in_place(link: &Link<'_>, blocks: Blocks<'_>) -> Result<()> {
    let size = link.size();
    let largest = (0..size).map(|rank| blocks.get(rank).len()).max().unwrap_or(0);
    let outgoing = Workspace::bytes(largest)?;
    for round in 0..size {
        let partner = (round + size - link.rank) % size;
        let block = blocks.get(partner);
        if partner != link.rank && !block.is_empty() {
            let send = outgoing.part(0, block.len());
            link.copy(block, send);
            let sending = link.start_send_own(send, partner);
            link.receive(block, partner).await;
            link.finish(sending).await;
        }
    }
    Ok(())
}

/// Slot `i` holds a block that must travel `i` places. Each step moves it by one bit of `i`.
async fn bruck(link: &Link<'_>, send: Buffer<'_>, into: Buffer<'_>) -> Result<()> {
    let (size, block) = (link.size(), into.len());
    let half = size / 2 * block;
    let memory = Workspace::bytes(size * block + 2 * half)?;
    let slots = |first, count| memory.part(first * block, count * block);
    let (outgoing, incoming) = (size, size + size / 2);
    for slot in 0..size {
        link.copy(row(send, link.after(slot), 1), slots(slot, 1));
    }
    for bit in powers_of_two(size) {
        // The slots that have this bit come in runs.
        let runs = || (bit..size).step_by(2 * bit).map(|first| (first, bit.min(size - first)));
        let mut moved = 0;
        for (first, count) in runs() {
            link.copy(slots(first, count), slots(outgoing + moved, count));
            moved += count;
        }
        let (to, from) = (link.after(bit), link.before(bit));
        link.send_receive(slots(outgoing, moved), to, slots(incoming, moved), from).await;
        moved = 0;
        for (first, count) in runs() {
            link.copy(slots(incoming + moved, count), slots(first, count));
            moved += count;
        }
    }
    for slot in 0..size {
        link.copy(slots(slot, 1), row(into, link.before(slot), 1));
    }
    Ok(())
}
