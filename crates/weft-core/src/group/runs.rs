//! Sequences of numbers as runs of evenly spaced ones.

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// `len` numbers, which is at least one, `stride` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Run {
    pub first: u32,
    /// 1 in a run of one.
    pub stride: i32,
    pub len: u32,
}

impl Run {
    pub fn single(first: u32) -> Self {
        Self { first, stride: 1, len: 1 }
    }

    #[inline]
    pub fn at(self, index: u32) -> u32 {
        self.first.wrapping_add_signed(self.stride.wrapping_mul(index as i32))
    }

    pub fn last(self) -> u32 {
        self.at(self.len.wrapping_sub(1))
    }

    pub fn iter(self) -> impl Iterator<Item = u32> + Clone {
        (0..self.len).map(move |index| self.at(index))
    }

    pub fn reversed(self) -> Self {
        Self { first: self.last(), stride: self.stride.wrapping_neg(), ..self }
    }

    /// This run and then `next`, if they are one.
    pub fn join(self, next: Self) -> Option<Self> {
        let stride = i32::try_from(i64::from(next.first) - i64::from(self.last())).ok()?;
        let fits = |run: Self| run.len == 1 || run.stride == stride;
        let len = self.len.checked_add(next.len)?;
        (fits(self) && fits(next)).then_some(Self { first: self.first, stride, len })
    }

    /// Each run is as long as it can be, so equal sequences give equal runs.
    pub fn compress(numbers: impl IntoIterator<Item = u32>) -> Vec<Self> {
        let mut runs: Vec<Self> = Vec::new();
        for next in numbers.into_iter().map(Self::single) {
            match runs.last_mut().and_then(|last| Some((last.join(next)?, last))) {
                Some((joined, last)) => *last = joined,
                None => runs.push(next),
            }
        }
        runs
    }
}
