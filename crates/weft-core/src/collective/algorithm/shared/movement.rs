//! Broadcast, gather, scatter and alltoall in shared memory. Data is posted once however many read it.

use super::{CHUNK, pieces};
use crate::collective::blocks::row;
use crate::collective::shared::{Post, Shm};
use crate::datatype::Buffer;

/// Up to here a broadcast goes down the tree, so that few cores wait for each cache line. Beyond
/// it, a relay's second copy costs more, and all read the root's post.
const LONGEST_RELAYED: usize = 256;

/// The others follow the root's posts, whatever their own lengths.
#[inline(always)]
pub unsafe fn bcast(shm: Shm<'_>, buffer: Buffer<'_>, root: usize) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        let (comm, tree, len) = (shm.comm, &shm.arena.nearest, buffer.len());
        if comm.rank == root {
            // Shorter pieces let the readers start sooner.
            let piece = (len / 8).clamp(CHUNK / 8, CHUNK).next_power_of_two();
            for bytes in pieces(len, piece) {
                let step = shm.advance(1);
                let moved = shm.post(step, buffer, bytes, shm.everyone()).await.len();
                shm.release(step);
                shm.pause(moved).await;
            }
            return;
        }
        let is_relayed = len <= LONGEST_RELAYED;
        let source = tree.parent().filter(|_| is_relayed).unwrap_or(root);
        let mut offset = 0;
        loop {
            let step = shm.advance(1);
            let Post { memory, is_last, .. } = shm.read(source, step).await;
            if is_relayed && tree.led > 0 {
                let mut relayed = shm.claim(step, memory.len(), shm.everyone()).await;
                comm.pack(Buffer::from_memory(memory), 0, relayed.memory);
                relayed.is_last = is_last;
                shm.publish(relayed);
            }
            comm.unpack(
                buffer,
                offset,
                memory.slice(0..memory.len().min(len.saturating_sub(offset))),
            );
            shm.release(step);
            offset += memory.len();
            if is_last {
                break;
            }
            shm.pause(memory.len()).await;
        }
        if offset != len {
            comm.fail_by_length(root, offset, len);
        }
    }
}

/// A broadcast in parts of `part` bytes, which may be short. `arrived` is told each time how many
/// bytes this rank has.
pub async unsafe fn stream(
    shm: Shm<'_>,
    buffer: Buffer<'_>,
    root: usize,
    part: usize,
    mut arrived: impl FnMut(usize),
) {
    let (comm, part) = (shm.comm, part.min(CHUNK));
    for bytes in pieces(buffer.len(), 2 * CHUNK / part * part) {
        let parts = bytes.len().div_ceil(part);
        let first = shm.advance(parts);
        let last = first + parts as u64 - 1;
        let post = match comm.rank == root {
            true => Some(shm.claim(last, bytes.len(), shm.everyone()).await),
            false => None,
        };
        for (part, step) in pieces(bytes.len(), part).zip(first..) {
            if let Some(post) = post {
                comm.pack(buffer, bytes.start + part.start, post.memory.slice(part.clone()));
                shm.publish_part(post, step);
            } else {
                let posted = shm.read_part(root, last, step, bytes.len()).await;
                comm.unpack(buffer, bytes.start + part.start, posted.slice(part.clone()));
            }
            arrived(bytes.start + part.end);
            shm.pause(part.len()).await;
        }
        shm.release(last);
    }
}

/// See `gather::gather`.
pub async unsafe fn gather(shm: Shm<'_>, send: Option<Buffer<'_>>, first: Buffer<'_>, root: usize) {
    let (comm, step) = (shm.comm, shm.advance(1));
    if comm.rank == root {
        send.inspect(|&send| comm.copy(send, row(first, root, 1)));
        for rank in (1..comm.size).map(|distance| comm.after(distance)) {
            let posted = shm.read(rank, step).await.memory;
            comm.copy(Buffer::from_memory(posted), row(first, rank, 1));
        }
    } else {
        let send = send.unwrap_or(Buffer::empty());
        shm.post(step, send, 0..send.len(), root..root + 1).await;
    }
    shm.release(step);
}

/// See `scatter::scatter`.
pub async unsafe fn scatter(
    shm: Shm<'_>,
    first: Buffer<'_>,
    into: Option<Buffer<'_>>,
    root: usize,
) {
    let (comm, step) = (shm.comm, shm.advance(1));
    if comm.rank == root {
        let all = row(first, 0, comm.size);
        shm.post(step, all, 0..all.len(), shm.everyone()).await;
        into.inspect(|&into| comm.copy(row(first, root, 1), into));
    } else {
        take_own_block(shm, root, step, into.unwrap_or(Buffer::empty())).await;
    }
    shm.release(step);
}

/// `send` and `into` are the first of equal blocks, and may be the same.
pub async unsafe fn alltoall(shm: Shm<'_>, send: Buffer<'_>, into: Buffer<'_>) {
    let (comm, step) = (shm.comm, shm.advance(1));
    let all = row(send, 0, comm.size);
    shm.post(step, all, 0..all.len(), shm.everyone()).await;
    for rank in (0..comm.size).map(|distance| comm.after(distance)) {
        take_own_block(shm, rank, step, row(into, rank, 1)).await;
    }
    shm.note_all_reached(step);
    shm.release(step);
}

/// From a post that has a block for each rank.
async unsafe fn take_own_block(shm: Shm<'_>, from: usize, step: u64, into: Buffer<'_>) {
    let (comm, posted) = (shm.comm, shm.read(from, step).await.memory);
    let block = posted.len() / comm.size;
    comm.copy(Buffer::from_memory(posted.slice(comm.rank * block..(comm.rank + 1) * block)), into);
}
