//! The algorithms. All but `inter` and `alltoall::pairwise` work within one group. `shared` has
//! those that work in shared memory, and `hosts` those with two levels.
//!
//! They return an error only when memory runs out, and then no message is in flight. The
//! [`Subcomm`](super::subcomm::Subcomm) records other failures.
//!
//! # Inlining
//!
//! `#[inline]` on an `async fn` does not reach its `poll`, and each level of futures that is not
//! inlined costs some 50 instructions. So the functions that a small barrier, broadcast, scatter or
//! allreduce runs through return an `async` block, which takes the attribute. Their other algorithms
//! are `OutOfLine`.
//!
//! # Safety
//!
//! Every `unsafe fn` here has one contract. Until its future is ready, its input buffers are
//! readable, and its output buffers are writable and accessed by nothing else. The operation suits
//! the datatype. Once polled, the future is polled until it is ready.
//!
//! Nearly every statement of an algorithm lends memory to a message or a reduction, and all are
//! sound for the same three reasons, which a new algorithm must keep:
//!
//! 1. It uses only its arguments and its own workspaces, and writes to no input.
//! 2. It waits for each message before it returns or drops the workspace. So it allocates, which
//!    can fail, only while no message is in flight.
//! 3. It does not touch memory that a receive in flight fills, nor write what a send reads.

#![allow(unsafe_op_in_unsafe_fn, reason = "the module's comment argues for all of them")]

pub mod allgather;
pub mod allreduce;
pub mod alltoall;
pub mod barrier;
pub mod bcast;
mod binomial;
pub mod gather;
mod hosts;
pub mod inter;
mod knomial;
pub mod neighbor;
mod pairing;
mod partial;
mod recursive_doubling;
pub mod reduce;
pub mod reduce_scatter;
pub mod scan;
pub mod scatter;
mod segments;
mod shared;

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

/// A future whose code stays out of the one that awaits it, so that a short call's stays small.
struct OutOfLine<F>(F);

impl<F: Future> Future for OutOfLine<F> {
    type Output = F::Output;

    #[inline(never)]
    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: the field is pinned along with the whole, and nothing moves it.
        unsafe { self.map_unchecked_mut(|it| &mut it.0) }.poll(task)
    }
}

/// Runs two futures side by side. In each turn, `first` goes first.
async fn join(first: impl Future<Output = ()>, second: impl Future<Output = ()>) {
    let (mut first, mut second, mut is_done) = (pin!(first), pin!(second), [false; 2]);
    poll_fn(|task| {
        is_done[0] = is_done[0] || first.as_mut().poll(task).is_ready();
        is_done[1] = is_done[1] || second.as_mut().poll(task).is_ready();
        if is_done == [true; 2] { Poll::Ready(()) } else { Poll::Pending }
    })
    .await
}

/// 1, 2, 4 and so on, below `limit`.
#[inline(always)]
fn powers_of_two(limit: usize) -> impl DoubleEndedIterator<Item = usize> + Send {
    (0..limit.next_power_of_two().trailing_zeros()).map(|exponent| 1 << exponent)
}
