//! A frame that is small enough to be handed down in registers.

use crate::copy::copy_bytes;

/// Two words of header, then the data. In shared memory it takes one cache line.
#[derive(Clone, Copy)]
pub struct Tiny<'a> {
    pub(crate) header: (u64, u64),
    pub(crate) data: &'a [u8],
}

impl<'a> Tiny<'a> {
    pub const MOST_DATA: usize = 40;
    const HEADER: usize = size_of::<(u64, u64)>();

    /// `None` if the data is too long.
    #[inline(always)]
    pub fn new(header: (u64, u64), data: &'a [u8]) -> Option<Self> {
        (data.len() <= Self::MOST_DATA).then_some(Self { header, data })
    }

    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        // SAFETY: `new` has checked it. `fabric::send_tiny` only rejoins the pieces of such a frame.
        unsafe { std::hint::assert_unchecked(self.data.len() <= Self::MOST_DATA) };
        Self::HEADER + self.data.len()
    }

    #[inline(always)]
    pub(crate) fn write(self, slot: &mut [u8]) {
        let (header, rest) = slot[..self.len()].split_at_mut(Self::HEADER);
        header[..8].copy_from_slice(&self.header.0.to_ne_bytes());
        header[8..].copy_from_slice(&self.header.1.to_ne_bytes());
        // SAFETY: both have this length, and one is borrowed mutably.
        unsafe { copy_bytes(self.data.as_ptr(), rest.as_mut_ptr(), self.data.len()) };
    }
}
