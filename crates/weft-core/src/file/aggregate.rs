//! Two-phase collective I/O: a few ranks access the file in large pieces for all the others.
//!
//! The file is cut into equal chunks, assigned to the aggregators round-robin. In each round every
//! aggregator handles one chunk: the ranks tell it which pieces they want, and the data follows
//! or comes back. Chunks that no rank accesses cost no rounds. A sparse exchange tells an aggregator
//! who has pieces for it, so a rank sends pieces and data only to the aggregators that it needs.

use std::convert::Infallible;
use std::ops::Range;

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::footprint::Footprint;
use super::handle::File;
use super::hints::Buffering;
use super::independent::READABLE_GAP;
use super::mode::Direction;
use super::storage::Storage;
use super::transfer::Transfer;
use crate::collective::Exchange;
use crate::datatype::Buffer;
use crate::{Result, error};

/// Ranks that each move no more than this gain from one write even if they do not interleave.
const SMALL_REQUEST: u64 = 16 << 10;
/// Overlapping accesses shrink a chunk no further than this.
const SMALL_CHUNK: u64 = 64 << 10;

/// Some bytes of a chunk.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Piece {
    start: u32,
    len: u32,
}

impl Piece {
    fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }
}

/// What a rank wants of one aggregator's chunk.
struct Share {
    aggregator: usize,
    pieces: Vec<Piece>,
    /// Which bytes of the rank's data for the round fill them.
    data: Range<usize>,
}

/// How the file is divided for one call.
pub(super) struct Plan<'a> {
    file: &'a File,
    chunk_size: u64,
    /// How many of the file's ranks aggregate.
    aggregators: u64,
    /// The first offset that any rank asks for.
    start: u64,
}

impl<'a> Plan<'a> {
    /// Collective. `None` if independent I/O is faster.
    pub async fn new(
        file: &'a File,
        exchange: &Exchange<'_>,
        transfer: &Transfer,
        hints: Buffering,
    ) -> Result<Option<Self>> {
        if exchange.size() == 1 || hints.is_forbidden() || !file.coherence.is_one_file {
            return Ok(None);
        }
        let all = Footprint::of_all(exchange, transfer).await?;
        if all.ranks == 0 || !all.is_ascending() {
            return Ok(None);
        }
        let (span, total) = (all.span(), all.bytes);
        let adjoining = all.ranks > 1 && total == span;
        if !(hints.is_forced()
            || all.is_interleaved()
            || (all.most_bytes <= SMALL_REQUEST && adjoining))
        {
            return Ok(None);
        }
        // An aggregator holds a copy of a byte for each rank that wants it.
        let largest =
            (hints.buffer_size / total.div_ceil(span)).max(SMALL_CHUNK.min(hints.buffer_size));
        let share = span.div_ceil(hints.aggregators).next_multiple_of(hints.block_size);
        let whole_blocks = Some(largest - largest % hints.block_size).filter(|&size| size != 0);
        Ok(Some(Self {
            file,
            chunk_size: share.min(whole_blocks.unwrap_or(largest)),
            aggregators: hints.aggregators,
            start: all.bounds[0],
        }))
    }

    /// Collective. Returns how many bytes moved for this rank. If any aggregator fails, all fail.
    pub async fn run(&self, exchange: &Exchange<'_>, transfer: &Transfer) -> Result<usize> {
        let view = &transfer.view;
        let mut left = transfer.positions.clone();
        if transfer.direction == Direction::Read {
            left.end = view.first_from(self.file.agreed_size(exchange).await?, left.clone());
        }
        let len = left.len();
        let mut aggregator = Aggregator { plan: self, packed: Vec::new(), outcome: Ok(()) };
        let (mut stage, mut held) = (Vec::new(), Vec::new());
        let (memory, writing) = (transfer.memory(), transfer.direction == Direction::Write);
        let mut next = self.start;
        while next != u64::MAX {
            let (first_chunk, done) =
                (next / self.chunk_size, left.start - transfer.positions.start);
            let shares = self.divide(transfer, first_chunk, &mut left);
            let round = done..left.start - transfer.positions.start;
            let (clients, wanted) = exchange_pieces(exchange, &shares).await?;
            let offset = self.own_chunk(first_chunk) * self.chunk_size;

            let direct = bytes_of(memory, &round);
            stage.resize(if direct.is_some() { 0 } else { round.len() }, 0);
            if writing {
                // SAFETY: the memory of a write is readable.
                unsafe { memory.pack(done, &mut stage) };
            }
            let own = parts(
                direct.unwrap_or(Buffer::from_bytes_mut(&mut stage)),
                shares.iter().map(|share| (share.aggregator, share.data.clone())),
            );
            let ranges = packed_ranges(&wanted);
            held.resize(ranges.last().map_or(0, |last| last.end), 0);
            if !writing {
                aggregator.serve(Direction::Read, offset, &wanted, &mut held);
            }
            let theirs = parts(Buffer::from_bytes_mut(&mut held), clients.into_iter().zip(ranges));
            let (from, to) = if writing { (&own, &theirs) } else { (&theirs, &own) };
            // SAFETY: the transfer's memory is valid for its direction, and the two vectors outlive
            // the call.
            unsafe { exchange.transfer(from, to) }.await?;
            if writing {
                aggregator.serve(Direction::Write, offset, &wanted, &mut held);
            } else {
                // SAFETY: the memory of a read is writable.
                unsafe { memory.unpack(done, &stage) };
            }
            let own_next = if left.is_empty() { u64::MAX } else { view.offset_of(left.start) };
            next = exchange.allreduce_value(own_next, u64::min).await?;
        }
        exchange.agree(aggregator.outcome).await.map(|()| len)
    }

