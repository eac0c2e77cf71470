//! Where in the file the ranks of a collective call are, as far as that decides how to serve it.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::transfer::Transfer;
use crate::Result;
use crate::collective::{Exchange, widen};

/// What some ranks access. A pair is a first offset and an end.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Footprint {
    /// Those that access anything. With none, the other fields mean nothing.
    pub ranks: u64,
    pub bytes: u64,
    pub most_bytes: u64,
    pub bounds: [u64; 2],
    /// The bounds of the first and of the last rank.
    ends: [[u64; 2]; 2],
    /// The sum of the lengths of the ranks' bounds.
    extents: u64,
    /// Not 0 if the bounds of two consecutive ranks overlap.
    has_overlap: u32,
    /// Not 0 if a view does not ascend, so that a chunk is no single range of its data.
    is_unordered: u32,
}

impl Footprint {
    /// Collective.
    pub async fn of_all(exchange: &Exchange<'_>, transfer: &Transfer) -> Result<Self> {
        let bounds = transfer.view.bounds(&transfer.positions);
        let (bytes, is_unordered) =
            (transfer.positions.len() as u64, !transfer.view.is_ascending());
        let own = [bounds.start, bounds.end, bytes, is_unordered.into()];
        let expand = |[start, end, bytes, is_unordered]: [u64; 4]| Self {
            is_unordered: is_unordered as u32,
            ..Self::new([start, end], bytes)
        };
        if !exchange.is_small() {
            return exchange.allreduce_value(expand(own), Self::then).await;
        }
        let mut all = exchange.allgather_value(own).await?;
        all.sort_unstable();
        Ok(all.into_iter().map(expand).reduce(Self::then).expect("a file has a rank"))
    }

    fn new(bounds: [u64; 2], bytes: u64) -> Self {
        Self {
            ranks: (bytes != 0).into(),
            bytes,
            most_bytes: bytes,
            bounds,
            ends: [bounds; 2],
            extents: bounds[1].saturating_sub(bounds[0]),
            has_overlap: 0,
            is_unordered: 0,
        }
    }

    fn then(self, next: Self) -> Self {
        if self.ranks == 0 || next.ranks == 0 {
            return if self.ranks == 0 { next } else { self };
        }
        let (last, first) = (self.ends[1], next.ends[0]);
        let overlaps = first[0] < last[1] && last[0] < first[1];
        Self {
            ranks: self.ranks + next.ranks,
            bytes: self.bytes.saturating_add(next.bytes),
            most_bytes: self.most_bytes.max(next.most_bytes),
            bounds: widen(self.bounds, next.bounds),
            ends: [self.ends[0], next.ends[1]],
            extents: self.extents.saturating_add(next.extents),
            has_overlap: self.has_overlap | next.has_overlap | u32::from(overlaps),
            is_unordered: self.is_unordered | next.is_unordered,
        }
    }

    pub fn span(&self) -> u64 {
        self.bounds[1] - self.bounds[0]
    }

    pub fn is_ascending(&self) -> bool {
        self.is_unordered == 0
    }

    /// Among many ranks, it misses an overlap between ranks that are not consecutive if the holes
    /// in the whole are larger still.
    pub fn is_interleaved(&self) -> bool {
        self.has_overlap != 0 || self.extents > self.span()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaving_is_seen_without_sorting() {
        let is_interleaved = |ranks: &[[u64; 2]]| {
            let all = ranks.iter().map(|&bounds| Footprint::new(bounds, bounds[1] - bounds[0]));
            all.reduce(Footprint::then).unwrap().is_interleaved()
        };
        assert!(!is_interleaved(&[[20, 30], [0, 10], [5, 5], [10, 20]]));
        assert!(is_interleaved(&[[0, 10], [7, 7], [5, 15], [900, 910]]));
        assert!(is_interleaved(&[[0, 10], [11, 21], [1, 11], [12, 22]]));
    }
}
