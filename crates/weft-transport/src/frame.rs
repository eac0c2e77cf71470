//! What a transport sends: bytes that write themselves into its buffer, so that they are copied once.

use crate::copy::copy_bytes;

pub trait Frame {
    fn size(&self) -> usize;

    /// Fills `slot`, which has [`Self::size`] bytes.
    fn write(&self, slot: &mut [u8]);

    /// The header and the payload, if both lie in host memory as they are to be sent.
    #[inline(always)]
    fn parts(&self) -> Option<[&[u8]; 2]> {
        None
    }
}

impl Frame for &[u8] {
    #[inline(always)]
    fn size(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn write(&self, slot: &mut [u8]) {
        let slot = &mut slot[..self.len()];
        // SAFETY: the slices have one length, and cannot overlap since one is borrowed mutably.
        unsafe { copy_bytes(self.as_ptr(), slot.as_mut_ptr(), self.len()) };
    }
}