    /// Takes a round's data off the front of `left`. An aggregator has at most one share.
    fn divide(&self, transfer: &Transfer, first_chunk: u64, left: &mut Range<usize>) -> Vec<Share> {
        let (view, round_start, mut shares) = (&transfer.view, left.start, Vec::new());
        while left.start < left.end {
            let chunk = view.offset_of(left.start) / self.chunk_size;
            if chunk - first_chunk >= self.aggregators {
                break;
            }
            let (base, mut pieces) = (chunk * self.chunk_size, Vec::new());
            let end = view.first_from(base + self.chunk_size, left.clone());
            let Ok(()) = view.try_for_each_run::<Infallible>(left.start..end, |offset, len| {
                pieces.push(Piece { start: (offset - base) as u32, len: len as u32 });
                Ok(())
            });
            let aggregator = self.file.aggregators.rank((chunk % self.aggregators) as usize);
            shares.push(Share {
                aggregator,
                pieces,
                data: left.start - round_start..end - round_start,
            });
            left.start = end;
        }
        shares
    }

    /// The chunk that this rank handles in the round that starts at `first_chunk`, if it aggregates.
    fn own_chunk(&self, first_chunk: u64) -> u64 {
        let (index, turn) = (self.file.aggregators.own_index as u64, self.aggregators);
        first_chunk + (index + turn - first_chunk % turn) % turn
    }
}

/// Collective. Returns the ranks that want pieces of this one's chunk, in order, and those pieces.
async fn exchange_pieces(
    exchange: &Exchange<'_>,
    shares: &[Share],
) -> Result<(Vec<usize>, Vec<Vec<Piece>>)> {
    let counts =
        Vec::from_iter(shares.iter().map(|it| (it.aggregator, vec![it.pieces.len() as u32])));
    let counts = exchange.alltoall_sparse(counts).await?;
    let room = |(client, count): (usize, Vec<u32>)| {
        (client, vec![Piece::new_zeroed(); count.first().map_or(0, |&count| count as usize)])
    };
    let (clients, mut wanted): (Vec<_>, Vec<_>) = counts.into_iter().map(room).unzip();
    let sends = Vec::from_iter(
        shares.iter().map(|it| (it.aggregator, Buffer::from_bytes(it.pieces.as_bytes()))),
    );
    let into = wanted.iter_mut().map(|pieces| Buffer::from_bytes_mut(pieces.as_mut_bytes()));
    let receives = Vec::from_iter(clients.iter().copied().zip(into));
    // SAFETY: `shares` and `wanted` outlive the call, and a file's collective calls run to their end.
    unsafe { exchange.transfer(&sends, &receives) }.await?;
    Ok((clients, wanted))
}

/// A range of `bytes` for each of some ranks.
fn parts<'a>(
    bytes: Buffer<'a>,
    ranges: impl Iterator<Item = (usize, Range<usize>)>,
) -> Vec<(usize, Buffer<'a>)> {
    ranges.map(|(rank, range)| (rank, bytes.elements(range.start as isize, range.len()))).collect()
}

/// Some packed bytes of `memory` in place, if it is contiguous.
fn bytes_of<'a>(memory: Buffer<'a>, range: &Range<usize>) -> Option<Buffer<'a>> {
    Some(Buffer::from_memory(memory.as_contiguous()?.slice(range.clone())))
}

