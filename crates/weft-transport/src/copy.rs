//! Copies for the cases in which `memcpy` is not the fastest, and hints to the caches.

use std::arch::asm;
use std::ptr::{self, copy_nonoverlapping};

/// glibc copies up to this length with vectors, and more with `rep movsb`.
const SHORT_COPY: usize = 2 << 10;

/// A processor first compares two addresses modulo this, whatever the size of its pages.
pub const ALIASING: usize = 4 << 10;

/// Whether `memcpy` and the kernel would copy twenty times slower than usual. On AMD's processors,
/// `rep movsb` does when `to` seems to lie just after `from`, as two blocks from `malloc` often do.
#[inline(always)]
pub fn would_crawl(from: usize, to: usize, len: usize) -> bool {
    len > SHORT_COPY && (1..32).contains(&(to.wrapping_sub(from) % ALIASING)) && is_amd()
}

#[inline(always)]
fn is_amd() -> bool {
    // Only AMD has SSE4a.
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("sse4a");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// `memmove`, at its usual speed wherever the ranges lie.
///
/// # Safety
/// The ranges are valid.
#[inline(always)]
pub unsafe fn move_bytes(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: both ranges are valid, and `move_long` gets more than `SHORT_COPY` bytes.
    unsafe { if len > SHORT_COPY { move_long(from, to, len) } else { ptr::copy(from, to, len) } }
}

/// # Safety
/// As for [`move_bytes`], with more than [`SHORT_COPY`] bytes.
#[inline(never)]
unsafe fn move_long(from: *const u8, to: *mut u8, len: usize) {
    let is_disjoint = from.addr().abs_diff(to.addr()) >= len;
    // SAFETY: both ranges are valid, and `copy_long` gets only disjoint ones.
    unsafe {
        if is_disjoint && would_crawl(from.addr(), to.addr(), len) {
            copy_long(from, to, len);
        } else {
            ptr::copy(from, to, len);
        }
    }
}

/// `memcpy`, without the call for the shortest messages.
///
/// # Safety
/// The ranges are valid and disjoint. With a `len` of 0 the pointers may be null.
#[inline(always)]
pub unsafe fn copy_bytes(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each pair of copies covers exactly the `len` bytes, overlapping in the middle.
    unsafe {
        let both_ends = |size: usize| {
            copy_nonoverlapping(from, to, size);
            copy_nonoverlapping(from.add(len - size), to.add(len - size), size);
        };
        match len {
            8..=16 => both_ends(8),
            4..8 => both_ends(4),
            17..=32 => both_ends(16),
            0 => {}
            _ if len <= SHORT_COPY => copy_nonoverlapping(from, to, len),
            _ => copy_long(from, to, len),
        }
    }
}

/// On AMD's processors, `rep movsb` often runs at under half speed for many frames on end when
/// another core uses the same lines.
///
/// # Safety
/// As for [`copy_bytes`], with more than [`SHORT_COPY`] bytes.
#[inline(never)]
unsafe fn copy_long(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if is_amd() && is_x86_feature_detected!("avx") {
        // SAFETY: the ranges are valid, disjoint and long, and AVX has just been detected.
        return unsafe { copy_with_avx(from, to, len) };
    }
    // SAFETY: the ranges are valid and disjoint.
    unsafe { copy_nonoverlapping(from, to, len) }
}

/// # Safety
/// As for [`copy_long`], on a processor that has AVX.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
unsafe fn copy_with_avx(from: *const u8, to: *mut u8, len: usize) {
    use std::sync::atomic::{Ordering::SeqCst, compiler_fence};
    const BLOCK: usize = 128;
    // SAFETY: each block below ends within `len`, which is longer than one.
    let copy_block = |at: usize| unsafe {
        copy_nonoverlapping(from.add(at), to.add(at), BLOCK);
    };
    copy_block(0);
    // The blocks between the first and the last fill whole lines.
    let mut at = BLOCK - to.addr() % 64;
    while at < len - BLOCK {
        copy_block(at);
        // Keeps the compiler from turning the loop back into `memcpy`.
        compiler_fence(SeqCst);
        at += BLOCK;
    }
    copy_block(len - BLOCK);
}

/// Concatenates `parts` with non-temporal stores, which do not first fetch the lines that they
/// overwrite. The parts share one fence, since each costs a trip to memory.
///
/// # Safety
/// `to` is valid for writes of all the parts, and overlaps none.
pub unsafe fn copy_past_cache(parts: &[&[u8]], mut to: *mut u8) {
    // SAFETY: each part goes to its own range of `to`. SSE is part of x86-64, and the fence orders
    // the stores before whatever follows.
    unsafe {
        for part in parts {
            stream(part, to);
            to = to.add(part.len());
        }
        #[cfg(target_arch = "x86_64")]
        std::arch::x86_64::_mm_sfence();
    }
}

/// # Safety
/// `to` is valid for `from.len()` bytes of writes, and does not overlap `from`. A fence follows.
#[cfg(target_arch = "x86_64")]
unsafe fn stream(from: &[u8], to: *mut u8) {
    use std::arch::x86_64::{_mm_loadu_si128, _mm_stream_si128};
    let (head, rest) = from.split_at(to.align_offset(64).min(from.len()));
    let (lines, tail) = rest.split_at(rest.len() / 64 * 64);
    // SAFETY: the three parts cover exactly the caller's range, and the middle one starts on a
    // line. SSE2 is part of x86-64.
    unsafe {
        copy_bytes(head.as_ptr(), to, head.len());
        let middle = to.add(head.len());
        if is_x86_feature_detected!("avx") {
            stream_with_avx(lines, middle);
        } else {
            for (index, piece) in lines.chunks_exact(16).enumerate() {
                let value = _mm_loadu_si128(piece.as_ptr().cast());
                _mm_stream_si128(middle.add(16 * index).cast(), value);
            }
        }
        copy_bytes(tail.as_ptr(), middle.add(lines.len()), tail.len());
    }
}

/// # Safety
/// The processor has AVX, and `to` starts a line and is valid for all of `lines`.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
unsafe fn stream_with_avx(lines: &[u8], to: *mut u8) {
    use std::arch::x86_64::{_mm256_loadu_si256, _mm256_stream_si256};
    for (index, piece) in lines.chunks_exact(32).enumerate() {
        // SAFETY: `piece` has 32 bytes, and its place in `to` is valid and 32-byte aligned.
        unsafe {
            let value = _mm256_loadu_si256(piece.as_ptr().cast());
            _mm256_stream_si256(to.add(32 * index).cast(), value);
        }
    }
}

/// Other processors notice a run of whole-line stores by themselves.
///
/// # Safety
/// `to` is valid for `from.len()` bytes of writes, and does not overlap `from`.
#[cfg(not(target_arch = "x86_64"))]
unsafe fn stream(from: &[u8], to: *mut u8) {
    // SAFETY: `to` has room for `from`, and is disjoint from it.
    unsafe { copy_bytes(from.as_ptr(), to, from.len()) }
}

/// Starts to fetch a line that will be read soon.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: a prefetch changes no memory, and ignores a bad address.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("prefetcht0 [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Starts to take a line that will be written soon from the other cores.
#[inline(always)]
pub fn prefetch_to_write(address: *const u8) {
    // SAFETY: as in `prefetch`. Processors that lack `prefetchw` run it as no operation.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_move_is_right_at_the_distances_that_crawl_even_if_it_overlaps() {
        const LEN: usize = ALIASING + 100;
        for distance in (0..3).flat_map(|pages| (0..40).map(move |more| pages * ALIASING + more)) {
            let mut moved: Vec<u8> = (1..=251).cycle().take(distance + LEN + 1).collect();
            let mut expected = moved.clone();
            expected.copy_within(..LEN, distance);
            let start = moved.as_mut_ptr();
            // SAFETY: both ranges lie within `moved`.
            unsafe { move_bytes(start, start.add(distance), LEN) };
            assert!(moved == expected, "at a distance of {distance}");
        }
    }

    #[test]
    fn both_copies_write_exactly_their_range_at_any_alignment() {
        const LONGEST: usize = SHORT_COPY + 200;
        let source: Vec<u8> = (1..=251).cycle().take(LONGEST).collect();
        let lengths = || (0..=200).chain(SHORT_COPY..=LONGEST);
        for (start, len) in (0..64).flat_map(|start| lengths().map(move |len| (start, len))) {
            let [mut short, mut streamed, mut expected] = [[0; LONGEST + 100]; 3];
            expected[start..][..len].copy_from_slice(&source[..len]);
            // SAFETY: 64 + `LONGEST` bytes fit each array.
            unsafe {
                copy_bytes(source.as_ptr(), short[start..].as_mut_ptr(), len);
                copy_past_cache(
                    &[&source[..len / 3], &source[len / 3..len]],
                    streamed[start..].as_mut_ptr(),
                );
            }
            assert_eq!((short, streamed), (expected, expected), "{len} bytes at {start}");
        }
    }
}
