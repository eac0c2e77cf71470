//! The external32 representation (MPI 5.0, section 14.5.2): big-endian, with fixed sizes.

use std::ptr;

use super::buffer::Buffer;
use super::handle::Datatype;
use super::host_copy::HostCopy;
use super::predefined::{Class, Format, Predefined};
use super::wide_float::{Quad, X87};
use crate::{Result, error};

const _: () = assert!(cfg!(target_endian = "little"), "native numbers are read as little-endian");

impl Datatype {
    /// The bytes of `count` copies in external32.
    pub fn external_len(&self, count: usize) -> Result<usize> {
        self.packed_len(count)?;
        // No type is larger in external32 than it is here.
        Ok(count * self.node().facts.external_size)
    }
}

impl Buffer<'_> {
    /// Fails if a value is too large for its external size, as a `long` can be.
    ///
    /// # Safety
    /// The memory must be readable.
    ///
    /// # Panics
    /// If `out` is shorter than [`Datatype::external_len`].
    pub unsafe fn pack_external(&self, mut out: &mut [u8]) -> Result<()> {
        // SAFETY: the memory is readable.
        let copy = unsafe { HostCopy::of(*self) }?;
        let (origin, mut result) = (copy.origin(), Ok(()));
        self.datatype().for_each_array(0, self.count(), &mut |named, offset, count| {
            let part = out.split_off_mut(..count * named.external_size()).expect("room for all");
            let number = Number::in_type(named);
            // SAFETY: the array is part of the buffer.
            let fits = unsafe { number.encode(origin.wrapping_offset(offset), part) };
            if !fits && result.is_ok() {
                let (name, size) = (named.name(), number.external);
                result =
                    Err(error!(Conversion, "an {name} does not fit external32's {size} bytes"));
            }
        });
        result
    }

    /// Stores as many whole basic elements as `bytes` has, and returns their native size.
    ///
    /// # Safety
    /// The memory must be writable.
    pub unsafe fn unpack_external(&self, mut bytes: &[u8]) -> Result<usize> {
        // SAFETY: writable memory is readable. What `bytes` does not reach keeps its value.
        let copy = unsafe { HostCopy::of(*self) }?;
        let (origin, mut stored) = (copy.origin(), 0);
        self.datatype().for_each_array(0, self.count(), &mut |named, offset, wanted| {
            let count = wanted.min(bytes.len() / named.external_size());
            let (part, rest) = bytes.split_at(count * named.external_size());
            // SAFETY: the array is part of the buffer.
            unsafe { Number::in_type(named).decode(part, origin.wrapping_offset(offset)) };
            bytes = if count == wanted { rest } else { &[] };
            stored += count * named.size();
        });
        // SAFETY: the memory is writable, and the copy was whole from the start.
        unsafe { copy.write_back() };
        Ok(stored)
    }
}

/// One number: a scalar, or half of a complex one.
#[derive(Clone, Copy)]
struct Number {
    format: Format,
    native: usize,
    external: usize,
}

impl Number {
    fn in_type(named: Predefined) -> Self {
        let (format, parts) = match named.class() {
            Class::Integer(format) | Class::Real(format) => (format, 1),
            Class::Complex(format) => (format, 2),
            _ => (Format::Unsigned, 1),
        };
        Self { format, native: named.size() / parts, external: named.external_size() / parts }
    }

    /// Widens the low `size` bytes to all sixteen.
    fn extend(self, bits: u128, size: usize) -> u128 {
        let spare = 128 - 8 * size;
        match self.format {
            Format::Signed => ((bits << spare) as i128 >> spare) as u128,
            _ => bits << spare >> spare,
        }
    }

    /// Fills `out`, and says whether every number fitted.
    ///
    /// # Safety
    /// `from` must hold as many native numbers as `out` takes.
    unsafe fn encode(self, from: *const u8, out: &mut [u8]) -> bool {
        // SAFETY: `reverse` accesses memory only if both sizes are equal, and then `from` is as
        // long as `out`.
        if unsafe { self.reverse(from, out.as_mut_ptr(), out.len()) } {
            return true;
        }
        let mut fits = true;
        for (index, out) in out.chunks_exact_mut(self.external).enumerate() {
            let mut native = [0; 16];
            // SAFETY: the number is within the native array, and has at most 16 bytes.
            unsafe { ptr::copy(from.add(index * self.native), native.as_mut_ptr(), self.native) };
            let bits = match self.extend(u128::from_le_bytes(native), self.native) {
                bits if self.format == Format::X87 => Quad::from(X87(bits)).0,
                bits => bits,
            };
            fits &= self.extend(bits, self.external) == bits;
            out.copy_from_slice(&bits.to_be_bytes()[16 - self.external..]);
        }
        fits
    }

    /// # Safety
    /// `to` must have room for as many native numbers as `bytes` has.
    unsafe fn decode(self, bytes: &[u8], to: *mut u8) {
        // SAFETY: `reverse` accesses memory only if both sizes are equal, and then `to` is as
        // long as `bytes`.
        if unsafe { self.reverse(bytes.as_ptr(), to, bytes.len()) } {
            return;
        }
        for (index, bytes) in bytes.chunks_exact(self.external).enumerate() {
            let bits = bytes.iter().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
            let native = match self.extend(bits, self.external) {
                bits if self.format == Format::X87 => X87::from(Quad(bits)).0.to_le_bytes(),
                bits => bits.to_le_bytes(),
            };
            // SAFETY: the number is within the native array, and has at most 16 bytes.
            unsafe { ptr::copy(native.as_ptr(), to.add(index * self.native), self.native) };
        }
    }

    /// Converts in either direction if only the byte order differs, and says whether it did.
    ///
    /// # Safety
    /// In that case both addresses must be valid for `len` bytes.
    unsafe fn reverse(self, from: *const u8, to: *mut u8, len: usize) -> bool {
        macro_rules! swap {
            ($word:ty) => {
                for index in 0..len / size_of::<$word>() {
                    // SAFETY: the word lies within `len`.
                    unsafe {
                        let word = from.cast::<$word>().add(index).read_unaligned();
                        to.cast::<$word>().add(index).write_unaligned(word.swap_bytes());
                    }
                }
            };
        }
        match (self.native, self.external) {
            (1, 1) => swap!(u8),
            (2, 2) => swap!(u16),
            (4, 4) => swap!(u32),
            (8, 8) => swap!(u64),
            _ => return false,
        }
        true
    }
}
