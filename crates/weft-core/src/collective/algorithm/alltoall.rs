//! Empty blocks do not travel, so a sparse exchange connects only the ranks that have data.

use super::{hosts, powers_of_two, shared};
use crate::Result;
use crate::collective::blocks::{Blocks, row};
use crate::collective::selection::{Alltoall, Select, Shape};
use crate::collective::subcomm::{Batch, Subcomm, WINDOW};
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;

/// `send` is `None` if the blocks of `into` are sent and replaced.
pub async unsafe fn alltoall(
    comm: &Subcomm<'_>,
    send: Option<Blocks<'_>>,
    into: Blocks<'_>,
) -> Result<()> {
    if let (Blocks::Even(send), Blocks::Even(into)) = (send.unwrap_or(into), into) {
        match Alltoall::select(comm, Shape::of(comm, send.len())) {
            Alltoall::Bruck => return bruck(comm, send, into).await,
            Alltoall::Shared => {
                shared::movement::alltoall(comm.shm(), send, into).await;
                return Ok(());
            }
            Alltoall::Hierarchical => return hosts::alltoall::hierarchical(comm, send, into).await,
            Alltoall::Pairwise => {}
        }
    }
    let Some(send) = send else { return swap_in_place(comm, into).await };
    pairwise_in_group(comm, send, into).await;
    Ok(())
}

/// Of equal blocks in separate buffers. It cannot fail to start, so other messages may be in flight.
pub async unsafe fn without_workspace(comm: &Subcomm<'_>, send: Buffer<'_>, into: Buffer<'_>) {
    match Alltoall::Shared.is_possible(Shape::of(comm, send.len())) {
        true => shared::movement::alltoall(comm.shm(), send, into).await,
        false => pairwise_in_group(comm, Blocks::Even(send), Blocks::Even(into)).await,
    }
}

async unsafe fn pairwise_in_group(comm: &Subcomm<'_>, send: Blocks<'_>, into: Blocks<'_>) {
    let copy_own = || comm.copy(send.get(comm.rank), into.get(comm.rank));
    pairwise(comm, send, into, 1..comm.size, copy_own).await;
}

/// Sends to the rank at each of `distances` and receives from as far back, a window at a time.
///
/// Ranks wrap around at `distances.end`, which between two groups is the larger one's size.
/// `meanwhile` runs while the last window is under way.
pub async unsafe fn pairwise(
    comm: &Subcomm<'_>,
    send: Blocks<'_>,
    into: Blocks<'_>,
    distances: std::ops::Range<usize>,
    meanwhile: impl FnOnce(),
) {
    let modulus = distances.end;
    let mut batch = Batch::new();
    for start in distances.step_by(WINDOW) {
        comm.wait_all(&mut batch).await;
        let window = start..modulus.min(start + WINDOW);
        for distance in window.clone() {
            let from = (comm.rank + modulus - distance) % modulus;
            if from < comm.size && !into.get(from).is_empty() {
                batch.push(comm.irecv_at_most(into.get(from), from));
            }
        }
        for distance in window {
            let to = (comm.rank + distance) % modulus;
            if to < comm.size && !send.get(to).is_empty() {
                batch.push(comm.isend_input(send.get(to), to));
            }
        }
    }
    meanwhile();
    comm.wait_all(&mut batch).await;
}

/// In each round, the ranks whose sum is the round's number swap.
async unsafe fn swap_in_place(comm: &Subcomm<'_>, blocks: Blocks<'_>) -> Result<()> {
    let size = comm.size;
    let outgoing = Workspace::bytes(blocks.longest(size))?;
    for round in 0..size {
        let partner = (round + size - comm.rank) % size;
        let block = blocks.get(partner);
        if partner != comm.rank && !block.is_empty() {
            let send = outgoing.part(0, block.len());
            comm.copy(block, send);
            let sending = comm.isend_input(send, partner);
            comm.recv(block, partner).await;
            comm.wait(sending).await;
        }
    }
    Ok(())
}

/// Slot `i` holds a block that must travel `i` places. Each step moves it by one bit of `i`.
async unsafe fn bruck(comm: &Subcomm<'_>, send: Buffer<'_>, into: Buffer<'_>) -> Result<()> {
    let (size, block) = (comm.size, send.len());
    let half = size / 2 * block;
    let memory = Workspace::bytes(size * block + 2 * half)?;
    let slots = |first, count| memory.part(first * block, count * block);
    let (outgoing, incoming) = (size, size + size / 2);
    for slot in 0..size {
        comm.copy(row(send, comm.after(slot), 1), slots(slot, 1));
    }
    for bit in powers_of_two(size) {
        // The slots that have this bit come in runs.
        let runs = || (bit..size).step_by(2 * bit).map(|first| (first, bit.min(size - first)));
        let mut moved = 0;
        for (first, count) in runs() {
            comm.copy(slots(first, count), slots(outgoing + moved, count));
            moved += count;
        }
        let (to, from) = (comm.after(bit), comm.before(bit));
        comm.sendrecv(slots(outgoing, moved), to, slots(incoming, moved), from).await;
        moved = 0;
        for (first, count) in runs() {
            comm.copy(slots(incoming + moved, count), slots(first, count));
            moved += count;
        }
    }
    for slot in 0..size {
        comm.copy(slots(slot, 1), row(into, comm.before(slot), 1));
    }
    Ok(())
}
