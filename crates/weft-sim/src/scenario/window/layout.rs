//! What each rank's part of the window holds, and the bytes that one operation touches.

use std::ops::Range;

use super::program::Shape;

pub const WORD: usize = size_of::<u64>();

/// For puts and gets.
pub const DATA: Range<usize> = 0..48_000;
/// Words for accumulates, more than fit one fragment.
pub const SUMS: Range<usize> = DATA.end..DATA.end + 1300 * WORD;
/// A word for fetch-and-add.
pub const COUNTER: Range<usize> = SUMS.end..SUMS.end + WORD;
/// A word for compare-and-swap.
pub const CELL: Range<usize> = COUNTER.end..COUNTER.end + WORD;
pub const PART_BYTES: usize = CELL.end;

/// A strided operation has a gap of one word after each block.
pub const BLOCK: usize = 15 * WORD;
pub const STRIDE: usize = BLOCK + WORD;

/// The origin's buffer has the same gaps as the target's.
#[derive(Clone, Debug)]
pub struct Footprint {
    pub span: Range<usize>,
    pub is_strided: bool,
}

impl Footprint {
    pub fn contiguous(span: Range<usize>) -> Self {
        Self { span, is_strided: false }
    }

    /// As much of `shape` as fits `room`. `shift` picks the place, in multiples of `unit`.
    pub fn within(room: Range<usize>, shape: Shape, unit: usize, shift: usize) -> Self {
        let len = shape.span.next_multiple_of(unit).min(room.len());
        let is_strided = shape.is_strided && len >= 2 * STRIDE;
        let len = if is_strided { len - len % STRIDE } else { len };
        let start = room.start + shift % ((room.len() - len) / unit + 1) * unit;
        Self { span: start..start + len, is_strided }
    }

    /// The runs of bytes, as displacements in the part.
    pub fn blocks(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let whole = self.span.len().max(1);
        let (block, stride) = if self.is_strided { (BLOCK, STRIDE) } else { (whole, whole) };
        self.span.clone().step_by(stride).map(move |start| start..start + block)
    }

    /// Where one of the blocks is in the origin's buffer.
    pub fn at_origin(&self, block: &Range<usize>) -> Range<usize> {
        block.start - self.span.start..block.end - self.span.start
    }
}

/// What `taken` leaves of `area`.
pub fn gaps(area: Range<usize>, mut taken: Vec<Range<usize>>) -> Vec<Range<usize>> {
    taken.sort_unstable_by_key(|span| span.start);
    taken.push(area.end..area.end);
    let mut next = area.start;
    let gap = |span: Range<usize>| {
        let gap = next..span.start.min(area.end);
        next = next.max(span.end);
        gap
    };
    taken.into_iter().map(gap).filter(|gap| !gap.is_empty()).collect()
}

pub fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_ne_bytes(bytes[at..at + WORD].try_into().unwrap())
}
