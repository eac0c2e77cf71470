//! The algorithms that work in a host's shared memory.
//!
//! They add one rule to those of their parent: they read a post only between its `read` and the
//! `release` of its step, and write one only between its `claim` and its `publish`.

pub mod allgather;
mod fold;
pub mod movement;
pub mod ring;
pub mod slices;
pub mod tree;

use std::ops::Range;

use crate::datatype::Buffer;

/// Long data moves in pieces of this size, so that a writer and its readers copy at the same time.
pub const CHUNK: usize = 32 << 10;

/// `0..len` in pieces. An empty range is one piece.
#[inline(always)]
fn pieces(len: usize, piece: usize) -> impl Iterator<Item = Range<usize>> + Send {
    let from = move |start: usize| start..len.min(start + piece);
    std::iter::successors(Some(from(0)), move |last| (last.end < len).then(|| from(last.end)))
}

/// Those of `elements` that `buffer` has.
fn clip<'a>(buffer: Buffer<'a>, elements: &Range<usize>) -> Buffer<'a> {
    let count = elements.end.min(buffer.count()).saturating_sub(elements.start);
    buffer.elements(elements.start as isize, count)
}
