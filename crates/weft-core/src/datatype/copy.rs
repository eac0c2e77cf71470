//! The inner loops of pack and unpack, for host memory.

use std::mem::MaybeUninit;

use weft_transport::move_bytes;

use super::walk::{Visitor, step};

/// Moves runs of user memory to consecutive packed bytes (`PACK`), or back.
pub(super) struct Copier<const PACK: bool> {
    origin: *mut u8,
    packed: *mut u8,
}

/// Runs `$body` with `$len` as a constant for the common sizes, so that a copy is a few moves.
macro_rules! with_constant {
    ($len:ident, $body:expr) => {
        with_constant!($len, $body, 1 2 4 8 12 16 20 24 32 48 64)
    };
    ($len:ident, $body:expr, $($size:literal)*) => {
        match $len {
            $($size => {
                let $len = $size;
                $body
            })*
            _ => $body,
        }
    };
}

impl<const PACK: bool> Copier<PACK> {
    /// # Safety
    /// Every run that is visited must be valid at `origin`, and their total length at `packed`,
    /// for reading on one side and writing on the other. The two sides must not overlap.
    pub unsafe fn new(origin: *mut u8, packed: *mut u8) -> Self {
        Self { origin, packed }
    }

    #[inline(always)]
    fn copy_each(&mut self, places: impl Iterator<Item = isize>, len: usize) {
        // Locals, because the compiler must assume that a store through a pointer changes `self`.
        let (origin, mut packed) = (self.origin, self.packed);
        for at in places {
            let user = origin.wrapping_offset(at);
            let (from, to) = if PACK { (user, packed) } else { (packed, user) };
            // SAFETY: `new` requires each visited run, and as many packed bytes, to be valid
            // and disjoint. `packed` has advanced only by the runs before this one.
            unsafe {
                copy(from, to, len);
                packed = packed.add(len);
            }
        }
        self.packed = packed;
    }
}

impl<const PACK: bool> Visitor for Copier<PACK> {
    #[inline(always)]
    fn run(&mut self, at: isize, len: usize) {
        self.copy_each(std::iter::once(at), len);
    }

    fn strided(&mut self, at: isize, stride: isize, count: usize, len: usize) {
        let places = (0..count).map(|index| step(at, stride, index));
        with_constant!(len, self.copy_each(places, len));
    }

    fn scattered(&mut self, base: isize, offsets: &[isize], len: usize) {
        let places = offsets.iter().map(|&offset| base.wrapping_add(offset));
        with_constant!(len, self.copy_each(places, len));
    }
}

/// Copies a short run without calling `memcpy`.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each arm's width is at most `len` and at least half of it.
    unsafe {
        match len {
            1 => copy_ends::<1>(from, to, len),
            2..4 => copy_ends::<2>(from, to, len),
            4..8 => copy_ends::<4>(from, to, len),
            8..16 => copy_ends::<8>(from, to, len),
            16..32 => copy_ends::<16>(from, to, len),
            32..=64 => copy_ends::<32>(from, to, len),
            _ => move_bytes(from, to, len),
        }
    }
}

/// Copies the first and the last `WIDTH` bytes.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`], and `len >= WIDTH`.
#[inline(always)]
unsafe fn copy_ends<const WIDTH: usize>(from: *const u8, to: *mut u8, len: usize) {
    type Bytes<const N: usize> = MaybeUninit<[u8; N]>;
    // SAFETY: both pieces lie within `len`, and byte arrays need no alignment.
    unsafe {
        let head = from.cast::<Bytes<WIDTH>>().read();
        let tail = from.add(len - WIDTH).cast::<Bytes<WIDTH>>().read();
        to.cast::<Bytes<WIDTH>>().write(head);
        to.add(len - WIDTH).cast::<Bytes<WIDTH>>().write(tail);
    }
}