/// Where each rank's data lies in the aggregator's buffer.
fn packed_ranges(wanted: &[Vec<Piece>]) -> Vec<Range<usize>> {
    let mut end = 0;
    let range = |pieces: &Vec<Piece>| {
        let start = end;
        end += pieces.iter().map(|piece| piece.len as usize).sum::<usize>();
        start..end
    };
    wanted.iter().map(range).collect()
}

/// The least ranges that cover the pieces, bridging holes of at most `gap` bytes.
fn cover(wanted: &[Vec<Piece>], gap: usize) -> Vec<Range<usize>> {
    let mut pieces = wanted.concat();
    // The stable sort merges the ranks' lists, each of which is in order.
    pieces.sort_by_key(|piece| piece.start);
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for range in pieces.into_iter().map(Piece::range) {
        match ranges.last_mut() {
            Some(last) if range.start <= last.end + gap => last.end = last.end.max(range.end),
            _ => ranges.push(range),
        }
    }
    ranges
}

/// An aggregator's work on the file. After a failure it only keeps the rounds going.
struct Aggregator<'a> {
    plan: &'a Plan<'a>,
    /// The ranges of the chunk that are read or written, end to end.
    packed: Vec<u8>,
    outcome: Result<()>,
}

impl Aggregator<'_> {
    /// Moves `held`, which is the wanted pieces end to end, to or from the chunk at `offset`.
    fn serve(&mut self, direction: Direction, offset: u64, wanted: &[Vec<Piece>], held: &mut [u8]) {
        if self.outcome.is_err() || held.is_empty() {
            return;
        }
        // A write never bridges a hole, which belongs to someone else.
        let ranges =
            cover(wanted, if direction == Direction::Read { READABLE_GAP as usize } else { 0 });
        let (start, end) = (ranges[0].start, ranges[ranges.len() - 1].end);
        if end as u64 > self.plan.chunk_size {
            self.outcome =
                Err(error!(NotSame, "the ranks are not making the same collective call"));
            return;
        }
        let layout = Layout::new(offset, ranges);
        self.packed.resize(self.packed.len().max(layout.len), 0);
        let File { storage, coherence, .. } = self.plan.file;
        let (bounds, packed) = (offset + start as u64..offset + end as u64, &mut self.packed);
        self.outcome = coherence.guard(storage, direction, bounds, || match direction {
            Direction::Write => layout.write(storage, wanted, held, packed),
            Direction::Read => layout.read(storage, wanted, held, packed),
        });
    }
}

/// Where the ranges of a chunk lie when they are packed, so that memory follows the data and not
/// the chunk's size.
struct Layout {
    /// The chunk's place in the file.
    offset: u64,
    /// Each range of the chunk, in order, with its first packed byte.
    ranges: Vec<(Range<usize>, usize)>,
    len: usize,
}

impl Layout {
    fn new(offset: u64, ranges: Vec<Range<usize>>) -> Self {
        let mut len = 0;
        let place = |range: Range<usize>| {
            len += range.len();
            (range.clone(), len - range.len())
        };
        let ranges = ranges.into_iter().map(place).collect();
        Self { offset, ranges, len }
    }

    fn packed(&self, piece: Piece) -> Range<usize> {
        let piece = piece.range();
        let (range, first) = &self.ranges[self.ranges.partition_point(|it| it.0.end < piece.end)];
        let start = first + (piece.start - range.start);
        start..start + piece.len()
    }

    fn write(
        &self,
        storage: &Storage,
        wanted: &[Vec<Piece>],
        mut held: &[u8],
        packed: &mut [u8],
    ) -> Result<()> {
        for &piece in wanted.iter().flatten() {
            let bytes = held.split_off(..piece.len as usize).expect("every piece is held");
            packed[self.packed(piece)].copy_from_slice(bytes);
        }
        self.ranges.iter().try_for_each(|(range, first)| {
            storage.write(self.offset + range.start as u64, &packed[*first..][..range.len()])
        })
    }

    fn read(
        &self,
        storage: &Storage,
        wanted: &[Vec<Piece>],
        mut held: &mut [u8],
        packed: &mut [u8],
    ) -> Result<()> {
        for (range, first) in &self.ranges {
            let bytes = &mut packed[*first..][..range.len()];
            if storage.read(self.offset + range.start as u64, bytes)? < range.len() {
                return Err(error!(Io, "{:?} shrank while it was being read", storage.path()));
            }
        }
        for &piece in wanted.iter().flatten() {
            let bytes = held.split_off_mut(..piece.len as usize).expect("every piece is held");
            bytes.copy_from_slice(&packed[self.packed(piece)]);
        }
        Ok(())
    }
}
