//! A reduce-scatter in a ring of all of a host's ranks.

use super::fold::Reducer;
use super::{CHUNK, clip, pieces};
use crate::Result;
use crate::collective::blocks::Partition;
use crate::collective::shared::Shm;
use crate::datatype::Buffer;
use crate::op::Op;

/// The order of `reduce_scatter::ring`. A rank reduces its predecessor's post and its own input
/// straight into its next post, so it copies only one share, and reads only its neighbour's cache.
///
/// `result` is either apart from the input or exactly this rank's share of it.
pub async unsafe fn reduce_scatter(
    shm: Shm<'_>,
    input: &Partition<'_>,
    result: Buffer<'_>,
    op: &Op,
) -> Result<()> {
    let (comm, reducer) = (shm.comm, Reducer::new(shm.comm, op, input.whole)?);
    let successor = || comm.after(1)..comm.after(1) + 1;
    for piece in pieces(input.longest(), reducer.count_in(CHUNK)) {
        let first = shm.advance(comm.size);
        for (distance, step) in (1..=comm.size).zip(first..) {
            let own = clip(input.share(comm.before(distance)), &piece);
            let (len, is_own_share) = (own.len(), distance == comm.size);
            if len == 0 {
                continue;
            }
            if distance == 1 && !is_own_share {
                shm.post(step, own, 0..len, successor()).await;
                continue;
            }
            let result = clip(result, &piece);
            if distance == 1 {
                comm.copy(own, result);
                continue;
            }
            let partial = shm.read_exact(comm.before(1), step - 1, len).await.start();
            let is_safe = reducer.may_overwrite_left() || own.origin() != result.origin();
            match reducer.in_place(result).filter(|_| is_own_share && is_safe) {
                Some(out) => reducer.combine(own.origin(), partial, out),
                None => {
                    let post = shm.claim(step, len, successor()).await;
                    reducer.combine_into_post(own, partial, post.memory);
                    shm.publish(post);
                    if is_own_share {
                        comm.unpack(result, 0, post.memory);
                    }
                }
            }
            shm.release(step - 1);
            shm.pause(len).await;
        }
        shm.release(first + comm.size as u64 - 1);
    }
    Ok(())
}
